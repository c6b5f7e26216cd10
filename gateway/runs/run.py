"""Drives one script: steps the guest, makes its calls, and says how it stopped."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from gateway.audit.records import CallRecord, RunRecord
from gateway.calls.path import BegunCall, CallPath, CallRefused, CheckedCall, by_size
from gateway.pauses.asking import Pause, WaitingCall, denial
from gateway.runs.order import CallOrder
from gateway.settings.config import Limits
from hosting.toolset import Request
from sandbox import Call, Failed, Finished, Guest, Reply, Step

# When a run is stopped, a write that has left gets this long to be answered, so that its outcome is known.
# The bundled memory gets longer: it is past its commit, and has only its answer left to give.
LAST_ANSWER_S = 0.25
LAST_BUNDLED_ANSWER_S = 1.5
MOST_NOTES = 50


class RunState(msgspec.Struct):
    """All that the host knows of a run. With the guest's memory, it is what a pause stores."""

    record: RunRecord
    line_map: str = ""
    hints: list[str] = []
    calls: list[CallRecord] = []
    positions: dict[int, tuple[int, int]] = {}
    """Where in the JavaScript each call was made, by its number."""
    logs: list[tuple[str, str]] = []
    """Each line with its stream."""
    notes: list[tuple[str, tuple[int, int] | None]] = []
    """What may make the result wrong, each with its place in the JavaScript."""
    raw_calls: set[int] = set()
    """The numbers of the calls that were made with `.raw`."""

    def note(self, text: str, position: tuple[int, int] | None) -> None:
        if len(self.notes) < MOST_NOTES and (text, position) not in self.notes:
            self.notes.append((text, position))


@dataclass(frozen=True)
class Held:
    """Nothing can go on until a person decides these calls."""

    calls: list[WaitingCall]
    behind: list[WaitingCall]
    """Allowed, but written after one of them and for the same server."""


