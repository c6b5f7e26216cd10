"""One-time links that open the console, and where they can lead."""

import hashlib
import os
import secrets
import time
from dataclasses import dataclass, field

import msgspec

from gateway.config import instances
from gateway.config.loading import LoadedConfig

LINK_LIFETIME_S = 15 * 60
TERMS = f"It works once, within {LINK_LIFETIME_S // 60} minutes."


@dataclass(frozen=True, repr=False)
class ConsoleLink:
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    expires_at: float = field(default_factory=lambda: time.time() + LINK_LIFETIME_S)

    def at(self, address: str) -> str:
        """No request carries a fragment, so it reaches no proxy's log, and fetching the link does not spend it."""
        return f"{address}/#link={self.secret}"


class ServedConsole(msgspec.Struct):
    address: str
    memory_only: bool
    database: str
    """A digest, since its address may hold a password."""
    config: str

    @classmethod
    def of(cls, loaded: LoadedConfig, address: str, *, memory_only: bool) -> "ServedConsole":
        return cls(address, memory_only, *_origin(loaded))


def served_console(loaded: LoadedConfig) -> ServedConsole | None:
    """The most fitting of those that run on the same database."""
    database, config = _origin(loaded)
    found = (each for each in instances.running(ServedConsole) if each.database == database)
    return min(found, key=lambda each: (each.memory_only, each.config != config, each.address), default=None)


def _origin(loaded: LoadedConfig) -> tuple[str, str]:
    digest = hashlib.sha256((loaded.config.database or "").encode()).hexdigest()[:12]
    return digest, os.path.realpath(loaded.path) if loaded.path else ""
