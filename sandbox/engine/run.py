"""One guest's instance and what it has used. One job at a time uses it, on the event loop or on a worker."""

import time
from collections.abc import Mapping, Sequence
from typing import cast

from sandbox import snapshots
from sandbox.engine.compiling import WASM_STACK_BYTES
from sandbox.engine.factory import Factory
from sandbox.engine.instance import DATA_START, PAGE, Image, Instance, Movable, Request, Stopped, finish
from sandbox.engine.services import RESERVE
from sandbox.messages import ASKS_FOR_REHEARSAL, Conversation, Malformed, rehearsal_message
from sandbox.steps import Failed, GuestLimits, LogLine, Reply, Step
from sandbox.workers import CoreTurn, CoreTurns, MemoryBudget, Workers

MIB = 2**20
# On the event loop, a step may take this long, hold this much and report this much. Past any, it moves to a worker.
LOOP_STEP_S = 0.001
LOOP_HEAP_TOP = DATA_START + 4 * MIB
LOOP_REPORT_BYTES = 2**16
LONG_STEP_S = 0.05
LONG_STEP_WHEN_BEHIND_S = 0.001
LEAST_TURN_S = 0.001
FIRST_HEAP_BYTES = 2**18
# A 32-bit memory, whose addresses must also fit a JavaScript engine's small integers.
MOST_MEMORY_BYTES = 2000 * MIB

_TAMPERED = Failed("error", "The script broke the sandbox's runtime. Do not replace built-in objects or their methods.")
_STACK_OVERFLOW = Failed("error", "Maximum call stack size exceeded", name="RangeError")


