"""The moment at which a call takes effect, and the one way to withdraw it before then."""

import threading
from collections.abc import Hashable
from contextvars import ContextVar

from hosting.errors import UserError


class Withdrawn(UserError):
    """The call's run has ended, so the call may do nothing more."""


class Effects:
    """What one call has done to the world so far. Any thread may use it.

    Whatever cannot be taken back, such as handing a request to a server or committing a transaction, is preceded by
    `begin`. Once `withdraw` has returned True, no effect has begun and none will.
    """

    def __init__(self, run: Hashable = None) -> None:
        self.run = run
        """The call's run. Shared threads and processes are divided fairly between runs."""
        self.begun = False
        self.in_doubt = False
        """An effect was begun, and whether it came about cannot be known."""
        self._withdrawn = False
        self._is_wanted = True
        self._lock = threading.Lock()

    def begin(self) -> None:
        """Raises Withdrawn."""
        with self._lock:
            if self._withdrawn:
                raise Withdrawn("The call was withdrawn, as its run has ended.")
            self.begun = True

    def withdraw(self) -> bool:
        """False if it is too late, and then the call may go on to its end."""
        with self._lock:
            self._is_wanted = False
            self._withdrawn = not self.begun
            return self._withdrawn

    def turned_away(self) -> bool:
        """What was begun has provably had no effect. False if a withdrawal came too late, which now holds."""
        with self._lock:
            self.begun = False
            self._withdrawn = not self._is_wanted
            return self._is_wanted


current_effects: ContextVar[Effects | None] = ContextVar("effects", default=None)
"""The current call's effects. A task that outlives the call must start with a context of its own."""
