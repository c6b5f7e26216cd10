"""Which of the memories at hand repeat each other, and which are about the same thing."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from memory.personal.items import Item
from memory.personal.wording import Wording
from memory.search.arrays import Floats

# Cosines, as MiniLM gives them. No text is left out for its cosine alone.
THE_SAME = 0.88
NEARLY_THE_SAME = 0.8
PARAPHRASE = 0.62
ALIKE = 0.6
RELATED = 0.4
LOOSELY_RELATED = 0.25
SHARED_WORDS = 0.5
MUTUAL = 2
MOST_COMPARED = 8
# Longer texts are notes, which repeat each other only word for word.
LONGEST_REWORDED = 400

_DIGITS = re.compile(r"\d+")


class Relations:
    """Compares `memories` by their `vectors`, each only when it is first asked about. Any other has no relations."""

    def __init__(self, memories: Sequence[Item], vectors: Floats) -> None:
        self._memories = memories
        self._vectors = vectors
        self._row_of = {memory.id: row for row, memory in enumerate(memories)}
        self._nearest: dict[str, list[tuple[Item, float]]] = {}
        self._wording = functools.cache(Wording.of)
        self._numbers = functools.cache(lambda text: set(_DIGITS.findall(text)))
        self._words = functools.cache(lambda text: set(text[:LONGEST_REWORDED].casefold().split()))

    def repeated_by(self, memory: Item, *, is_room_scarce: bool) -> Item | None:
        """The newest that says the same. With little room, it is enough that it probably does.

        Never an older one, as the newer may differ from it in a way that their words do not show.
        """

        def repeats(other: Item, cosine: float) -> bool:
            ours, theirs = self._wording(memory.text), self._wording(other.text)
            is_sure = theirs.has_all_of(ours) or (cosine >= THE_SAME and not ours.has_all_of(theirs))
            return (is_sure or is_room_scarce) and theirs.may_repeat(ours)

        later = (
            other
            for other, cosine in self._near(memory)
            if cosine >= NEARLY_THE_SAME
            and _order(other) > _order(memory)
            and max(len(other.text), len(memory.text)) <= LONGEST_REWORDED
            and self._numbers(other.text) == self._numbers(memory.text)  # far quicker to see than their wordings
            and repeats(other, cosine)
        )
        return max(later, key=_order, default=None)

    def paraphrases(self, memory: Item) -> list[Item]:
        """Those that probably say the same in other words: close, and with the same names, numbers and people."""
        return [
            other
            for other, cosine in self._near(memory)
            if cosine >= PARAPHRASE
            and max(len(other.text), len(memory.text)) <= LONGEST_REWORDED
            and self._numbers(other.text) == self._numbers(memory.text)
            and self._wording(other.text).may_paraphrase(self._wording(memory.text))
        ]

    def variants(self, memory: Item) -> list[Item]:
        """Those that say much the same in mostly the same words, as a fact does when one of its details changes."""
        words = self._words(memory.text)
        return [
            other
            for other, cosine in self._near(memory)
            if cosine >= ALIKE
            and 2 * len(words & self._words(other.text)) > SHARED_WORDS * (len(words) + len(self._words(other.text)))
        ]

    def closest(self, memory: Item, among: int) -> list[Item]:
        """Those that may be about the same thing in any words: near it, with hardly any nearer to them."""
        return [
            other
            for other in self.nearest(memory, among, RELATED)
            if any(each.id == memory.id for each in self.nearest(other, MUTUAL))
        ]

    def nearest(self, memory: Item, most: int, least: float = LOOSELY_RELATED) -> list[Item]:
        return [other for other, cosine in self._near(memory)[:most] if cosine >= least]

    def said_after(self, memory: Item, least: float) -> list[tuple[Item, float]]:
        """With their cosines, in no order."""
        pairs = zip(self._memories, self._cosines(memory).tolist(), strict=True)
        return [(other, cosine) for other, cosine in pairs if cosine >= least and other.said > memory.said]

    def _cosines(self, memory: Item) -> Floats:
        cosines = np.zeros(len(self._memories), np.float32)
        if (row := self._row_of.get(memory.id)) is not None:
            np.einsum("ij,j", self._vectors, self._vectors[row], out=cosines)
            cosines[row] = 0
        return cosines

    def _near(self, memory: Item) -> list[tuple[Item, float]]:
        """With their cosines, the nearest first."""
        if memory.id not in self._nearest:
            cosines = self._cosines(memory)
            rows = np.argsort(-cosines)[:MOST_COMPARED]
            pairs = zip(rows.tolist(), cosines[rows].tolist(), strict=True)
            self._nearest[memory.id] = [
                (self._memories[at], cosine) for at, cosine in pairs if cosine >= LOOSELY_RELATED
            ]
        return self._nearest[memory.id]


def _order(memory: Item) -> tuple[str, str]:
    return memory.said, memory.id
