"""Background work that ends with its owner, and the waits in it."""

import asyncio
import contextvars
import logging
import os
import random
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn, TypeVar

from hosting.errors import UserError

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
INLINE_BYTES = 128 * 1024
WRITE_AGAIN_AFTER_S = 2
# Long beside a small script, so that most of those fall wholly between two slices.
IMPORT_SLICE_S = 0.025
LOOK_S = 0.005

log = logging.getLogger(__name__)


class Tasks:
    """Unlike a task group, one task's failure is logged and touches no other."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def __iter__(self) -> Iterator[asyncio.Task[Any]]:
        return iter(self._running)

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        # In a context of its own, as it may outlive the call that began it.
        return self.adopt(asyncio.create_task(work, context=contextvars.Context()))

    def adopt(self, task: asyncio.Task[Any]) -> asyncio.Task[Any]:
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def stop(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    async def wait(self, timeout_s: float | None = None) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout_s)

    async def finish(self, timeout_s: float | None = None) -> None:
        await self.wait(timeout_s)
        await self.stop()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed: %s", error, exc_info=None if isinstance(error, UserError) else error)


class Usage:
    """Counts the calls within its `with` blocks."""

    def __init__(self) -> None:
        self.calls = 0
        self._last = time.monotonic()
        self._ended: asyncio.Event | None = None

    def __enter__(self) -> None:
        self.calls += 1

    def __exit__(self, *_: object) -> None:
        self.calls -= 1
        self._last = time.monotonic()
        if self._ended and not self.calls:
            self._ended.set()
            self._ended = None

    async def wait_for_none(self, within_s: float | None = None) -> None:
        if self.calls:
            self._ended = self._ended or asyncio.Event()
            await wait_for_event(self._ended, within_s)

    @property
    def idle_s(self) -> float:
        return 0 if self.calls else time.monotonic() - self._last


def in_background(work: Callable[[], T]) -> Future[T]:
    """Runs on a thread of its own. Unlike one of a pool, it cannot keep the process from exiting if it never ends."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextmanager
def giving_way() -> Iterator[None]:
    """For slow imports on a thread: while other threads are busy, they get most of the time to themselves.

    Sharing the GIL with an import would make each small script three times as slow, for as long as it lasts.
    """
    resumed_at = time.thread_time()

    def between_modules(frame: FrameType, *_: object) -> None:
        nonlocal resumed_at
        if frame.f_code.co_name == "<module>" and (worked_s := time.thread_time() - resumed_at) > IMPORT_SLICE_S:
            used_s = time.process_time()
            time.sleep(LOOK_S)
            if time.process_time() - used_s > LOOK_S / 5:
                time.sleep(3 * worked_s)
            else:  # nobody else has work
                sys.settrace(None)
            resumed_at = time.thread_time()

    debugger = sys.gettrace()
    sys.settrace(debugger or between_modules)
    try:
        yield
    finally:
        sys.settrace(debugger)


async def by_size(size: int, work: Callable[[], T], *, inline_up_to: int = INLINE_BYTES) -> T:
    """Does small work at once, and large work on a thread."""
    return work() if size <= inline_up_to else await asyncio.to_thread(work)


async def wait_for_event(event: asyncio.Event, within_s: float | None) -> bool:
    try:
        async with asyncio.timeout(within_s):
            return await event.wait()
    except TimeoutError:
        return False


def growing_pauses(first_s: float = 0.5, longest_s: float = 60) -> Iterator[float]:
    """Back-off. It starts over after an attempt that lasted, and has jitter so that replicas drift apart."""
    pause_s = first_s
    while True:
        began = time.monotonic()
        yield pause_s * random.uniform(0.8, 1)
        lasted = time.monotonic() - began > pause_s + 2 * longest_s
        pause_s = first_s if lasted else min(2 * pause_s, longest_s)


async def write_behind(
    changed: asyncio.Event, flush: Callable[[], Awaitable[object]], *, after_s: float, what: str
) -> NoReturn:
    """Flushes a little after each change, so that changes go in batches. A flush that fails is tried again."""
    while True:
        await changed.wait()
        await asyncio.sleep(after_s)
        changed.clear()
        try:
            await flush()
        except Exception as error:
            log.warning("%s will be written later. %s", what, error)
            changed.set()
            await asyncio.sleep(WRITE_AGAIN_AFTER_S)
