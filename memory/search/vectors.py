"""Finds the documents nearest to a query: a shortlist by one bit a dimension, then exact cosines for that list."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from memory.search.arrays import Floats, Integers, Mask, integers, smallest
from memory.search.document_table import DocumentTable
from memory.search.sql import Statement

# So many more passages than asked for are picked by Hamming distance, to be weighed against the query's own values.
SPARES = 2000
POSTGRES_SPARES = 1000
# Up to this many documents, PostgreSQL compares them all, as a filter would starve its HNSW index of matches.
SCANNED_UP_TO = 30_000
HNSW_BREADTH = 1000  # the most that pgvector allows

EMBEDDINGS = Statement(
    "SELECT document, embedding FROM search_vectors WHERE document IN :documents AND model + 0 = :model"
)


def _joined_signs(rest: str) -> Statement:
    return Statement(
        f"SELECT max(number), group_concat(document), group_concat(hex(signs), '') {rest}",
        postgres=f"SELECT max(number), string_agg(document::text, ','), encode(string_agg(signs, ''), 'hex') {rest}",
    )


NEW_SIGNS = _joined_signs("""
    FROM (
        SELECT number, document, signs FROM search_vectors WHERE model = :model AND space = :space AND number > :after
        ORDER BY number LIMIT 20000
    ) next
""")
SIGNS_OF = _joined_signs(
    "FROM search_vectors WHERE document IN :documents AND model + 0 = :model AND number + 0 <= :until"
)
USE_HNSW = Statement(f"""
    SELECT set_config('hnsw.ef_search', '{HNSW_BREADTH}', true), set_config('hnsw.max_scan_tuples', '100000', true),
        set_config('hnsw.iterative_scan', 'relaxed_order', true), set_config('hnsw.scan_mem_multiplier', '8', true),
        set_config('enable_sort', 'off', true)
""")


def signs_of(vectors: Floats | Mask) -> NDArray[np.uint8]:
    """Padded to whole 64-bit words."""
    padding = [(0, 0)] * (vectors.ndim - 1) + [(0, -vectors.shape[-1] % 64)]
    return np.packbits(np.pad(vectors > 0, padding), axis=-1)


def as_bits(signs: str, dimensions: int) -> str:
    """SQL that reads stored signs as the bit string that pgvector compares."""
    return f"(('x' || encode({signs}, 'hex'))::bit({dimensions + -dimensions % 64}))"


def cosines(connection: Connection, model: int, documents: Integers, query: Floats) -> Floats:
    """For each of the sorted `documents`, that of its nearest passage; NaN if it has no vector."""
    best = np.full(len(documents), np.nan, np.float32)
    if rows := EMBEDDINGS.tuples(connection, model=model, documents=documents.tolist()):
        owners, embeddings = zip(*rows, strict=True)
        matrix = np.frombuffer(b"".join(embeddings), "<f4").reshape(len(rows), -1)
        np.fmax.at(best, np.searchsorted(documents, owners), np.einsum("ij,j", matrix, query).clip(-1, 1))
    return best


class SignIndex:
    """The signs of one space, in memory. It takes in new vectors by their rising numbers."""

    def __init__(self, table: DocumentTable, model: int, dimensions: int) -> None:
        self.model = model
        self._table = table
        self._owners: Integers = np.empty(0, np.int64)
        self._words = np.empty((-(-dimensions // 64), 0), np.uint64)  # a column a passage
        self._last = 0
        self._version = table.version

    def shortlist(self, connection: Connection, query: Floats, allowed: Mask, size: int) -> Integers:
        self._refresh(connection)
        wanted = 2 * size + max(SPARES, len(self._owners) // 100)
        if allowed.all():
            near = smallest(self._distances(query), wanted)
        else:
            near = np.flatnonzero(np.isin(self._owners, self._table.numbers[allowed]))
            if len(near) > wanted:
                near = near[smallest(self._distances(query)[near], wanted)]
        signs = np.ascontiguousarray(self._words[:, near].T).view(np.uint8)
        return _likeliest(self._owners[near], signs, query, size)

    def _distances(self, query: Floats) -> NDArray[np.uint16]:
        # Where the query is near zero, a sign is mostly noise. The stronger half ranks better than the whole.
        strong = signs_of(np.abs(query) >= np.median(np.abs(query))).view(np.uint64)
        distances = np.zeros(len(self._owners), np.uint16)
        differing = np.empty(len(self._owners), np.uint64)
        for row, word, counted in zip(self._words, signs_of(query).view(np.uint64), strong, strict=True):
            np.bitwise_xor(row, word, out=differing)
            differing &= counted
            distances += np.bitwise_count(differing)
        return distances

    def _refresh(self, connection: Connection) -> None:
        table = self._table
        parts = [(self._owners, self._words)]
        if self._version != table.version:
            unchanged = table.versions <= self._version
            kept = np.isin(self._owners, table.numbers[unchanged])
            if not kept.all():
                changed = table.numbers[~unchanged].tolist()
                _, *joined = SIGNS_OF(connection, model=self.model, documents=changed, until=self._last).one()
                parts = [(self._owners[kept], np.compress(kept, self._words, axis=1)), self._parsed(*joined)]
        last = self._last
        while (new := NEW_SIGNS(connection, model=self.model, space=table.space, after=last).one())[0]:
            last, *joined = new
            parts.append(self._parsed(*joined))
        if len(parts) > 1:
            self._owners, self._words = (np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
        self._last, self._version = last, table.version

    def _parsed(self, documents: str | None, signs: str | None) -> tuple[Integers, NDArray[np.uint64]]:
        words = np.frombuffer(bytes.fromhex(signs or ""), np.uint64).reshape(-1, len(self._words))
        return integers(documents), np.ascontiguousarray(words.T)


def pgvector_shortlist(
    connection: Connection,
    model: int,
    space: str,
    kinds: Collection[str] | None,
    allowed: Mask,
    query: Floats,
    size: int,
    only: list[int] | None = None,
) -> Integers:
    distance = f"{as_bits('signs', len(query))} <~> (SELECT {as_bits(':signs', len(query))})"
    if allowed.sum() > SCANNED_UP_TO and size <= HNSW_BREADTH:
        # A little under what one pass over the index is likely to yield, as a second pass costs as much again.
        wanted = max(size, int(0.8 * HNSW_BREADTH * allowed.mean()))
        USE_HNSW(connection)
    else:
        wanted = 2 * size + POSTGRES_SPARES
        distance = f"({distance}) + 0"  # which the index cannot serve
    nearest = Statement(f"""
        SELECT document, signs FROM search_vectors
        WHERE model = {model} AND space = :space {"" if kinds is None else "AND kind IN :kinds"}
            {"" if only is None else "AND document IN :only"}
        ORDER BY {distance} LIMIT {wanted}
    """)
    rows = nearest(connection, space=space, kinds=list(kinds or ()), only=only, signs=signs_of(query).tobytes()).all()
    if not rows:
        return np.empty(0, np.int64)
    owners, signs = zip(*rows, strict=True)
    return _likeliest(np.array(owners), np.frombuffer(b"".join(signs), np.uint8).reshape(len(rows), -1), query, size)


def _likeliest(owners: Integers, signs: NDArray[np.uint8], query: Floats, size: int) -> Integers:
    agreement = np.einsum("ij,j", np.unpackbits(signs, axis=1, count=len(query)), query)
    ranked = owners[np.argsort(-agreement)]
    first_seen = np.unique(ranked, return_index=True)[1]
    return ranked[np.sort(first_seen)[:size]]
