"""Imports on threads, one at a time.

Two threads that enter a package by different modules can each hold a lock that the other needs. Python then fails both.
"""

import importlib
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from hosting.tasks import giving_way

_turn = threading.RLock()


def import_in_turn(module: str) -> ModuleType:
    if module in sys.modules:  # at most, this waits for the thread that is importing it
        return importlib.import_module(module)
    with _turn:
        return importlib.import_module(module)


def import_giving_way(module: str) -> ModuleType:
    """It may sleep, so the caller should hold no lock of the database's."""
    with giving_way():
        return import_in_turn(module)


@dataclass(frozen=True)
class LateFunction:
    """A function whose module is imported when it is first needed."""

    module: Callable[[], ModuleType]
    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.module(), self.name)(*args, **kwargs)


def import_ahead(function: object) -> None:
    if isinstance(function, LateFunction):
        function.module()
