"""What differs between the two databases."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from sqlalchemy import Engine

from hosting.errors import UserError

THREADS = 8


class DatabaseKind(ABC):
    """SQLite or PostgreSQL. A `driver` is a connection of its own library."""

    engine: Engine
    writers: int
    begin_writing: str
    begin_impatiently: str
    """Begins a write that is repeated after LockHeld."""

    @abstractmethod
    def explain(self, error: BaseException) -> UserError | None:
        """None for a fault in the program."""

    @abstractmethod
    def interrupter(self, driver: Any) -> Callable[[], object] | None:
        """What stops its statement from another thread, if anything has to."""

    def after_begin(self, driver: Any) -> None:
        return None

    def before_commit(self) -> None:
        return None

    def may_have_committed(self, error: BaseException | None) -> bool:
        """For a COMMIT that failed without losing its connection."""
        return False
