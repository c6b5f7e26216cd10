"""Chooses the few whole lines of a chunk that a hit shows."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from memory.search.terms import document_terms


class Excerpt(NamedTuple):
    text: str
    first: int
    """The index of its first line among the chunk's."""
    last: int
    best_line: str


def excerpt_of(text: str, terms: Collection[str], defined: str | None, room: int) -> Excerpt:
    """The line that defines `defined`, or else has most of the query's `terms`, with as many around it as fit."""
    lines = text.split("\n")
    held = [set(document_terms(line)).intersection(terms) for line in lines]
    lines_with = Counter(term for found in held for term in found)
    weights = [sum(lines_with[term] ** -0.5 for term in found) for found in held]
    written = [number for number, line in enumerate(lines) if line.strip()] or [0]
    best = max(written, key=weights.__getitem__)
    if defined:
        definition = re.compile(rf"(?<![\w@.]){re.escape(defined)}(?!\w)|\.{re.escape(defined)}(?!\w)")
        best = next((number for number in written if definition.search(lines[number])), best)
    first = last = best
    room -= len(lines[best])
    while last < written[-1] and (room := room - len(lines[last + 1]) - 1) >= 0:
        last += 1
    while first > written[0] and (room := room - len(lines[first - 1]) - 1) >= 0:
        first -= 1
    shown = [number for number in written if first <= number <= last]
    return Excerpt("\n".join(lines[shown[0] : shown[-1] + 1]), shown[0], shown[-1], lines[best].strip())
