"""Finds the memories that a new text may repeat or replace."""

import asyncio
import re
import time
from collections.abc import Sequence

from hosting.errors import UserError
from hosting.toolset import Json
from memory.personal.account_rows import AccountRows
from memory.personal.items import Item
from memory.search.index import Hit, SearchIndex
from memory.search.terms import query_terms

MOST = 3
# A write does not wait longer for the model to load, or to answer. After such a wait it is not asked for a while.
LOAD_WAIT_S = 15.0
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
    """By meaning if the model is downloaded and answers in time, and else by keyword."""

    def __init__(self, index: SearchIndex, keywords: SearchIndex) -> None:
        self._index = index
        self._keywords = keywords
        self._ask_model_from = 0.0

    async def near(self, space: str, text: str) -> list[Hit]:
        """The closest first. There are two to spare, for the text itself and for what it says that it replaces."""
        results = None
        if time.monotonic() >= self._ask_model_from:
            try:
                async with asyncio.timeout(LOAD_WAIT_S):
                    is_loaded = await self._index.load_model()
                if is_loaded:
                    async with asyncio.timeout(WAIT_S):
                        results = await self._index.search(space, text, limit=MOST + 2)
            except (TimeoutError, UserError):
                self._ask_model_from = time.monotonic() + PAUSE_S
        results = results or await self._keywords.search(space, text, limit=MOST + 2)
        return results.hits


def close_to(saved: Json, near: Sequence[Hit], rows: AccountRows) -> list[Item]:
    """Those of `near` that are worth naming in the answer to a write."""
    found = rows.memories([hit.id for hit in near])
    own = (saved["id"], saved.get("memory_id"), saved.get("replaces"))
    others = [(found[hit.id], hit.similarity) for hit in near if hit.id in found and hit.id not in own]
    return [each for each, cosine in others if _is_similar(saved["text"], each.text, cosine)][:MOST]


def _is_similar(text: str, other: str, cosine: float) -> bool:
    ours, theirs = set(query_terms(text)), set(query_terms(other))
    least = LEAST_COSINE_OF_A_CHANGE if _CHANGE.search(text) else LEAST_COSINE
    return cosine >= least or 2 * len(ours & theirs) > SHARED_WORDS * (len(ours) + len(theirs))
