"""Finds the memories that a new text may repeat or replace."""

import asyncio
import re
import time

from hosting.errors import UserError
from memory.search.index import Hit, SearchIndex
from memory.search.terms import query_terms

MOST = 3
# A write does not wait longer for the model, and after one such wait does not ask it again for a while.
WAIT_S = 3.0
PAUSE_S = 30.0
LEAST_COSINE = 0.5
# A text that tells of a change seldom has much in common with what was true before.
LEAST_COSINE_OF_A_CHANGE = 0.33
SHARED_WORDS = 0.5

_CHANGE = re.compile(
    r"\b(?:now|nowadays|these days|any ?more|no longer|instead|again|new|since|actually|moved|relocated|changed"
    r"|switched|replaced|renamed|started|began|joined|became|stopped|quit|left|finished|gave up"
    r"|dropped|cancell?ed|sold|bought)\b",
    re.IGNORECASE,
)


class SimilarMemories:
    """By meaning while the model answers in time, and else by keyword: a write never fails for the model's sake."""

    def __init__(self, index: SearchIndex, keywords: SearchIndex, wait_s: float) -> None:
        self._wait_s = wait_s
        self._index = index
        self._keywords = keywords
        self._ask_model_from = 0.0

    async def near(self, space: str, text: str) -> list[Hit]:
        """The closest first. There are two to spare, for the text itself and for what it says that it replaces."""
        results = None
        if self._index.embeddings_enabled and time.monotonic() >= self._ask_model_from:
            try:
                async with asyncio.timeout(self._wait_s):
                    results = await self._index.search(space, text, limit=MOST + 2)
            except (TimeoutError, UserError):
                self._ask_model_from = time.monotonic() + PAUSE_S
        results = results or await self._keywords.search(space, text, limit=MOST + 2)
        return results.hits


def is_similar(text: str, other: str, cosine: float) -> bool:
    ours, theirs = set(query_terms(text)), set(query_terms(other))
    least = LEAST_COSINE_OF_A_CHANGE if _CHANGE.search(text) else LEAST_COSINE
    return cosine >= least or 2 * len(ours & theirs) > SHARED_WORDS * (len(ours) + len(theirs))
