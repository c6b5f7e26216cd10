"""Scores functions by a query's keywords: BM25 over weighted fields, with related words and near spellings."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from hosting.text import first_sentence
from stubs.functions import Function
from stubs.search.spelling import Spelling, parts
from stubs.search.vocabulary import Intent, intent_of, query_terms, query_words, related, terms
from stubs.words import stem, words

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
        self.deprecated = {number for number, function in enumerate(functions) if function.deprecated}
        self._servers = {function.namespace: set(terms(function.namespace)) for function in functions}
        self._names = [set(terms(function.tool)) - self._servers[function.namespace] for function in functions]
        self._reads = [function.read_only or intent_of(words(function.tool)) is Intent.READ for function in functions]
        self._deletes = [not _DELETING.isdisjoint(name) for name in self._names]
        fields = [[terms(text[:_MAX_FIELD_CHARS]) for text in _fields(function)] for function in functions]
        prose = {term for row in fields for term in row[3]}
        used = prose.union(*self._names)
        for function, row in zip(functions, fields, strict=True):
            for word in words(function.tool):
                if stem(word) not in prose or word.startswith("un"):
                    row[0] += map(stem, parts(word, lambda part: stem(part) in used))
        usual = [sum(map(len, column)) / len(column) or 1 for column in zip(*fields, strict=True)]
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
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
                self._postings[term][number] = total / (total + _SATURATION)
        texts = (f"{function.qualified} {function.description[:_MAX_FIELD_CHARS]}" for function in functions)
        self._spelling = Spelling(texts, self._postings)

    def scores(self, query: str) -> dict[int, float]:
        """By each matching function's number. Divided by the query's length, as a long one matches more by chance."""
        written, intent = self._understand(query)
        scores: dict[int, float] = defaultdict(float)
        asked: dict[str, float] = defaultdict(float)
        for term, share in written.items():
            best: dict[int, float] = {}
            for reading, trust in self._readings(term):
                asked[reading] = max(trust, asked[reading])
                for number, strength in self._postings.get(reading, {}).items():
                    high = trust * strength
                    if number in best:
                        if (low := best[number]) > high:
                            low, high = high, low
                        high += _SECOND_WORD * low * (1 - high)
                    best[number] = high
            # A word is as telling as the idea behind it is rare, whichever word a function uses for that idea.
            worth = share * self._rarity(sum(best.values()))
            for number, strength in best.items():
                scores[number] += worth * strength
        for pair in pairwise(written):
            holders = self._phrases.get(pair, ())
            gain = _PHRASE * self._rarity(len(holders))
            for number in holders:
                scores[number] += gain
        named = {namespace for namespace, server in self._servers.items() if not server.isdisjoint(written)}
        reading_factor, deleting = _ONLY_READS[intent], not _DELETING.isdisjoint(asked)
        asked_terms = set(asked)
        length = max(1, len(set(terms(query[:_MAX_FIELD_CHARS]))))
        for number in scores:
            name = self._names[number]
            factor = 1 / length
            if not name.isdisjoint(asked_terms):
                factor *= 1 + (_NAME_COVERED - 1) * math.fsum(map(asked.__getitem__, name & asked_terms)) / len(name)
            if named and self.functions[number].namespace in named:
                factor *= _SERVER_NAMED
            if self._reads[number]:
                factor *= reading_factor
            if self._deletes[number] and not deleting:
                factor *= _DELETES_UNASKED
            scores[number] *= factor
        return scores

    def _rarity(self, holders: float) -> float:
        return math.log(1 + len(self.functions) / (1 + holders))

    def _understand(self, query: str) -> tuple[dict[str, float], Intent | None]:
        """The query's terms, each with its share of a word, and what it sets out to do."""
        typed = query_words(query[:_MAX_FIELD_CHARS])[: 2 * _MAX_QUERY_TERMS]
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
