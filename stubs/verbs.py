"""Whether a tool with no annotation only reads, going by its name. In doubt, it writes."""

from stubs.words import words

# fmt: off
READING = frozenset((
    "browse", "count", "describe", "diff", "exists", "explain", "fetch", "find", "get", "glob", "grep", "inspect",
    "list", "look", "lookup", "ls", "read", "retrieve", "search", "show", "stat", "status", "view",
))
# These make a write of any name that they stand in, such as `search_replace` or `list_append`.
WRITING = frozenset((
    "ack", "acquire", "add", "append", "apply", "archive", "cancel", "claim", "clear", "create", "del", "delete",
    "destroy", "disable", "drop", "edit", "enable", "erase", "incr", "increment", "insert", "mark", "modify", "move",
    "pop", "publish", "purge", "push", "put", "rebuild", "refresh", "reindex", "remove", "rename", "reorder", "replace",
    "reset", "save", "send", "set", "sort", "store", "submit", "subscribe", "toggle", "trim", "unsubscribe", "update",
    "upsert", "write",
))
# fmt: on
JOINING = frozenset(("and", "or", "then"))


def name_reads(tool: str, server: str) -> bool:
    parts = words(tool)
    if WRITING.intersection(parts) or JOINING.intersection(parts):
        return False
    # In `git_status` the verb follows the server's name; in `refresh_view` the same place holds a noun.
    prefixes = {"api", *words(server)}
    verb = next((word for word in parts if word in READING or word not in prefixes), None)
    return verb in READING or "get" in parts or parts[1:2] in (["search"], ["describe"])
