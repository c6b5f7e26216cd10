"""The part of a long list that an address asks for."""

from dataclasses import dataclass
from typing import TypeVar

from codeweir.console.page_request import PageRequest

T = TypeVar("T")


@dataclass(frozen=True)
class Paging:
    """Where a page lies in its list."""

    start: int
    size: int
    total: int

    @classmethod
    def of(cls, request: PageRequest, size: int, total: int) -> "Paging":
        """An address past the end, as after a deletion, gets the last page."""
        start = int(request.number("from"))
        return cls(start if start < total else max(total - 1, 0) // size * size, size, total)

    def cut(self, everything: list[T]) -> list[T]:
        return everything[self.start : self.start + self.size]
