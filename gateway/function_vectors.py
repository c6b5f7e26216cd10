"""The meaning of functions, for search: made in the background, and kept in the database by their text."""

import asyncio
import contextlib
import logging
import time
import weakref
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from gateway.secrets.masking import Masker
from hosting.embedding.model import Model
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries, import_off_loop
from hosting.tasks import Tasks, Usage, growing_pauses
from memory.settings import EmbeddingSettings
from stubs.catalog import Catalog
from stubs.checking.saved.reading import SAVED

if TYPE_CHECKING:
    from hosting.embedding import kept
    from stubs.search.meanings import Meanings
    from stubs.search.ranking import Closeness
else:
    kept = Queries("hosting.embedding.kept")

# A batch takes some tens of milliseconds, which is as long as a script that arrives must share the processor.
BATCH_TEXTS = 8
ENDPOINT_BATCH_TEXTS = 64
KEPT_AT_ONCE = 64
# Embedding stands back while scripts run, but not for ever: a busy gateway always has one.
STAND_BACK_S = 0.5
# After a small change, such as a saved script, a search waits this long for the few new vectors.
CATCH_UP_S = 0.3
QUERY_WAIT_S = 2.0
DATABASE_WAIT_S = 2.0
FIRST_RETRY_S = 5.0
LONGEST_RETRY_S = 600.0
# Its vector is kept with those of the functions, and so tells a later process that they are there.
MARK = "Functions have been searched here."

log = logging.getLogger(__name__)


