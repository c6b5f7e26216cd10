"""The sandbox as the event loop sees it.

Most steps take less time than handing them to another thread would, so a small one begins on the loop. If it turns out
to be long, it is paused and a worker carries it on.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from sandbox.messages import encode_namespaces
from sandbox.steps import GuestLimits, Reply, Step
from sandbox.workers import TICK_S, CoreTurns, MemoryBudget, Ticker, Workers

if TYPE_CHECKING:
    from sandbox.engine.factory import Factory
    from sandbox.engine.instance import Movable
    from sandbox.engine.run import GuestRun

T = TypeVar("T")
Functions = Mapping[str, Sequence[str]]

# A step with more input than this begins on a worker.
LOOP_INPUT_BYTES = 2**15
# After a step has held the loop for this long, steps stay off it a few times as long, so that they cannot add up.
LOOP_HELD_S = 0.001
LOOP_REST_TIMES = 4
# A script whose calls are answered at once lets others have the loop this often.
LOOP_TURN_S = 0.002
# A spent instance is reset while the next script is being checked, or else after this long.
RESET_AFTER_S = 0.02
RESETS_ON_LOOP = 4
REMEMBERED_CATALOGS = 64
MOST_EARLY_S = 0.02


class Sandbox:
    """Gives each script a guest. The engine loads in the background; if that fails, the first step raises."""

    def __init__(self, cache_dir: Path, total_memory_mb: int) -> None:
        self._cache_dir = cache_dir
        self._budget = MemoryBudget(total_memory_mb)
        self._turns = CoreTurns()
        self._factory: Factory | None = None
        self._loading = threading.Lock()
        self._guests: set[Guest] = set()
        self._loop_rests_until = 0.0
        self._spent: list[GuestRun] = []
        self._reset_timer: asyncio.TimerHandle | None = None
        self._catalogs: dict[int, tuple[Functions, dict[str, bytes]]] = {}

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._workers = Workers()
        self._ticker = Ticker(self._tick, self._workers)
        self._workers.submit(self._preload)
        return self

    async def __aexit__(self, *_: object) -> None:
        for guest in list(self._guests):
            guest.close()
        await asyncio.shield(self._loop.create_task(self._shut_down()))

    def guest(self, limits: GuestLimits) -> "Guest":
        guest = Guest(self, limits)
        self._guests.add(guest)
        return guest

    async def _shut_down(self) -> None:
        while self._ticker.has_steps:  # noqa: ASYNC110 - interrupted steps end within a tick
            await asyncio.sleep(TICK_S)
        self._reset_spent()
        await asyncio.to_thread(self._ticker.close)
        await asyncio.to_thread(self._workers.close)
        if self._factory:
            self._factory.close()

    def _preload(self) -> None:
        with suppress(Exception):  # the first step tries again, and raises where somebody is listening
            self._load()

    def _load(self) -> "Factory":
        with self._loading:
            if self._factory is None:
                from sandbox.engine.factory import Factory

                self._factory = Factory(self._cache_dir)
            return self._factory

    def _new_run(self, limits: GuestLimits) -> "GuestRun":
        factory = self._factory or self._load()
        from sandbox.engine.run import GuestRun

        return GuestRun(limits, factory, self._budget, self._workers, self._turns)

    def _namespaces(self, functions: Functions) -> dict[str, bytes]:
        # The mapping is kept beside its encoding, so its id cannot pass to another.
        if id(functions) not in self._catalogs:
            if len(self._catalogs) >= REMEMBERED_CATALOGS:
                del self._catalogs[next(iter(self._catalogs))]
            self._catalogs[id(functions)] = functions, encode_namespaces(functions)
        return self._catalogs[id(functions)][1]

    def _tick(self) -> None:
        if self._factory:
            self._factory.tick()

    def _retire(self, run: "GuestRun") -> None:
        """Its instance is made ready for another run only later, so that its answer need not wait."""
        run.release_budget()
        if not run.is_small or len(self._spent) >= RESETS_ON_LOOP:
            self._workers.submit(run.release)
            return
        self._spent.append(run)
        self._reset_timer = self._reset_timer or self._loop.call_later(RESET_AFTER_S, self._reset_when_due)

    def _reset_when_due(self) -> None:
        self._reset_timer = None
        self._reset_spent()

    def _reset_spent(self) -> None:
        while self._spent:
            self._spent.pop().release()


class Guest:
    """One run of one script. Await one method at a time; cancelling that await closes the guest."""

    def __init__(self, sandbox: Sandbox, limits: GuestLimits) -> None:
        self._sandbox = sandbox
        self._limits = limits
        self._run: GuestRun | None = None
        self._busy = False
        self._closed = False
        self._released = False
        self._first_step: asyncio.Future[Step] | None = None
        self._started_at = 0.0
        self._turn_ends_at = 0.0

    @property
    def cpu_used_s(self) -> float:
        return self._run.cpu_used_s if self._run else 0.0

    @property
    def started_too_early(self) -> bool:
        """Whether the wait since `start_early` would show in the script's own time-outs and timings."""
        return self._first_step is not None and time.monotonic() - self._started_at > MOST_EARLY_S

    def start_early(self, javascript: str, functions: Functions) -> None:
        """Takes the first step of the script that `start` will be given. A step has no effect outside the guest."""
        namespaces = self._sandbox._namespaces(functions)
        self._sandbox._reset_spent()
        self._started_at = time.monotonic()
        self._turn_ends_at = self._started_at + LOOP_TURN_S
        self._first_step = self._step(lambda run: run.start(javascript, namespaces), len(javascript), first=True)

    async def start(self, javascript: str, functions: Functions) -> Step:
        """Runs a classic script, whose completion value is its result or a promise of it, until it must wait."""
        if self._first_step is None:
            self.start_early(javascript, functions)
        step, self._first_step = self._first_step, None
        assert step
        return await self._outcome_of(step)

    async def resume(self, replies: Sequence[Reply]) -> Step:
        """Settles these calls, fires the timers that are due, and runs until the script must wait again."""
        replies = tuple(replies)
        if time.monotonic() > self._turn_ends_at:
            await asyncio.sleep(0)
            self._turn_ends_at = time.monotonic() + LOOP_TURN_S
        size = sum([reply.size for reply in replies])
        return await self._outcome_of(self._step(lambda run: run.resume(replies), size))

    async def snapshot(self) -> bytes:
        self._require_idle(first=False)
        return await self._outcome_of(self._hand_over(lambda run: run.snapshot()))

    async def restore(self, image: bytes) -> None:
        """Takes the place of `start`. Raises `IncompatibleSnapshot`."""
        self._require_idle(first=True)
        await self._outcome_of(self._hand_over(lambda run: run.restore(image)))

    def close(self) -> None:
        self._closed = True
        self._sandbox._guests.discard(self)
        if self._first_step:
            self._first_step.cancel()
        if self._run is None or self._released:
            return
        if self._busy:
            self._run.interrupt()
        else:
            self._released = True
            self._sandbox._retire(self._run)

    async def _outcome_of(self, job: asyncio.Future[T]) -> T:
        try:
            return await job
        except BaseException:
            self.close()
            raise

    def _require_idle(self, *, first: bool) -> None:
        if self._closed or self._released or self._busy or first != (self._run is None):
            raise RuntimeError("A guest is started once, and then stepped one step at a time until its outcome.")

    def _step(
        self, begin: Callable[["GuestRun"], "Movable[Step]"], size: int, *, first: bool = False
    ) -> asyncio.Future[Step]:
        self._require_idle(first=first)
        sandbox, began = self._sandbox, time.monotonic()
        is_ready = self._run.is_small if self._run else sandbox._factory and sandbox._factory.has_spare
        if not is_ready or size > LOOP_INPUT_BYTES or began < sandbox._loop_rests_until:
            return self._hand_over(lambda run: run.finish(begin(run)))
        run = self._run = self._run or sandbox._new_run(self._limits)
        work = begin(run)
        sandbox._ticker.step_begins()
        try:
            step = run.try_on_loop(work)
        finally:
            sandbox._ticker.step_ended()
        if (held_s := time.monotonic() - began) > LOOP_HELD_S:
            sandbox._loop_rests_until = began + (1 + LOOP_REST_TIMES) * min(held_s, LOOP_HELD_S + TICK_S)
        if step is None:
            return self._hand_over(lambda run: run.finish(work))
        future: asyncio.Future[Step] = sandbox._loop.create_future()
        future.set_result(step)
        self._note(step)
        return future

    def _hand_over(self, action: Callable[["GuestRun"], T]) -> asyncio.Future[T]:
        sandbox = self._sandbox
        future: asyncio.Future[T] = sandbox._loop.create_future()

        def job() -> None:
            is_first = self._run is None
            try:
                run = self._run = self._run or sandbox._new_run(self._limits)
                if self._closed:
                    run.interrupt()
                result = action(run)
            except Exception as error:
                sandbox._loop.call_soon_threadsafe(self._job_ended, future, future.set_exception, error)
                return
            sandbox._loop.call_soon_threadsafe(self._job_ended, future, future.set_result, result)
            if is_first:
                run.prepare_next()

        self._busy = True
        sandbox._ticker.step_begins()
        sandbox._workers.submit(job)
        return future

    def _job_ended(self, future: asyncio.Future[T], settle: Callable[..., None], value: object) -> None:
        self._busy = False
        self._sandbox._ticker.step_ended()
        if not future.done():
            settle(value)
        self._note(value)

    def _note(self, result: object) -> None:
        """A guest is done with once it has an outcome. A first step that was taken early is still to be collected."""
        has_ended = self._closed or (isinstance(result, Step) and result.outcome is not None)
        if has_ended and self._run and not self._released:
            self._released = True
            self._sandbox._guests.discard(self)
            self._sandbox._retire(self._run)
