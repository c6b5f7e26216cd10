"""What is known of a server at one moment."""

from dataclasses import dataclass
from typing import Literal

from gateway.settings.servers import ServerConfig
from hosting.toolset import Json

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
