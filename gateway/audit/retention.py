"""Keeps the audit within its limits: of age, of runs and of bytes."""

import heapq
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, LargeBinary, Row, cast, delete, func, select, update

from gateway.audit import store
from gateway.audit.tables import run_calls, runs
from gateway.settings.config import Limits
from hosting.storage.database import Database

RUNS_AT_ONCE = 500
# A full disk leaves room to delete about this many rows in one transaction.
ROWS_AT_ONCE = 2000
# What a row takes beside its texts, with its share of the indexes.
RUN_BYTES = 300
CALL_BYTES = 150
# A full audit is brought down to this share of its limit, so that it is not full again at once.
REFILLED_FROM = 0.9
BULKY_BYTES = 100_000
BULKY_SHARE = 0.25

RunRow = Row[*tuple[Any, ...]]


async def enforce(database: Database, limits: Limits) -> None:
    """Deletes before it writes anything else, since the disk may be full."""
    while old := await database.read(_too_old, limits):
        await _drop(database, old)
    while unmeasured := await database.read(_unmeasured):
        await database.write(_measure, unmeasured)
        if len(unmeasured) < RUNS_AT_ONCE:  # any more are runs that are being written
            break
    await _drop(database, await database.read(_surplus, limits.audit_mb * 2**20))


async def _drop(database: Database, surplus: Sequence[RunRow]) -> None:
    ids, rows = [], 0
    for run in surplus:
        ids.append(run.id)
        rows += 1 + run.call_count
        if rows >= ROWS_AT_ONCE or run is surplus[-1]:
            await database.prune(_delete, ids)
            ids, rows = [], 0


def _too_old(connection: Connection, limits: Limits) -> Sequence[RunRow]:
    newest_first = select(runs.c.started_at).order_by(runs.c.started_at.desc())
    newest_surplus = connection.scalar(newest_first.offset(limits.audit_runs).limit(1))
    cutoff = max(time.time() - limits.audit_days * 86_400, newest_surplus or 0)
    old = select(runs.c.id, runs.c.call_count).where(runs.c.started_at <= cutoff).order_by(runs.c.started_at)
    return connection.execute(old.limit(ROWS_AT_ONCE)).all()


def _delete(connection: Connection, ids: Sequence[str]) -> None:
    connection.execute(delete(runs).where(runs.c.id.in_(ids)))


def _unmeasured(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(runs.c.id).where(runs.c.size.is_(None)).limit(RUNS_AT_ONCE)).all()


def _measure(connection: Connection, ids: Sequence[str]) -> None:
    def bytes_of(*texts: ColumnElement[Any]) -> Any:
        if connection.dialect.name == "postgresql":
            return sum(func.coalesce(func.octet_length(text), 0) for text in texts)
        return sum(func.coalesce(func.length(cast(text, LargeBinary)), 0) for text in texts)

    each_call = CALL_BYTES + bytes_of(*run_calls.c["function", "arguments", "error"])
    calls = select(func.coalesce(func.sum(each_call), 0)).where(run_calls.c.run_id == runs.c.id).scalar_subquery()
    size = RUN_BYTES + bytes_of(*runs.c["script", "logs", "error"]) + calls
    connection.execute(update(runs).where(runs.c.id.in_(ids)).values(size=size))


def _surplus(connection: Connection, most_bytes: int) -> list[RunRow]:
    """The runs that must go for the rest to fit. One that has not ended stays."""
    total = int(connection.scalar(select(func.sum(runs.c.size))) or 0)
    if total <= most_bytes:
        return []
    ended = store.outcome(connection).not_in(("running", "paused"))
    query = select(*runs.c["id", "caller", "size", "call_count"]).where(runs.c.size.is_not(None), ended)
    surplus = []
    for run in _first_to_go(connection.execute(query.order_by(runs.c.started_at)).all(), most_bytes):
        surplus.append(run)
        total -= run.size
        if total <= REFILLED_FROM * most_bytes:
            break
    return surplus


def _first_to_go(oldest_first: Sequence[RunRow], most_bytes: int) -> Iterator[RunRow]:
    """Bulky runs while they take more than their share, and then the oldest of whichever caller takes the most."""
    bulk = sum(run.size for run in oldest_first if run.size > BULKY_BYTES)
    by_caller = defaultdict[str, list[RunRow]](list)
    taken = Counter[str]()
    for run in oldest_first:
        if run.size > BULKY_BYTES and bulk > BULKY_SHARE * most_bytes:
            bulk -= run.size
            yield run
        else:
            by_caller[run.caller].append(run)
            taken[run.caller] += run.size

    def with_what_is_taken(caller: str) -> Iterator[tuple[int, RunRow]]:
        for run in by_caller[caller]:
            yield taken[caller], run
            taken[caller] -= run.size

    for _, run in heapq.merge(*map(with_what_is_taken, by_caller), key=lambda pair: -pair[0]):
        yield run
