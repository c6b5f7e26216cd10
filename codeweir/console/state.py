"""What a running console is made of, its one-time links, and how `codeweir console` finds it."""

import asyncio
import contextlib
import hashlib
import logging
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click
import msgspec

from gateway.config import instances
from gateway.config.loading import LoadedConfig
from gateway.secrets.masking import Masker
from hosting.errors import DatabaseUnavailable
from hosting.lazy import LazyDatabase, Queries

if TYPE_CHECKING:
    from codeweir.console import sessions
    from gateway.app import Gateway
    from memory.backend import Backend
else:
    sessions = Queries("codeweir.console.sessions")

GATEWAY_PAGES = {
    "servers": "Servers",
    "functions": "Functions",
    "playground": "Playground",
    "runs": "Runs",
    "scripts": "Scripts",
    "approvals": "Approvals",
}
MEMORY_PAGES = {"memory": "Memory", "personal": "Personal memory"}
# Opening the database any sooner would compete with a client's first request.
LINK_STORED_AFTER_S = 5
LINK_LIFETIME_S = 15 * 60
LINK_TERMS = f"It works once, within {LINK_LIFETIME_S // 60} minutes."

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class ConsoleLink:
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    expires_at: float = field(default_factory=lambda: time.time() + LINK_LIFETIME_S)

    def at(self, address: str) -> str:
        """No request carries a fragment, so it reaches no proxy's log, and fetching the link does not spend it."""
        return f"{address}/#link={self.secret}"


class ServedConsole(msgspec.Struct):
    """A running console's entry in the list of this machine's instances."""

    address: str
    memory_only: bool
    database: str
    """A digest, since its address may hold a password."""
    config: str


@dataclass
class Console:
    """The services that the pages of one server use. While the database is down, it prints a link all the same."""

    loaded: LoadedConfig
    database: LazyDatabase
    masker: Masker
    backend: Callable[[], Awaitable["Backend"]]
    gateway: "Gateway | None" = None
    """None in a memory server."""
    offers_mcp: bool = True
    _unstored_link: ConsoleLink | None = field(default=None, init=False)
    _storing: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    @classmethod
    def of(cls, gateway: "Gateway", *, offers_mcp: bool = True) -> "Console":
        return cls(gateway.loaded, gateway.database, gateway.masker, gateway.builtins.backend, gateway, offers_mcp)

    @property
    def pages(self) -> dict[str, str]:
        """Titles by name. The first is also at `/`."""
        return GATEWAY_PAGES | MEMORY_PAGES if self.gateway else MEMORY_PAGES

    async def announce(self, address: str) -> None:
        """Prints a link, and stays listed until cancelled."""
        config = self.loaded.config
        if config.logger.format == "json":  # such logs are collected, and read by many
            log.info("Run `codeweir console` for a link to the console.")
        else:
            self._unstored_link = ConsoleLink()
            link = self._unstored_link.at(config.public_url or address)
            click.echo(f"Console: {link}\n{LINK_TERMS} `codeweir console` prints another.", err=True)
        await asyncio.gather(self.stay_listed(address), self._store_link_soon())

    async def stay_listed(self, address: str) -> None:
        """Lets `codeweir console` find this server, until cancelled."""
        async with instances.listed(ServedConsole(address, self.gateway is None, *_database_and_config(self.loaded))):
            await asyncio.Event().wait()

    async def store_link(self) -> None:
        async with self._storing:
            if link := self._unstored_link:
                await self.database.write(sessions.add_printed_link, link.secret, link.expires_at)
                self._unstored_link = None

    async def _store_link_soon(self) -> None:
        """Other replicas know it only from the database."""
        await asyncio.sleep(0 if self.loaded.config.public_url else LINK_STORED_AFTER_S)
        with contextlib.suppress(DatabaseUnavailable):  # it is tried again when the link is opened here
            await self.store_link()


def served_console(loaded: LoadedConfig) -> ServedConsole | None:
    """One that runs on the same database: a gateway's if there is one, and with the same file if possible."""
    database, config = _database_and_config(loaded)
    found = (each for each in instances.running(ServedConsole) if each.database == database)
    return min(found, key=lambda each: (each.memory_only, each.config != config, each.address), default=None)


def _database_and_config(loaded: LoadedConfig) -> tuple[str, str]:
    digest = hashlib.sha256((loaded.config.database or "").encode()).hexdigest()[:12]
    return digest, os.path.realpath(loaded.path) if loaded.path else ""
