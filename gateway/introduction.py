"""Tells a model what stands behind the gateway, in `list_functions`' description and in the server's instructions.

Clients cache prompts that hold this text, so it is made from the configuration alone: what a server says of itself
is not known until it connects, and may change.
"""

import asyncio
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise, product
from typing import NamedTuple
from urllib.parse import urlsplit

from gateway.definitions import DEFINITIONS, OWN_SERVER
from gateway.policy import Permission, own_permission
from gateway.secrets.masking import Masker
from gateway.settings.config import Config, Rule
from gateway.settings.servers import ServerConfig
from hosting.caller import Caller
from hosting.text import one_line, weight
from hosting.toolset import Json
from memory.purposes import ADVICE, PURPOSES
from stubs.catalog import Function
from stubs.checking.saved.reading import SAVED
from stubs.names import bare, namespace_names

# What the fixed texts leave of 450 tokens, by `_cost`.
ROOM = 98
# A few words for each are cut down in these steps, before any name is left out.
WORDS_KEPT = (12, 6, 4, 0)
WORDS_CHARS = 100
MOST_CALLERS = 256

_EFFECTS: tuple[Json, ...] = ({"readOnlyHint": True}, {"destructiveHint": False}, {})
_PACKAGE = re.compile(r"(?:@([a-z-]+)/|mcp/)?([a-z]+(?:[-_][a-z]+)*)(?:@[\w.]+)?")
_SAYS_NOTHING = frozenset(("mcp", "server", "modelcontextprotocol", "remote", "proxy", "localhost", "com", "org"))
_HARD_TO_SAY = re.compile(r"[b-df-hj-np-tv-xz]{4}|[qxzj]", re.IGNORECASE)


class Introduction(NamedTuple):
    definitions: list[Json]
    instructions: str


class Namespace(NamedTuple):
    name: str
    words: str
    remembers: bool = False


class Introductions:
    """Each caller's introduction, made anew when the configuration changes."""

    def __init__(self, config: Callable[[], Config], masker: Masker) -> None:
        self._config = config
        self._masker = masker
        self._made_from: Config | None = None

    async def of(self, caller: Caller) -> Introduction:
        if (config := self._config()) is not self._made_from:
            self._made_from, self._make = config, lru_cache(MOST_CALLERS)(partial(_introduce, config, self._masker))
        return await asyncio.to_thread(self._make, caller)


def _introduce(config: Config, masker: Masker, caller: Caller) -> Introduction:
    namespaces = sorted(_namespaces(config, masker, caller), key=lambda namespace: not namespace.remembers)
    if not namespaces:
        return Introduction(DEFINITIONS, "")
    brief, named = _fitted(namespaces, ROOM // 2)
    # Where there is no room for all, the description goes on where the instructions stopped.
    full, _ = _fitted([*namespaces[named:], *namespaces[:named]], ROOM - max(_cost(brief), 3 * named))
    listing, *others = DEFINITIONS
    described = listing | {"description": f"{listing['description'].removesuffix('.')} in {full}"}
    return Introduction([described, *others], f"Use list_functions for {brief}")


def _namespaces(config: Config, masker: Masker, caller: Caller) -> Iterator[Namespace]:
    names = namespace_names([*(server.name for server in config.servers), OWN_SERVER])
    for server in config.servers:
        name, purpose = names[server.name], PURPOSES.get(server.builtin or "")
        private = server.per_caller or bool(purpose and purpose.private)
        if not server.disabled and server.include != () and _may_use(config.policy, caller, server, name, private):
            words = masker.mask(server.description or (purpose.words if purpose else _origin(server)))
            yield Namespace(name, one_line(words, WORDS_CHARS).rstrip("."), bool(purpose and purpose.remembers))
    if config.scripts and not caller.personal_only and bare(SAVED) not in map(bare, names):
        script = _stand_in(SAVED, SAVED, "\0", {})
        if not own_permission(config.policy, script, caller, is_saved=True).always_denied:
            yield Namespace(SAVED, "scripts")


def _may_use(rules: Sequence[Rule], caller: Caller, server: ServerConfig, namespace: str, private: bool) -> bool:
    """Whether policy could let any function through. A pattern fits itself, so it stands for the tools it names."""
    tools = {"\0", *(rule.match.rpartition(".")[2] for rule in rules if rule.action != "deny")}
    functions = (_stand_in(server.name, namespace, tool, effects) for tool, effects in product(tools, _EFFECTS))
    return not all(Permission(rules, f, server.builtin, caller, private=private).always_denied for f in functions)


def _stand_in(server: str, namespace: str, tool: str, effects: Json) -> Function:
    return Function(server=server, tool=tool, namespace=namespace, name=tool, definition={"annotations": effects})


def _origin(server: ServerConfig) -> str:
    """What its package or its domain adds to its name, as `mcp-server-sqlite` does to "db"."""
    found: list[str] = []
    if address := server.url or server.openapi_address:
        found = _domain(address)
    for before, word in pairwise(("", server.command or "", *server.args)):
        is_value = before.startswith("--") and before not in ("--yes", "--from", "--rm")
        if not found and not is_value and "mcp" in word.replace("modelcontextprotocol", "mcp"):
            package = _PACKAGE.fullmatch(word)
            found = re.findall("[a-z]+", " ".join(package.groups(""))) if package else []
    telling = [word for word in dict.fromkeys(found) if word not in _SAYS_NOTHING and 2 < len(word) < 16]
    return " ".join(telling) if any(word not in bare(server.name) for word in telling) else ""


def _domain(address: str) -> list[str]:
    """Without the labels before it, which may name a tenant or hold a key."""
    try:
        host = urlsplit(address).hostname or ""
    except ValueError:
        return []
    return [label for label in host.split(".")[-2:-1] if label.isalpha()]


def _fitted(namespaces: Sequence[Namespace], room: int) -> tuple[str, int]:
    """The fullest text that fits, and how many of the namespaces it names."""
    memories = [namespace.name for namespace in namespaces if namespace.remembers][:2]
    advice = f" {ADVICE.format(', '.join(memories))}" if memories else ""
    room -= _cost(advice)
    for kept in WORDS_KEPT:
        shortened = ((name, " ".join(words.split()[:kept]).rstrip(",;:")) for name, words, _ in namespaces)
        entries = [f"{name} ({words})" if words else name for name, words in shortened]
        if sum(map(_entry_cost, entries)) <= room:
            return f"{', '.join(entries)}.{advice}", len(entries)
    # The advice names the memories, so they need no place in the list.
    others = [name for name in entries if name not in memories]
    costs = list(accumulate(map(_entry_cost, others)))
    count = len(others) if costs and costs[-1] <= room else bisect_right(costs, room - _entry_cost("100 more"))
    listed = [*others[:count], *([f"{len(others) - count} more"] if others[count:] else [])]
    if room < 0 or not listed:
        return f"{len(namespaces)} namespaces.", 0
    return f"{', '.join(listed)}.{advice}", len(memories) + count


def _entry_cost(entry: str) -> int:
    """With its comma. A short name that is no common word takes two tokens."""
    return 1 + max(2, _cost(entry))


def _cost(text: str) -> int:
    """Tokens, erring high also for names that are no words."""
    return weight(json.dumps(text)[1:-1]) + len(_HARD_TO_SAY.findall(text))
