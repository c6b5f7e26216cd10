"""Vectors by which to compare documents with each other, rather than with a query."""

import zlib
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from memory.search.arrays import Floats
from memory.search.results import Meaning
from memory.search.sql import Statement
from memory.search.terms import query_terms

WORD_DIMENSIONS = 1024
COMPARED_CHARS = 1000

VECTORS = Statement("""
    SELECT d.id, v.embedding FROM search_documents d JOIN search_vectors v ON v.document = d.number
    WHERE d.space = :space AND d.id IN :ids AND v.model + 0 = :model
""")


def by_meaning(connection: Connection, space: str, ids: Sequence[str], meaning: Meaning) -> Floats:
    """A unit row for each id, from all its passages; zeros for one that has no vector yet."""
    vectors = np.zeros((len(ids), len(meaning.vector)), np.float32)
    row_of = {id: row for row, id in enumerate(ids)}
    for id, embedding in VECTORS.tuples(connection, space=space, ids=list(ids), model=meaning.model):
        vectors[row_of[id]] += np.frombuffer(embedding, "<f4")
    return unit_rows(vectors)


def by_words(texts: Sequence[str]) -> Floats:
    """For where there is no model: two texts are alike as far as they share words."""
    vectors = np.zeros((len(texts), WORD_DIMENSIONS), np.float32)
    for row, text in enumerate(texts):
        # The stemmer leaves "allergi" of "allergy", and "allerg" of "allergic".
        stems = [term.removesuffix("i") for term in query_terms(text[:COMPARED_CHARS])]
        vectors[row, [zlib.crc32(stem.encode()) % WORD_DIMENSIONS for stem in stems]] = 1
    return unit_rows(vectors)


def unit_rows(vectors: Floats) -> Floats:
    rows: Floats = vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(min=1e-6)[:, None]
    return rows
