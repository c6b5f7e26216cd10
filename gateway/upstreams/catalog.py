"""What a server offers, and the state that it is in."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

import msgspec

from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from hosting.toolset import Json
from stubs.names import function_name

_FIELD_TYPES = {"title": str, "description": str, "inputSchema": dict, "outputSchema": dict, "annotations": dict}

log = logging.getLogger(__name__)


class ServerCatalog(msgspec.Struct, frozen=True):
    """All that a server lists, before `include` and `exclude`."""

    tools: tuple[Json, ...] = ()
    instructions: str = ""
    has_resources: bool = False
    has_prompts: bool = False

    def masked(self, masker: Masker) -> "ServerCatalog":
        plain = msgspec.json.encode(self)
        masked = masker.mask_json(plain)
        return self if masked == plain else msgspec.json.decode(masked, type=ServerCatalog)

    def offered(self, config: ServerConfig) -> tuple[Json, ...]:
        return tuple(tool for tool in self.tools if is_offered(config, tool["name"]))


def is_offered(config: ServerConfig, tool: str) -> bool:
    included = config.include is None or _matches(tool, config.include)
    return included and not (config.exclude and _matches(tool, config.exclude))


def usable_tools(server: str, listed: Iterable[Any]) -> list[Json]:
    """A tool loses its fields of the wrong type. It is left out only if it has no name of its own."""
    tools: dict[str, Json] = {}
    for tool in listed:
        name = tool.get("name") if isinstance(tool, dict) else None
        if not isinstance(name, str) or not name or name in tools:
            log.warning("Server %s lists a tool with no name of its own, which is left out", server)
            continue
        tools[name] = {key: value for key, value in tool.items() if isinstance(value, _FIELD_TYPES.get(key, object))}
        tools[name].setdefault("inputSchema", {"type": "object"})
    return list(tools.values())


def _matches(tool: str, patterns: Iterable[str]) -> bool:
    """People know a tool by its own name and by its function's, and either must hide it."""
    names = (tool, function_name(tool))
    return any(pattern == name or fnmatchcase(name, pattern) for pattern in patterns for name in names)


Status = Literal["connecting", "ready", "idle", "down", "needs_login", "disabled"]


@dataclass(frozen=True, slots=True, eq=False)
class ServerState:
    """Replaced whenever any part changes, so that it can be compared by identity."""

    config: ServerConfig
    """As it was written, with its references unresolved."""
    status: Status
    """An `idle` server has no connection, and gets one on its next call."""
    problem: str | None = None
    """Why it is `down`, `needs_login` or `disabled`. Masked."""
    tools: tuple[Json, ...] = ()
    """The last known tools, after `include` and `exclude`. The same object while only the status changes."""
    instructions: str = ""
    has_resources: bool = False
    has_prompts: bool = False
    client_roots: tuple[str, ...] = ()
    """The client's folders that it has been given, the latest first."""
