"""Which memories may have changed which. Only a reader can tell whether they did, so a briefing shows it both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from memory.personal.items import Item

if TYPE_CHECKING:
    from memory.personal.relations import Relations

# A change in other words is looked for only near the best matches, where missing it would give a wrong answer.
BEST_MATCHES = 3
NEAREST = 5
# Where there is room, the search goes on around more matches, and further out.
FOLLOWED_UP = 5
FAINTLY_RELATED = 0.1
MOST_FURTHER = 30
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
            other for memory in best for other in relations.nearest(memory, NEAREST) if other.said > memory.said
        ]
        """Newer than one of the best matches, and near it."""
        self._followed_up = ranked[:FOLLOWED_UP]

    def further_sequels(self) -> list[Item]:
        """Newer than a good match and faintly like it, as a change in quite other words is. The likeliest first."""
        pairs = [
            (match.score * cosine, other)
            for match in self._followed_up
            for other, cosine in self._relations.said_after(match.memory, FAINTLY_RELATED)
        ]
        likeliest = {other.id: other for _, other in sorted(pairs, key=lambda pair: -pair[0])}
        return list(likeliest.values())[:MOST_FURTHER]

    def newer_than(self, memory: Item) -> list[Item]:
        """The related ones, the newest first."""
        newer = [other for other in self._related_to(memory).values() if other.said > memory.said]
        if len(self._related_to(memory)) >= SERIES:
            least = AS_WELL * self._scores.get(memory.id, 0)
            newer = [other for other in newer if self._scores.get(other.id, 0) >= least]
        return sorted(newer, key=lambda other: other.said, reverse=True)

    def _relate(self, memory: Item, other: Item) -> None:
        self._related_to(memory)[other.id] = other
        self._related_to(other)[memory.id] = memory

    def _related_to(self, memory: Item) -> dict[str, Item]:
        if memory.id not in self._related:
            self._related[memory.id] = {other.id: other for other in self._relations.variants(memory)}
        return self._related[memory.id]
