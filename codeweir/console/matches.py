"""Tells a search's matches from its other hits. By meaning every text is a hit, and a person expects only matches."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from hosting.toolset import Json
from memory.search.index import MAX_QUERY_CHARS
from memory.search.terms import document_terms, query_terms

MOST_HITS = 300
# With the default model, nonsense gets up to about 0.3.
LEAST_SIMILARITY = 0.35


class Weighed(NamedTuple):
    hit: Json
    text: str
    similarity: float


@dataclass(frozen=True)
class Matches:
    """Best first. Each is a hit, with `by_meaning` if it has none of the query's words."""

    found: list[Json]
    is_cut: bool
    """Whether there may be more."""
    has_others: bool
    """Whether any hit was left out."""
    incomplete: str | None


def matches_among(hits: Iterable[Weighed], query: str, incomplete: str | None, *, however_far: bool) -> Matches:
    terms = set(query_terms(query[:MAX_QUERY_CHARS]))
    found, left_out = [], 0
    for hit, text, similarity in hits:
        by_meaning = terms.isdisjoint(document_terms(text))
        if however_far or not by_meaning or similarity >= LEAST_SIMILARITY:
            found.append(hit | {"by_meaning": by_meaning})
        else:
            left_out += 1
    return Matches(found, len(found) == MOST_HITS, left_out > 0, incomplete)
