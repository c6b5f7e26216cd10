"""Joins what a query's keywords and its meaning say of each function."""

import math
import re
from collections.abc import Mapping, Sequence

from hosting.text import first_sentence, one_line
from stubs.functions import Function
from stubs.search.index import Index
from stubs.search.vocabulary import terms
from stubs.words import words

Closeness = Mapping[str, Mapping[Function, float]]
"""For a query and each of its steps, how near each function is in meaning: about 0 if unrelated, and at most 1."""

_MAX_QUERY_CHARS = 1_000
_MAX_STEPS = 4
_BETWEEN_STEPS = re.compile(r"[.?!;,:]\s+|\s(?:and|then)\s|\n|[。？！；，]", re.IGNORECASE)

# Keywords count more than in proportion: a stray shared word says little, and most of a query says much.
_KEYWORD_WEIGHT = 0.07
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


def ranked(
    index: Index, functions: Sequence[Function], query: str, closeness: Closeness
) -> list[tuple[Function, float]]:
    """Those of the functions that match, best first. With no closeness, keywords alone decide."""
    whole, *steps = (_scores(index.scores(part), closeness.get(part, {}), functions) for part in parts_of(query))
    order = sorted(whole, key=whole.__getitem__, reverse=True)
    if not order:
        return []
    best = whole[order[0]]
    first = {order[0]: best}
    for step in filter(None, steps):
        mixed = {f: (1 - _STEP_CONTEXT) * score + _STEP_CONTEXT * whole.get(f, 0) for f, score in step.items()}
        chosen = max(mixed, key=mixed.__getitem__)
        if mixed[chosen] >= _STEP_SCORE * best:
            first[chosen] = best
    return [*first.items(), *((function, whole[function]) for function in order if function not in first)]


def _scores(
    keywords: Mapping[Function, float], closeness: Mapping[Function, float], functions: Sequence[Function]
) -> dict[Function, float]:
    scores = {}
    for function in functions:
        near, shared = closeness.get(function, 0), keywords.get(function, 0)
        if shared or near >= _RELATED:
            score = max(near, 0) + _KEYWORD_WEIGHT * shared**_KEYWORD_POWER
            scores[function] = score * _DEPRECATED if function.deprecated else score
    by_chance = _RELATED + _CHANCE * math.log(len(functions) or 1)
    return scores if any(f in keywords or closeness[f] >= by_chance for f in scores) else {}
