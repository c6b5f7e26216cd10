"""What a process remembers of the documents in one space: a few bytes each, brought up to date before every search."""

import time
from collections.abc import Collection

import numpy as np
from sqlalchemy import Connection, Text, cast, func, select

from memory.search.arrays import Integers, Mask, integers
from memory.search.documents import REMOVALS_KEPT_S
from memory.search.results import KeysOf, Selection
from memory.search.sql import Statement
from memory.search.tables import documents

# The stamps below the first value are committed, but for those in the second.
HORIZON = Statement(
    "SELECT coalesce(max(stamp), 0) + 1, NULL FROM search_documents WHERE space = :space",
    postgres="""SELECT pg_snapshot_xmax(s)::text::bigint, ARRAY(SELECT pg_snapshot_xip(s)::text::bigint)
        FROM pg_current_snapshot() s""",
)
# Stamps that were copied from another database may lie in this one's future. Only the first look takes those in.
CHANGED = Statement(
    """SELECT kind, group_concat(number), group_concat(length) FROM search_documents
    WHERE space = :space AND stamp >= :since GROUP BY kind""",
    postgres="""SELECT kind, string_agg(number::text, ','), string_agg(length::text, ',') FROM search_documents
    WHERE space = :space AND (stamp IN :unfinished OR stamp BETWEEN :since AND CASE
        WHEN :since = 0 THEN 9223372036854775807 ELSE pg_snapshot_xmax(pg_current_snapshot())::text::bigint END)
    GROUP BY kind""",
)
# Past this many, keys are read for a range of documents instead of a list.
MAX_LISTED = 1000
UNREAD = -1
NO_DOCUMENTS = np.empty((6, 0), np.int64)


class DocumentTable:
    """Parallel arrays in order of document number. A document's index in them is its *place*.

    `version` rises with each change that is taken in, and `versions` tells when each document last changed.
    """

    def __init__(self, space: str) -> None:
        self.space = space
        self.version = 0
        self._kind_codes: dict[str, int] = {}
        self._since = 0
        self._unfinished: list[int] = []
        self._refreshed_at = time.time()
        self._keep(NO_DOCUMENTS)

    def refresh(self, connection: Connection) -> None:
        if time.time() - self._refreshed_at > REMOVALS_KEPT_S / 2:
            self._since = 0
            self._keep(NO_DOCUMENTS)
        horizon = HORIZON(connection, space=self.space).one()
        # No stamp is 0. Given an empty list, PostgreSQL reads every removed document.
        groups = CHANGED(connection, space=self.space, since=self._since, unfinished=self._unfinished or [0])
        if blocks := [self._block(kind, integers(numbers), integers(lengths)) for kind, numbers, lengths in groups]:
            self._merge(np.concatenate(blocks, axis=1))
        self._since, self._unfinished = horizon
        self._refreshed_at = time.time()

    def places(self, numbers: Integers) -> tuple[Integers, Mask]:
        """The places of those numbers that are in the document table, and which they are."""
        places = np.searchsorted(self.numbers, numbers)
        known = places < len(self.numbers)
        known[known] = self.numbers[places[known]] == numbers[known]
        return places[known], known

    def of_kinds(self, kinds: Collection[str] | None) -> Mask:
        wanted: Mask = np.array([kinds is None or kind in kinds for kind in self._kind_codes], dtype=bool)
        return np.take(wanted, self.kinds)

    def selected(self, connection: Connection, selection: Selection) -> Mask:
        if len(unread := self.numbers[self._keys[0] == UNREAD]):
            self._read_keys(connection, selection.keys_of, unread.tolist())
        itself, its_whole = np.isin(self._keys, selection.keys(connection, self))
        selected: Mask = itself | its_whole
        return selected

    def keys_written_since(self, version: int) -> Integers:
        """For a selection, while it is being made: the own keys of the documents that have changed."""
        keys: Integers = self._keys[0, self.versions > version]
        return keys

    def _read_keys(self, connection: Connection, keys_of: KeysOf, numbers: list[int]) -> None:
        number = documents.c.number
        which = number.in_(numbers) if len(numbers) <= MAX_LISTED else number.between(numbers[0], numbers[-1])
        columns = (number, *(func.coalesce(key, 0) for key in keys_of(documents.c.id, documents.c.kind)))
        statement = select(*(func.aggregate_strings(cast(column, Text), ",") for column in columns))
        joined = connection.execute(statement.where(which, documents.c.space + "" == self.space)).one()
        found, *keys = map(integers, joined)
        places, known = self.places(found)
        self._keys[:, places] = np.stack(keys)[:, known]

    def _block(self, kind: str, numbers: Integers, lengths: Integers) -> Integers:
        code = self._kind_codes.setdefault(kind, len(self._kind_codes))
        same_for_all = (np.full_like(numbers, value) for value in (code, self.version + 1, UNREAD, UNREAD))
        return np.stack([numbers, lengths, *same_for_all])

    def _merge(self, rows: Integers) -> None:
        rows = rows[:, np.argsort(rows[0])]
        places, known = self.places(rows[0])
        table = self._table
        table[:, places] = rows[:, known]
        if not known.all():
            table = np.insert(table, np.searchsorted(self.numbers, rows[0, ~known]), rows[:, ~known], axis=1)
        if (rows[1] < 0).any():  # the length of a removed document
            table = np.compress(table[1] >= 0, table, axis=1)
        self._keep(table)
        self.version += 1

    def _keep(self, table: Integers) -> None:
        self._table = table
        self.numbers: Integers = table[0]
        self.lengths: Integers = table[1]
        self.kinds: Integers = table[2]
        self.versions: Integers = table[3]
        self._keys: Integers = table[4:]
