"""Embeds queued passages in the background, and queries on demand."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from sqlalchemy import Connection

from hosting.embedding.model import TextRefused
from hosting.embedding.sources import model_from
from hosting.errors import DatabaseUnavailable, UserError
from hosting.storage.claims import run_claimed
from hosting.storage.database import Database
from hosting.storage.lineage import lineage
from hosting.tasks import growing_pauses, wait_for_event
from hosting.turns import Turns
from memory.search.embedding import gaps, queue
from memory.search.tables import passages
from memory.settings import EmbeddingSettings

if TYPE_CHECKING:
    from memory.search.arrays import Floats

SEARCH_WAIT_S = 5.0
# Well inside a search's wait, so that a search outlasts the claim of a process that was killed.
LEASE_S = 2.0
POLL_S = 0.1
# Writes that follow each other closely share a batch and a claim, unless a search is waiting.
GATHER_S = 0.1
IDLE_POLL_S = 5.0
LONGEST_RETRY_S = 300.0
# How many embeddings are made at once.
ENDPOINT_REQUESTS = 16
LOCAL_THREADS = 3

log = logging.getLogger(__name__)


class Embedder:
    """Works through one model's queue. After a failure the passages stay queued. One that it refuses is set aside."""

    def __init__(self, database: Database, settings: EmbeddingSettings) -> None:
        self._database = database
        self._model = model_from(settings.model, folder=settings.folder, url=settings.url, api_key=settings.api_key)
        self._woken = asyncio.Event()
        self._progress = asyncio.Event()
        self._failure: Exception | None = None
        self._wake_at = 0.0
        self._turns = Turns(ENDPOINT_REQUESTS if settings.url else LOCAL_THREADS, reserved=1)

    async def run(self) -> NoReturn:
        retries = None
        try:
            while True:
                self._woken.clear()
                try:
                    await self._work()
                    self._failure = retries = None
                except Exception as error:
                    if str(error) != str(self._failure):
                        log.warning("Embedding is held up. %s", error, exc_info=not isinstance(error, UserError))
                    self._failure = error
                    if isinstance(error, DatabaseUnavailable):  # cheap to ask again, unlike a model
                        retries = None
                    else:
                        retries = retries or growing_pauses(2 * IDLE_POLL_S, LONGEST_RETRY_S)
                await wait_for_event(self._woken, next(retries) if retries else IDLE_POLL_S)
        finally:
            await self._model.close()

    async def fetch_model(self) -> None:
        try:
            await self._model.fetch()
        except UserError as error:
            log.warning("Search is not ready. %s", error)

    async def load_model(self) -> bool:
        if is_at_hand := await self._model.is_at_hand():
            await self._model.load()
        return is_at_hand

    def wake(self) -> None:
        """After a failure, only time or a search brings on another try, so that writes do not each cause one."""
        loop = asyncio.get_running_loop()
        if not self._failure and loop.time() >= self._wake_at:
            self._wake_at = loop.time() + GATHER_S
            loop.call_at(self._wake_at, self._woken.set)

    async def model_number(self, dimensions: int | None = None) -> int:
        name = await self._model.name()
        number, is_indexed = await self._database.read(queue.registration, name, dimensions)
        if number is None:
            number = await self._database.write_anyway(queue.register, name, dimensions)
        if dimensions and not is_indexed:
            await self._database.write_anyway(queue.index_with_pgvector, number, dimensions)
        return number

    async def embed(self, texts: Sequence[str]) -> tuple[int, "Floats"]:
        """The model's number, and a unit vector for each text."""
        await self._model.load()
        async with self._turns.taken():
            vectors = await self._model.embed(texts)
        vectors /= ((vectors * vectors).sum(axis=1, keepdims=True) ** 0.5).clip(min=1e-12)
        return await self.model_number(vectors.shape[1]), vectors

    async def catch_up(self, model: int, space: str) -> None:
        """Waits a little for the vectors of what has been written to `space` so far."""
        left, last = await self._database.read(queue.backlog, model, space, background=False)
        if not left:
            return
        clock = asyncio.get_running_loop().time
        deadline = clock() + SEARCH_WAIT_S
        earlier_failure = self._failure
        self._woken.set()
        while left and clock() < deadline and self._failure in (None, earlier_failure):
            await wait_for_event(self._progress, POLL_S)
            self._progress.clear()
            left, _ = await self._database.read(queue.backlog, model, space, background=False, until=last)

    async def _work(self) -> None:
        if not await self._database.read(queue.has_passages):
            return
        if due := await self._database.read(gaps.due, model := await self.model_number()):
            await self._database.write(gaps.offer_again, model, due)
        while await self._database.read(queue.has_work, model := await self.model_number()):
            await self._model.load()
            if not await run_claimed(self._database, f"embedding:{model}", self._drain, lease_s=LEASE_S):
                await asyncio.sleep(LEASE_S / 8)

    async def _drain(self) -> None:
        began_in = await self._database.read(lineage, passages)

        def write(connection: Connection, change: Callable[[Connection], None]) -> bool:
            """After a failover or a restore, the same numbers may be those of other texts."""
            if is_same := lineage(connection, passages) == began_in:
                change(connection)
            return is_same

        model = await self.model_number()
        last_space = ""
        while batch := await self._database.read(queue.next_batch, model, last_space):
            parts = [batch]
            while parts:
                part = parts.pop(0)
                distinct = list(dict.fromkeys(passage.text for passage in part))
                numbers = [passage.number for passage in part]
                try:
                    model, vectors = await self.embed(distinct)
                    rows = [distinct.index(passage.text) for passage in part]
                    change = partial(_store, model=model, passages=numbers, vectors=vectors[rows])
                except TextRefused as refusal:
                    if len(distinct) > 1:
                        parts += ([passage] for passage in part)
                        continue
                    log.warning("A passage is set aside, and will be found by keyword alone. %s", refusal.cause)
                    change = partial(gaps.set_aside, model=model, passages=numbers)
                if not await self._database.write(write, change):
                    return
                self._failure = None
                self._progress.set()
            last_space = batch[-1].space


def _store(connection: Connection, model: int, passages: list[int], vectors: "Floats") -> None:
    queue.store(connection, model, passages, vectors)
    queue.put_long_documents_last(connection, model, passages)
