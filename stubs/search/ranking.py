"""Joins what a query's keywords and its meaning say of each function."""

import math
import re
from collections.abc import Mapping, Sequence, Set
from operator import itemgetter

from hosting.text import first_sentence, one_line
from stubs.functions import Function
from stubs.search.index import Index
from stubs.search.vocabulary import terms
from stubs.words import words

Closeness = Mapping[str, Sequence[float]]
"""For a query and each of its steps, how near in meaning each function of the whole catalog is, from about 0 to 1."""

_MAX_QUERY_CHARS = 1_000
_MAX_STEPS = 4
_BETWEEN_STEPS = re.compile(r"[.?!;,:]\s+|\s(?:and|then)\s|\n|[。？！；，]", re.IGNORECASE)

# Keywords count more than in proportion: a stray shared word says little, and most of a query says much.
_KEYWORD_WEIGHT = 0.27
_KEYWORD_POWER = 1.5
_RELATED = 0.15
"""The closeness from which a function matches with no keyword."""
_CHANCE = 0.025
"""The nearest of many functions is somewhat near to any nonsense: this much more for each e times as many."""
_DEPRECATED = 0.7
_STEP_CONTEXT = 0.25
"""How much the whole query counts in choosing the function for one step."""
_STEP_SCORE = 0.65
"""A step's best function joins the first matches if it scores this share of the whole query's best."""


def parts_of(query: str) -> list[str]:
    """The query, and then its steps if it seems to have several, as "fetch the page and save the text" does."""
    query = query.strip()[:_MAX_QUERY_CHARS]
    steps = [step for step in _BETWEEN_STEPS.split(query) if len(terms(step)) > 1]
    return [query, *steps[:_MAX_STEPS]] if len(steps) > 1 else [query]


def text_of_query(part: str) -> str:
    """What is embedded. The opening draws an everyday request toward the way that tools are described."""
    return f"Tool: {part}"


def texts_of_function(function: Function) -> tuple[str, str]:
    """What is embedded. The first says what it is for; in the second, details would drown that."""
    name = " ".join(words(f"{function.namespace} {function.tool[:200]}"))
    headline = f"{name}: {first_sentence(function.prose, 200)}"
    return headline, one_line(function.prose, 400) or headline


def ranked(index: Index, allowed: Set[Function], query: str, closeness: Closeness) -> list[tuple[Function, float]]:
    """Those of the allowed functions that match, best first. With no closeness, keywords alone decide."""
    whole, *steps = (_scores(index, part, closeness.get(part), allowed) for part in parts_of(query))
    order = sorted(whole.items(), key=itemgetter(1), reverse=True)
    if not order:
        return []
    first = dict(order[:1])
    best = order[0][1]
    for step in filter(None, steps):
        mixed = {f: (1 - _STEP_CONTEXT) * score + _STEP_CONTEXT * whole.get(f, 0) for f, score in step.items()}
        chosen = max(mixed, key=mixed.__getitem__)
        if mixed[chosen] >= _STEP_SCORE * best:
            first[chosen] = best
    return [*first.items(), *(match for match in order if match[0] not in first)]


def _scores(
    index: Index, part: str, closeness: Sequence[float] | None, allowed: Set[Function]
) -> dict[Function, float]:
    functions, keywords = index.functions, index.scores(part)
    closeness = closeness or [0.0] * len(functions)
    totals = {number: near for number, near in enumerate(closeness) if near >= _RELATED}
    for number, shared in keywords.items():
        near = closeness[number]
        totals[number] = (near if near > 0 else 0) + _KEYWORD_WEIGHT * shared**_KEYWORD_POWER
    for number in index.deprecated & totals.keys():
        totals[number] *= _DEPRECATED
    numbers = [number for number in sorted(totals) if functions[number] in allowed]
    by_chance = _RELATED + _CHANCE * math.log(len(allowed) or 1)
    if not any(number in keywords or closeness[number] >= by_chance for number in numbers):
        return {}
    return {functions[number]: totals[number] for number in numbers}
