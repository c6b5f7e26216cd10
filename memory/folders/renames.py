"""Recognises a missing file under another path, by its text, as git does."""

import heapq
import itertools
import os
import re
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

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
    from rapidfuzz.distance import Postfix, Prefix

    holders = defaultdict(list)
    for number, old in enumerate(missing):
        for sample in _samples(old.sketch):
            holders[sample].append(number)
    moves = []
    for new in arrived:
        shared = Counter(number for sample in _samples(new.sketch) for number in holders.get(sample, ()))
        for number, count in shared.items():
            old = missing[number]
            likeness = 4 * count / max(len(old.sketch), len(new.sketch))
            if likeness >= ALIKE and _could_be_moved(old, new):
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
