"""Vectors kept by their model's name and their text, so that no process embeds a text a second time.

It is a cache: past `MOST_KEPT`, those kept longest ago go. A vector tells much of its text, and nothing here is erased
on request, so a person's own texts do not belong in it. A vector is little-endian float32, of unit length.
"""

import hashlib
import time
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, delete, select

from hosting.embedding.tables import kept_vectors as table
from hosting.storage.database import upsert

MOST_KEPT = 50_000
DIGESTS_A_QUERY = 500


def load(connection: Connection, model: str, texts: Iterable[str]) -> dict[str, bytes]:
    """The vectors of those texts that have one. An endpoint may since have changed their length: check it."""
    by_digest = {_digest(model, text): text for text in texts}
    digests = list(by_digest)
    found = {}
    for start in range(0, len(digests), DIGESTS_A_QUERY):
        wanted = table.c.digest.in_(digests[start : start + DIGESTS_A_QUERY])
        for digest, vector in connection.execute(select(table.c.digest, table.c.vector).where(wanted)):
            found[by_digest[digest]] = vector
    return found


def keep(connection: Connection, model: str, vectors: Mapping[str, bytes]) -> None:
    """Takes vectors by their text. One that was there is replaced, and counts as new."""
    if not vectors:
        return
    now = time.time()
    # In one order, so that two processes cannot each hold a row that the other waits for.
    rows = sorted((_digest(model, text), vector) for text, vector in vectors.items())
    insert = upsert(connection, table)
    connection.execute(
        insert.on_conflict_do_update(
            index_elements=["digest"], set_={"kept_at": now, "vector": insert.excluded.vector}
        ),
        [{"digest": digest, "kept_at": now, "vector": vector} for digest, vector in rows],
    )
    surplus = select(table.c.digest).order_by(table.c.kept_at.desc()).offset(MOST_KEPT)
    connection.execute(delete(table).where(table.c.digest.in_(surplus)))


def _digest(model: str, text: str) -> bytes:
    return hashlib.sha256(f"{model}\0{text}".encode(errors="surrogatepass")).digest()
