"""Recognises a missing file under another path, by its text, as git does."""

import heapq
import itertools
import os
import re
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from memory.folders.origins import Origin

SKETCH_SIZE = 64
# The share of its text that a file must keep.
ALIKE = 0.6
# How far apart the two halves of a move may be seen, as when a file is copied and then deleted.
MOVE_S = 60


def sketch_of(texts: Iterable[str]) -> bytes:
    """The smallest hashes of its pairs of words. Two texts share about as much of these as of their words."""
    words = ["", *(word for text in texts for word in re.findall(r"\w+", text)), ""]
    hashes = {zlib.crc32(f"{one} {next}".encode()) for one, next in itertools.pairwise(words)}
    smallest = heapq.nsmallest(SKETCH_SIZE, hashes)
    return struct.pack(f"<{len(smallest)}I", *smallest)


def likely_moves(missing: Sequence[Origin], arrived: Sequence[Origin]) -> list[tuple[Origin, Origin]]:
    """Pairs of a missing file and a new one that may be the same, likeliest first."""
    return [(old, new) for old, new in _alike(missing, arrived) if _could_be_moved(old, new)]


def are_alike(one: bytes, other: bytes) -> bool:
    return 4 * len(set(_samples(one)).intersection(_samples(other))) >= ALIKE * max(len(one), len(other))


def displaced(before: Mapping[str, Origin], sketches: Mapping[str, bytes]) -> dict[str, Origin]:
    """For paths that were read together: those that now have the text of another, whose place a third text has taken.

    So it is when two files swap their names, or one is renamed and a new one is made in its place.
    """
    left = {
        path: old for path, old in before.items() if not old.missing_at and not are_alike(old.sketch, sketches[path])
    }
    places = [Origin("", path, sketch=sketches[path]) for path in sketches if path in left or path not in before]
    moves: dict[str, Origin] = {}
    for old, new in _alike(list(left.values()), places):
        if new.path not in moves and old not in moves.values() and old.sketch != sketch_of([]):
            moves[new.path] = old
    # A file that was only overwritten keeps its node.
    while taken := moves.keys() & (before.keys() - {old.path for old in moves.values()}):
        moves = {path: old for path, old in moves.items() if path not in taken}
    return moves


def _alike(olds: Sequence[Origin], news: Sequence[Origin]) -> list[tuple[Origin, Origin]]:
    from rapidfuzz.distance import Postfix, Prefix

    holders = defaultdict(list)
    for number, old in enumerate(olds):
        for sample in _samples(old.sketch):
            holders[sample].append(number)
    moves = []
    for new in news:
        shared = Counter(number for sample in _samples(new.sketch) for number in holders.get(sample, ()))
        for number, count in shared.items():
            old = olds[number]
            likeness = 4 * count / max(len(old.sketch), len(new.sketch))
            if likeness >= ALIKE:
                nearness = Postfix.similarity(old.path, new.path), Prefix.similarity(old.path, new.path)
                moves.append(((likeness, nearness), old, new))
    return [(old, new) for _, old, new in sorted(moves, key=lambda move: move[0], reverse=True)]


def _could_be_moved(old: Origin, new: Origin) -> bool:
    """A file that was there all along is a copy, and one made much later from the same template is another."""
    delay = new.arrived_at - (old.missing_at or 0)
    is_same_text = old.sketch == new.sketch != sketch_of([])
    if delay < 0:
        return is_same_text and delay > -MOVE_S and new.arrived_at > old.arrived_at
    return is_same_text or delay < MOVE_S or os.path.basename(old.path) == os.path.basename(new.path)


def _samples(sketch: bytes) -> Iterator[tuple[int]]:
    return struct.iter_unpack("<I", sketch)
