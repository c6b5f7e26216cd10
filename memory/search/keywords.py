"""BM25 over the database's full-text index.

The scoring is done here because PostgreSQL's has no notion of a rare word, and FTS5's takes its statistics from all
spaces at once, so that one person's scores would tell of another's text.
"""

import math
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from memory.search.arrays import Floats, Integers, integers
from memory.search.document_table import DocumentTable
from memory.search.sql import Statement, is_postgres
from memory.search.terms import query_terms, tagged

K1 = 0.9
B = 0.3
# The entries of a common term are kept between searches, and updated while few documents have changed.
COMMON = 200
MAX_UPDATED = 1000
KEPT_ENTRIES_A_DOCUMENT = 20

FTS5_OCCURRENCES = Statement("SELECT group_concat(doc) FROM search_occurrences WHERE term = :term")
TSVECTOR_MATCHES = Statement("""
    SELECT string_agg(number::text, ','),
        string_agg(((octet_length(terms) - octet_length(replace(terms, :tagged, ''))) / :size)::text, ',')
    FROM (
        SELECT number, terms FROM search_documents WHERE octet_length(terms) < 1000000
            AND array_to_tsvector(string_to_array(rtrim(terms), ' ')) @@ quote_literal(:term::text)::tsquery
        UNION ALL
        SELECT number, terms FROM search_documents WHERE octet_length(terms) >= 1000000 AND space = :space
            AND strpos(terms, :tagged) > 0
    ) matches
""")
TERMS = Statement("SELECT number, terms FROM search_documents WHERE number IN :numbers")


class Entries(NamedTuple):
    """The documents that hold a term, and how often, as of a version of the document table."""

    numbers: Integers
    places: Integers
    counts: Floats
    version: int


class Share(NamedTuple):
    """What one term adds to the score of each document that holds it."""

    places: Integers
    values: Floats


class Keywords:
    """Scores one space's documents against a query, and caches the entries of common terms."""

    def __init__(self, table: DocumentTable) -> None:
        self._table = table
        self._common: dict[str, Entries] = {}

    def scores(self, connection: Connection, query: str) -> tuple[Floats, list[Share]]:
        """For each place in the document table: zero if no term matches, and about 1 if every term does.

        Each term's share in the scores comes with them.
        """
        table = self._table
        scores = np.zeros(len(table.numbers), np.float32)
        usual_length = max(int(table.lengths.sum()) / len(scores), 1)
        changed_terms: dict[int, str] = {}
        total_rarity = 0.0
        shares = []
        for term in query_terms(query):
            _, places, counts, _ = self._entries(connection, tagged(table.space, [term]), changed_terms)
            rarity = math.log1p((len(scores) - len(places) + 0.5) / (len(places) + 0.5))
            damping = K1 * (1 - B) + K1 * B / usual_length * table.lengths[places].astype(np.float32)
            shares.append(Share(places, rarity * (K1 + 1) * counts / (counts + damping)))
            np.add.at(scores, *shares[-1])
            total_rarity += rarity
        return scores / (total_rarity or 1), [Share(places, values / total_rarity) for places, values in shares]

    def _entries(self, connection: Connection, term: str, changed_terms: dict[int, str]) -> Entries:
        entries = self._common.pop(term, None)
        if entries and entries.version != self._table.version:
            entries = self._updated(connection, term, entries, changed_terms)
        entries = entries or self._read(connection, term)
        if len(entries.numbers) >= COMMON:
            self._common[term] = entries
            excess = sum(len(kept.numbers) for kept in self._common.values())
            excess -= KEPT_ENTRIES_A_DOCUMENT * len(self._table.numbers)
            while excess > 0:
                excess -= len(self._common.pop(next(iter(self._common))).numbers)
        return entries

    def _read(self, connection: Connection, term: str) -> Entries:
        if is_postgres(connection):
            [joined] = TSVECTOR_MATCHES.tuples(
                connection, space=self._table.space, term=term.rstrip(), tagged=term, size=len(term.encode())
            )
            numbers, counts = map(integers, joined)
            order = np.argsort(numbers)
            numbers, counts = numbers[order], counts[order]
        else:
            occurrences = integers(FTS5_OCCURRENCES(connection, term=term.rstrip()).scalar())
            numbers, counts = np.unique(occurrences, return_counts=True)
        return self._placed(numbers, counts.astype(np.float32))

    def _updated(
        self, connection: Connection, term: str, old: Entries, changed_terms: dict[int, str]
    ) -> Entries | None:
        changed = self._table.numbers[self._table.versions > old.version]
        if len(changed) > MAX_UPDATED:
            return None
        if unread := [number for number in changed.tolist() if number not in changed_terms]:
            changed_terms.update({row.number: row.terms for row in TERMS(connection, numbers=unread)})
        counts = np.array([changed_terms.get(number, "").count(term) for number in changed.tolist()], np.float32)
        kept = ~np.isin(old.numbers, changed)
        return self._placed(
            np.concatenate([old.numbers[kept], changed[counts > 0]]),
            np.concatenate([old.counts[kept], counts[counts > 0]]),
        )

    def _placed(self, numbers: Integers, counts: Floats) -> Entries:
        places, known = self._table.places(numbers)
        return Entries(numbers[known], places, counts[known], self._table.version)
