"""Searches one space: gathers candidates by keyword, by meaning and from context, and ranks them by one score."""

import threading
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from hosting.storage.lineage import lineage
from memory.search.arrays import Floats, Integers, Mask, smallest
from memory.search.document_table import DocumentTable
from memory.search.keywords import Keywords
from memory.search.results import Context, Extras, Hit, Meaning, Query, Rrf
from memory.search.sql import Statement, is_postgres, prefer_indexes
from memory.search.tables import documents
from memory.search.vectors import SignIndex, cosines, pgvector_shortlist

KEYWORD_SHARE = 0.5
# How much of the gap to a better document is closed by lying one link from it, and two.
PULLS = (0.6, 0.5)
# What a word of the query counts for when a neighbour has it, around so many of the best hits.
BORROWED_WORD = 0.6
BORROWING_SEEDS = 10
# How many documents keywords and meaning each put forward, at least.
KEYWORD_CANDIDATES = 100
VECTOR_CANDIDATES = 300
RRF_CANDIDATES = 1000
CONTEXT_SEEDS = 40
# How many extras there are of each sort.
EXTRAS = 20
LEADERS = 10
# Up to this many documents, comparing all their signs here is quicker than pgvector's index, and misses fewer.
SIGNS_IN_MEMORY_UP_TO = 500_000

Scores = NDArray[np.float64]
Found = tuple[list[Hit], list[Hit], int]

NAMES = Statement("SELECT number, id, kind FROM search_documents WHERE number IN :numbers AND id IS NOT NULL")
NUMBERS = Statement("SELECT number, id FROM search_documents WHERE space = :space AND id IN :ids")


