"""Fair turns at something that runs share."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager

from hosting.effects import current_effects


def current_party() -> Hashable:
    """The run that this code works for. All work that is no run's counts as one party."""
    effects = current_effects.get()
    return effects and effects.run


class Turns:
    """A number of places, given to the waiting parties in rotation, so that a long queue delays only its own party.

    The last `reserved` places are kept for parties that hold next to none, since the others' work may be slow.
    """

    def __init__(self, places: int, *, reserved: int | None = None) -> None:
        self._places = self._free = places
        self._reserved = places // 8 if reserved is None else reserved
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, deque[asyncio.Future[None]]] = {}

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        """Holds a place for the current party."""
        party = current_party()
        await self.enter(party)
        try:
            yield
        finally:
            self.leave(party)

    async def enter(self, party: Hashable) -> None:
        """Waits for a place, which `leave` gives back. If this is cancelled, it holds none."""
        if self.has_room_for(party):
            return self._seat(party)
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
        self._fill()

    def resize(self, places: int, *, reserved: int) -> None:
        self._free += places - self._places
        self._places, self._reserved = places, reserved
        self._fill()

    def _fill(self) -> None:
        while chosen := next(([party] for party in self._waiting if self.has_room_for(party)), None):
            self._call_up(*chosen)

    def has_room_for(self, party: Hashable) -> bool:
        return self._free > (self._reserved if self._held[party] > self._reserved // 4 else 0)

    def _seat(self, party: Hashable) -> None:
        self._free -= 1
        self._held[party] += 1

    def _call_up(self, party: Hashable) -> None:
        """Seats the first of its queue that still waits, and sends the rest to the back."""
        queue = self._waiting.pop(party)
        while queue:
            if not (turn := queue.popleft()).done():
                self._seat(party)
                turn.set_result(None)
                break
        if queue:
            self._waiting[party] = queue
