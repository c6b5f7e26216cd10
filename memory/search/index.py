"""The one search index. A *space* names a store within it, and no result, score or count crosses between spaces."""

import asyncio
import functools
import logging
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Self, TypeVar

from sqlalchemy import Connection

from hosting.embedding.local import NO_RUNTIME, has_runtime
from hosting.storage.database import Database
from hosting.tasks import Tasks
from hosting.turns import Turns
from memory.search import documents as writing
from memory.search.documents import MAX_PASSAGE_CHARS, Document
from memory.search.embedding import gaps, queue
from memory.search.embedding.embedder import Embedder
from memory.search.results import Context, Extras, Hit, Meaning, Method, Query, Results, Rrf, Selection
from memory.search.sql import Statement
from memory.settings import EmbeddingSettings

if TYPE_CHECKING:
    from memory.search.space import Space

__all__ = ["Context", "Document", "Hit", "Results", "Rrf", "SearchIndex", "Selection"]

T = TypeVar("T")

SPACES_IN_MEMORY = 256
MAX_QUERY_CHARS = 20_000

EMBEDDED = Statement("""
    SELECT kind, count(DISTINCT document) AS documents FROM search_vectors WHERE model = :model AND space = :space
    GROUP BY kind ORDER BY kind
""")
SWITCHED_OFF = "Embeddings are switched off (memory.embeddings.enabled)"

log = logging.getLogger(__name__)


class SearchIndex:
    """Indexes documents and finds them. While it is entered, it embeds them in the background.

    A model that is unavailable fails searches, never writes.
    """

    def __init__(self, database: Database, settings: EmbeddingSettings) -> None:
        self._lacks_runtime = settings.enabled and not settings.url and not has_runtime()
        self.embeddings_enabled = settings.enabled and not self._lacks_runtime
        self.why_keywords_only = NO_RUNTIME if self._lacks_runtime else SWITCHED_OFF
        self._database = database
        self._embedder = Embedder(database, settings) if self.embeddings_enabled else None
        self._tasks = Tasks()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._space = functools.lru_cache(SPACES_IN_MEMORY)(_new_space)
        self._turns = weakref.WeakValueDictionary[str, Turns]()

    async def __aenter__(self) -> Self:
        if self._embedder:
            self._loop = asyncio.get_running_loop()
            self._tasks.start(self._embedder.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._loop = None
        await self._tasks.stop()

    def fetch_model(self) -> None:
        """Starts to download the model ahead of its first use, and does not load it. A failure is logged."""
        if self._lacks_runtime:
            log.warning("Search is by keyword alone, since %s.", NO_RUNTIME)
        if self._embedder and self._loop:
            self._tasks.start(self._embedder.fetch_model())

    async def load_model(self) -> bool:
        """Says whether it did. A model that would have to be downloaded first is left alone."""
        return self._embedder is not None and await self._embedder.load_model()

    def put(self, connection: Connection, space: str, documents: Iterable[Document]) -> None:
        """Adds or replaces documents in the caller's transaction. Unchanged passages keep their vectors."""
        writing.put(connection, space, documents)

    def remove(self, connection: Connection, space: str, ids: Iterable[str]) -> None:
        """Unknown ids are passed over."""
        writing.remove(connection, space, ids)

    def forget_deleted_words(self, connection: Connection) -> None:
        """SQLite's keyword index keeps a deleted document's words until it is rewritten. A full disk puts that off."""
        if connection.dialect.name == "sqlite" and connection.exec_driver_sql("PRAGMA secure_delete").scalar() == 1:
            connection.exec_driver_sql("INSERT INTO search_text (search_text) VALUES ('optimize')")

    def wake(self) -> None:
        """Call after the commit, from any thread, so that embedding starts at once."""
        if self._embedder and (loop := self._loop):
            loop.call_soon_threadsafe(self._embedder.wake)

    async def search(
        self,
        space: str,
        query: str,
        *,
        kinds: Collection[str] | None = None,
        limit: int,
        offset: int = 0,
        spare: int = 0,
        min_similarity: float | None = None,
        rrf: Rrf | None = None,
        context: Context | None = None,
        selection: Selection | None = None,
        extras: Extras | None = None,
        borrow_words: bool = False,
    ) -> Results:
        """Best first. Raises `UserError` if the model is unavailable. Earlier writes are waited for a little.

        `kinds` and `selection` apply before ranking.

        Up to `spare` more hits follow the page. They cost less than a higher `limit`, as they lift no neighbours.

        `context(connection, ids)` tells which documents are read together, as a question is with its answer. It gives
        the pairs of ids that are next to each other in a sequence, in either order, of which one is in `ids`. It is
        called on a database thread, with up to 160 ids, twice at most; exact fusion by `rrf` does not call it.
        With `borrow_words`, such a document also counts as partly holding the words of its neighbours.
        """
        text = query[:MAX_QUERY_CHARS].replace("\0", " ").strip()
        method: Method = "fulltext" if not self._embedder else "rrf_hybrid" if rrf else "hybrid"
        if not text:
            return Results([], 0, method, 0)
        meaning = None
        if self._embedder:
            model, vectors = await self._embedder.embed([text[:MAX_PASSAGE_CHARS]])
            meaning = Meaning(model, vectors[0])
        asked = Query(text, kinds, limit, offset, spare, min_similarity, rrf, context, selection, extras, borrow_words)

        def look(connection: Connection, has_waited: bool) -> Results | None:
            pending, incomplete = gaps.of_space(connection, meaning.model, space) if meaning else (0, None)
            if pending and not has_waited:
                return None
            hits, beside, candidates = self._space(space).search(connection, asked, meaning)
            return Results(hits, candidates, method, pending, meaning, incomplete, beside)

        has_waited = False
        while True:
            if results := await self._in_turn(space, functools.partial(look, has_waited=has_waited)):
                return results
            assert self._embedder and meaning
            await self._embedder.catch_up(meaning.model, space)
            has_waited = True

    async def pending(self, space: str, *, awaited_only: bool = False) -> int:
        """How many passages are still to be embedded, after a search's wait. Raises as `search` does."""
        # A search that can match nothing still waits, or says why the model is unavailable.
        results = await self.search(space, "pending", kinds=[], limit=1)
        if not (awaited_only and results.meaning):
            return results.pending
        left, _ = await self._database.read(queue.backlog, results.meaning.model, space, background=False)
        return left

    async def nearest(self, space: str, meanings: Iterable[Meaning], size: int) -> list[str]:
        """The ids of about `size` documents around each, in no order. Far quicker than a search, and less exact."""
        return await self._in_turn(space, lambda connection: self._space(space).nearest(connection, meanings, size))

    async def _in_turn(self, space: str, look: Callable[[Connection], T]) -> T:
        # A space is searched by one thread at a time. The others wait here, and leave the database's threads free.
        async with self._turns.setdefault(space, Turns(1)).taken():
            return await self._database.read(look)

    def similarities(
        self, connection: Connection, space: str, ids: Iterable[str], meaning: Meaning
    ) -> dict[str, float]:
        """For a search's query, of any documents that have a vector, whether or not they were among its hits."""
        from memory.search.space import similarities

        return similarities(connection, space, ids, meaning)

    async def stats(self, space: str) -> dict[str, int]:
        """How many documents of each kind have a vector from the present model."""
        if not self._embedder:
            return {}
        model = await self._embedder.model_number()
        rows = await self._database.read(lambda connection: EMBEDDED(connection, model=model, space=space).all())
        return {row.kind: row.documents for row in rows}


def _new_space(name: str) -> "Space":
    from memory.search.space import Space

    return Space(name)
