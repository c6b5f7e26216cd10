"""The console as a server mounts it. What answers its routes is imported at the first request."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from codeweir.console.links import TERMS, ConsoleLink, ServedConsole
from gateway.config import instances
from gateway.config.loading import LoadedConfig
from gateway.secrets.masking import Masker
from hosting.errors import DatabaseUnavailable
from hosting.lazy import LazyDatabase, import_off_loop

if TYPE_CHECKING:
    from codeweir.console.site import Site
    from gateway.app import Gateway
    from memory.backend import Backend

GATEWAY_PAGES = {
    "servers": "Servers",
    "functions": "Functions",
    "playground": "Playground",
    "runs": "Runs",
    "approvals": "Approvals",
}
MEMORY_PAGES = {"memory": "Memory", "personal": "Personal memory"}
# Opening the database any sooner would compete with a client's first request.
LINK_STORED_AFTER_S = 5

log = logging.getLogger(__name__)


@dataclass
class Console:
    loaded: LoadedConfig
    database: LazyDatabase
    masker: Masker
    backend: Callable[[], Awaitable["Backend"]]
    gateway: "Gateway | None" = None
    """None in a memory server."""
    offers_mcp: bool = True
    _unstored: ConsoleLink | None = field(default=None, init=False)
    _storing: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)
    _site: "Site | None" = field(default=None, init=False)

    @classmethod
    def of(cls, gateway: "Gateway", *, offers_mcp: bool = True) -> "Console":
        return cls(gateway.loaded, gateway.database, gateway.masker, gateway.builtins.backend, gateway, offers_mcp)

    @property
    def pages(self) -> dict[str, str]:
        """Titles by name. The first is also at `/`."""
        return GATEWAY_PAGES | MEMORY_PAGES if self.gateway else MEMORY_PAGES

    def routes(self) -> list[BaseRoute]:
        """Every page is one level deep, so that relative addresses work under any prefix of a proxy."""
        reads = ["/", "/assets/{file:path}", *(f"/{page}" for page in self.pages)]
        reads += ["/oauth-{server}-{issuer}"] if self.gateway else []
        return [
            *(Route(path, self._answer) for path in reads),
            *(Route(f"/{page}/{{action}}", self._answer, methods=["POST"]) for page in (*self.pages, "session")),
        ]

    async def announce(self, address: str) -> None:
        """Prints a link, and stays listed until cancelled."""
        config = self.loaded.config
        if config.logger.format == "json":  # such logs are collected, and read by many
            log.info("Run `codeweir console` for a link to the console.")
        else:
            self._unstored = ConsoleLink()
            link = self._unstored.at(config.public_url or address)
            click.echo(f"Console: {link}\n{TERMS} `codeweir console` prints another.", err=True)
        await asyncio.gather(self.stay_listed(address), self._store_link_soon())

    async def stay_listed(self, address: str) -> None:
        """Lets `codeweir console` find this server, until cancelled."""
        async with instances.listed(ServedConsole.of(self.loaded, address, memory_only=self.gateway is None)):
            await asyncio.Event().wait()

    async def store_link(self) -> None:
        async with self._storing:
            if self._unstored:
                database = await self.database()
                sessions = await import_off_loop("codeweir.console.sessions")
                await database.write(sessions.add_link, self._unstored)
                self._unstored = None

    async def _store_link_soon(self) -> None:
        """Other replicas know it only from the database."""
        await asyncio.sleep(0 if self.loaded.config.public_url else LINK_STORED_AFTER_S)
        with contextlib.suppress(DatabaseUnavailable):  # it is tried again when the link is opened here
            await self.store_link()

    async def _answer(self, request: Request) -> Response:
        if self._site is None:
            await self.database()  # first, or two threads might import SQLAlchemy at once
            module = await import_off_loop("codeweir.console.site")
            self._site = self._site or module.Site(self)
        return await self._site.answer(request)
