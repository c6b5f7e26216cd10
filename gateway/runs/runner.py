"""Takes a script from its check to its answer, through any pauses on the way."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from gateway.audit.log import AuditLog
from gateway.audit.records import RunOutcome, RunRecord
from gateway.caller_catalogs import CallerCatalog, CallerCatalogs
from gateway.calls.path import CallPath, CallRefused, ToolCall
from gateway.calls.run_state import RunState
from gateway.pauses.asking import Pause
from gateway.pauses.pausing import PausedRun, Pauses, how_to_resume
from gateway.runs.admission import Admission
from gateway.runs.answers import (
    NOTHING_RAN,
    Answer,
    failure_text,
    paused,
    script_failure_text,
    storing,
    success,
    time_limit_text,
)
from gateway.runs.run import Run, Stop, Waiting
from gateway.settings.config import Limits
from gateway.telemetry import Telemetry
from hosting.clock import Clock, time_limit, waiting
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.toolset import Json, Request, ToolResult
from sandbox import Finished, GuestLimits, IncompatibleSnapshot, Sandbox
from stubs.checking import Checker, Refused

MOST_HINTS = 3
STOPPED = "The script was stopped before it finished, as the gateway was told to stop."
# What a run leaves to be stored may wait for a busy database for the rest of the run's time, within these bounds.
LEAST_STORING_S = 2
MOST_STORING_S = 10

log = logging.getLogger(__name__)

Begin = Callable[[Run], Awaitable[Stop]]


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
                script = await self._checker.check(code, api, state.record.caller)
            state.line_map = script.line_map
            state.hints = [f"- line {hint.line}: {hint.message}" for hint in script.hints[:MOST_HINTS]]
            return await run.start(script.javascript, api.functions)

        async with self._admission.admitted(request.caller):
            answer = await self._run_recorded(state, begin, timeout_s or limits.timeout_s, request)
        return await self.resume(answer.pause_id, None, request) if answer.pause_id and request.elicit else answer

    async def resume(self, pause_id: str, timeout_s: float | None, request: Request) -> Answer:
        """Goes on through as many pauses as are decided, or as the client can decide."""
        try:
            while pause := await self._pauses.seek_decision(pause_id, request):
                if pause.is_spent:
                    return Answer("failed", await self._pauses.account_of(pause), run_id=pause.run_id)
                if pause.status == "waiting":
                    return paused(pause)
                if answer := await self._continue(pause, timeout_s, request):
                    if not answer.pause_id:
                        return answer
                    pause_id = answer.pause_id
        except UserError as error:  # the script may have written before it paused, so this is no "Nothing ran."
            return Answer("failed", f"{error}\nThe run was not continued. {how_to_resume(pause_id)}")
        except asyncio.CancelledError as stop:
            if not hasattr(stop, "__notes__"):
                stop.add_note(f"The gateway was told to stop while the run was paused. {how_to_resume(pause_id)}")
            raise
        raise UserError(f"You have no paused run with the id {pause_id[:40]}.")

    async def call_exposed(self, function: str, arguments: Json, request: Request) -> ToolResult:
        """A run of one call, with no script unless it needs approval."""
        json = msgspec.json.encode(arguments)
        async with self._admission.admitted(request.caller):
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

    async def _continue(self, pause: Pause, timeout_s: float | None, request: Request) -> Answer | None:
        """None if someone else has just taken the run, or changed the decision."""
        async with self._admission.admitted(request.caller):
            if (stored := await self._pauses.take(pause, request.caller)) is None:
                return None

            async def begin(run: Run) -> Stop:
                with waiting():
                    await self._catalog_for(stored.state.record.script, request)
                return await run.resume(stored, pause)

            seconds = timeout_s or max(stored.seconds_left, self._limits().timeout_s)
            return await self._run_recorded(stored.state, begin, seconds, request)

    async def _catalog_for(self, code: str, request: Request) -> CallerCatalog:
        """Waits for the servers that the script needs, and for no other."""
        return await self._catalogs.for_script(request.caller, code, self._checker.namespaces_used)

    async def _run_recorded(self, state: RunState, begin: Begin, seconds: float, request: Request) -> Answer:
        """Runs it, and keeps its record true however it ends."""
        record = state.record
        record.outcome = "running"
        self._audit.note(record)
        with self._telemetry.run(record):
            try:
                record.outcome, answer = await self._run(state, begin, seconds, request)
            except BaseException as error:
                record.outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "failed"
                raise
            else:
                record.answer_bytes += len(answer.text)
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

    async def _run(self, state: RunState, begin: Begin, seconds: float, request: Request) -> tuple[RunOutcome, Answer]:
        limits, run = self._limits(), None
        seconds = min(seconds, max(limits.max_timeout_s, limits.timeout_s))
        guest = self._sandbox.guest(_guest_limits(limits))
        try:
            with _timed_and_logged(state):
                async with time_limit(seconds) as clock:
                    run = Run(state, guest, self._path, self._pauses, _relayed(request, clock), limits)
                    end = await begin(run)
                    seconds_left = clock.left_s
            patience_s = min(max(seconds_left, LEAST_STORING_S), MOST_STORING_S)
            if isinstance(end, Finished):
                return "ok", await success(end.json, state, limits, self._database, patience_s)
            if isinstance(end, Waiting):
                stored = PausedRun(state, await guest.snapshot(), seconds_left, end.behind)
                async with storing(len(stored.image), patience_s):
                    return "paused", paused(await self._pauses.add(stored, end.calls))
            text = script_failure_text(end, state)
        except TimeoutError:
            if run and run.failure:
                text = script_failure_text(run.failure, state)
            else:
                text = time_limit_text(seconds, guest.cpu_used_s, run.waited_for if run else None, state, limits)
        except asyncio.CancelledError as stop:
            stop.add_note(failure_text(STOPPED, state))  # for a client that is still listening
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
            guest.close()
        return "failed", Answer("failed", text, run_id=state.record.id)


@contextmanager
def _timed_and_logged(state: RunState) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    finally:
        state.record.duration_ms += (time.monotonic() - started) * 1000
        state.record.logs = "\n".join(text for _, text in state.logs)


def _relayed(request: Request, clock: Clock) -> Request:
    """One object for all of a run's calls, which is how an upstream's question is tied to the run."""
    highest = -math.inf

    async def progress(done: float, total: float | None, message: str | None) -> None:
        nonlocal highest
        if done <= highest:  # each call counts from its own start, but a request's progress must rise
            done, total = highest + 1, None
        highest = done
        if request.progress:
            await request.progress(done, total, message)

    async def elicit(question: Json) -> Json:
        with clock.stopped():
            return await request.elicit(question) if request.elicit else {"action": "decline"}

    return Request(request.caller, request.progress and progress, request.elicit and elicit)


def _guest_limits(limits: Limits) -> GuestLimits:
    return GuestLimits(
        cpu_s=limits.cpu_s,
        memory_mb=limits.memory_mb,
        longest_wait_s=max(limits.max_timeout_s, limits.timeout_s),
        log_chars=limits.output_chars,
        result_bytes=limits.stored_result_mb * 2**20,
    )
