"""A call of a directly exposed tool: a run of one call, with no script."""

import time

import msgspec

from gateway.audit.records import RunRecord
from gateway.calls.path import BegunCall, CallRefused, CheckedCall, by_size
from gateway.runs import approvals
from gateway.runs.runner import Runner
from hosting.toolset import Json, Request, ToolResult
from stubs.catalog import Function


async def call_directly(runner: Runner, function: Function, arguments: Json, request: Request) -> ToolResult:
    json = msgspec.json.encode(arguments)
    async with runner.admitted(request):
        run = RunRecord.begin(request.caller, f"return await {function.qualified}({json.decode()});")
        shown = await by_size(len(json), lambda: runner.path.for_the_record(json))
        view = await runner.path.view(request)
        try:
            checked = await runner.path.check(request, function.qualified, json)
        except CallRefused as refusal:
            run.outcome, run.error = "refused", str(refusal)
            runner.path.refuse(runner.path.begin(view, run, function.qualified, json, shown), run.error)
            raise
        if not checked.needs_approval:
            return await _send(runner, runner.path.begin(view, run, function.qualified, json, shown), checked, request)
    # Only a script can pause and be resumed. As a literal, a long integer would be rounded and `__proto__` dropped.
    script = f"return await {function.qualified}(JSON.parse({msgspec.json.encode(json.decode()).decode()}));"
    return (await approvals.execute(runner, script, runner.limits.max_timeout_s, request)).as_result()


async def _send(runner: Runner, call: BegunCall, checked: CheckedCall, request: Request) -> ToolResult:
    run = call.run
    try:
        result = await runner.path.result(call, checked, request)
        run.outcome, run.error = "failed" if result.is_error else "ok", call.record.error
        run.answer_bytes = run.received_bytes
        return result
    except BaseException:
        run.outcome = "cancelled"
        raise
    finally:
        run.duration_ms = (time.time() - run.started_at) * 1000
        runner.audit.note(run)
