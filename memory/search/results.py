"""What a search is asked, and what it answers."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from sqlalchemy import ColumnElement, Connection

if TYPE_CHECKING:
    from memory.search.arrays import Floats, Integers

Method = Literal["hybrid", "rrf_hybrid", "fulltext"]
Context = Callable[[Connection, Sequence[str]], Iterable[tuple[str, str]]]


@dataclass(frozen=True, kw_only=True)
class Rrf:
    """Reciprocal rank fusion: `vector_weight / (k + vector rank) + bm25_weight / (k + BM25 rank)`."""

    k: float = 60
    vector_weight: float = 1
    bm25_weight: float = 1
    min_score: float = 0.01


class SeenDocuments(Protocol):
    """What a process has seen of a space, by which a selection can keep its work between searches."""

    version: int
    numbers: "Integers"

    def keys_written_since(self, version: int) -> "Integers": ...


@dataclass(frozen=True)
class Selection:
    """The documents that a search may give, by positive numbers that their owner knows them by."""

    keys: Callable[[Connection, SeenDocuments], "Integers"]
    """Called in the search's transaction, by one thread at a time."""
    keys_of: "KeysOf"


# For the columns of a document's id and kind: SQL for its own key, and for that of the document which it is a part
# of, or NULL. Either key selects it. A process keeps both until the document is next written.
KeysOf = Callable[[ColumnElement[str], ColumnElement[str]], tuple[ColumnElement[int], ColumnElement[int]]]


@dataclass(frozen=True)
class Extras:
    """What to give beside a page, however it ranks, for a caller that ranks further."""

    crowd: Collection[str]
    """If documents of these kinds lead: the best of the other kinds."""
    ids: Collection[str] = ()
    rivals: Callable[[Connection, Sequence[str]], Selection | None] | None = None
    """Given the ids of the leaders in the crowd, it selects more documents of which to give the best."""


@dataclass(frozen=True)
class Query:
    text: str
    kinds: Collection[str] | None
    limit: int
    offset: int
    spare: int
    min_similarity: float | None
    rrf: Rrf | None
    context: Context | None
    selection: Selection | None
    extras: Extras | None = None
    borrow_words: bool = False


class Meaning(NamedTuple):
    """A query's unit vector, and the number of the model that made it."""

    model: int
    vector: "Floats"


@dataclass(frozen=True, slots=True)
class Hit:
    id: str
    kind: str
    score: float
    """Orders the hits of one search."""
    similarity: float
    """The cosine of the query and the nearest passage; 0 for a document that has no vector."""
    keywords: float = 0
    """Its BM25 score, which is about 1 if it has every term."""


@dataclass(frozen=True)
class Results:
    hits: list[Hit]
    total_candidates: int
    method: Method
    pending: int
    """Passages that are still to be embedded."""
    meaning: Meaning | None = field(default=None, compare=False)
    """The query's, for `SearchIndex.similarities`."""
    incomplete: str | None = None
    """Words for what could be found by keyword alone, if anything."""
    extras: Sequence[Hit] = ()
