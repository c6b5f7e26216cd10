"""Fair turns at something that runs share."""

import asyncio
from collections import deque
from collections.abc import Hashable
from contextlib import AbstractAsyncContextManager

from hosting.effects import current_effects


def current_party() -> Hashable:
    """The run that this code works for. All work that is no run's counts as one party."""
    effects = current_effects.get()
    return effects and effects.run


class Turns:
    """A number of places, given to the waiting parties in rotation, so that a long queue delays only its own party.

    The last `reserved` places are kept for parties that hold few or none, since the others' work may be slow.
    """

    def __init__(self, places: int, *, reserved: int | None = None) -> None:
        self._places = self._free = places
        self._reserved = places // 8 if reserved is None else reserved
        self._held: dict[Hashable, int] = {}
        self._waiting: dict[Hashable, deque[asyncio.Future[None]]] = {}

    @property
    def is_idle(self) -> bool:
        return not self._held

    def taken(self) -> AbstractAsyncContextManager[None]:
        """Holds a place for the current party."""
        return _Place(self, current_party())

    async def enter(self, party: Hashable) -> None:
        """Waits for a place, which `leave` gives back. If this is cancelled, it holds none."""
        if self.has_room_for(party):
            return self._give_place(party)
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(party, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave(party)
            raise

    def leave(self, party: Hashable) -> None:
        self._free += 1
        self._held[party] -= 1
        if not self._held[party]:
            del self._held[party]
        if self._waiting:
            self._admit_waiting()

    def resize(self, places: int, *, reserved: int) -> None:
        self._free += places - self._places
        self._places, self._reserved = places, reserved
        self._admit_waiting()

    def _admit_waiting(self) -> None:
        while self._waiting and (chosen := next(([p] for p in self._waiting if self.has_room_for(p)), None)):
            self._admit_next(*chosen)

    def has_room_for(self, party: Hashable) -> bool:
        return self._free > (self._reserved if self._held.get(party, 0) > self._reserved // 4 else 0)

    def _give_place(self, party: Hashable) -> None:
        self._free -= 1
        self._held[party] = self._held.get(party, 0) + 1

    def _admit_next(self, party: Hashable) -> None:
        """Gives a place to the party's first waiter, and moves its other waiters behind all other parties."""
        queue = self._waiting.pop(party)
        while queue:
            if not (turn := queue.popleft()).done():
                self._give_place(party)
                turn.set_result(None)
                break
        if queue:
            self._waiting[party] = queue


class _Place:
    """A class, since every call takes several, and a generator's context manager costs three times as much."""

    def __init__(self, turns: Turns, party: Hashable) -> None:
        self._turns, self._party = turns, party

    async def __aenter__(self) -> None:
        await self._turns.enter(self._party)

    async def __aexit__(self, *_: object) -> None:
        self._turns.leave(self._party)
