"""A time limit whose clock stops while a person or a one-time download is waited for."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, Self


class Clock:
    """Like `asyncio.timeout`, it raises TimeoutError from its block. Time within `stopped` does not count."""

    def __init__(self, seconds: float) -> None:
        self._timeout = asyncio.timeout(seconds)
        self._left_s = seconds
        self._stops = 0
        self._ended = False
        self.stopped_for: set[str] = set()

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        return self

    async def __aexit__(self, *error: Any) -> None:
        self._ended = True
        await self._timeout.__aexit__(*error)

    @property
    def left_s(self) -> float:
        when = self._timeout.when()
        return self._left_s if when is None else when - asyncio.get_running_loop().time()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._left_s = self.left_s
        self._stops += 1
        self._reschedule(None)
        try:
            yield
        finally:
            self._stops -= 1
            if not self._stops:
                self._reschedule(asyncio.get_running_loop().time() + self._left_s)

    def _reschedule(self, when: float | None) -> None:
        if not self._ended and not self._timeout.expired():
            self._timeout.reschedule(when)


_current: ContextVar[Clock | None] = ContextVar("clock", default=None)


class RunClock(Clock):
    """A run's clock, which `waiting` stops from anywhere within the block."""

    async def __aenter__(self) -> Self:
        self._token = _current.set(self)
        return await super().__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        _current.reset(self._token)
        await super().__aexit__(*error)


def time_left_s() -> float | None:
    """Of the run that this code works for, if there is one."""
    clock = _current.get()
    return None if clock is None else clock.left_s


def waiting(once_for: str | None = None) -> AbstractContextManager[None]:
    """Stops the clock of the run that this code works for, if there is one.

    A cause that a script could bring about again and again names itself, and stops a run's clock only the first time.
    """
    clock = _current.get()
    if clock is None or once_for in clock.stopped_for:
        return nullcontext()
    if once_for:
        clock.stopped_for.add(once_for)
    return clock.stopped()
