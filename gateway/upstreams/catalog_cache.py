"""Each server's last known catalog, so that discovery need not wait for it to start."""

import asyncio
import contextlib
import hashlib
import logging
import os
from typing import TYPE_CHECKING

import msgspec

from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from gateway.upstreams.catalog import ServerCatalog
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.revisions import client_info
from hosting.tasks import Tasks, write_behind

if TYPE_CHECKING:
    from gateway.upstreams import rows
else:
    rows = Queries("gateway.upstreams.rows")

# Opening the database would slow the first answer.
SAVE_AFTER_S = 1.0
LAST_SAVE_WAIT_S = 2.0
IDENTITY = {"name", "builtin", "url", "headers", "auth", "command", "args", "env", "cwd"}
# Catalogs are stored under this prefix. The first release stored them without one, and its memory servers did not yet
# declare which of their tools ask for approval. So those of its catalogs that have the memory's mark are not used.
PREFIX = "2:"
MEMORY_MARK = '"codeweir/results"'

log = logging.getLogger(__name__)


class CatalogCache:
    """Stores catalogs in the background. If the database fails, that is logged, and discovery waits for the server."""

    def __init__(self, database: LazyDatabase, masker: Masker) -> None:
        self._database = database
        self._masker = masker
        self._unsaved: dict[str, ServerCatalog] = {}
        self._changed = asyncio.Event()
        self._tasks = Tasks()

    def key(self, resolved: ServerConfig, owner: str | None) -> str:
        """Differs for a changed server. Secrets stay out of it, so a new token keeps the catalog."""
        fields = resolved.model_dump(include=IDENTITY | {"openapi"} if resolved.openapi else IDENTITY)
        identity = self._masker.mask_json(msgspec.json.encode(fields, order="sorted"))
        surroundings = os.path.abspath(resolved.cwd or ".") if resolved.command else resolved.builtin and client_info()
        return hashlib.sha256(identity + repr((surroundings, owner)).encode()).hexdigest()

    async def get(self, key: str) -> ServerCatalog | None:
        if key in self._unsaved:
            return self._unsaved[key]
        try:
            stored = await self._database.read(rows.read_catalog, PREFIX + key)
            if stored is None and (earlier := await self._database.read(rows.read_catalog, key)):
                stored = None if MEMORY_MARK in earlier else earlier
        except UserError as error:
            log.warning("A server's last known tools cannot be read. %s", error)
            return None
        return None if stored is None else msgspec.json.decode(stored, type=ServerCatalog)

    def put(self, key: str, catalog: ServerCatalog) -> None:
        if not self._tasks:
            self._tasks.start(write_behind(self._changed, self._save, after_s=SAVE_AFTER_S, what="The servers' tools"))
        self._unsaved[key] = catalog
        self._changed.set()

    async def close(self) -> None:
        await self._tasks.stop()
        if self._unsaved:
            with contextlib.suppress(UserError):
                await self._database()  # a slow import is not what the time limit is for
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LAST_SAVE_WAIT_S):
                await self._save()

    async def _save(self) -> None:
        if not (batch := dict(self._unsaved)):
            return
        texts = {PREFIX + key: self._masker.mask_json(msgspec.json.encode(batch[key])).decode() for key in batch}
        try:
            await (await self._database()).write(rows.write_catalogs, texts)
        except UserError as error:
            log.warning("The servers' tools were not stored. %s", error)
        self._unsaved = {key: new for key, new in self._unsaved.items() if new is not batch.get(key)}
