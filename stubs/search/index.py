"""Scores functions by a query's keywords: BM25 over weighted fields, with related words and near spellings."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise

import numpy as np
from numpy.typing import NDArray

from hosting.text import first_sentence
from stubs.functions import Function
from stubs.search.spelling import Spelling, parts
from stubs.search.vocabulary import Intent, intent_of, query_terms, related, terms, with_kinds_for_values
from stubs.words import stem, words

Scores = NDArray[np.float64]
"""One for each function, in the index's order."""
_Holders = dict[str, NDArray[np.intp]]
"""For each term, the numbers of the functions that have it."""

_MAX_QUERY_TERMS = 24
_MAX_FIELD_CHARS = 2_000
_FIELD_WEIGHTS = (3.0, 1.0, 2.0, 0.5, 0.9, 0.4)
"""In the order that `_fields` gives them."""
_SATURATION = 1.5
_LENGTH_EFFECT = 0.5
_MISSPELT = 0.8
_CUT_SHORT = 0.7
_SECOND_WORD = 0.6
"""What it adds when a function has a second word for the same idea."""
_PHRASE = 0.2

# Factors on a function's score.
_NAME_COVERED = 1.4
"""When its name holds nothing that the query did not ask for."""
_SERVER_NAMED = 1.4
_ONLY_READS = {Intent.READ: 1.3, None: 1.15, Intent.CHANGE: 0.7}
"""By what the query sets out to do. One that only names a thing mostly wants to see it."""
_DELETES_UNASKED = 0.7

_DELETING = frozenset(terms("delete remove"))


