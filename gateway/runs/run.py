"""Drives one script: steps the guest, makes its calls, and says how it stopped."""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gateway.audit.records import CallRecord
from gateway.calls.path import MAY_HAVE_RUN, CallPath, CheckedCall, ToolCall
from gateway.calls.run_state import Grant, RunState, counted, fingerprint
from gateway.pauses.asking import Pause, Verdict, WaitingCall
from gateway.pauses.pausing import PausedRun, Pauses
from gateway.settings.config import Limits
from hosting.toolset import Request
from sandbox import Call, Failed, Finished, GuestLimits, Reply, Sandbox, Step

# When a run is stopped, a write that has left gets this long to be answered, so that its outcome is known.
# The bundled memory gets longer: it is past its commit, and has only its answer left to give.
LAST_ANSWER_S = 0.25
LAST_BUNDLED_ANSWER_S = 1.5
# A run that has lasted this long puts each write on record before it is sent, as a resumed run does.
LONG_AFTER_S = 5

CallTask = asyncio.Task[Reply | None]


@dataclass(frozen=True)
class Waiting:
    """How a run stops when nothing can go on until a person decides."""

    calls: list[WaitingCall] = field(default_factory=list)
    behind: list[WaitingCall] = field(default_factory=list)


Stop = Finished | Failed | Waiting


class CallOrder:
    """Keeps a run's calls to one server in the order written.

    A write waits for every earlier call, and a read for the last earlier write. So only reads overlap.
    """

    def __init__(self) -> None:
        self._last_write: list[CallTask] = []
        self._reads: set[CallTask] = set()
        self._paused_reads = self._paused_writes = False

    def ahead_of(self, *, writes: bool) -> list[CallTask]:
        """What the next call must wait for."""
        return [task for task in (*self._last_write, *(self._reads if writes else ())) if not task.done()]

    def add(self, task: CallTask, *, writes: bool) -> None:
        if writes:
            self._last_write, self._reads = [task], set()
        else:
            self._reads.add(task)
            task.add_done_callback(self._reads.discard)

    def note_paused(self, *, writes: bool) -> None:
        """A call stays behind until the run is resumed."""
        self._paused_writes |= writes
        self._paused_reads |= not writes

    def is_behind_a_pause(self, *, writes: bool) -> bool:
        return self._paused_writes or (writes and self._paused_reads)


