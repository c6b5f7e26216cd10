"""Which passages each model has yet to embed.

Every model in use has vectors and a queue of its own, so processes with different settings can share a database.
"""

import itertools
import time
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection, exc, insert, text

from hosting.errors import UserError
from memory.search import tables
from memory.search.sql import Statement, is_postgres

if TYPE_CHECKING:
    from memory.search.arrays import Floats

# Small enough that a search does not wait long behind a batch of background documents.
BATCH_TEXTS = 64
BATCH_CHARS = 10_000
# About 50,000 characters.
MOST_AWAITED_OF_ONE = 64
MARKED_USED_EVERY_S = 24 * 3600
UNUSED_MODEL_KEPT_S = 14 * 24 * 3600

ANY_PASSAGE = Statement("SELECT 1 FROM search_passages LIMIT 1")
_MODEL = "SELECT number, dimensions, used_at, {} AS indexed FROM search_models WHERE name = :name"
MODEL = Statement(
    _MODEL.format("TRUE"), postgres=_MODEL.format("to_regclass('search_vectors_hnsw_' || number) IS NOT NULL")
)
MARK_USED = Statement("UPDATE search_models SET used_at = :now WHERE name = :name")
ADD_MODEL = Statement("INSERT INTO search_models (name, used_at) VALUES (:name, :now) RETURNING number")
DROP_MODELS = Statement("""
    DELETE FROM search_models WHERE used_at < :before OR name = :name AND dimensions != :dimensions RETURNING number
""")
SET_DIMENSIONS = Statement(
    "UPDATE search_models SET dimensions = :dimensions WHERE name = :name AND dimensions IS NULL"
)
ENQUEUE_ALL = Statement("""
    INSERT INTO search_queue (passage, model, space, background)
    SELECT number, :model, space, background FROM search_passages
""")
ANY_QUEUED = Statement("SELECT 1 FROM search_queue WHERE model = :model LIMIT 1")
NEXT = Statement(f"""
    SELECT p.number, p.space, p.text FROM (
        SELECT space, passage FROM search_queue WHERE model = :model AND background = :background AND space > :after
        ORDER BY space, passage LIMIT {BATCH_TEXTS}
    ) q JOIN search_passages p ON p.number = q.passage ORDER BY q.space, q.passage
""")
BACKLOG = Statement("""
    SELECT count(*), max(passage) FROM search_queue
    WHERE model = :model AND space = :space AND background = :background AND passage <= :until
""")
_OWNERS = "SELECT number, document, space, kind FROM search_passages WHERE number IN :numbers"
# A passage that is being deleted is passed over, since to wait for its writer could deadlock.
OWNERS = Statement(_OWNERS, postgres=f"{_OWNERS} FOR KEY SHARE SKIP LOCKED")
DEQUEUE = Statement("DELETE FROM search_queue WHERE model + 0 = :model AND passage IN :numbers RETURNING passage")
AWAITED_SIBLINGS = Statement("""
    SELECT p.document, p.number FROM search_passages p
    WHERE p.document IN (SELECT document FROM search_passages WHERE number IN :numbers) AND EXISTS (
        SELECT 1 FROM search_queue q WHERE q.passage = p.number AND q.model + 0 = :model AND NOT q.background
    )
""")
PUT_LAST = Statement("UPDATE search_queue SET background = TRUE WHERE model + 0 = :model AND passage IN :numbers")
TAKE_TURN = Statement("SELECT pg_advisory_xact_lock(hashtext('search_vectors'), :model)")
LAST = 2**63 - 1


class Passage(NamedTuple):
    number: int
    space: str
    text: str


def has_passages(connection: Connection) -> bool:
    return ANY_PASSAGE(connection).first() is not None


def registration(connection: Connection, name: str, dimensions: int | None) -> tuple[int | None, bool]:
    """The model's number, unless `register` has work to do; and whether `index_with_pgvector` has none."""
    model = MODEL(connection, name=name).first()
    if model and dimensions in (None, model.dimensions) and time.time() - model.used_at < MARKED_USED_EVERY_S:
        return int(model.number), bool(model.indexed)
    return None, not is_postgres(connection)