class Space:
    """What a process keeps of a space between searches."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._reset(None)

    def _reset(self, lineage: Hashable) -> None:
        self._lineage = lineage
        self.table = DocumentTable(self._name)
        self.keywords = Keywords(self.table)
        self._signs: SignIndex | None = None

    def search(self, connection: Connection, query: Query, meaning: Meaning | None) -> Found:
        """A page of hits, its extras, and how many there were to take them from.

        The transaction must have begun after the last search, or SQLite could show it an older state than that saw.
        """
        with self._lock:
            self._refresh(connection)
            allowed = self.table.of_kinds(query.kinds)
            if query.selection:
                allowed &= self.table.selected(connection, query.selection)
            return _Search(self, connection, query, meaning, allowed).hits() if allowed.any() else ([], [], 0)

    def nearest(self, connection: Connection, meanings: Iterable[Meaning], size: int) -> list[str]:
        with self._lock:
            self._refresh(connection)
            allowed = self.table.of_kinds(None)
            numbers = {n for each in meanings for n in self.shortlist(connection, None, each, allowed, size).tolist()}
        return [id for _, id, _ in NAMES.tuples(connection, numbers=sorted(numbers))]

    def _refresh(self, connection: Connection) -> None:
        prefer_indexes(connection)
        if (present := lineage(connection, documents)) != self._lineage:
            self._reset(present)
        self.table.refresh(connection)

    def shortlist(
        self, connection: Connection, kinds: Collection[str] | None, meaning: Meaning, allowed: Mask, size: int
    ) -> Integers:
        model, vector = meaning
        if is_postgres(connection) and len(allowed) > SIGNS_IN_MEMORY_UP_TO:
            self._signs = None
            by_kind_alone = np.array_equal(allowed, self.table.of_kinds(kinds))
            only = None if by_kind_alone else self.table.numbers[allowed].tolist()
            return pgvector_shortlist(connection, model, self.table.space, kinds, allowed, vector, size, only)
        if not self._signs or self._signs.model != model:
            self._signs = SignIndex(self.table, model, len(vector))
        return self._signs.shortlist(connection, vector, allowed, size)


def similarities(connection: Connection, space: str, ids: Iterable[str], meaning: Meaning) -> dict[str, float]:
    """Of those documents that have a vector."""
    prefer_indexes(connection)
    named = sorted(NUMBERS.tuples(connection, space=space, ids=list(ids)))
    found = cosines(connection, meaning.model, np.array([number for number, _ in named], np.int64), meaning.vector)
    return {id: round(float(value), 6) for (_, id), value in zip(named, found, strict=True) if not np.isnan(value)}


class _Search:
    """One query. Its candidates are places in the document table, each with a cosine."""

    def __init__(self, space: Space, connection: Connection, query: Query, meaning: Meaning | None, allowed: Mask):
        self.space = space
        self.table = space.table
        self.connection = connection
        self.query = query
        self.meaning = meaning
        self.allowed = allowed
        bm25, self.shares = space.keywords.scores(connection, query.text)
        self.bm25: Floats = bm25 * allowed
        self.places: Integers = np.empty(0, np.int64)
        self.cosines: Floats = np.empty(0, np.float32)
        self.names: dict[int, tuple[str, str]] = {}

    def hits(self) -> Found:
        query = self.query
        rrf = query.rrf if self.meaning else None
        end = query.offset + query.limit + query.spare
        depth = min(max(2 * end - query.spare, RRF_CANDIDATES if rrf else 0), len(self.allowed))
        self._gather(self.allowed, max(depth, KEYWORD_CANDIDATES), max(depth, VECTOR_CANDIDATES))
        asked_for = self._gather_named(query.extras.ids) if query.extras else []
        groups = self._gather_outsiders(query.extras) if query.extras else []
        if rrf:
            scores = _reciprocal_rank(rrf, self.bm25[self.places], self.cosines, depth)
        else:
            scores = self._scores_in(query.context) if query.context else self._scores()
        similarity = np.nan_to_num(self.cosines).astype(np.float64).round(6)
        kept = scores >= rrf.min_score if rrf else np.ones(len(scores), bool)
        if self.meaning and query.min_similarity is not None:
            kept &= similarity >= query.min_similarity
        order = np.lexsort((self.places, -scores))
        order = order[kept[order]]
        page = order[query.offset : end]
        rest = order[end:]
        is_extra = np.isin(self.places[rest], asked_for)
        for group in groups:
            is_extra[np.flatnonzero(group[self.places[rest]])[:EXTRAS]] = True
        names = self._names(np.concatenate([page, rest[is_extra]]))

        def named(candidates: Integers) -> list[Hit]:
            values = (column[candidates].tolist() for column in (scores, similarity, self.bm25[self.places]))
            return [Hit(*names[i], *row) for i, *row in zip(candidates.tolist(), *values, strict=True) if i in names]

        return named(page), named(rest[is_extra]), len(order)

    def _gather(self, allowed: Mask, by_keyword: int, by_meaning: int) -> None:
        matches = np.flatnonzero((self.bm25 > 0) & allowed)
        places = matches[smallest(-self.bm25[matches], by_keyword)]
        if self.meaning:
            near = self.space.shortlist(self.connection, self.query.kinds, self.meaning, allowed, by_meaning)
            places = np.concatenate([places, self.table.places(near)[0]])
        self._add(places)

    def _gather_named(self, ids: Collection[str]) -> list[int]:
        if not ids:
            return []
        numbers = [number for number, _ in NUMBERS.tuples(self.connection, space=self.table.space, ids=list(ids))]
        places = self.table.places(np.array(numbers, np.int64))[0]
        self._add(places)
        return list(places)

    def _gather_outsiders(self, extras: Extras) -> list[Mask]:
        """The groups of documents that the crowd may have kept out of the candidates."""
        leaders = self._names(smallest(-self._scores(), LEADERS)).values()
        if not (in_crowd := [id for id, kind in leaders if kind in extras.crowd]):
            return []
        groups = [self.allowed & ~self.table.of_kinds(extras.crowd)]
        if extras.rivals and (rivals := extras.rivals(self.connection, in_crowd)):
            groups.append(self.allowed & self.table.selected(self.connection, rivals))
        for group in groups:
            if group[self.places].sum() < min(group.sum(), EXTRAS):
                self._gather(group, EXTRAS, EXTRAS)
        return groups

    def _add(self, places: Integers) -> None:
        new = np.setdiff1d(places[self.allowed[places]], self.places)
        found = np.full(len(new), np.nan, np.float32)
        if self.meaning and len(new):
            found = cosines(self.connection, self.meaning.model, self.table.numbers[new], self.meaning.vector)
        self.places = np.concatenate([self.places, new])
        self.cosines = np.concatenate([self.cosines, found])

    def _scores(self) -> Scores:
        return _blend(self.bm25[self.places], self.cosines)

    def _scores_in(self, context: Context) -> Scores:
        # A neighbour never overtakes its seed, so a seed from below the page could lift nothing into it.
        borrowing = BORROWING_SEEDS if self.query.borrow_words else 0
        seeds = smallest(-self._scores(), min(CONTEXT_SEEDS, max(self.query.offset + self.query.limit, borrowing)))
        links = _links_near(self.connection, context, [id for id, _ in self._names(seeds).values()])
        if not links:
            return self._scores()
        linked = list({id for link in links for id in link})
        ids = dict(NUMBERS.tuples(self.connection, space=self.table.space, ids=linked))
        self._add(self.table.places(np.fromiter(ids, np.int64))[0])
        numbers = self.table.numbers[self.places].tolist()
        index_of = {ids[number]: index for index, number in enumerate(numbers) if number in ids}
        pairs = [(index_of[one], index_of[other]) for one, other in links if one in index_of and other in index_of]
        scores = self._scores()
        if borrowing and pairs:
            scores += KEYWORD_SHARE * self._borrowed(seeds[smallest(-scores[seeds], borrowing)], np.array(pairs))
        return _with_context(scores, seeds.tolist(), pairs)

    def _borrowed(self, seeds: Integers, links: Integers) -> Floats:
        """What each candidate near a seed gains by its neighbours' words. A question has some, its answer the rest."""
        near = np.zeros((len(self.places), 1), np.float32)
        near[seeds] = 1
        near = _spread(near, links)
        own = np.zeros((len(self.places), len(self.shares)), np.float32)
        candidate_at = np.full(len(self.allowed), -1, np.int32)
        candidate_at[self.places[near[:, 0] > 0]] = np.flatnonzero(near)
        for term, (places, values) in enumerate(self.shares):
            holders = candidate_at[places]
            own[holders[holders >= 0], term] = values[holders >= 0]
        gains: Floats = (near * np.maximum(BORROWED_WORD * _spread(own, links) - own, 0)).sum(axis=1)
        return gains

    def _names(self, candidates: Integers) -> dict[int, tuple[str, str]]:
        """The id and kind of each, unless it has just been removed."""
        index_of = dict(zip(self.table.numbers[self.places[candidates]].tolist(), candidates.tolist(), strict=True))
        if unnamed := [number for number in index_of if number not in self.names]:
            self.names |= {number: (id, kind) for number, id, kind in NAMES.tuples(self.connection, numbers=unnamed)}
        return {index: self.names[number] for number, index in sorted(index_of.items()) if number in self.names}


