"""Splits names and prose into comparable words, and tells by its words whether a tool's name only reads."""

import re
import unicodedata
from functools import lru_cache

import Stemmer

_WORD = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")


def words(text: str) -> list[str]:
    """In lower case, with camelCase taken apart. Scripts that are written without spaces give pairs of characters."""
    if not text.isascii():
        text = _UNSPACED.sub(lambda run: _pairs(run[0]), unicodedata.normalize("NFKC", text))
    return [part for word in _WORD.findall(text) for part in _parts(word)]


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    # A stemmer may not be shared between threads, and costs little to make.
    return str(Stemmer.Stemmer("english", 0).stemWord(word))


def _parts(word: str) -> list[str]:
    return [word] if word.islower() else _HUMP.sub(" ", word).casefold().split()


def _pairs(run: str) -> str:
    return " " + " ".join(run[start : start + 2] for start in range(max(1, len(run) - 1))) + " "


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
    """For a tool with no annotation. In doubt, it writes."""
    parts = words(tool)
    if WRITING.intersection(parts) or JOINING.intersection(parts):
        return False
    # In `git_status` the verb follows the server's name; in `refresh_view` the same place holds a noun.
    prefixes = {"api", *words(server)}
    verb = next((word for word in parts if word in READING or word not in prefixes), None)
    return verb in READING or "get" in parts or parts[1:2] in (["search"], ["describe"])
