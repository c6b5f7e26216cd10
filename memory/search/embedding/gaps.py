"""What a search cannot find by meaning: passages that wait for a model, and those that it has refused."""

import time

from sqlalchemy import Connection

from memory.search.embedding import queue
from memory.search.sql import Statement

# The endpoint may have been given more room since, or may only have had a bad moment.
OFFERED_AGAIN_AFTER_S = 3600
MOST_NAMED = 3

SET_ASIDE = Statement("""
    INSERT INTO search_refusals (passage, model, space, refused_at)
    SELECT number, :model, space, :now FROM search_passages WHERE number IN :numbers ON CONFLICT DO NOTHING
""")
DUE = Statement("SELECT passage FROM search_refusals WHERE model = :model AND refused_at < :before")
FORGET = Statement("DELETE FROM search_refusals WHERE model = :model AND passage IN :numbers RETURNING passage")
ENQUEUE_LAST = Statement("""
    INSERT INTO search_queue (passage, model, space, background)
    SELECT number, :model, space, TRUE FROM search_passages WHERE number IN :numbers ON CONFLICT DO NOTHING
""")
REFUSED = Statement("""
    SELECT DISTINCT d.id FROM search_refusals r
    JOIN search_passages p ON p.number = r.passage JOIN search_documents d ON d.number = p.document
    WHERE r.model = :model AND r.space = :space ORDER BY d.id
""")


def set_aside(connection: Connection, model: int, passages: list[int]) -> None:
    SET_ASIDE(connection, model=model, numbers=list(queue.take(connection, model, passages)), now=time.time())


def due(connection: Connection, model: int) -> list[int]:
    return list(DUE(connection, model=model, before=time.time() - OFFERED_AGAIN_AFTER_S).scalars())


def offer_again(connection: Connection, model: int, passages: list[int]) -> None:
    held = list(queue.hold(connection, model, passages))
    ENQUEUE_LAST(connection, model=model, numbers=FORGET(connection, model=model, numbers=held).scalars().all())


def of_space(connection: Connection, model: int, space: str) -> tuple[int, str | None]:
    """How many passages wait, and words for all that is missing."""
    pending = sum(queue.backlog(connection, model, space, background=each)[0] for each in (False, True))
    words = []
    if pending:
        waiting = "1 passage is" if pending == 1 else f"{pending} passages are"
        words.append(f"{waiting} still to be embedded, and found by keyword alone until then.")
    if refused := REFUSED(connection, model=model, space=space).scalars().all():
        more = f" and {len(refused) - MOST_NAMED} more" if len(refused) > MOST_NAMED else ""
        names = ", ".join(refused[:MOST_NAMED]) + more
        words.append(f"The embedding model refused text of {names}, which is found by keyword alone.")
    return pending, " ".join(words) or None
