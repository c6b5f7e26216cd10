"""Results too large for an answer, and values kept by name, for a later script of the same caller."""

import hashlib
import secrets
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, select

from gateway.audit.records import result_id_of
from gateway.calls.tables import stored_results as results
from gateway.settings.config import Limits
from hosting.errors import UserError
from hosting.storage.database import upsert

LARGEST_KEPT_PER_CALLER = 4
MOST_KEPT_PER_CALLER = 1000


class KeptValue(NamedTuple):
    json: bytes
    origin: str
    """The result id of the run that kept it."""


def keep(connection: Connection, owner: str, json: bytes, limits: Limits, run_id: str | None = None) -> str:
    result_id = result_id_of(run_id or secrets.token_hex())
    _add(connection, owner, result_id, json, limits)
    return result_id


def keep_named(connection: Connection, owner: str, name: str, json: bytes, limits: Limits, run_id: str) -> None:
    """Its id begins with its name's digest, by which it is read, and ends with its run's, by which it is erased."""
    prefix = _prefix(owner, name)
    connection.execute(delete(results).where(_named(owner, name)))
    _add(connection, owner, prefix + result_id_of(run_id), json, limits)


def fetch_named(connection: Connection, owner: str, name: str) -> KeptValue | None:
    live = select(results.c.id, results.c.json).where(_named(owner, name), results.c.expires_at > time.time())
    row = connection.execute(live.order_by(results.c.expires_at.desc()).limit(1)).first()
    return KeptValue(row.json, row.id.removeprefix(_prefix(owner, name))) if row else None


def fetch(connection: Connection, owner: str, result_id: str) -> bytes | None:
    mine = (results.c.id == result_id) & (results.c.caller == owner) & (results.c.expires_at > time.time())
    json: bytes | None = connection.scalar(select(results.c.json).where(mine))
    return json


def keep_answer(connection: Connection, owner: str, run_id: str, json: bytes, limits: Limits) -> None:
    """A long run's final answer. Its id ends as its result's does, and so it is erased with that."""
    _add(connection, owner, f"a{result_id_of(run_id)}", json, limits)


def fetch_answer(connection: Connection, owner: str, run_id: str) -> bytes | None:
    return fetch(connection, owner, f"a{result_id_of(run_id)}")


def expired(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(results.c.id).where(results.c.expires_at <= time.time())).all()


def drop(connection: Connection, result_id: str) -> None:
    connection.execute(delete(results).where(results.c.id == result_id))


def drop_of_run(connection: Connection, run_id: str) -> None:
    """Its result, and the values that it kept."""
    connection.execute(delete(results).where(results.c.id.endswith(result_id_of(run_id), autoescape=True)))


def drop_holding(connection: Connection, owners: Sequence[str], holds: Callable[[str], bool]) -> None:
    """Reads one result at a time, as they are large."""
    for result_id in connection.scalars(select(results.c.id).where(results.c.caller.in_(owners))).all():
        json = connection.scalar(select(results.c.json).where(results.c.id == result_id)) or b""
        if holds(json.decode(errors="replace")):
            drop(connection, result_id)


def _prefix(owner: str, name: str) -> str:
    return "k" + hashlib.blake2b(f"{owner}\0{name}".encode(), digest_size=16).hexdigest()


def _named(owner: str, name: str) -> ColumnElement[bool]:
    return (results.c.caller == owner) & results.c.id.startswith(_prefix(owner, name))


def _add(connection: Connection, owner: str, result_id: str, json: bytes, limits: Limits) -> None:
    if len(json) > limits.total_stored_mb * 2**20:
        raise UserError(f"It is larger than limits.total_stored_mb ({limits.total_stored_mb} MB).")
    _make_room(connection, owner, len(json), limits)
    row = {"expires_at": time.time() + limits.stored_result_s, "size": len(json), "json": json}
    added = upsert(connection, results).values(id=result_id, caller=owner, **row)
    connection.execute(added.on_conflict_do_update(index_elements=["id"], set_=row))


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

    share = LARGEST_KEPT_PER_CALLER * limits.stored_result_mb * 2**20
    while kept[owner] and (held[owner] > share or len(kept[owner]) >= MOST_KEPT_PER_CALLER):
        drop_oldest(owner)
    while held.total() > limits.total_stored_mb * 2**20:
        drop_oldest(max(filter(kept.get, held), key=held.__getitem__))
