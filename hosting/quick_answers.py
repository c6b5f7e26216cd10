"""Waits for another process that answers within moments, without letting this core fall asleep."""

import asyncio
import time
from typing import Any

from hosting.tasks import CORES

# Waking a core and filling its caches again adds a fifth to a call that is answered as quickly as this.
QUICK_S = 0.0005


class QuickAnswers:
    """While answers come within `QUICK_S`, the event loop polls that long for the next, and serves all else meanwhile.

    One slow answer ends it, so little CPU is spent in vain. On a single core, polling would only delay the answer.
    """

    def __init__(self) -> None:
        self._is_quick = False
        self._awaited: asyncio.Future[Any] | None = None
        self._until = 0.0

    def expect(self, answer: asyncio.Future[Any]) -> float:
        """For when the question has just been sent. Gives the time, for `answered`."""
        now = time.monotonic()
        if self._is_quick:
            is_polling = self._awaited is not None
            self._awaited, self._until = answer, now + QUICK_S
            if not is_polling:
                self._poll()
        return now

    def answered(self, asked_at: float) -> None:
        self._is_quick = CORES > 1 and time.monotonic() - asked_at < QUICK_S

    def _poll(self) -> None:
        if self._awaited and not self._awaited.done() and time.monotonic() < self._until:
            self._awaited.get_loop().call_soon(self._poll)
        else:
            self._awaited = None