class Run:
    """However it ends, no call leaves or commits once `start` or `resume` has, and each call's record is final."""

    def __init__(self, trail: RunState, guest: Guest, path: CallPath, request: Request, limits: Limits) -> None:
        self._trail = trail
        self._guest = guest
        self._path = path
        self._request = request
        self._limits = limits
        self._in_flight: dict[asyncio.Task[Reply | None], BegunCall] = {}
        self._orders: defaultdict[str, CallOrder] = defaultdict(CallOrder)
        self._replies: list[Reply] = []
        self._unread_bytes = 0
        self._argument_bytes = 0
        """Of the calls not yet settled. The guest may have freed its own copies."""
        self._held = Held([], [])
        self._woken = asyncio.Event()
        self._resumed = False
        self._crash: BaseException | None = None
        self.failure: Failed | None = None
        """Set as soon as it is known, though writes in flight are still given time to settle."""
        self.waited_for: CallRecord | None = None
        """The oldest call that had no answer when the run ended."""

    async def start(self, javascript: str, functions: Mapping[str, Sequence[str]]) -> Finished | Failed | Held:
        return await self._drive(await self._guest.start(javascript, functions))

    async def resume(self, image: bytes, pause: Pause, behind: Sequence[WaitingCall]) -> Finished | Failed | Held:
        await self._guest.restore(image)
        self._resumed = True
        view = await self._path.view(self._request)
        decided = {call.number for call in pause.calls}
        for waiting in sorted((*pause.calls, *behind), key=lambda call: call.number):
            self._argument_bytes += len(waiting.arguments)
            call = self._path.take_up(
                view, self._trail.record, self._trail.calls[waiting.number - 1], waiting.arguments
            )
            self._spawn(waiting.id, call, pause if waiting.number in decided else None, waiting.route)
        return await self._drive(None)

    async def _drive(self, step: Step | None) -> Finished | Failed | Held:
        try:
            while True:
                if step and (outcome := await self._take(step)):
                    if self._in_flight and not self._hoards_arguments and (writes := self._withdraw()):
                        await asyncio.wait(writes)
                    return outcome
                await self._wait(step.wake_in_s if step else None)
                if self._held.calls and not self._replies and not self._in_flight:
                    self._held.calls.sort(key=lambda call: call.number)
                    return self._held
                if self._unread_bytes > self._limits.memory_mb * 2**20:
                    message = f"The calls' results are larger than the memory limit of {self._limits.memory_mb} MB."
                    self.failure = Failed(kind="memory", message=message)
                    return self.failure
                replies, self._replies, self._unread_bytes = self._replies, [], 0
                step = await self._guest.resume(replies)
        finally:
            if self._in_flight:
                await self._stop_calls()

    def _withdraw(self) -> list[asyncio.Task[Reply | None]]:
        """Stops every call but the writes that have left, which it gives."""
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
    def _hoards_arguments(self) -> bool:
        return self._argument_bytes > self._limits.memory_mb * 2**20

    async def _take(self, step: Step) -> Finished | Failed | None:
        self._trail.logs += [(line.stream, line.text) for line in step.logs]
        self._argument_bytes += sum(len(call.arguments) for call in step.calls)
        for note in step.outcome.notes if step.outcome else ():
            self._trail.note(note.text, (note.position.line, note.position.column) if note.position else None)
        if isinstance(step.outcome, Failed):
            self.failure = step.outcome
        elif self._trail.record.call_count + len(step.calls) > self._limits.calls:
            message = f"The script asked for more than {self._limits.calls} tool calls, the limit of one run."
            self.failure = Failed(kind="error", message=message, position=step.calls[-1].position)
        elif self._hoards_arguments:
            message = f"The unfinished calls' arguments pass the memory limit of {self._limits.memory_mb} MB."
            self.failure = Failed(kind="memory", message=message, position=step.calls[-1].position)
        elif step.calls:
            await self._begin(step.calls)
        return self.failure or step.outcome

    async def _wait(self, timer_s: float | None) -> None:
        """Until there is a reply, a timer is due, or only a person can move things on."""
        timer = None if timer_s is None else asyncio.get_running_loop().call_later(timer_s, self._woken.set)
        try:
            if not self._replies and (self._in_flight or not self._held.calls):
                self._woken.clear()
                await self._woken.wait()
        finally:
            if timer:
                timer.cancel()
        if self._crash:
            raise self._crash

    async def _begin(self, calls: Sequence[Call]) -> None:
        view = await self._path.view(self._request)
        size = sum(len(call.arguments) for call in calls)
        shown = await by_size(size, lambda: [self._path.for_the_record(call.arguments) for call in calls])
        for call, arguments in zip(calls, shown, strict=True):
            begun = self._path.begin(view, self._trail.record, call.function, call.arguments, arguments)
            self._trail.calls.append(begun.record)
            if call.position:
                self._trail.positions[begun.record.number] = (call.position.line, call.position.column)
            if call.raw:
                self._trail.raw_calls.add(begun.record.number)
            if call.doubt and begun.record.writes:
                begun.refusal = f"{call.function} was not called: {call.doubt}"
            elif call.doubt:
                self._note(begun, f"{call.function} was called, but {call.doubt}")
            self._spawn(call.id, begun)

    def _note(self, call: BegunCall, text: str) -> None:
        self._trail.note(text, self._trail.positions.get(call.record.number))

    def _spawn(
        self, call_id: int, call: BegunCall, decision: Pause | None = None, route: tuple[str, str] | None = None
    ) -> None:
        order = self._orders[call.ordered_at] if call.ordered_at else None
        ahead = order.ahead_of(writes=call.record.writes) if order else []
        task = asyncio.create_task(self._make(call_id, call, ahead, decision, route))
        if order:
            order.add(task, writes=call.record.writes)
        self._in_flight[task] = call
        task.add_done_callback(self._collect)

    def _collect(self, task: asyncio.Task[Reply | None]) -> None:
        call = self._in_flight.pop(task)
        if task.cancelled():
            return
        self._crash = self._crash or task.exception()
        if not self._crash and (reply := task.result()):
            self._replies.append(reply)
            if reply.note:
                self._note(call, reply.note)
            self._argument_bytes -= len(call.arguments)
            self._unread_bytes += call.record.received_bytes
        if self._crash or self._replies or not self._in_flight:
            self._woken.set()

    async def _make(
        self,
        call_id: int,
        call: BegunCall,
        ahead: list[asyncio.Task[Reply | None]],
        decision: Pause | None,
        route: tuple[str, str] | None,
    ) -> Reply | None:
        """None if the call has to wait for the run to be resumed. `route` is what its name meant before a pause."""
        record = call.record
        if ahead:
            await asyncio.wait(ahead)
            ahead.clear()  # or the last of a chain of writes would keep the results of all
        try:
            if call.refusal:
                raise CallRefused(call.refusal)
            if decision:
                record.decided_by = decision.decided_by
                if decision.status != "approved":
                    raise CallRefused(f"{record.function} was not called: {denial(decision)}.")
            checked = await self._path.check(self._request, record.function, call.arguments)
            if route not in (None, checked.route):
                raise CallRefused(f"{record.function} was not called: the name now means another tool.")
        except CallRefused as refusal:
            self._path.refuse(call, str(refusal))
            return Reply(call_id, error=str(refusal))
        if await self._holds_back(call_id, call, checked, asks=checked.needs_approval and not decision):
            return None
        # A resumed run cannot be tried again, so after a crash the audit alone can say what it did.
        journal = self._resumed and (checked.needs_approval or record.writes)
        raw = record.number in self._trail.raw_calls
        return await self._path.reply(call, checked, self._request, call_id, journal=journal, raw=raw)

    async def _holds_back(self, call_id: int, call: BegunCall, checked: CheckedCall, *, asks: bool) -> bool:
        record, order = call.record, self._orders.get(call.ordered_at or "")
        if not asks and not (order and order.is_behind_a_pause(writes=record.writes)):
            return False
        if order:
            order.note_paused(writes=record.writes)
        profile = self._request.caller.profile
        waiting = WaitingCall(call_id, record.number, record.function, checked.route, checked.arguments, None, profile)
        if checked.needs_approval:
            record.outcome = "waiting"
            if checked.function.tool == "mimesis_approve_candidate":
                waiting.about = await self._candidate_text(checked)
        (self._held.calls if checked.needs_approval else self._held.behind).append(waiting)
        return True

    async def _candidate_text(self, approval: CheckedCall) -> str | None:
        """Nobody can judge a memory by its id, so it is looked up, with the caller's own rights."""
        with contextlib.suppress(CallRefused, ValueError, LookupError, TypeError):
            arguments = msgspec.json.encode({"id": msgspec.json.decode(approval.arguments)["id"]})
            result = await self._path.look_up(self._request, f"{approval.function.namespace}.mimesisExplain", arguments)
            return str(msgspec.json.decode(result.content[0]["text"])["item"]["text"])
        return None
