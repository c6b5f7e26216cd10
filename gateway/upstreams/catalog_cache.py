"""Each server's last known catalog, so that discovery need not wait for it to start."""

import asyncio
import contextlib
import contextvars
import hashlib
import logging
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import msgspec

from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from gateway.upstreams.catalog import ServerCatalog
from hosting.errors import UserError
from hosting.revisions import client_info
from hosting.tasks import Tasks

if TYPE_CHECKING:
    from hosting.storage.database import Database

# Opening the database would slow the first answer.
SAVE_AFTER_S = 1.0
LAST_SAVE_WAIT_S = 2.0
IDENTITY = {"name", "builtin", "url", "headers", "auth", "command", "args", "env", "cwd"}

log = logging.getLogger(__name__)


class CatalogCache:
    """A convenience: a database that is unavailable costs nothing but a wait for the server."""

    def __init__(self, database: Callable[[], Awaitable["Database"]], masker: Masker) -> None:
        self._database = database
        self._masker = masker
        self._unsaved: dict[str, ServerCatalog] = {}
        self._tasks = Tasks()

    def key(self, resolved: ServerConfig, owner: str | None) -> str:
        """Differs for a changed server. Secrets stay out of it, so a new token keeps the catalog."""
        identity = self._masker.mask_json(msgspec.json.encode(resolved.model_dump(include=IDENTITY), order="sorted"))
        surroundings = os.path.abspath(resolved.cwd or ".") if resolved.command else resolved.builtin and client_info()
        return hashlib.sha256(identity + repr((surroundings, owner)).encode()).hexdigest()

    async def recall(self, key: str) -> ServerCatalog | None:
        if key in self._unsaved:
            return self._unsaved[key]
        try:
            database = await self._database()
            from gateway.upstreams import rows

            stored = await database.read(rows.read_catalog, key)
        except UserError as error:
            log.warning("A server's last known tools cannot be read. %s", error)
            return None
        return None if stored is None else msgspec.json.decode(stored, type=ServerCatalog)

    def remember(self, key: str, catalog: ServerCatalog) -> None:
        if not self._unsaved:
            # In a context of its own, or the write would count as that of the call which started the server.
            contextvars.Context().run(self._tasks.start, self._save(SAVE_AFTER_S))
        self._unsaved[key] = catalog

    async def close(self) -> None:
        await self._tasks.stop()
        if self._unsaved:
            with contextlib.suppress(UserError):
                await self._database()  # a slow import is not what the time limit is for
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LAST_SAVE_WAIT_S):
                await self._save(0)

    async def _save(self, after_s: float) -> None:
        await asyncio.sleep(after_s)
        try:
            while batch := dict(self._unsaved):
                database = await self._database()
                from gateway.upstreams import rows

                texts = {key: self._masker.mask_json(msgspec.json.encode(batch[key])).decode() for key in batch}
                await database.write(rows.write_catalogs, texts)
                self._unsaved = {key: new for key, new in self._unsaved.items() if new is not batch.get(key)}
        except UserError as error:
            self._unsaved.clear()
            log.warning("The servers' tools were not stored. %s", error)
