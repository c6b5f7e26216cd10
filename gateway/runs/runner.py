"""Takes a script from its check to its answer, through any pauses on the way."""

import asyncio
import dataclasses
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import msgspec

from gateway.audit.log import AuditLog
from gateway.audit.records import RunOutcome, RunRecord, owner_of
from gateway.caller_catalogs import CallerCatalog, CallerCatalogs
from gateway.calls.path import CallPath
from gateway.pauses.asking import Pause, WaitingCall
from gateway.runs.admission import Admission
from gateway.runs.answers import Answer, paused, storing, success
from gateway.runs.failures import NOTHING_RAN, failure_text, script_failure_text, time_limit_text
from gateway.runs.relay import relayed
from gateway.runs.run import Held, Run, RunState
from gateway.settings.config import Limits
from gateway.telemetry import Telemetry
from hosting.clock import time_limit, waiting
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.toolset import Request
from sandbox import Failed, Finished, GuestLimits, IncompatibleSnapshot, Sandbox
from stubs.checking import Checker, Refused

MOST_HINTS = 3
STOPPED = "The script was stopped before it finished, as the gateway was told to stop."
# What a run leaves to be stored may wait for a busy database for the rest of the run's time, within these bounds.
LEAST_STORING_S = 2
MOST_STORING_S = 10

log = logging.getLogger(__name__)


class PausedRun(msgspec.Struct):
    """A paused run, as it is stored."""

    trail: RunState
    image: bytes
    seconds_left: float
    behind: list[WaitingCall] = []


Begin = Callable[[Run], Awaitable[Finished | Failed | Held]]


