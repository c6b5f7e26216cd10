"""Ranks files from the hits on their chunks, definitions first, and keeps a large folder from burying all else."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from typing import TypeVar

from sqlalchemy import Connection

from memory.graph import queries
from memory.graph.documents import text_of
from memory.graph.excerpts import Excerpt
from memory.graph.model import Node
from memory.graph.paths import folder_of
from memory.search.results import Hit
from memory.search.terms import document_terms, meaningful_words

T = TypeVar("T")

# A chunk is long, so that it holds a query's words by chance more often than a note does.
KEYWORD_SHARE = 0.35
SECOND_CHUNK_WEIGHT = 0.3
PATH_WEIGHT = 0.15
TEST_FACTOR = 0.75
DEFINITIONS_FIRST = 3
MAX_NAMES = 4
DEFINITIONS_A_NAME = 100
# These places, from 0, are kept for hits from outside the folder that has most of the first ten.
KEPT_PLACES = (2, 4, 6, 8)
# To take one, a hit needs this share of the best similarity, or of the best keyword score.
CLOSE_ENOUGH = 0.6

_IDENTIFIER = re.compile(r"(?<![\w$])[^\W\d][\w$]*+")
_QUALIFIER = re.compile(r"\b\w++(?:\.|::|->|#)(?=[^\W\d])")
_LOOKS_LIKE_CODE = re.compile(r"_|[a-z\d][A-Z]|[A-Z]{2}[a-z]{2}")
_ASKS_FOR_DEFINITION = re.compile(r"(?i)def|defin\w+|declar\w+|implement\w*|class|function|method|type|struct|find")
_TEST = re.compile(r"(?i:(?:^|[/._-])(?:tests?|specs?|conftest)(?:[/._-]))|Tests?\.")


@dataclass
class Match:
    """A node that was found. A file stands for its chunks."""

    node: Node
    file: Node | None = None
    hits: list[Hit] = field(default_factory=list)
    """On itself and on its chunks, best first."""
    score: float = 0
    similarity: float = 0
    chunk: Node | None = None
    defines: str | None = None
    """The name in the query that `chunk` defines."""
    excerpt: Excerpt | None = None


def definitions_of(connection: Connection, names: Sequence[str]) -> dict[str, str]:
    """The chunks that define any of the names, by id, each with that name."""
    return {
        chunk.id: name
        for name in reversed(names)
        for chunk in queries.find(connection, "file_chunk", {"defines": name}, limit=DEFINITIONS_A_NAME)
    }


def identifiers_in(query: str) -> list[str]:
    """The words that are written as code, or the only word that is asked about. Of `a.b`, `b` is meant."""
    query = _QUALIFIER.sub("", query[:1000])
    words = _IDENTIFIER.findall(query)
    subjects = [word for word in meaningful_words(words) if not _ASKS_FOR_DEFINITION.fullmatch(word)] or words
    if len(subjects) == 1:
        return subjects
    as_code = (word for word in words if _LOOKS_LIKE_CODE.search(word) or f"{word}(" in query or f"`{word}`" in query)
    return list(dict.fromkeys(as_code))[:MAX_NAMES]


def chunk_score(hit: Hit) -> float:
    return KEYWORD_SHARE * hit.keywords + (1 - KEYWORD_SHARE) * hit.similarity


def ranked(matches: Sequence[Match], terms: Collection[str], last_hit: Hit) -> list[Match]:
    """`last_hit` is the worst of those ranked. Scores are raised where needed, so that they still give the order."""
    for match in matches:
        if match.file:
            match.score = round(_file_score(match.file, match.hits, terms, chunk_score(last_hit)), 4)
    order = sorted(matches, key=lambda match: -match.score)
    first = [match for match in order if match.defines][:DEFINITIONS_FIRST]
    # A file's score has bonuses that a stored node cannot earn, so one that beats every chunk stays ahead.
    first += takewhile(lambda match: not match.file, matches)
    placed = set(map(id, first))
    order = first + [match for match in order if id(match) not in placed]
    order = with_kept_places(order, lambda match: match.file and folder_of(match.file), lambda match: match.hits)
    for place in reversed(range(len(order) - 1)):
        order[place].score = max(order[place].score, order[place + 1].score)
    return order


def with_kept_places(
    items: Sequence[T], source_of: Callable[[T], Hashable], hits_of: Callable[[T], Sequence[Hit]]
) -> list[T]:
    """Among thousands of chunks, some outscore the right note by chance. A source is a folder, or None for a node."""
    folders = Counter(folder for item in items[:10] if (folder := source_of(item)) is not None)
    if not folders:
        return list(items)
    [(crowd, _)] = folders.most_common(1)
    hits = [hit for item in items for hit in hits_of(item)]
    similarity, keywords = max(hit.similarity for hit in hits), max(hit.keywords for hit in hits)

    def is_close(hit: Hit) -> bool:
        return hit.similarity >= CLOSE_ENOUGH * similarity > 0 or hit.keywords >= CLOSE_ENOUGH * keywords > 0

    # Each other source has its turn before any has a second, and stored nodes go first.
    close: dict[Hashable, list[int]] = {None: []}
    for number, item in enumerate(items):
        if source_of(item) != crowd and any(map(is_close, hits_of(item))):
            close.setdefault(source_of(item), []).append(number)
    in_turns = (number for turn in zip_longest(*close.values()) for number in turn if number is not None)
    order = list(range(len(items)))
    for place, number in zip(KEPT_PLACES, in_turns, strict=False):
        order.insert(min(place, now := order.index(number)), order.pop(now))
    return [items[number] for number in order]


def _file_score(file: Node, hits: Sequence[Hit], terms: Collection[str], floor: float) -> float:
    path = text_of(file.properties.get("path"))
    best, second, *_ = *sorted(map(chunk_score, hits), reverse=True), floor
    in_path = len(set(document_terms(path)).intersection(terms)) / max(len(terms), 1)
    score = best + SECOND_CHUNK_WEIGHT * max(second - floor, 0) + PATH_WEIGHT * in_path
    is_test = _TEST.search(path) and file.properties.get("language") not in ("markdown", "text", "pdf", "docx")
    return score * TEST_FACTOR if is_test and "test" not in terms else score
