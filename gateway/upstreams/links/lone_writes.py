"""Keeps the writes of different runs to one server apart, since a server that rewrites a file would lose one."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

# Rewriting a file takes far less. A longer write waits for something else, and must not hold up other runs.
HELD_S = 0.5


class LoneWrites:
    """Sends one write at a time. While a tool has a call that took too long, its calls do not wait for a turn."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._overdue: Counter[str] = Counter()

    async def send(self, tool: str, send: Callable[[], Awaitable[T]]) -> T:
        if self._overdue[tool]:
            return await send()
        await self._turn.acquire()
        is_overdue = False

        def pass_on() -> None:
            nonlocal is_overdue
            is_overdue = True
            self._overdue[tool] += 1
            self._turn.release()

        timer = asyncio.get_running_loop().call_later(0 if self._overdue[tool] else HELD_S, pass_on)
        try:
            return await send()
        finally:
            timer.cancel()
            if is_overdue:
                self._overdue[tool] -= 1
            else:
                self._turn.release()
