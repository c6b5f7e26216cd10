"""Hands work to SPARQL processes. One is enough until a slow query holds it up."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from hosting.tasks import wait_for_event
from hosting.turns import Turns
from memory.rdf.worker import PATIENCE_S, STOPPING, SparqlProcess
from memory.settings import RdfSettings
from memory.tools import ToolError

T = TypeVar("T")

CHECK_EVERY_S = 0.05
SPARE_IDLE_S = 120


class Pool:
    """Runs take turns, and the last process is kept for a run that has none."""

    def __init__(self, settings: RdfSettings, warm: Callable[[SparqlProcess], object]) -> None:
        self._settings = settings
        self._warm = warm
        self._threads = ThreadPoolExecutor(settings.workers + 1, "sparql")
        self._idle: dict[SparqlProcess, asyncio.TimerHandle] = {}
        self._busy: dict[SparqlProcess, asyncio.Task[Any]] = {}
        self._turns = Turns(settings.workers, reserved=min(1, settings.workers - 1))
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()
        self._closed = False

    async def run(self, job: Callable[[SparqlProcess], T]) -> T:
        """If this is cancelled, the job evaluates nothing more. Graphs that it is loading are kept for the next."""
        async with self._turns.taken():
            async with self._queue:
                worker = await self._free_worker()
                task = self._begin(worker, job)
            try:
                return await asyncio.shield(task)
            finally:
                if not task.done():
                    worker.abandoned = True

    async def close(self) -> None:
        self._closed = True
        for worker in self._busy:
            worker.stop()
        await asyncio.gather(*self._busy.values(), return_exceptions=True)
        for worker in list(self._idle):
            self._retire(worker)
        await asyncio.to_thread(self._threads.shutdown)

    async def _free_worker(self) -> SparqlProcess:
        while not self._closed:
            while self._idle:
                worker, timer = self._idle.popitem()
                timer.cancel()
                if worker.alive:
                    return worker
                self._retire(worker)
            if not self._busy:
                return SparqlProcess()
            held_up = (not each.loading and time.monotonic() - each.busy_since > PATIENCE_S for each in self._busy)
            if len(self._busy) < self._settings.workers and all(held_up):
                self._begin(SparqlProcess(), self._warm)
            self._freed.clear()
            await wait_for_event(self._freed, CHECK_EVERY_S)
        raise ToolError(STOPPING)

    def _begin(self, worker: SparqlProcess, job: Callable[[SparqlProcess], T]) -> asyncio.Task[T]:
        worker.busy_since, worker.abandoned = time.monotonic(), False
        task = self._busy[worker] = asyncio.create_task(self._supervise(worker, job))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # Nobody may be waiting.
        return task

    async def _supervise(self, worker: SparqlProcess, job: Callable[[SparqlProcess], T]) -> T:
        loop = asyncio.get_running_loop()
        outcome = loop.run_in_executor(self._threads, job, worker)
        try:
            while not outcome.done():
                worker.enforce(self._settings)
                await asyncio.wait([outcome], timeout=CHECK_EVERY_S)
            return outcome.result()
        finally:
            del self._busy[worker]
            if outcome.done() and worker.alive:
                self._idle[worker] = loop.call_later(SPARE_IDLE_S, self._retire_if_spare, worker)
            else:
                self._retire(worker)
            self._freed.set()

    def _retire_if_spare(self, worker: SparqlProcess) -> None:
        if len(self._idle) + len(self._busy) > 1:
            self._retire(worker)

    def _retire(self, worker: SparqlProcess) -> None:
        if timer := self._idle.pop(worker, None):
            timer.cancel()
        worker.stop()
        self._threads.submit(worker.close)
