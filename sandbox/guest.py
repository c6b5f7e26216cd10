"""The sandbox as the event loop sees it."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from sandbox.messages import encode_namespaces
from sandbox.on_loop import LoopSteps, SpentRuns
from sandbox.steps import GuestLimits, Reply, Step
from sandbox.workers import TICK_S, CoreTurns, MemoryBudget, Ticker, Workers

if TYPE_CHECKING:
    from sandbox.engine.factory import Factory
    from sandbox.engine.instance import Movable
    from sandbox.engine.run import GuestRun

T = TypeVar("T")
Functions = Mapping[str, Sequence[str]]

# A script whose calls are answered at once lets others have the loop this often.
LOOP_TURN_S = 0.002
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
        self._catalogs: dict[int, tuple[Functions, dict[str, bytes]]] = {}

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        self._workers = Workers()
        self._ticker = Ticker(self._tick, self._workers)
        self._on_loop = LoopSteps(self._ticker)
        self._spent = SpentRuns(self._workers)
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
        self._spent.reset()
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


class Guest:
    """One run of one script. Await one method at a time; cancelling that await closes the guest."""

    def __init__(self, sandbox: Sandbox, limits: GuestLimits) -> None:
        self._sandbox = sandbox
        self._limits = limits
        self._run: GuestRun | None = None
        self._busy = False
        self._closed = False
        self._released = False
        self._first_step: Step | asyncio.Future[Step] | None = None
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
        self._started_at = time.monotonic()
        self._turn_ends_at = self._started_at + LOOP_TURN_S
        self._first_step = self._step(lambda run: run.start(javascript, namespaces), len(javascript), first=True)

    async def start(self, javascript: str, functions: Functions) -> Step:
        """Runs a classic script, whose completion value is its result or a promise of it, until it must wait."""
        if self._first_step is None:
            self.start_early(javascript, functions)
        step, self._first_step = self._first_step, None
        assert step
        return step if isinstance(step, Step) else await self._outcome_of(step)

    async def resume(self, replies: Sequence[Reply]) -> Step:
        """Settles these calls, fires the timers that are due, and runs until the script must wait again."""
        replies = tuple(replies)
        if time.monotonic() > self._turn_ends_at:
            await asyncio.sleep(0)
            self._turn_ends_at = time.monotonic() + LOOP_TURN_S
        step = self._step(lambda run: run.resume(replies), sum([reply.size for reply in replies]))
        return step if isinstance(step, Step) else await self._outcome_of(step)

    async def snapshot(self) -> bytes:
        self._require_idle(first=False)
        return await self._outcome_of(self._hand_over(lambda run: run.snapshot()))

    async def restore(self, image: bytes) -> None:
        """Takes the place of `start`. Raises `IncompatibleSnapshot`."""
        self._require_idle(first=True)
        await self._outcome_of(self._hand_over(lambda run: run.restore(image)))

    def close(self) -> None:
        self._closed = True
        if isinstance(self._first_step, asyncio.Future):
            self._first_step.cancel()
        if not self._busy:
            self._release()
        elif self._run:
            self._run.interrupt()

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
    ) -> Step | asyncio.Future[Step]:
        self._require_idle(first=first)
        sandbox = self._sandbox
        is_ready = self._run.is_small if self._run else sandbox._factory and sandbox._factory.has_spare
        if not (is_ready and sandbox._on_loop.has_room_for(size)):
            return self._hand_over(lambda run: run.finish(begin(run)))
        run = self._run = self._run or sandbox._new_run(self._limits)
        work = begin(run)
        if (step := sandbox._on_loop.take(run, work)) is None:
            return self._hand_over(lambda run: run.finish(work))
        if step.outcome is not None:
            self._release()
        return step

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
        if self._closed or (isinstance(value, Step) and value.outcome is not None):
            self._release()

    def _release(self) -> None:
        self._sandbox._guests.discard(self)
        if self._run and not self._released:
            self._released = True
            self._sandbox._spent.add(self._run)