def register(connection: Connection, name: str, dimensions: int | None) -> int:
    """Starts a new model's queue, also when the model behind a name has changed size; and drops unused models."""
    now = time.time()
    known = MODEL(connection, name=name).first()
    is_new = not known or len({known.dimensions, dimensions} - {None}) > 1
    if is_new and is_postgres(connection):
        # A passage that was written meanwhile would reach no queue.
        connection.execute(text("LOCK TABLE search_passages IN SHARE ROW EXCLUSIVE MODE"))
    MARK_USED(connection, name=name, now=now)
    dropped = DROP_MODELS(connection, name=name, dimensions=dimensions, before=now - UNUSED_MODEL_KEPT_S).all()
    number: int | None = MODEL(connection, name=name).scalar()
    if number is None:
        number = ADD_MODEL(connection, name=name, now=now).scalar_one()
        ENQUEUE_ALL(connection, model=number)
    SET_DIMENSIONS(connection, name=name, dimensions=dimensions)
    if is_postgres(connection):
        for model in dropped:
            connection.execute(text(f"DROP INDEX IF EXISTS search_vectors_hnsw_{model.number}"))
    return number


def index_with_pgvector(connection: Connection, model: int, dimensions: int) -> None:
    """Only a very large space reads this index, but to build it that late would lock writers out for minutes."""
    from memory.search.vectors import as_bits

    index = f"search_vectors_hnsw_{model}"
    if connection.scalar(text("SELECT to_regclass(:index)"), {"index": index}):
        return
    connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('search_vectors_hnsw'))"))
    try:
        connection.execute(text("CREATE EXTENSION IF NOT EXISTS vector"))
    except exc.DBAPIError as error:
        if error.connection_invalidated:
            raise
        raise UserError(
            f"Search on PostgreSQL needs the pgvector extension: {str(error.orig).splitlines()[0]}. Install pgvector "
            "0.8 or later and run `CREATE EXTENSION vector` in this database as a superuser; or set "
            "memory.embeddings.enabled to false, to search by keyword alone."
        ) from error
    connection.exec_driver_sql(
        f"CREATE INDEX IF NOT EXISTS {index} ON search_vectors "
        f"USING hnsw ({as_bits('signs', dimensions)} bit_hamming_ops) WHERE model = {model}"
    )


def has_work(connection: Connection, model: int) -> bool:
    return ANY_QUEUED(connection, model=model).first() is not None


def next_batch(connection: Connection, model: int, last_space: str) -> list[Passage]:
    """Spaces take turns, so that one's import does not hold up another's search. Background documents come last."""
    for background, after in itertools.product((False, True), (last_space, "")):
        if rows := NEXT(connection, model=model, background=background, after=after).all():
            sizes = itertools.accumulate(len(row.text) for row in rows)
            return [Passage(*row) for row, size in zip(rows, sizes, strict=True) if size <= BATCH_CHARS]
    return []


def backlog(connection: Connection, model: int, space: str, *, background: bool, until: int = LAST) -> tuple[int, int]:
    """How many passages up to number `until` are queued, and the last of them."""
    count, last = BACKLOG(connection, model=model, space=space, background=background, until=until).one()
    return count, last


def hold(connection: Connection, model: int, passages: list[int]) -> dict[int, Any]:
    """The owner of each of these passages that still exists. It cannot be deleted before the transaction ends."""
    if is_postgres(connection):
        # Vectors must commit in the order of their numbers, or a search would pass over the late ones for good.
        TAKE_TURN(connection, model=model)
    return {row.number: row for row in OWNERS(connection, numbers=passages)}


def take(connection: Connection, model: int, passages: list[int]) -> dict[int, Any]:
    """Removes passages from the queue, and gives the owner of each that was in it."""
    owners = hold(connection, model, passages)
    return {number: owners[number] for number in DEQUEUE(connection, model=model, numbers=list(owners)).scalars()}


def put_long_documents_last(connection: Connection, model: int, passages: list[int]) -> None:
    """If one of these is of a very long document, the rest of that will hold up no search and no later write."""
    waiting = defaultdict[int, list[int]](list)
    for document, passage in AWAITED_SIBLINGS(connection, model=model, numbers=passages):
        waiting[document].append(passage)
    if late := [passage for each in waiting.values() if len(each) > MOST_AWAITED_OF_ONE for passage in each]:
        PUT_LAST(connection, model=model, numbers=list(hold(connection, model, late)))


def store(connection: Connection, model: int, passages: list[int], vectors: "Floats") -> None:
    """Leaves out what was removed, or embedded by another process, in the meantime."""
    from memory.search.vectors import signs_of

    owners = take(connection, model, passages)
    rows = [
        {
            "passage": passage,
            "model": model,
            "document": owners[passage].document,
            "space": owners[passage].space,
            "kind": owners[passage].kind,
            "signs": signs.tobytes(),
            "embedding": vector.tobytes(),
        }
        for passage, signs, vector in zip(passages, signs_of(vectors), vectors.astype("<f4"), strict=True)
        if passage in owners
    ]
    if rows:
        connection.execute(insert(tables.vectors), rows)
