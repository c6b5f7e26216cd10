"""Which memories may have changed which. Only a reader can tell whether they did, so a briefing shows it both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memory.personal.items import IMPORTED, Item

if TYPE_CHECKING:
    from memory.personal.relations import Relations

# A change in other words is looked for only near the best matches, where missing it would give a wrong answer.
BEST_MATCHES = 3
NEAREST = 5
# With so many variants, a memory is an entry in a log or a list. Only one that matches about as well may outdate it.
SERIES = 5
AS_WELL = 0.9


@dataclass(frozen=True)
class Ranked:
    memory: Item
    score: float
    similarity: float | None = None
    """To the prompt, if the search found it."""


class Changes:
    """Relates the memories at hand for one prompt. `ranked` are those that bear on it, the best first."""

    def __init__(self, relations: "Relations", ranked: Sequence[Ranked]) -> None:
        self._relations = relations
        self._scores = {each.memory.id: each.score for each in ranked}
        self._related: dict[str, dict[str, Item]] = {}
        best = [each.memory for each in ranked[:BEST_MATCHES]]
        for memory in best:
            for other in relations.closest(memory, NEAREST):
                self._relate(memory, other)
        # Two answers to one prompt need less in common than that.
        for rival in ranked[1:BEST_MATCHES]:
            is_near = any(other.id == rival.memory.id for other in relations.nearest(best[0], NEAREST))
            if is_near and (rival.similarity or 0) >= (ranked[0].similarity or 0) / 2:
                self._relate(best[0], rival.memory)
        self.sequels = [
            other for memory in best for other in relations.nearest(memory, NEAREST) if is_newer(other, memory)
        ]
        """Newer than one of the best matches, and near it."""

    def newer_than(self, memory: Item) -> list[Item]:
        """The related ones, the newest first."""
        newer = [other for other in self._related_to(memory).values() if is_newer(other, memory)]
        if len(self._related_to(memory)) >= SERIES:
            least = AS_WELL * self._scores.get(memory.id, 0)
            newer = [other for other in newer if self._scores.get(other.id, 0) >= least]
        return sorted(newer, key=lambda other: other.said, reverse=True)

    def age_within_its_day(self, memory: Item, is_shown: Callable[[Item], bool]) -> str | None:
        """For where the dates of related memories do not tell which is newer."""
        day = memory.said[:10]
        others = [other for other in self._related_to(memory).values() if other.said[:10] == day and is_shown(other)]
        if any(is_newer(other, memory) for other in others):
            return "older"
        return "newer" if any(is_newer(memory, other) for other in others) else None

    def _relate(self, memory: Item, other: Item) -> None:
        self._related_to(memory)[other.id] = other
        self._related_to(other)[memory.id] = memory

    def _related_to(self, memory: Item) -> dict[str, Item]:
        if memory.id not in self._related:
            self._related[memory.id] = {other.id: other for other in self._relations.variants(memory)}
        return self._related[memory.id]


def is_newer(memory: Item, other: Item) -> bool:
    """The order in which one day's import was read says nothing about the order of events."""
    both_imported = memory.source_type in IMPORTED and other.source_type in IMPORTED
    return memory.said[:10] > other.said[:10] if both_imported else memory.said > other.said
