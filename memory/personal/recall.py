"""Gathers the memories that a briefing may hold, and ranks them by more than their own match with the prompt."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from memory.personal.account_rows import AccountRows, space_of
from memory.personal.briefing import Briefing
from memory.personal.changes import BEST_MATCHES, FOLLOWED_UP, Ranked
from memory.personal.items import IMPORTED, Item
from memory.personal.relations import Relations
from memory.search import likeness
from memory.search.arrays import Floats
from memory.search.index import Hit, Results
from memory.search.results import Meaning

# The best matches keep their places, and lift what resembles them: a fact's sequel seldom has the prompt's words.
LEADERS = 3
RESEMBLANCE = 0.25
# What was dictated just before or after a good match is often the rest of it, if it is on the same subject.
SITTING_S = 600
SITTING_SEEDS = 5
# How much of the gap to that match is closed, one place from it and two, for each unit of their cosine.
PULLS = (1.2, 0.85)
STRONGEST_PULL = 0.8
MOST_VECTORS = 500
# So many memories are fetched from by the opening words of the best matches, and by the meaning of each.
NEAR_IN_WORDS = 20
NEAR_IN_MEANING = 30
OPENING_CHARS = 80
# With embeddings, any text scores something. This is what unrelated text gets.
UNRELATED = 0.05


def leads(rows: AccountRows, found: Results) -> tuple[str, list[Meaning]]:
    """The words and meanings of the best matches. What changed a fact may have nothing in common with the prompt."""
    ids = [hit.id for hit in found.hits[:FOLLOWED_UP]]
    openings = " ".join(memory.text[:OPENING_CHARS] for memory in rows.memories(ids[:BEST_MATCHES]).values())
    if not found.meaning:
        return openings, []
    vectors = likeness.by_meaning(rows.connection, space_of(rows.account), ids, found.meaning)
    return openings, [Meaning(found.meaning.model, vector) for vector in vectors if vector.any()]


def fill(
    briefing: Briefing, rows: AccountRows, found: Results, by_words: Sequence[Hit], by_meaning: Sequence[str]
) -> None:
    """`found` answers the prompt, and the others are what following its `leads` found."""
    stored = rows.memories([hit.id for hit in (*found.hits, *by_words)])
    hits = {hit.id: hit for hit in found.hits if hit.id in stored}
    matches = [stored[id] for id in hits]
    beside = _said_beside(rows, matches[:SITTING_SEEDS])
    pool = _distinct(matches, list(stored.values()), [memory for _, memory, _ in beside])
    profile = rows.profile(briefing.reach // 2)
    has_enough = briefing.mode == "adaptive" and len(pool) >= briefing.reach
    recent = [] if has_enough else rows.newest(briefing.filler)

    compared = _distinct(pool, list(rows.memories(by_meaning).values()), profile, recent)[:MOST_VECTORS]
    if found.meaning:
        ids = [memory.id for memory in compared]
        vectors = likeness.by_meaning(rows.connection, space_of(rows.account), ids, found.meaning)
    else:
        vectors = likeness.by_words([memory.text for memory in compared])

    # Whatever is not a hit scores no more than the last that is.
    unmatched = min(hit.score for hit in hits.values()) if len(hits) >= briefing.reach else 0
    scores = [hits[memory.id].score if memory.id in hits else unmatched for memory in pool]
    scores[:MOST_VECTORS] = _lifted(pool[:MOST_VECTORS], scores[:MOST_VECTORS], vectors[: len(pool)], beside)
    ranked = [
        Ranked(memory, score, hits[memory.id].similarity if memory.id in hits else None)
        for memory, score in zip(pool, scores, strict=True)
    ]
    ranked[LEADERS:] = sorted(ranked[LEADERS:], key=lambda each: -each.score)
    briefing.compile(profile, ranked, recent, Relations(compared, vectors), UNRELATED if found.meaning else 0)


def _said_beside(rows: AccountRows, seeds: Sequence[Item]) -> list[tuple[Item, Item, float]]:
    """Each seed, a memory from its sitting, and the pull. Imports have links of their own, which search follows."""
    dictated = {seed.id: seed for seed in seeds if seed.source_type not in IMPORTED}
    places = rows.around(list(dictated))
    found = rows.memories([id for _, id, _ in places])
    return [
        (dictated[seed], found[id], PULLS[distance - 1])
        for seed, id, distance in places
        if id in found
        and found[id].source_type not in IMPORTED
        and _seconds_apart(dictated[seed], found[id]) < SITTING_S
    ]


def _lifted(
    pool: Sequence[Item], scores: Sequence[float], vectors: Floats, beside: Sequence[tuple[Item, Item, float]]
) -> list[float]:
    lifted = np.array(scores)
    row_of = {memory.id: row for row, memory in enumerate(pool)}
    for seed, memory, pull in beside:
        if (row := row_of.get(memory.id)) is not None:
            share = min(pull * float(vectors[row] @ vectors[row_of[seed.id]]), STRONGEST_PULL)
            lifted[row] = max(lifted[row], scores[row] + share * (scores[row_of[seed.id]] - scores[row]))
    if len(pool) > LEADERS:
        # What all of them share, such as being about one person, is no resemblance.
        distinctive = likeness.unit_rows(vectors - vectors.mean(axis=0))
        lifted[LEADERS:] += RESEMBLANCE * np.einsum("ij,j", distinctive[LEADERS:], distinctive[:LEADERS].mean(axis=0))
    return list(lifted.tolist())


def _seconds_apart(memory: Item, other: Item) -> float:
    return abs((datetime.fromisoformat(memory.created_at) - datetime.fromisoformat(other.created_at)).total_seconds())


def _distinct(*groups: Sequence[Item]) -> list[Item]:
    return list({memory.id: memory for group in groups for memory in group}.values())
