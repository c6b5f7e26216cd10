"""Runs a server's main coroutine on the fastest event loop that the platform has, and hears signals to stop."""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


ECHO_S = 1
"""A launcher often passes on a signal that its whole process group was sent, so that one arrives twice."""


@contextmanager
def stop_signal() -> Iterator[asyncio.Event]:
    """The first signal sets the event. A later one has its usual effect, for someone who will not wait."""
    stop = asyncio.Event()
    first_at = 0.0
    loop = asyncio.get_running_loop()
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def handle(number: int, _: object) -> None:
        nonlocal first_at
        first_at = first_at or time.monotonic()
        loop.call_soon_threadsafe(stop.set)
        if time.monotonic() - first_at > ECHO_S:
            restore()
            signal.raise_signal(number)

    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop
    finally:
        restore()