def _links_near(connection: Connection, context: Context, ids: list[str]) -> set[tuple[str, str]]:
    links: set[tuple[str, str]] = set()
    asked: set[str] = set()
    for _ in PULLS:
        if ids:
            asked.update(ids)
            links.update((one, other) for one, other in context(connection, ids))
            ids = sorted({id for link in links for id in link} - asked)[: 4 * CONTEXT_SEEDS]
    return links


def _spread(rows: Floats, links: Integers) -> Floats:
    """Each row becomes the greatest of those within two links of it."""
    for _ in PULLS:
        rows, before = rows.copy(), rows
        np.maximum.at(rows, links.ravel(), before[links[:, ::-1].ravel()])
    return rows


def _blend(bm25: Floats, cosines: Floats) -> Scores:
    return KEYWORD_SHARE * bm25.astype(np.float64) + (1 - KEYWORD_SHARE) * np.nan_to_num(cosines)


def _reciprocal_rank(rrf: Rrf, bm25: Floats, cosines: Floats, depth: int) -> Scores:
    """Each side ranks its best `depth` documents."""
    scores = np.zeros(len(bm25))
    for weight, values, present in (rrf.vector_weight, cosines, ~np.isnan(cosines)), (rrf.bm25_weight, bm25, bm25 > 0):
        ranked = np.flatnonzero(present)[np.argsort(-values[present], kind="stable")][:depth]
        scores[ranked] += weight / (rrf.k + np.arange(1, len(ranked) + 1))
    return scores


def _with_context(scores: Scores, seeds: Iterable[int], links: Iterable[tuple[int, int]]) -> Scores:
    """Draws the scores near each seed up toward its own, never past it. Seeds and links are indexes into `scores`."""
    neighbours: Mapping[int, set[int]] = defaultdict(set)
    for one, other in links:
        neighbours[one].add(other)
        neighbours[other].add(one)
    raised = scores.copy()
    for seed in seeds:
        ring = {seed}
        for pull in PULLS:
            ring = {far for near in ring for far in neighbours[near]}
            for index in ring:
                raised[index] = max(raised[index], scores[index] + pull * (scores[seed] - scores[index]))
    return raised
