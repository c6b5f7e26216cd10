"""Bounds how many runs are in progress, in all and for each caller."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import AbstractContextManager

from gateway.audit.log import AuditLog
from gateway.audit.records import owner_of
from gateway.settings.config import Limits
from hosting.caller import Caller
from hosting.errors import UserError
from hosting.turns import Turns


class Admission:
    """Callers take turns at the places, and the last few are kept for those who have few runs or none."""

    def __init__(self, limits: Callable[[], Limits], audit: AuditLog) -> None:
        self._limits = limits
        self._audit = audit
        self._turns = Turns(0)
        self._waiting = 0
        self._by_caller: Counter[str] = Counter()
        self._starts: dict[str, deque[float]] = {}
        """Each caller's starts within the last minute. Whoever started last comes last."""

    async def admit(self, caller: Caller) -> "Place":
        """Waits for a turn, or refuses at once with a `UserError`."""
        owner = owner_of(caller)
        self._require_room(owner, self._limits())
        self._by_caller[owner] += 1
        self._waiting += 1
        try:
            await self._turns.enter(owner)
        except BaseException:
            self._forget(owner)
            raise
        finally:
            self._waiting -= 1
        return Place(self, owner)

    def _leave(self, owner: str) -> None:
        self._turns.leave(owner)
        self._forget(owner)

    def _forget(self, owner: str) -> None:
        self._by_caller[owner] -= 1
        if not self._by_caller[owner]:
            del self._by_caller[owner]

    def _require_room(self, caller: str, limits: Limits) -> None:
        self._audit.require_room()
        if limits.runs_per_caller and self._by_caller[caller] >= limits.runs_per_caller:
            raise UserError(f"You have {limits.runs_per_caller} runs in progress, the limit. Wait for one to end.")
        self._turns.resize(limits.runs, reserved=limits.runs // 32)
        if self._waiting >= limits.queue and not self._turns.has_room_for(caller):
            going = self._by_caller.total() - self._waiting
            raise UserError(f"The gateway is busy: {going} runs are going and its queue is full. Try again.")
        if limits.runs_per_minute:
            self._count_start(caller, limits.runs_per_minute)

    def _count_start(self, caller: str, per_minute: int) -> None:
        now = time.monotonic()
        while self._starts and self._starts[idlest := next(iter(self._starts))][-1] <= now - 60:
            del self._starts[idlest]
        starts = self._starts.get(caller, deque())
        while starts and starts[0] <= now - 60:
            starts.popleft()
        if len(starts) >= per_minute:
            wait_s = math.ceil(starts[0] + 60 - now)
            raise UserError(f"You have started {per_minute} runs within a minute, the limit. Try again in {wait_s} s.")
        starts.append(now)
        self._starts.pop(caller, None)
        self._starts[caller] = starts


class Place(AbstractContextManager["Place"]):
    """A run's place among those admitted. It is given up at the end of a `with` block, or by `leave`."""

    def __init__(self, admission: Admission, owner: str) -> None:
        self._admission = admission
        self._owner = owner

    def leave(self) -> None:
        self._admission._leave(self._owner)

    def __exit__(self, *_: object) -> None:
        self.leave()
