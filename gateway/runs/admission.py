"""Bounds how many runs are in progress, in all and for each caller."""

import asyncio
import math
import time
from collections import Counter, deque

from gateway.settings.config import Limits
from hosting.errors import UserError
from hosting.turns import Turns


class Admission:
    """Callers take turns at the places, and the last few are kept for those who have few runs or none."""

    def __init__(self) -> None:
        self._turns = Turns(0)
        self._waiting = 0
        self._by_caller: Counter[str] = Counter()
        self._starts: dict[str, deque[float]] = {}

    async def enter(self, caller: str, limits: Limits) -> None:
        """Waits for a turn, or refuses at once. Follow it with `leave`."""
        if limits.runs_per_caller and self._by_caller[caller] >= limits.runs_per_caller:
            raise UserError(f"You have {limits.runs_per_caller} runs in progress, the limit. Wait for one to end.")
        self._turns.resize(limits.runs, reserved=limits.runs // 32)
        if self._waiting >= limits.queue and not self._turns.has_room_for(caller):
            going = self._by_caller.total() - self._waiting
            raise UserError(f"The gateway is busy: {going} runs are going and its queue is full. Try again.")
        if limits.runs_per_minute:
            self._count_start(caller, limits.runs_per_minute)
        self._by_caller[caller] += 1
        self._waiting += 1
        try:
            await self._turns.enter(caller)
        except asyncio.CancelledError:
            self._forget(caller)
            raise
        finally:
            self._waiting -= 1

    def leave(self, caller: str) -> None:
        self._forget(caller)
        self._turns.leave(caller)

    def _forget(self, caller: str) -> None:
        self._by_caller[caller] -= 1
        if not self._by_caller[caller]:
            del self._by_caller[caller]

    def _count_start(self, caller: str, per_minute: int) -> None:
        now = time.monotonic()
        starts = self._starts.setdefault(caller, deque())
        while starts and starts[0] <= now - 60:
            starts.popleft()
        if len(starts) >= per_minute:
            wait_s = math.ceil(starts[0] + 60 - now)
            raise UserError(f"You have started {per_minute} runs within a minute, the limit. Try again in {wait_s} s.")
        starts.append(now)
