"""Finds the memories that a new text may repeat or replace."""

import asyncio
import time

from hosting.errors import UserError
from hosting.storage.database import Database
from memory.search.index import Hit, SearchIndex
from memory.search.terms import query_terms
from memory.settings import EmbeddingSettings

MOST = 3
# A write does not wait longer for the model, and after one such wait does not ask it again for a while.
WAIT_S = 3.0
PAUSE_S = 30.0
LEAST_COSINE = 0.45
SHARED_WORDS = 0.5


class SimilarMemories:
    """By meaning while the model answers in time, and else by keyword: a write never fails for the model's sake."""

    def __init__(self, database: Database, index: SearchIndex) -> None:
        self._index = index
        self._keywords = SearchIndex(database, EmbeddingSettings(enabled=False)) if index.embeddings_enabled else index
        self._ask_model_from = 0.0

    async def near(self, space: str, text: str) -> list[Hit]:
        """The closest first. There are two to spare, for the text itself and for what it says that it replaces."""
        results = None
        if self._index.embeddings_enabled and time.monotonic() >= self._ask_model_from:
            try:
                async with asyncio.timeout(WAIT_S):
                    results = await self._index.search(space, text, limit=MOST + 2)
            except (TimeoutError, UserError):
                self._ask_model_from = time.monotonic() + PAUSE_S
        results = results or await self._keywords.search(space, text, limit=MOST + 2)
        return results.hits


def is_similar(text: str, other: str, cosine: float) -> bool:
    ours, theirs = set(query_terms(text)), set(query_terms(other))
    return cosine >= LEAST_COSINE or 2 * len(ours & theirs) > SHARED_WORDS * (len(ours) + len(theirs))