class FunctionVectors:
    """Says how near a query is to each function. While it cannot, or after a failure, keywords answer alone."""

    def __init__(self, database: LazyDatabase, settings: EmbeddingSettings, masker: Masker) -> None:
        self._database = database
        self._settings = settings
        self._masker = masker
        self.scripts = Usage()
        """Held by each script that is running."""
        self._model: Model | None = None
        self._ready = weakref.WeakKeyDictionary[Catalog, "Meanings"]()
        self._wanted: list[weakref.ref[Catalog]] = []
        self._vectors: dict[str, bytes] = {}
        self._working = Tasks()
        self._pauses = growing_pauses(FIRST_RETRY_S, LONGEST_RETRY_S)
        self._retry_at = 0.0
        self._warned = False
        self._looking = Tasks()

    def prepare(self, catalog: Catalog) -> None:
        """Begins to load the model and to make the catalog's vectors, unless that is done or under way."""
        if self._settings.enabled and catalog not in self._ready and time.monotonic() >= self._retry_at:
            if weakref.ref(catalog) not in self._wanted:
                self._wanted.append(weakref.ref(catalog))
            if not self._working:
                self._working.start(self._work())

    def expect_search(self, catalog: Catalog) -> None:
        """Prepares ahead where functions have been searched before. Many a process ends after its first search."""
        if self._vectors:
            self.prepare(catalog)
        elif self._settings.enabled and not self._looking and not self._working and time.monotonic() >= self._retry_at:
            self._looking.start(self._prepare_if_marked(catalog))

    async def closeness(self, catalog: Catalog, query: str) -> "Closeness":
        """Empty unless the model is loaded and every function has its vector. It never starts the model."""
        if self._vectors and catalog not in self._ready and weakref.ref(catalog) not in self._wanted:
            self.prepare(catalog)
            await self._working.wait(CATCH_UP_S)
        meanings = self._ready.get(catalog)
        if meanings is None or self._model is None or time.monotonic() < self._retry_at:
            return {}
        from stubs.search.ranking import parts_of, text_of_query

        parts, told = parts_of(query), parts_of(self._masker.mask(query))
        if told != parts:  # a secret is masked whole, which may move the steps
            parts, told = parts[:1], told[:1]
        try:
            async with asyncio.timeout(QUERY_WAIT_S):
                vectors = await self._model.embed([text_of_query(part) for part in told])
        except Exception as error:
            self._pause(error)
            return {}
        if vectors.shape[1] != meanings.dimensions:  # an endpoint has another model behind the name
            self._ready.clear()
            return {}
        self._warned = False
        return meanings.closeness(parts, vectors)

    async def close(self) -> None:
        await self._looking.stop()
        await self._working.stop()
        if self._model:
            await self._model.close()

    async def _work(self) -> None:
        try:
            model = await self._chosen_model()
            await model.load()
            while self._wanted:
                if catalog := self._wanted[0]():
                    self._ready[catalog] = await self._meanings_of(catalog, model)
                del self._wanted[0]
            in_use = {MARK}.union(*(meanings.texts for meanings in self._ready.values()))
            self._vectors = {text: vector for text, vector in self._vectors.items() if text in in_use}
        except Exception as error:
            self._wanted.clear()
            self._pause(error)

    async def _prepare_if_marked(self, catalog: Catalog) -> None:
        with contextlib.suppress(UserError):
            # The first look is without the storage library, which a gateway may never need.
            if await self._database.first_row("kept_vectors", ["1"], timeout_s=DATABASE_WAIT_S):
                model = await self._chosen_model()
                if await self._database.read(kept.load, await model.name(), [MARK]):
                    self.prepare(catalog)

    async def _chosen_model(self) -> Model:
        """Not loaded yet."""
        if self._model is None:
            given = self._settings
            local = await import_off_loop("hosting.embedding.local")
            if not (given.url or local.has_runtime()):
                raise UserError(f"{local.NO_RUNTIME}.")
            sources = await import_off_loop("hosting.embedding.sources")
            model = sources.model_from(given.model, folder=given.folder, url=given.url, api_key=given.api_key)
            self._model = self._model or model
        return self._model

    async def _meanings_of(self, catalog: Catalog, model: Model) -> "Meanings":
        module = await import_off_loop("stubs.search.meanings")
        meanings: Meanings = await asyncio.to_thread(module.Meanings, list(catalog.functions.values()))
        if self._settings.url or not self._vectors:
            size = (await model.embed(["size"])).shape[1] * 4
        else:
            size = len(next(iter(self._vectors.values())))
        name = await model.name()

        async def lacking(texts: Sequence[str]) -> list[str]:
            if unknown := [text for text in texts if text not in self._vectors]:
                await self._if_possible(lambda: self._load_kept(name, unknown))
            return [text for text in texts if len(self._vectors.get(text, b"")) != size]

        # A saved script is a person's own, and what is kept in the database is never erased on request.
        private = meanings.texts_in(SAVED)
        missing = await lacking([*meanings.texts, MARK])
        for start in range(0, len(missing), KEPT_AT_ONCE):
            # Asked again, since another process may be at the same work.
            made = await self._embedded(model, await lacking(missing[start : start + KEPT_AT_ONCE]))
            self._vectors |= made
            if public := {text: vector for text, vector in made.items() if text not in private}:
                await self._if_possible(partial(self._database.write, kept.keep, name, public))
        await asyncio.to_thread(meanings.fill, self._vectors)
        return meanings

    async def _embedded(self, model: Model, texts: Sequence[str]) -> dict[str, bytes]:
        from hosting.embedding.arrays import unit_rows

        made: dict[str, bytes] = {}
        at_once = ENDPOINT_BATCH_TEXTS if self._settings.url else BATCH_TEXTS
        for start in range(0, len(texts), at_once):
            if not self._settings.url:
                await self.scripts.wait_for_none(STAND_BACK_S)
            batch = texts[start : start + at_once]
            made.update(zip(batch, map(bytes, unit_rows(await model.embed(batch)).astype("<f4")), strict=True))
        return made

    async def _load_kept(self, name: str, texts: Sequence[str]) -> None:
        self._vectors |= await self._database.read(kept.load, name, texts)

    async def _if_possible(self, work: Callable[[], Awaitable[object]]) -> None:
        """The database only saves work here, so search goes on without one that is full, locked or away."""
        with contextlib.suppress(UserError, TimeoutError):
            await self._database()  # opening it is not what the time limit is for
            async with asyncio.timeout(DATABASE_WAIT_S):
                await work()

    def _pause(self, error: Exception) -> None:
        self._retry_at = time.monotonic() + next(self._pauses)
        cause = self._masker.mask(str(error)) or "The embedding model took too long."
        level = logging.DEBUG if self._warned else logging.WARNING
        log.log(level, "Functions are found by keyword alone for now. %s", cause)
        self._warned = True
