"""Joins what a query's keywords and its meaning say of each function."""

import math
import re
from collections.abc import Mapping, Set

import numpy as np
from numpy.typing import NDArray

from hosting.embedding.arrays import Floats
from hosting.text import first_sentence, one_line
from stubs.functions import Function
from stubs.search.index import Index, Scores
from stubs.search.vocabulary import terms, with_kinds_for_values
from stubs.words import words

Closeness = Mapping[str, Floats]
"""For a query and each of its steps, how near in meaning each function of the whole catalog is, from about 0 to 1."""

_MAX_QUERY_CHARS = 1_000
_MAX_STEPS = 6
_BETWEEN_STEPS = re.compile(
    r"(?:[.?!;,:]\s|\s(?:and|then)\s|[\n。？！；，])\s*(?:(?:and|then|also|finally)\s+)*", re.IGNORECASE
)

# Keywords count more than in proportion: a stray shared word says little, and most of a query says much.
_KEYWORD_WEIGHT = 0.27
_KEYWORD_POWER = 1.5
_RELATED = 0.15
"""The closeness from which a function matches with no keyword."""
_CHANCE = 0.2
_CHANCE_GROWTH = 0.025
"""Some function is this near to any nonsense, and that much nearer for each e times as many functions."""
_DEPRECATED = 0.7
_STEP_CONTEXT = 0.25
"""How much the whole query counts in choosing the function for one step."""
_VOTE_POWER = 5
"""The higher, the more of a step's vote goes to its best function."""
_ABSTAINS = 0.35
"""A step whose best function scores this casts half a vote, so a mere remark counts for little."""


def parts_of(query: str) -> list[str]:
    """The query, and then its steps if it seems to have several, as "fetch the page and save the text" does."""
    query = query.strip()[:_MAX_QUERY_CHARS]
    steps = [step for step in _BETWEEN_STEPS.split(query) if len(terms(step)) > 1]
    return [query, *steps[:_MAX_STEPS]] if len(steps) > 1 else [query]


def text_of_query(part: str) -> str:
    """What is embedded. The opening draws an everyday request toward the way that tools are described."""
    return f"Tool: {with_kinds_for_values(part)}"


def texts_of_function(function: Function) -> tuple[str, str, str]:
    """What is embedded: its name, what it is for, and its details, which in one text would drown the rest."""
    name = " ".join(words(function.tool[:200]))
    headline = f"{' '.join(words(function.namespace))} {name}: {first_sentence(function.prose, 200)}"
    return name or headline, headline, one_line(function.prose, 400) or headline


def ranked(index: Index, allowed: Set[Function], query: str, closeness: Closeness) -> list[tuple[Function, float]]:
    """Those of the allowed functions that match, best first. With no closeness, keywords alone decide."""
    is_allowed = np.fromiter(map(allowed.__contains__, index.functions), bool)
    whole, *parts = parts_of(query)
    scores = _joined(index, index.scores(whole, has_steps=bool(parts)), closeness.get(whole), is_allowed)
    steps = [_joined(index, index.scores(part), closeness.get(part), is_allowed) for part in parts]
    if not scores.any():
        return []
    merits = scores
    if steps := [step for step in steps if step.any()]:
        merits, scores = _over_steps(scores, steps)
    order = np.argsort(-merits, kind="stable")[: np.count_nonzero(merits)]
    return list(zip(map(index.functions.__getitem__, order.tolist()), scores[order].tolist(), strict=True))


def _over_steps(whole: Scores, steps: list[Scores]) -> tuple[Scores, Scores]:
    """Each function's votes, and its score for the part that it fits best. The whole query's best stays first.

    The query and each step share out one vote. So a clear step gets its function, and an unclear one its likeliest few.
    """
    parts = np.array([whole, *((1 - _STEP_CONTEXT) * step + _STEP_CONTEXT * whole for step in steps)])
    ballots = parts**_VOTE_POWER
    totals = ballots.sum(axis=1, keepdims=True)
    totals[1:] += min(_ABSTAINS, whole.max()) ** _VOTE_POWER  # less, where all scores are low
    votes = (ballots / totals).sum(axis=0)
    votes[whole.argmax()] = np.inf
    # A step is short, so it scores higher than the whole, which would then seem unlikely beside it.
    levelled = parts * np.minimum(1, whole.max() / parts.max(axis=1, keepdims=True))
    return votes, levelled.max(axis=0)


def _joined(index: Index, keywords: Scores, closeness: Floats | None, is_allowed: NDArray[np.bool]) -> Scores:
    """Zero for a function that does not match."""
    keywords = keywords * is_allowed
    near = np.zeros_like(keywords) if closeness is None else np.maximum(closeness, 0) * is_allowed
    by_chance = _CHANCE + _CHANCE_GROWTH * math.log(np.count_nonzero(is_allowed) or 1)
    if not keywords.any() and not (near >= by_chance).any():
        return keywords
    totals: Scores = near * ((keywords > 0) | (near >= _RELATED)) + _KEYWORD_WEIGHT * keywords**_KEYWORD_POWER
    totals[index.deprecated] *= _DEPRECATED
    return totals