class Index:
    """The words of all functions, built once and then only read."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self.functions = functions
        self.deprecated = np.array([function.deprecated for function in functions], bool)
        servers = {function.namespace: set(terms(function.namespace)) for function in functions}
        names = [set(terms(function.tool)) - servers[function.namespace] for function in functions]
        self._in_server = _holders(servers[function.namespace] for function in functions)
        self._in_name = _holders(names)
        self._name_lengths = np.array([len(name) or 1 for name in names])
        self._reads = np.array([f.read_only or intent_of(words(f.tool)) is Intent.READ for f in functions], bool)
        self._deletes = np.array([not _DELETING.isdisjoint(name) for name in names], bool)
        fields = [[terms(text[:_MAX_FIELD_CHARS]) for text in _fields(function)] for function in functions]
        prose = {term for row in fields for term in row[3]}
        used = prose.union(*names)
        for function, row in zip(functions, fields, strict=True):
            for word in words(function.tool):
                if stem(word) not in prose or word.startswith("un"):
                    row[0] += map(stem, parts(word, lambda part: stem(part) in used))
        usual = [sum(map(len, column)) / len(column) or 1 for column in zip(*fields, strict=True)]
        strengths: dict[str, list[float]] = defaultdict(list)
        self._phrases: dict[tuple[str, str], list[int]] = defaultdict(list)
        for number, row in enumerate(fields):
            counts: dict[str, float] = defaultdict(float)
            for field, weight, length in zip(row, _FIELD_WEIGHTS, usual, strict=True):
                share = weight / (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(field) / length)
                for term, count in Counter(field).items():
                    counts[term] += share * math.sqrt(count)
            for pair in {pair for field in row for pair in pairwise(field)}:
                self._phrases[pair].append(number)
            for term, total in counts.items():
                strengths[term].append(total / (total + _SATURATION))
        self._postings = _holders(set().union(*row) for row in fields)
        self._strengths = {term: np.array(found) for term, found in strengths.items()}
        texts = (f"{function.qualified} {function.description[:_MAX_FIELD_CHARS]}" for function in functions)
        self._spelling = Spelling(texts, self._postings)

    def scores(self, query: str, *, has_steps: bool = False) -> Scores:
        """Zero where nothing matches. Divided by the query's length, as a long one matches more by chance."""
        written, intent = self._understand(query)
        scores = np.zeros(len(self.functions))
        asked: dict[str, float] = defaultdict(float)
        for place, (term, share) in enumerate(written.items()):
            best = np.zeros_like(scores)
            is_state = place > 0 and term == "open"  # in "list open issues", it does not mean to read
            for reading, trust in [(term, 1.0)] if is_state else self._readings(term):
                asked[reading] = max(trust, asked[reading])
                if (numbers := self._postings.get(reading)) is not None:
                    old, new = best[numbers], trust * self._strengths[reading]
                    high = np.maximum(old, new)
                    best[numbers] = high + _SECOND_WORD * np.minimum(old, new) * (1 - high)
            # A word is as telling as the idea behind it is rare, whichever word a function uses for that idea.
            scores += share * self._rarity(best.sum()) * best
        for pair in pairwise(written):
            if holders := self._phrases.get(pair):
                scores[holders] += _PHRASE * self._rarity(len(holders))
        scores *= 1 + (_NAME_COVERED - 1) * self._sums(self._in_name, asked) / self._name_lengths
        scores[self._sums(self._in_server, written) > 0] *= _SERVER_NAMED
        if not has_steps:  # each step has a verb of its own
            scores[self._reads] *= _ONLY_READS[intent]
        if _DELETING.isdisjoint(asked):
            scores[self._deletes] *= _DELETES_UNASKED
        return scores / max(1, len(set(terms(query[:_MAX_FIELD_CHARS]))))

    def _sums(self, holders: _Holders, weights: Mapping[str, float]) -> Scores:
        """For each function, the weights of the terms that it holds."""
        sums = np.zeros(len(self.functions))
        for term, weight in weights.items():
            if term in holders:
                sums[holders[term]] += weight
        return sums

    def _rarity(self, holders: float) -> float:
        return math.log(1 + len(self.functions) / (1 + holders))

    def _understand(self, query: str) -> tuple[dict[str, float], Intent | None]:
        """The query's terms, each with its share of a word, and what it sets out to do."""
        typed = words(with_kinds_for_values(query[:_MAX_FIELD_CHARS]))[: 2 * _MAX_QUERY_TERMS]
        spelt = [meant for word in typed for meant in self._spelling.corrected(word)]
        written = dict(islice(query_terms(spelt, self._phrases).items(), _MAX_QUERY_TERMS))
        for term in written.keys() & map(stem, set(spelt) - set(typed)):
            written[term] *= _MISSPELT
        return written, intent_of(spelt)

    def _readings(self, term: str) -> Iterator[tuple[str, float]]:
        """What a term of the query may stand for, and how far to trust each."""
        meant = [(term, 1.0)]
        if term not in self._postings and term not in related():
            meant = [(whole, _CUT_SHORT) for whole in self._spelling.completions(term)]
        for reading, trust in meant:
            yield reading, trust
            yield from ((other, trust * nearness) for other, nearness in related().get(reading, {}).items())


def _holders(terms_of_each: Iterable[set[str]]) -> _Holders:
    found: dict[str, list[int]] = defaultdict(list)
    for number, held in enumerate(terms_of_each):
        for term in held:
            found[term].append(number)
    return {term: np.array(numbers) for term, numbers in found.items()}


def _fields(function: Function) -> tuple[str, ...]:
    """Name, namespace, first sentence, description, arguments' names and choices, arguments' descriptions."""
    arguments = [item for node in function.arguments.schema.applied() for item in node.get("properties", {}).items()]
    choices = (option for _, node in arguments for option in node.get("enum", ())[:30] if isinstance(option, str))
    return (
        function.tool,
        f"{function.namespace} {function.namespace.lower()}",
        first_sentence(function.prose, 200),
        function.description,
        " ".join([*(key for key, _ in arguments), *choices]),
        " ".join(node.get("description", "")[:300] for _, node in arguments),
    )
