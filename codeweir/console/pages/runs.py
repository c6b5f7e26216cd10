"""Runs: the audit, and each run's script, logs and timeline. A run that has not ended can be stopped."""

from collections.abc import Sequence
from typing import get_args

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from codeweir.console.answers import in_lines
from codeweir.console.own_runs import OwnRun, is_own
from codeweir.console.page_request import PageRequest
from codeweir.console.paging import Paging
from gateway.audit import store, summaries
from gateway.audit.log import KEPT_CHARS
from gateway.audit.records import CallRecord, RunOutcome, RunRecord
from hosting.caller import Caller
from hosting.toolset import Request

PAGE = 50
CALLS_A_PAGE = 200


async def show(request: PageRequest) -> Response:
    await request.gateway.audit.catch_up()
    if run_id := request.text("id"):
        return await _show_one(request, run_id)
    who, outcome, before = request.text("caller"), request.text("outcome"), request.number("before")
    found = await request.database.read(summaries.latest, PAGE + 1, who=who, outcome=outcome, before=before)
    return await request.render(
        "runs.html",
        runs=found[:PAGE],
        more=len(found) > PAGE,
        totals=await request.database.read(summaries.totals),
        outcomes=get_args(RunOutcome),
    )


async def _show_one(request: PageRequest, run_id: str) -> Response:
    run = await _find(request, run_id)
    own = await request.database.read(OwnRun.read, run) if is_own(run) else None
    calls = await request.database.read(store.calls_of, run_id)
    paging = Paging.of(request, CALLS_A_PAGE, len(calls))
    return await request.render(
        "run.html",
        run=run,
        own=own,
        bars=paging.cut(timeline(run, calls)),
        paging=paging,
        readable=_readable,
        KEPT_CHARS=KEPT_CHARS,
    )


def _readable(arguments: str) -> str:
    try:
        return in_lines(arguments.encode())
    except msgspec.DecodeError:  # they were cut short
        return arguments


async def stop(request: PageRequest) -> Response:
    """As the run's own caller would, so it reaches a run in any process on the database."""
    run = await _find(request, request.text("id"))
    answer = await request.gateway.tools.execute({"resume": run.id, "cancel": True}, Request(Caller(run.caller)))
    if (await _find(request, run.id)).outcome == "cancelled":
        return await request.notice("Stopped. The run's page lists the calls that it had made.")
    return await request.notice(answer.text.partition("\n")[0], "warn")


async def _find(request: PageRequest, run_id: str) -> RunRecord:
    if (run := await request.database.read(store.find_run, run_id)) is None:
        raise HTTPException(
            404, "There is no such run. `limits.audit_days`, `audit_runs` and `audit_mb` bound what is kept."
        )
    return run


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


ACTIONS = {"stop": stop}
