"""The audit's rows: saving and reading them, and keeping them within the limits of age, runs and bytes."""

import heapq
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    LargeBinary,
    Row,
    Select,
    Table,
    bindparam,
    case,
    cast,
    delete,
    func,
    select,
    update,
)
from sqlalchemy.sql.compiler import SQLCompiler

from gateway.audit import store
from gateway.audit.presence import is_gone
from gateway.audit.records import CUT_OFF, CUT_OFF_WITH_ALL_WRITES, CallRecord, RunRecord
from gateway.audit.tables import run_calls, runs
from gateway.settings.config import Limits
from hosting.storage.database import Database, upsert
from hosting.toolset import Json

# An earlier release did not record a run's process. By default, none of its runs lasted longer than this.
LONGEST_UNOWNED_S = 300

_statements: dict[tuple[str, Table], SQLCompiler] = {}


def save(
    connection: Connection, run_rows: Sequence[Json], call_rows: Sequence[Json], process: int | None = None
) -> None:
    owned = [row | {"process": process if row["outcome"] == "running" else None, "size": None} for row in run_rows]
    _replace(connection, runs, owned)
    _replace(connection, run_calls, call_rows)


def outcome(connection: Connection) -> ColumnElement[str]:
    """A run's outcome, which is `cut_off` if it is stored as running and its process is gone.

    It is worked out at each reading, and so needs neither a running gateway nor a write.
    """
    processes = connection.scalars(select(runs.c.process).where(runs.c.process.is_not(None)).distinct()).all()
    orphaned = runs.c.process.in_([process for process in processes if is_gone(connection, process)])
    unowned = runs.c.process.is_(None) & (runs.c.started_at < time.time() - LONGEST_UNOWNED_S)
    return case(((runs.c.outcome == "running") & (orphaned | unowned), "cut_off"), else_=runs.c.outcome)


def recent_runs(
    connection: Connection, *, limit: int, caller: str | None = None, before: float | None = None
) -> list[RunRecord]:
    """Newest first."""
    query = _records(connection).order_by(runs.c.started_at.desc()).limit(limit)
    if caller is not None:
        query = query.where(runs.c.caller == caller)
    if before is not None:
        query = query.where(runs.c.started_at < before)
    return [RunRecord(**row) for row in connection.execute(query).mappings()]


def mark_decided(connection: Connection, run_id: str, decision: str, calls: Sequence[Json]) -> None:
    """On record at once, since the run may never be resumed. Each of `calls` has a number and its changes."""
    connection.execute(update(runs).where(runs.c.id == run_id).values(decision=decision))
    each = update(run_calls).where(run_calls.c.run_id == run_id, run_calls.c.number == bindparam("call"))
    connection.execute(each, calls)


def mark_ended(connection: Connection, run_ids: Sequence[str], outcome: Literal["expired", "cancelled"]) -> None:
    """For runs that were paused."""
    connection.execute(update(runs).where(runs.c.id.in_(run_ids)).values(outcome=outcome))
    waiting = run_calls.c.run_id.in_(run_ids) & (run_calls.c.outcome == "waiting")
    connection.execute(update(run_calls).where(waiting).values(outcome="unsent"))


def ask_to_stop(connection: Connection, run_id: str) -> None:
    connection.execute(update(runs).where(runs.c.id == run_id, runs.c.stop_asked.is_(None)).values(stop_asked=True))


def asked_to_stop(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(runs.c.id).where(runs.c.process.is_not(None), runs.c.stop_asked)).all()


def find_run(connection: Connection, run_id: str) -> RunRecord | None:
    row = connection.execute(_records(connection).where(runs.c.id == run_id)).mappings().first()
    return RunRecord(**row) if row else None


def calls_of(connection: Connection, run_id: str) -> list[CallRecord]:
    columns = (run_calls.c[name] for name in CallRecord.__struct_fields__)
    rows = connection.execute(select(*columns).where(run_calls.c.run_id == run_id).order_by(run_calls.c.number))
    calls = [CallRecord(*row) for row in rows]
    unsettled = [call for call in calls if call.outcome in ("unsent", "waiting")]
    in_doubt = (runs.c.id == run_id) & runs.c.all_writes_recorded.is_(None)
    if unsettled and connection.scalar(select(outcome(connection)).where(in_doubt)) == "cut_off":
        for call in unsettled:  # it may have left after its row was written
            call.outcome = "unknown"
    return calls


def _records(connection: Connection) -> Select[Any]:
    ended = outcome(connection)
    cut_off = case((runs.c.all_writes_recorded, CUT_OFF_WITH_ALL_WRITES), else_=CUT_OFF)
    derived = {"outcome": ended, "error": case((ended == "cut_off", cut_off), else_=runs.c.error)}
    return select(*(derived.get(name, runs.c[name]).label(name) for name in RunRecord.__struct_fields__))


def _replace(connection: Connection, table: Table, rows: Sequence[Json]) -> None:
    """The values need no conversion, and SQLAlchemy's look at each would cost more than the insert."""
    if rows:
        if (key := (connection.dialect.name, table)) not in _statements:
            insert = upsert(connection, table)
            changes = {name: insert.excluded[name] for name in rows[0] if not table.c[name].primary_key}
            statement = insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes)
            _statements[key] = statement.compile(connection, column_keys=list(rows[0]))
        compiled = _statements[key]
        values = list(map(itemgetter(*compiled.positiontup), rows)) if compiled.positiontup else rows
        connection.exec_driver_sql(str(compiled), values)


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
    size = RUN_BYTES + bytes_of(*runs.c["script", "logs", "notes", "error"]) + calls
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