class GuestRun:
    """Holds one guest to its limits. Passing one, or breaking the runtime, ends the step with a `Failed` outcome."""

    def __init__(
        self, limits: GuestLimits, factory: Factory, budget: MemoryBudget, workers: Workers, turns: CoreTurns
    ) -> None:
        self._limits = limits
        self._factory = factory
        self._budget = budget
        self._workers = workers
        self._turns = turns
        self._conversation = Conversation(limits)
        self._most_bytes = min(limits.memory_mb * MIB, MOST_MEMORY_BYTES)
        self._held_bytes = 0
        self._stack_bytes = 0
        self._stop: Failed | None = None
        self._turn: CoreTurn | None = None
        self._step_began = 0.0
        self.cpu_used_s = 0.0
        self._is_on_loop = False
        self._instance = factory.take()
        self._instance.supervisor = self
        self._instance.limit_memory(max(self._most_bytes + 2 * MIB, factory.image.pages * PAGE))

    @property
    def is_small(self) -> bool:
        """Whether no single operation on its memory, such as a copy or a reset, can take long."""
        return self._instance.top <= LOOP_HEAP_TOP and not self._instance.stopped

    def start(self, javascript: str, namespaces: Mapping[str, bytes]) -> Movable[Step]:
        # Only cycles need the collector, and most scripts end before it would pay.
        return self._step(self._conversation.start(javascript, namespaces), min(self._most_bytes // 4, 32 * MIB))

    def resume(self, replies: Sequence[Reply]) -> Movable[Step]:
        return self._step(self._conversation.resume(replies))

    def try_on_loop(self, step: Movable[Step]) -> Step | None:
        """None if a worker must `finish` it."""
        self._is_on_loop = True
        try:
            next(step)
        except StopIteration as end:
            return cast(Step, end.value)
        finally:
            self._is_on_loop = False
        return None

    def finish(self, step: Movable[Step]) -> Step:
        return finish(step)

    def snapshot(self) -> bytes:
        self._workers.leave_pool()
        state = self._factory.fingerprint, time.time(), self.cpu_used_s, self._conversation
        return snapshots.pack(snapshots.Snapshot(*state, *self._instance.image()))

    def restore(self, packed: bytes) -> None:
        self._workers.leave_pool()
        snapshot = snapshots.unpack(packed, self._factory.fingerprint)
        self.cpu_used_s = snapshot.cpu_used_s
        self._conversation = snapshot.conversation
        self._conversation.limits = self._limits
        self._conversation.paused_s += max(time.time() - snapshot.taken_at, 0)
        # If it no longer fits, the next step says so.
        self._instance.allowed = self.reserve(DATA_START + len(snapshot.heap))
        if self._instance.allowed:
            self._instance.limit_memory(max(self._most_bytes + 2 * MIB, snapshot.pages * PAGE))
            self._instance.load(Image(snapshot.pages, snapshot.kept, snapshot.heap))

    def interrupt(self) -> None:
        """Ends the step in progress at the engine's next tick. May be called from any thread."""
        self._stop = Failed("error", "The script was interrupted.")
        if turn := self._turn:
            self._turns.abandon(turn)

    def release_instance(self) -> None:
        self._factory.give_back(self._instance)

    def release_budget(self) -> None:
        self._budget.release(self._held_bytes)
        self._held_bytes = 0

    def prepare_next(self) -> None:
        self._factory.keep_one_ready()

    def move_if_needed(self, request: Request | None) -> Movable[None]:
        if not self._is_on_loop:
            return
        step_s = time.thread_time() - self._step_began
        if step_s > LOOP_STEP_S or (request and (request.kind != RESERVE or request.address > LOOP_HEAP_TOP)):
            self.cpu_used_s += step_s
            yield
            self._step_began = time.thread_time()

    def carry_on(self) -> bool:
        step_s = time.thread_time() - self._step_began
        self._check_cpu(self.cpu_used_s + step_s)
        is_long = step_s > (LONG_STEP_WHEN_BEHIND_S if self._workers.behind else LONG_STEP_S)
        if is_long and self._turn is None and not self._is_on_loop:
            self._turn = CoreTurn()
            self._workers.leave_pool()
        # A step that pauses for many small requests need not offer its turn at each.
        if self._turn and self._stop is None and step_s >= self._turn.held_until_s:
            self._turn.held_until_s = step_s + LEAST_TURN_S
            self._turns.wait(self._turn, self.cpu_used_s + step_s)
        return self._stop is None

    def reserve(self, top: int) -> int:
        needed = top - DATA_START
        if needed > self._most_bytes:
            self._stop = _out_of_memory(f"The script used more than its {self._limits.memory_mb} MB of memory.")
            return 0
        # Ahead of need, so that a growing script asks seldom.
        generous = min(needed + min(max(needed - FIRST_HEAP_BYTES * 2, FIRST_HEAP_BYTES), 4 * MIB), self._most_bytes)
        if not self._budget.grow(self._held_bytes, generous + self._stack_bytes):
            self._stop = _out_of_memory(
                f"The scripts now running have used up the {self._budget.total_mb} MB of memory that they share. "
                "It may help to try again shortly."
            )
            return 0
        self._held_bytes = generous + self._stack_bytes
        return DATA_START + generous

    def _step(self, message: bytes, collect_at: int = 0) -> Movable[Step]:
        logs: list[LogLine] = []
        if not self._held_bytes and self._stop is None:
            self._instance.allowed = self.reserve(self._instance.top)
        if self._stop:
            return Step([], logs, None, self._stop)
        try:
            try:
                report = yield from self._timed_step(self._instance, message, collect_at)
            finally:
                logs = self._conversation.logs(self._instance.log())
            if self._is_on_loop and (len(report) > LOOP_REPORT_BYTES or self._conversation.is_slow_to_follow(report)):
                yield
            if report == ASKS_FOR_REHEARSAL:
                report = finish(self._timed_step(self._instance, rehearsal_message("rehearsed", self._rehearse())))
                logs += self._conversation.logs(self._instance.log())
            step = self._conversation.step(report, logs)
        except Stopped as stopped:
            return Step([], logs, None, self._stop or (_STACK_OVERFLOW if stopped.stack_overflow else _TAMPERED))
        except Malformed:
            return Step([], logs, None, _TAMPERED)
        if step.outcome is None:
            self._check_cpu(self.cpu_used_s)
            if not self._stack_bytes and self._instance.has_gone_deep:
                self._stack_bytes = WASM_STACK_BYTES
                self._instance.allowed = self.reserve(self._instance.top)
        return Step([], logs, None, self._stop) if self._stop else step

    def _rehearse(self) -> bytes:
        """Lets a copy of the guest run ahead of the clock. See runtime/rehearsal.js."""
        copy = self._factory.take()
        try:
            copy.supervisor, copy.allowed = self, self._instance.allowed
            copy.limit_memory(max(self._most_bytes + 2 * MIB, self._instance.pages * PAGE))
            copy.load(self._instance.image())
            return finish(self._timed_step(copy, rehearsal_message("rehearse")))
        finally:
            self._factory.give_back(copy)

    def _timed_step(self, instance: Instance, message: bytes, collect_at: int = 0) -> Movable[bytes]:
        self._step_began = time.thread_time()
        try:
            return (yield from instance.step(message, collect_at))
        finally:
            self.cpu_used_s += time.thread_time() - self._step_began
            if self._turn:
                self._turns.abandon(self._turn)
                self._turn = None

    def _check_cpu(self, used_s: float) -> None:
        if used_s > self._limits.cpu_s:
            message = f"The script computed for more than its {self._limits.cpu_s:g} s."
            self._stop = Failed("cpu", message, name="LimitError")


def _out_of_memory(cause: str) -> Failed:
    return Failed("memory", f"{cause} Keep less data at once.", name="LimitError")
