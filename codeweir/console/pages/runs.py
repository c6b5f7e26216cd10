"""Runs: the audit, and each run's script, logs and timeline."""

from collections.abc import Sequence
from typing import get_args

from sqlalchemy import Connection, RowMapping, case, func, select
from starlette.exceptions import HTTPException
from starlette.responses import Response

from codeweir.console.page_request import PageRequest
from gateway.audit import store
from gateway.audit.records import CallRecord, RunOutcome, RunRecord
from gateway.audit.tables import runs

PAGE = 50
CALLS_A_PAGE = 200
SUMMED = 1000
OPENING_CHARS = 2000

_KEPT_OUT = case((runs.c.received_bytes > runs.c.answer_bytes, runs.c.received_bytes - runs.c.answer_bytes), else_=0)


async def show(request: PageRequest) -> Response:
    await request.gateway.audit.catch_up()
    if run_id := request.text("id"):
        return await _show_one(request, run_id)
    filters = {key: value for key in ("caller", "outcome") if (value := request.text(key))}
    found = await request.database.read(_latest, filters, request.number("before"))
    return await request.render(
        "runs.html",
        runs=found[:PAGE],
        more=len(found) > PAGE,
        totals=await request.database.read(_totals),
        outcomes=get_args(RunOutcome),
        gist=_gist,
    )


async def _show_one(request: PageRequest, run_id: str) -> Response:
    if (run := await request.database.read(store.find_run, run_id)) is None:
        raise HTTPException(
            404, "There is no such run. `limits.audit_days`, `audit_runs` and `audit_mb` bound what is kept."
        )
    calls = await request.database.read(store.calls_of, run_id)
    start = int(request.number("from"))
    bars = timeline(run, calls)[start : start + CALLS_A_PAGE]
    return await request.render("run.html", run=run, bars=bars, total=len(calls), start=start, page=CALLS_A_PAGE)


def timeline(run: RunRecord, calls: Sequence[CallRecord]) -> list[tuple[CallRecord, float, float]]:
    """Each call with the start and width of its bar, in percent.

    A wait for a person may dwarf all else, so the stretches with no call under way share the run's own idle time.
    """
    gaps, reached, busy_s = {}, run.started_at, 0.0
    ordered = sorted(calls, key=lambda call: call.started_at)
    for call in ordered:
        end = call.started_at + call.duration_ms / 1000
        gaps[call.number] = max(call.started_at - reached, 0)
        busy_s += max(end - max(reached, call.started_at), 0)
        reached = max(reached, end)
    idle_s = max(run.duration_ms / 1000 - busy_s, 0)
    surplus_s = max(sum(gaps.values()) - idle_s, 0)
    cuts = {}
    for number in sorted(gaps, key=gaps.__getitem__, reverse=True):
        cuts[number] = min(gaps[number], surplus_s)
        surplus_s -= cuts[number]
    whole_s, origin, bars = (busy_s + idle_s) or 1, run.started_at, {}
    for call in ordered:
        origin += cuts[call.number]
        left = min(max(100 * (call.started_at - origin) / whole_s, 0), 99)
        bars[call.number] = (call, left, min(max(call.duration_ms / 10 / whole_s, 1), 100 - left))
    return [bars[call.number] for call in calls]


def _gist(opening: str) -> str:
    return next((line for line in opening.splitlines() if line.strip() and not line.startswith("```")), "")


def _latest(connection: Connection, filters: dict[str, str], before: float) -> Sequence[RowMapping]:
    """Without whole scripts and logs, which may be large."""
    columns = [column for column in runs.c if column.name not in ("script", "logs", "error", "outcome")]
    outcome = store.outcome(connection)
    opening = func.substr(runs.c.script, 1, OPENING_CHARS).label("opening")
    query = select(*columns, outcome.label("outcome"), opening, _KEPT_OUT.label("kept_out"))
    query = query.where(
        *({"caller": runs.c.caller, "outcome": outcome}[key] == value for key, value in filters.items())
    )
    if before:
        query = query.where(runs.c.started_at < before)
    return connection.execute(query.order_by(runs.c.started_at.desc()).limit(PAGE + 1)).mappings().all()


def _totals(connection: Connection) -> dict[str, int]:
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


ACTIONS: dict[str, object] = {}
