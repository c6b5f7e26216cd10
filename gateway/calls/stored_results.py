"""Results too large for an answer, kept for a later script of the same caller."""

import secrets
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence

from sqlalchemy import Connection, delete, insert, select

from gateway.audit.records import result_id_of
from gateway.calls.tables import stored_results as results
from gateway.settings.config import Limits
from hosting.errors import UserError

LARGEST_KEPT_PER_CALLER = 4


def keep(connection: Connection, owner: str, json: bytes, limits: Limits, run_id: str | None = None) -> str:
    if len(json) > limits.total_stored_mb * 2**20:
        raise UserError(f"It is larger than limits.total_stored_mb ({limits.total_stored_mb} MB).")
    _make_room(connection, owner, len(json), limits)
    result_id = result_id_of(run_id or secrets.token_hex())
    expires_at = time.time() + limits.stored_result_s
    connection.execute(
        insert(results).values(id=result_id, caller=owner, expires_at=expires_at, size=len(json), json=json)
    )
    return result_id


def fetch(connection: Connection, owner: str, result_id: str) -> bytes | None:
    mine = (results.c.id == result_id) & (results.c.caller == owner) & (results.c.expires_at > time.time())
    json: bytes | None = connection.scalar(select(results.c.json).where(mine))
    return json


def expired(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(results.c.id).where(results.c.expires_at <= time.time())).all()


def drop(connection: Connection, result_id: str) -> None:
    connection.execute(delete(results).where(results.c.id == result_id))


def drop_holding(connection: Connection, owners: Sequence[str], holds: Callable[[str], bool]) -> None:
    """Reads one result at a time, as they are large."""
    for result_id in connection.scalars(select(results.c.id).where(results.c.caller.in_(owners))).all():
        json = connection.scalar(select(results.c.json).where(results.c.id == result_id)) or b""
        if holds(json.decode(errors="replace")):
            drop(connection, result_id)


def _make_room(connection: Connection, owner: str, size: int, limits: Limits) -> None:
    """Drops the owner's oldest results past their share, and then the oldest of whoever holds the most."""
    connection.execute(delete(results).where(results.c.expires_at <= time.time()))
    kept = defaultdict[str, deque[tuple[str, int]]](deque)
    held = Counter({owner: size})
    for old in connection.execute(select(*results.c["id", "caller", "size"]).order_by(results.c.expires_at)).all():
        kept[old.caller].append((old.id, old.size))
        held[old.caller] += old.size

    def drop_oldest(caller: str) -> None:
        result_id, freed = kept[caller].popleft()
        held[caller] -= freed
        drop(connection, result_id)

    while kept[owner] and held[owner] > LARGEST_KEPT_PER_CALLER * limits.stored_result_mb * 2**20:
        drop_oldest(owner)
    while held.total() > limits.total_stored_mb * 2**20:
        drop_oldest(max(filter(kept.get, held), key=held.__getitem__))
