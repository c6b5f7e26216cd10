"""The audit's rows."""

import time
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import ColumnElement, Connection, RowMapping, Select, Table, case, func, select, update
from sqlalchemy.sql.compiler import SQLCompiler

from gateway.audit.presence import is_gone
from gateway.audit.records import CUT_OFF, CallRecord, RunRecord
from gateway.audit.tables import run_calls, runs
from hosting.storage.database import upsert
from hosting.toolset import Json

# An earlier release did not record a run's process. By default, none of its runs lasted longer than this.
LONGEST_UNOWNED_S = 300
SUMMED = 1000
OPENING_CHARS = 2000

# The bytes that tools sent and the model did not have to read.
_KEPT_OUT = case((runs.c.received_bytes > runs.c.answer_bytes, runs.c.received_bytes - runs.c.answer_bytes), else_=0)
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


def run_summaries(connection: Connection, filters: dict[str, str], before: float, limit: int) -> Sequence[RowMapping]:
    """Newest first, by `caller` and `outcome`. Without whole scripts and logs, which may be large."""
    columns = [column for column in runs.c if column.name not in ("script", "logs", "error", "outcome")]
    ended = outcome(connection)
    opening = func.substr(runs.c.script, 1, OPENING_CHARS).label("opening")
    query = select(*columns, ended.label("outcome"), opening, _KEPT_OUT.label("kept_out"))
    query = query.where(*({"caller": runs.c.caller, "outcome": ended}[key] == value for key, value in filters.items()))
    if before:
        query = query.where(runs.c.started_at < before)
    return connection.execute(query.order_by(runs.c.started_at.desc()).limit(limit)).mappings().all()


def totals(connection: Connection) -> dict[str, int]:
    """Over the latest runs."""
    parts = {
        "calls": runs.c.call_count,
        "failed": case((runs.c.outcome.in_(("failed", "refused")), 1), else_=0),
        "received": runs.c.received_bytes,
        "kept_out": _KEPT_OUT,
    }
    latest = select(*(part.label(name) for name, part in parts.items()))
    summed = latest.order_by(runs.c.started_at.desc()).limit(SUMMED).subquery()
    row = connection.execute(select(func.count(), *map(func.sum, summed.c))).one()
    return {name: int(total or 0) for name, total in zip(("runs", *parts), row, strict=True)}


def mark_expired(connection: Connection, run_ids: Sequence[str]) -> None:
    connection.execute(update(runs).where(runs.c.id.in_(run_ids)).values(outcome="expired"))


def find_run(connection: Connection, run_id: str) -> RunRecord | None:
    row = connection.execute(_records(connection).where(runs.c.id == run_id)).mappings().first()
    return RunRecord(**row) if row else None


def calls_of(connection: Connection, run_id: str) -> list[CallRecord]:
    columns = (run_calls.c[name] for name in CallRecord.__struct_fields__)
    rows = connection.execute(select(*columns).where(run_calls.c.run_id == run_id).order_by(run_calls.c.number))
    calls = [CallRecord(*row) for row in rows]
    unsettled = [call for call in calls if call.outcome in ("unsent", "waiting")]
    if unsettled and connection.scalar(select(outcome(connection)).where(runs.c.id == run_id)) == "cut_off":
        for call in unsettled:  # it may have left after its row was written
            call.outcome = "unknown"
    return calls


def _records(connection: Connection) -> Select[Any]:
    ended = outcome(connection)
    derived = {"outcome": ended, "error": case((ended == "cut_off", CUT_OFF), else_=runs.c.error)}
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