class Run:
    """One stretch of a script: from its start or a pause, to its end or the next pause.

    However it stops, even if it is cancelled, no call leaves or commits afterwards, and each call's record is final.
    """

    def __init__(
        self, state: RunState, sandbox: Sandbox, path: CallPath, pauses: Pauses, request: Request, limits: Limits
    ) -> None:
        self._state = state
        self._sandbox = sandbox
        self.guest = sandbox.guest(_guest_limits(limits))
        """Whoever made the run closes it."""
        self._path = path
        self._pauses = pauses
        self._request = request
        self._limits = limits
        self._in_flight: dict[CallTask, ToolCall] = {}
        self._orders: defaultdict[str, CallOrder] = defaultdict(CallOrder)
        self._replies: list[Reply] = []
        self._unread_bytes = 0
        self._argument_bytes = 0
        """Of the calls not yet settled. The guest may have freed its own copies."""
        self._waiting = Waiting()
        self._woken = asyncio.Event()
        self._records_first_from = time.monotonic() + min(LONG_AFTER_S, limits.wait_s)
        self._unrecorded_writes = 0
        """Those under way that began too early to be recorded first."""
        self._left_writes_behind = False
        self._crash: BaseException | None = None
        self.failure: Failed | None = None
        """Set as soon as it is known, though writes in flight are still given time to settle."""
        self.waited_for: CallRecord | None = None
        """The oldest call that had no answer when the run ended."""

    async def start(self, javascript: str, functions: Mapping[str, Sequence[str]]) -> Stop:
        if self.guest.started_too_early:
            self.guest.close()
            self.guest = self._sandbox.guest(_guest_limits(self._limits))
        return await self._drive(await self.guest.start(javascript, functions))

    async def resume(self, paused: PausedRun, pause: Pause) -> Stop:
        await self.guest.restore(paused.image)
        self._records_first_from = 0
        state, decided = self._state, {verdict.number: verdict for verdict in pause.verdicts}
        self._remember(pause)
        waiting = sorted((*pause.calls, *paused.behind), key=lambda call: call.number)
        calls = [ToolCall(self._request, state.record, state.calls[w.number - 1], w.arguments) for w in waiting]
        await self._path.announce(calls)
        for stored, call in zip(waiting, calls, strict=True):
            self._argument_bytes += len(call.arguments)
            call.route_before_pause = stored.route
            self._spawn(stored.id, call, decided.get(stored.number))
        return await self._drive(None)

    def _remember(self, pause: Pause) -> None:
        """Keeps what a decision means for the run's later calls."""
        state = self._state
        decided = list(zip(pause.calls, pause.verdicts, strict=True))
        state.grants |= {
            c.function: Grant(c.route, verdict.audited_as) for c, verdict in decided if verdict.covers_rest
        }
        state.denied -= {fingerprint(c.function, c.arguments) for c, verdict in decided if verdict.covers_rest}
        state.denied |= {fingerprint(c.function, c.arguments) for c, verdict in decided if not verdict.is_approved}

    async def _drive(self, step: Step | None) -> Stop:
        try:
            while True:
                if step and (outcome := self._follow(step)):
                    if self._in_flight and not self._arguments_too_large and (writes := self._withdraw()):
                        await asyncio.wait(writes)
                    return outcome
                if step and step.calls:
                    await self._begin(step.calls, has_timer=step.wake_in_s is not None)
                if not self._replies or self._crash:
                    await self._wait(step.wake_in_s if step else None)
                if self._waiting.calls and not self._replies and not self._in_flight:
                    self._waiting.calls.sort(key=lambda call: call.number)
                    return self._waiting
                if self._unread_bytes > self._limits.memory_mb * 2**20:
                    message = f"The calls' results are larger than the memory limit of {self._limits.memory_mb} MB."
                    self.failure = Failed(kind="memory", message=message)
                    return self.failure
                replies, self._replies, self._unread_bytes = self._replies, [], 0
                step = await self.guest.resume(replies)
        finally:
            if self._in_flight:
                await self._stop_calls()

    def _withdraw(self) -> list[CallTask]:
        """Stops every call that can still be stopped. Gives the others, which are the writes that have left."""
        writes = []
        for task, call in self._in_flight.items():
            if not call.effects.withdraw() and call.record.writes:
                writes.append(task)
            elif not task.cancelling():
                task.cancel()
        return writes

    async def _stop_calls(self) -> None:
        self.waited_for = next(iter(self._in_flight.values())).record
        tasks = list(self._in_flight)
        try:
            if writes := self._withdraw():
                bundled = [task for task in writes if self._in_flight[task].is_bundled]
                await asyncio.wait(writes, timeout=LAST_ANSWER_S)
                if bundled:
                    await asyncio.wait(bundled, timeout=LAST_BUNDLED_ANSWER_S - LAST_ANSWER_S)
        finally:
            for task in tasks:
                if not task.cancelling():
                    task.cancel()
            await asyncio.wait(tasks)

    @property
    def _arguments_too_large(self) -> bool:
        return self._argument_bytes > self._limits.memory_mb * 2**20

    def _follow(self, step: Step) -> Finished | Failed | None:
        """Takes note of all but its calls. None if the run goes on."""
        for line in step.logs:
            self._state.logs.append((line.stream, line.text))
        for call in step.calls:
            self._argument_bytes += len(call.arguments)
        for note in step.outcome.notes if step.outcome else ():
            self._state.note(note.text, (note.position.line, note.position.column) if note.position else None)
        if step.has_returned and not self._left_writes_behind:
            self._left_writes_behind = any(call.record.writes for call in self._in_flight.values())
        if isinstance(step.outcome, Finished):
            self._note_unseen_writes(step.outcome)
        if isinstance(step.outcome, Failed):
            self.failure = step.outcome
        elif self._state.record.call_count + len(step.calls) > self._limits.calls:
            message = f"The script asked for more than {self._limits.calls} tool calls, the limit of one run."
            self.failure = Failed(kind="error", message=message, position=step.calls[-1].position)
        elif self._arguments_too_large:
            message = f"The unfinished calls' arguments pass the memory limit of {self._limits.memory_mb} MB."
            self.failure = Failed(kind="memory", message=message, position=step.calls[-1].position)
        return self.failure or step.outcome

    def _note_unseen_writes(self, end: Finished) -> None:
        """A script that catches an error succeeds, and then its answer has no list of what was written."""
        writes = [call for call in self._state.calls if call.writes]
        unknown = [call for call in writes if call.outcome == "unknown"]
        if unknown and MAY_HAVE_RUN.encode() not in end.json:
            told = f"The outcome of {counted(unknown)} is unknown: check before repeating it."
            self._state.note(told, self._state.positions.get(unknown[0].number))
        failed = next((call for call in writes if call.outcome in ("error", "refused")), None)
        if self._left_writes_behind and failed and (done := [call for call in writes if call.outcome == "ok"]):
            told = f"This call failed, but the writes beside it went on. Do not repeat: {counted(done)}."
            self._state.note(f"{told} Gateway.runs() lists them.", self._state.positions.get(failed.number))

    async def _wait(self, timer_s: float | None) -> None:
        """Until there is a reply, a timer is due, or only a person can move things on."""
        timer = None if timer_s is None else asyncio.get_running_loop().call_later(timer_s, self._woken.set)
        try:
            if not self._crash and (self._in_flight or not self._waiting.calls):
                self._woken.clear()
                await self._woken.wait()
        finally:
            if timer:
                timer.cancel()
        if self._crash:
            raise self._crash

    async def _begin(self, asked: Sequence[Call], *, has_timer: bool) -> None:
        calls = list(map(self._new_call, asked, itertools.count(len(self._state.calls) + 1)))
        await self._path.announce(calls)
        for written, call in zip(asked, calls, strict=True):
            self._enter(written, call)
        if len(calls) > 1 or has_timer or self._in_flight or self._replies or call.is_ordered_as_write:
            for written, call in zip(asked, calls, strict=True):
                self._spawn(written.id, call)
            return
        # Nothing else can wake the script, and a read may be cancelled with its run, so it needs no task.
        self.waited_for = call.record
        reply = await self._make(written.id, call, self._order_of(call), [], None)
        self.waited_for = None
        self._take(call, reply)

    def _new_call(self, written: Call, number: int) -> ToolCall:
        return ToolCall.new(self._request, self._state.record, written.function, written.arguments, number)

    def _enter(self, written: Call, call: ToolCall) -> None:
        state, record = self._state, call.record
        state.calls.append(record)
        if position := written.position:
            state.positions[record.number] = (position.line, position.column)
        if written.raw:
            state.raw_calls.add(record.number)
        if written.doubt and record.writes:
            call.refusal = f"{written.function} was not called: {written.doubt}"
        elif written.doubt:
            self._note(call, f"{written.function} was called, but {written.doubt}")

    def _order_of(self, call: ToolCall) -> CallOrder:
        return self._orders[call.ordered_at] if call.ordered_at else CallOrder()  # else it is alone in its order

    def _note(self, call: ToolCall, text: str) -> None:
        self._state.note(text, self._state.positions.get(call.record.number))

    def _spawn(self, call_id: int, call: ToolCall, verdict: Verdict | None = None) -> None:
        order = self._order_of(call)
        ahead = order.ahead_of(writes=call.is_ordered_as_write)
        task = asyncio.create_task(self._make(call_id, call, order, ahead, verdict))
        order.add(task, writes=call.is_ordered_as_write)
        self._in_flight[task] = call
        task.add_done_callback(self._collect)

    def _collect(self, task: CallTask) -> None:
        call = self._in_flight.pop(task)
        if task.cancelled():
            return
        self._crash = self._crash or task.exception()
        if not self._crash:
            self._take(call, task.result())
        if self._crash or self._replies or not self._in_flight:
            self._woken.set()

    def _take(self, call: ToolCall, reply: Reply | None) -> None:
        if reply:
            self._replies.append(reply)
            if reply.note:
                self._note(call, reply.note)
            self._argument_bytes -= len(call.arguments)
            self._unread_bytes += call.record.received_bytes

    async def _make(
        self, call_id: int, call: ToolCall, order: CallOrder, ahead: list[CallTask], verdict: Verdict | None
    ) -> Reply | None:
        """None if the call has to wait for the run to be resumed."""
        record = call.record
        if ahead:
            await asyncio.wait(ahead)
            ahead.clear()  # or the last of a chain of writes would keep the results of all
        call.is_behind_a_pause = order.is_behind_a_pause(writes=call.is_ordered_as_write)
        if verdict:
            record.decided_by, call.is_approved = verdict.audited_as, verdict.is_approved
            call.refusal = None if verdict.is_approved else verdict.refusal
        elif self._state.grants:
            call.granted_by = self._granted_by
        call.is_recorded_first = time.monotonic() >= self._records_first_from
        self._unrecorded_writes += (is_unrecorded := record.writes and not call.is_recorded_first)
        follows_the_unrecorded = record.writes and not self._unrecorded_writes
        try:
            made = await self._path.call_for_script(call, call_id, raw=record.number in self._state.raw_calls)
        finally:
            self._unrecorded_writes -= is_unrecorded
            if follows_the_unrecorded and record.outcome == "ok":  # recording this one also committed those
                self._state.record.all_writes_recorded = True
        if isinstance(made, Reply):
            return made
        order.note_paused(writes=call.is_ordered_as_write)
        waiting = await self._pauses.waiting_call(call_id, call, made)
        (self._waiting.calls if call.must_ask(made) else self._waiting.behind).append(waiting)
        return None

    def _granted_by(self, checked: CheckedCall) -> str | None:
        name, denied = checked.function.qualified, self._state.denied
        grant = self._state.grants.get(name)
        if not grant or grant.route != checked.route or (denied and fingerprint(name, checked.arguments) in denied):
            return None
        return grant.by


def _guest_limits(limits: Limits) -> GuestLimits:
    return GuestLimits(
        cpu_s=limits.cpu_s,
        memory_mb=limits.memory_mb,
        longest_wait_s=limits.longest_s,
        log_chars=limits.output_chars,
        result_bytes=limits.stored_result_mb * 2**20,
    )
