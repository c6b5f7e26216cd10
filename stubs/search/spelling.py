"""Reads words that are mistyped, cut short or run together."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice

from rapidfuzz import process
from rapidfuzz.distance import OSA

from stubs.search.vocabulary import everyday_words, related
from stubs.words import stem, words


class Spelling:
    def __init__(self, texts: Iterable[str], holders: Mapping[str, Collection[int]]) -> None:
        """`holders` gives the functions that use each term of the texts."""
        self._holders = holders
        # People seldom mistype a first letter, while many unrelated words differ by it alone.
        self._by_initial: dict[str, list[str]] = defaultdict(list)
        distinct = {part for text in texts for part in text.split()}
        for word in sorted(everyday_words().union(*map(words, distinct))):
            self._by_initial[word[0]].append(word)

    def corrected(self, word: str) -> list[str]:
        """The nearest known word, or else the two that it is made of, or else the word as it is."""
        if self._knows(word):
            return [word]
        known = self._by_initial.get(word[0], [])
        near = process.extract(word, known, scorer=OSA.distance, score_cutoff=1 if len(word) < 8 else 2)
        if len(word) <= 4:
            # Most short words are a letter away from some other, so only swapped and dropped letters count.
            near = [match for match in near if set(word) <= set(match[0]) and len(match[0]) >= len(word) > 2]
        near.sort(key=lambda match: (match[1], -len(self._holders.get(stem(match[0]), ()))))
        return [near[0][0]] if near else parts(word, self._knows) or [word]

    def completions(self, term: str) -> list[str]:
        """A few terms that begin with this one."""
        longer = (stem(word) for word in self._by_initial.get(term[0], ()) if word.startswith(term))
        return list(islice(longer, 3)) if len(term) > 3 else []

    def _knows(self, word: str) -> bool:
        return stem(word) in self._holders or stem(word) in related() or word in everyday_words()


def parts(word: str, knows: Callable[[str], bool]) -> list[str]:
    """The two known words that are run together in this one, if there are such. To "unpin" is to remove a pin."""
    if word.startswith("un") and knows(word[2:]):
        return ["remove", word[2:]]
    cuts = ([word[:cut], word[cut:]] for cut in range(3, min(len(word) - 2, 16)))
    return next((pair for pair in cuts if all(map(knows, pair))), [])
