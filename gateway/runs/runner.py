"""Takes a script from its check to its answer, through any pauses on the way."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import msgspec

from gateway.audit.log import AuditLog
from gateway.audit.records import RunOutcome, RunRecord
from gateway.caller_catalogs import CallerCatalog, CallerCatalogs
from gateway.calls.path import CallPath, CallRefused, ToolCall
from gateway.calls.run_state import RunState
from gateway.pauses.asking import PAUSE_PREFIX, Pause
from gateway.pauses.pausing import PausedRun, Pauses, how_to_resume
from gateway.runs.admission import Admission, Place
from gateway.runs.answers import (
    NOTHING_RAN,
    Answer,
    failure_text,
    notes_of,
    paused,
    script_failure_text,
    storing,
    success,
    time_limit_text,
)
from gateway.runs.jobs import STOPPED, RunJob, Waiter
from gateway.runs.long_runs import LongRuns
from gateway.runs.run import Run, Stop, Waiting
from gateway.settings.config import Limits
from gateway.telemetry import Telemetry
from hosting.clock import RunClock, waiting
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.text import utf8_length
from hosting.toolset import Json, Request, ToolResult
from sandbox import Finished, IncompatibleSnapshot, Sandbox
from stubs.checking import Checker, Refused

MOST_HINTS = 3
# A resumed run gets what was left of its time, and no less than this or the operator's `timeout_s`.
LEAST_RESUMED_S = 10
# What a run leaves to be stored may wait for a busy database for the rest of the run's time, within these bounds.
LEAST_STORING_S = 2
MOST_STORING_S = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Stretch:
    """What is to run next: a script from its start or from a pause."""

    state: RunState
    begin: Callable[[Run], Awaitable[Stop]]
    seconds: float
    is_timed: bool
    """Whether its limit is a `timeout_s`, so that `execute` waits for the end."""
    is_long: bool = False


@dataclass
class Runner:
    """Where every run begins: a new script, a paused one, or the one call of an exposed tool.

    A `UserError` means that nothing ran. Once a script has begun, a failure is an `Answer` that lists its calls.
    """

    _limits: Callable[[], Limits]
    _admission: Admission
    _catalogs: CallerCatalogs
    _checker: Checker
    _sandbox: Sandbox
    _path: CallPath
    _pauses: Pauses
    _audit: AuditLog
    _telemetry: Telemetry
    _database: LazyDatabase
    _long_runs: LongRuns

    async def execute(self, code: str, timeout_s: float | None, request: Request) -> Answer:
        limits = self._limits()
        if len(code) > limits.script_chars:
            raise UserError(
                f"The script has {len(code)} characters, over the limit of {limits.script_chars}. "
                "Have it read its data through a tool."
            )
        state = RunState(RunRecord.begin(request.caller, code))

        async def begin(run: Run) -> Stop:
            with waiting():  # the wait for a server and the check have bounds of their own
                api = await (await self._catalog_for(code, request)).api()
                meanwhile = partial(run.guest.start_early, functions=api.functions)
                script = await self._checker.check(code, api, state.record.caller, meanwhile)
            state.line_map = script.line_map
            state.hints = [f"- line {hint.line}: {hint.message}" for hint in script.hints[:MOST_HINTS]]
            return await run.start(script.javascript, api.functions)

        limit_s = timeout_s or limits.timeout_s
        waiter = Waiter(request, math.inf if limit_s else self._wait_s(request))
        stretch = Stretch(state, begin, limit_s or limits.max_timeout_s, is_timed=bool(limit_s))
        answer = await self._start(stretch, await self._admission.admit(request.caller), waiter)
        return (
            await self._through_pauses(answer.pause_id, None, waiter) if answer.pause_id and request.elicit else answer
        )

    async def resume(self, id: str, timeout_s: float | None, request: Request) -> Answer:
        """Takes the id of a pause, or of a run."""
        waiter = Waiter(request, self._wait_s(request))
        if id.startswith(PAUSE_PREFIX):
            return await self._through_pauses(id, timeout_s, waiter)
        try:
            found = await self._long_runs.collect(id, Waiter(request, timeout_s) if timeout_s else waiter)
        except UserError as error:  # the script may have written, so this is no "Nothing ran."
            return Answer("failed", f"{error}\n{how_to_resume(id)}")
        except asyncio.CancelledError as stop:
            stop.add_note(f"The gateway was told to stop while it waited for the run. {how_to_resume(id)}")
            raise
        if found is None:
            raise _no_such_run(id)
        return (
            await self._through_pauses(found.id, timeout_s, waiter, is_long=True) if isinstance(found, Pause) else found
        )

    async def cancel(self, id: str, request: Request) -> Answer:
        try:
            run_id = await self._pauses.run_to_cancel(id, request.caller)
            answer = await self._long_runs.cancel(run_id, request.caller) if run_id else None
        except UserError as error:
            return Answer("failed", f"{error}\nThe run may not have been stopped.")
        if answer is None:
            raise _no_such_run(id)
        return answer

    async def call_exposed(self, function: str, arguments: Json, request: Request) -> ToolResult:
        """A run of one call, with no script unless it needs approval."""
        json = msgspec.json.encode(arguments)
        with await self._admission.admit(request.caller):
            record = RunRecord.begin(request.caller, f"return await {function}({json.decode()});")
            call = ToolCall.new(request, record, function, json)
            try:
                result = await self._path.call(call)
            except BaseException as error:
                self._end_exposed(call, "refused" if isinstance(error, CallRefused) else "cancelled")
                raise
            if isinstance(result, ToolResult):
                self._end_exposed(call, "failed" if result.is_error else "ok")
                return result
        # Only a script can pause and be resumed. As a literal, a long integer would be rounded and `__proto__` dropped.
        script = f"return await {function}(JSON.parse({msgspec.json.encode(json.decode()).decode()}));"
        return (await self.execute(script, self._limits().max_timeout_s, request)).as_result()

    def _end_exposed(self, call: ToolCall, outcome: RunOutcome) -> None:
        record = call.run
        record.outcome, record.error, record.answer_bytes = outcome, call.record.error, record.received_bytes
        record.duration_ms = (time.time() - record.started_at) * 1000
        self._audit.note(record)

    def _wait_s(self, request: Request) -> float:
        """Only an MCP client gives up. The command line, the console and planning workers wait for the end."""
        return self._limits().wait_s if request.adopt and not request.caller.on_behalf_of else math.inf

    async def _through_pauses(
        self, pause_id: str, timeout_s: float | None, waiter: Waiter, *, is_long: bool = False
    ) -> Answer:
        """Goes on through as many pauses as are decided, or as the client can decide."""
        try:
            while pause := await self._pauses.seek_decision(pause_id, waiter.request):
                if pause.is_spent:
                    kept = await self._long_runs.kept_answer(pause.run_id, waiter.request.caller)
                    return kept or Answer("failed", await self._pauses.account_of(pause), run_id=pause.run_id)
                if pause.status == "waiting":
                    return paused(pause)
                if answer := await self._continue(pause, timeout_s, waiter, is_long=is_long):
                    if not answer.pause_id:
                        return answer
                    pause_id = answer.pause_id
        except UserError as error:  # the script may have written before it paused, so this is no "Nothing ran."
            return Answer("failed", f"{error}\nThe run was not continued. {how_to_resume(pause_id)}")
        except asyncio.CancelledError as stop:
            if not hasattr(stop, "__notes__"):
                stop.add_note(f"The gateway was told to stop while the run was paused. {how_to_resume(pause_id)}")
            raise
        raise _no_such_run(pause_id)

    async def _continue(self, pause: Pause, timeout_s: float | None, waiter: Waiter, *, is_long: bool) -> Answer | None:
        """None if someone else has just taken the run, or changed the decision."""
        request = waiter.request
        with ExitStack() as unless_started:
            place = unless_started.enter_context(await self._admission.admit(request.caller))
            if (stored := await self._pauses.take(pause, request.caller)) is None:
                return None
            unless_started.pop_all()

        async def begin(run: Run) -> Stop:
            with waiting():
                await self._catalog_for(stored.state.record.script, request)
            return await run.resume(stored, pause)

        seconds = timeout_s or max(stored.seconds_left, self._limits().timeout_s or LEAST_RESUMED_S)
        is_timed = bool(timeout_s) or stored.is_timed
        stretch = Stretch(stored.state, begin, seconds, is_timed, is_long or stored.is_long)
        return await self._start(stretch, place, Waiter(request, math.inf) if is_timed else waiter)

    async def _start(self, stretch: Stretch, place: Place, waiter: Waiter) -> Answer:
        """The job takes over the run's place among those admitted, since it may outlast this request."""
        job = RunJob(stretch.state, partial(self._run_recorded, stretch, waiter.request), is_long=stretch.is_long)
        job.task.add_done_callback(lambda _: place.leave())
        return await self._long_runs.see_through(job, waiter)

    async def _catalog_for(self, code: str, request: Request) -> CallerCatalog:
        """Waits for the servers that the script needs, and for no other."""
        return await self._catalogs.for_script(request.caller, code, self._checker.namespaces_used)

    async def _run_recorded(self, stretch: Stretch, request: Request, job: RunJob) -> Answer:
        """Runs it, and keeps its record true however it ends."""
        state, record = job.state, job.state.record
        record.outcome = "running"
        self._audit.note(record)
        with self._telemetry.run(record):
            try:
                outcome, answer = await self._run(job, stretch, request)
                job.is_ending = True
                if job.is_long and outcome != "paused":
                    await self._long_runs.keep_answer(record, answer)
                record.outcome = outcome
            except BaseException as error:
                record.outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "failed"
                raise
            else:
                record.answer_bytes += utf8_length(answer.text)
                record.answer_bytes += sum(len(block["data"]) for block in answer.media)
                record.error = answer.text if answer.kind == "failed" else None
            finally:
                if record.outcome != "paused":  # from here on it may be another process's to write
                    self._close(state)
        return answer

    def _close(self, state: RunState) -> None:
        self._audit.note(state.record)
        for call in state.calls:
            if call.outcome == "waiting":
                call.outcome = "unsent"
                self._audit.note(state.record, call)

    async def _run(self, job: RunJob, stretch: Stretch, request: Request) -> tuple[RunOutcome, Answer]:
        state, limits = job.state, self._limits()
        seconds = min(stretch.seconds, limits.longest_s)
        clock = RunClock(seconds)
        run = Run(state, self._sandbox, self._path, self._pauses, job.relayed(request, clock), limits)
        try:
            with _timed_and_logged(state):
                async with clock:
                    end = await stretch.begin(run)
                    seconds_left = clock.left_s
            patience_s = min(max(seconds_left, LEAST_STORING_S), MOST_STORING_S)
            if isinstance(end, Finished):
                return "ok", await success(end.json, state, limits, self._database, patience_s)
            if isinstance(end, Waiting):
                stored = PausedRun(
                    state, await run.guest.snapshot(), seconds_left, end.behind, stretch.is_timed, job.is_long
                )
                async with storing(len(stored.image), patience_s):
                    return "paused", paused(await self._pauses.add(stored, end.calls))
            text = script_failure_text(end, state)
        except TimeoutError:
            if run.failure:
                text = script_failure_text(run.failure, state)
            else:
                text = time_limit_text(seconds, run.guest.cpu_used_s, run.waited_for, state, limits)
        except asyncio.CancelledError as stop:
            text = failure_text(job.stopped_because or STOPPED, state)
            if job.is_long:
                return "cancelled", Answer("failed", text, run_id=state.record.id)
            stop.add_note(text)  # for a client that is still listening
            raise
        except Refused as refusal:
            return "refused", Answer("failed", f"{refusal}\n{NOTHING_RAN}", run_id=state.record.id)
        except IncompatibleSnapshot:
            message = "The run cannot continue: the JavaScript engine was upgraded while it was paused."
            text = failure_text(message, state, fix="Write a new script for what is left to do.")
        except UserError as error:
            text = failure_text(str(error), state)
        except Exception:  # whatever broke, the model must learn which writes were made
            log.exception("Run %s failed", state.record.id)
            text = failure_text("The run failed inside the gateway, whose log has the cause.", state)
        finally:
            run.guest.close()
        return "failed", Answer("failed", text, run_id=state.record.id)


@contextmanager
def _timed_and_logged(state: RunState) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    finally:
        state.record.duration_ms += (time.monotonic() - started) * 1000
        state.record.logs = "\n".join(text for _, text in state.logs)
        if state.notes:
            state.record.notes = "\n".join(notes_of(state))


def _no_such_run(id: str) -> UserError:
    return UserError(f"You have no paused run, and no other, with the id {id[:40]}.")
