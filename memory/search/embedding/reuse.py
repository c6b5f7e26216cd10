"""Keeps the vectors of passages that are about to go, and gives them back when the same text returns.

Only for the background passages of files: what is kept is not erased on request.
"""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Connection

from hosting.embedding import kept
from memory.search.embedding import queue
from memory.search.sql import Statement

_PASSAGES = "FROM search_documents d JOIN search_passages p ON p.document = d.number"
_OF_DOCUMENTS = "WHERE d.space = :space AND d.id IN :ids AND p.background"
EMBEDDED = Statement(f"""
    SELECT m.name, p.text, v.embedding {_PASSAGES}
    JOIN search_vectors v ON v.passage = p.number JOIN search_models m ON m.number = v.model {_OF_DOCUMENTS}
""")
QUEUED = Statement(f"""
    SELECT m.number, m.name, m.dimensions, p.number, p.text {_PASSAGES}
    JOIN search_queue q ON q.passage = p.number JOIN search_models m ON m.number = q.model {_OF_DOCUMENTS}
""")


def keep_vectors(connection: Connection, space: str, ids: Collection[str]) -> None:
    by_model: dict[str, dict[str, bytes]] = defaultdict(dict)
    for model, text, vector in EMBEDDED.tuples(connection, space=space, ids=list(ids)) if ids else ():
        by_model[model][text] = vector
    for model, vectors in by_model.items():
        kept.keep(connection, model, vectors)


def restore_vectors(connection: Connection, space: str, ids: Collection[str]) -> None:
    by_model: dict[tuple[int, str, int | None], dict[int, str]] = defaultdict(dict)
    for model, name, dimensions, passage, text in QUEUED(connection, space=space, ids=list(ids)):
        by_model[model, name, dimensions][passage] = text
    for (model, name, dimensions), texts in sorted(by_model.items()):
        vectors = kept.load(connection, name, texts.values())
        found = {passage: vectors[text] for passage, text in texts.items() if text in vectors}
        if found := {passage: vector for passage, vector in found.items() if len(vector) / 4 == dimensions}:
            import numpy as np

            queue.store(connection, model, list(found), np.array([np.frombuffer(v, "<f4") for v in found.values()]))