@dataclasses.dataclass
class Runner:
    limits: Limits
    catalogs: CallerCatalogs
    checker: Checker
    sandbox: Sandbox
    path: CallPath
    audit: AuditLog
    telemetry: Telemetry
    database: LazyDatabase
    admission: Admission = dataclasses.field(default_factory=Admission)

    async def execute(self, code: str, timeout_s: float | None, request: Request) -> Answer:
        if len(code) > self.limits.script_chars:
            raise UserError(
                f"The script has {len(code)} characters, over the limit of {self.limits.script_chars}. "
                "Have it read its data through a tool."
            )
        trail = RunState(RunRecord.begin(request.caller, code))

        async def begin(run: Run) -> Finished | Failed | Held:
            with waiting():  # the wait for a server and the check have bounds of their own
                api = await (await self._view_for(code, request)).api()
                script = await self.checker.check(code, api, trail.record.caller)
            trail.line_map = script.line_map
            trail.hints = [f"- line {hint.line}: {hint.message}" for hint in script.hints[:MOST_HINTS]]
            return await run.start(script.javascript, api.functions)

        async with self.admitted(request):
            return await self._attend(trail, begin, timeout_s or self.limits.timeout_s, request)

    async def resume(self, pause: Pause, timeout_s: float | None, request: Request) -> Answer | None:
        """Continues a decided run. None if someone else has just done so."""
        database = await self.database()
        from gateway.policy import pauses

        async with self.admitted(request):
            view = await self.catalogs.with_namespaces(request.caller, [call.route[0] for call in pause.calls])
            for namespace in {call.function.partition(".")[0] for call in pause.calls} & view.unusable.keys():
                problem = view.whole.namespaces[namespace].problem
                raise UserError(f"{namespace} cannot be used at present: {problem}")
            state = await database.write(pauses.take, pause)
            if state is None:
                return None
            frozen = msgspec.msgpack.decode(state, type=PausedRun)

            async def begin(run: Run) -> Finished | Failed | Held:
                with waiting():
                    await self._view_for(frozen.trail.record.script, request)
                return await run.resume(frozen.image, pause, frozen.behind)

            seconds = timeout_s or max(frozen.seconds_left, self.limits.timeout_s)
            return await self._attend(frozen.trail, begin, seconds, request)

    @asynccontextmanager
    async def admitted(self, request: Request) -> AsyncIterator[None]:
        self.audit.require_room()
        owner = owner_of(request.caller)
        await self.admission.enter(owner, self.limits)
        try:
            yield
        finally:
            self.admission.leave(owner)

    async def _view_for(self, code: str, request: Request) -> CallerCatalog:
        """Waits for the servers that the script needs, and for no other."""
        view = await self.catalogs.current(request.caller)
        if not any(namespace in code for namespace in view.unusable):
            return view
        return await self.catalogs.with_namespaces(request.caller, await self.checker.namespaces_used(code))

    async def _attend(self, trail: RunState, begin: Begin, seconds: float, request: Request) -> Answer:
        """Runs it, and keeps its record true however it ends."""
        record = trail.record
        record.outcome = "running"
        self.audit.note(record)
        with self.telemetry.run(record):
            try:
                record.outcome, answer = await self._answer(trail, begin, seconds, request)
            except BaseException as error:
                record.outcome = "cancelled" if isinstance(error, asyncio.CancelledError) else "failed"
                raise
            else:
                record.answer_bytes += len(answer.text)
                record.error = answer.text if answer.kind == "failed" else None
            finally:
                if record.outcome != "paused":  # from here on it may be another process's to write
                    self._close(trail)
        return answer

    def _close(self, trail: RunState) -> None:
        self.audit.note(trail.record)
        for call in trail.calls:
            if call.outcome == "waiting":
                call.outcome = "unsent"
                self.audit.note(trail.record, call)

    async def _answer(
        self, trail: RunState, begin: Begin, seconds: float, request: Request
    ) -> tuple[RunOutcome, Answer]:
        limits, run = self.limits, None
        seconds = min(seconds, max(limits.max_timeout_s, limits.timeout_s))
        guest = self.sandbox.guest(_guest_limits(limits))
        try:
            with _tallied(trail):
                async with time_limit(seconds) as clock:
                    run = Run(trail, guest, self.path, relayed(request, clock), limits)
                    end = await begin(run)
                    seconds_left = clock.left_s
            patience_s = min(max(seconds_left, LEAST_STORING_S), MOST_STORING_S)
            if isinstance(end, Finished):
                return "ok", await success(end.json, trail, limits, self.database, patience_s)
            if isinstance(end, Held):
                frozen = PausedRun(trail, await guest.snapshot(), seconds_left, end.behind)
                async with storing(len(frozen.image), patience_s):
                    return "paused", await self._pause(end, frozen)
            text = script_failure_text(end, trail)
        except TimeoutError:
            if run and run.failure:
                text = script_failure_text(run.failure, trail)
            else:
                text = time_limit_text(seconds, guest.cpu_used_s, run.waited_for if run else None, trail, limits)
        except asyncio.CancelledError as stop:
            stop.add_note(failure_text(STOPPED, trail))  # for a client that is still listening
            raise
        except Refused as refusal:
            return "refused", Answer("failed", f"{refusal}\n{NOTHING_RAN}", run_id=trail.record.id)
        except IncompatibleSnapshot:
            message = "The run cannot continue: the JavaScript engine was upgraded while it was paused."
            text = failure_text(message, trail, fix="Write a new script for what is left to do.")
        except UserError as error:
            text = failure_text(str(error), trail)
        except Exception:  # whatever broke, the model must learn which writes were made
            log.exception("Run %s failed", trail.record.id)
            text = failure_text("The run failed inside the gateway, whose log has the cause.", trail)
        finally:
            guest.close()
        return "failed", Answer("failed", text, run_id=trail.record.id)

    async def _pause(self, held: Held, frozen: PausedRun) -> Answer:
        database = await self.database()
        from gateway.policy import pauses

        record, now = frozen.trail.record, time.time()
        # Each pause has an id of its own, so that a decision can only be about the calls that were shown with it.
        pause = Pause(f"p_{secrets.token_hex(6)}", record.id, record.caller, now, now + self.limits.pause_s, held.calls)
        record.outcome = "paused"
        for call in held.calls:
            self.audit.note(record, frozen.trail.calls[call.number - 1])
        await self.audit.flush(patience_s=None)
        await database.write(pauses.add, pause, msgspec.msgpack.encode(frozen))
        return paused(pause)


@contextmanager
def _tallied(trail: RunState) -> Iterator[None]:
    started = time.monotonic()
    try:
        yield
    finally:
        trail.record.duration_ms += (time.monotonic() - started) * 1000
        trail.record.logs = "\n".join(text for _, text in trail.logs)


def _guest_limits(limits: Limits) -> GuestLimits:
    return GuestLimits(
        cpu_s=limits.cpu_s,
        memory_mb=limits.memory_mb,
        longest_wait_s=max(limits.max_timeout_s, limits.timeout_s),
        log_chars=limits.output_chars,
        result_bytes=limits.stored_result_mb * 2**20,
    )
