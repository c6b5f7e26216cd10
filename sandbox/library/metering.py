"""Work is done in pieces, so that a run's limits can stop it."""

from collections.abc import Callable, Iterator

PIECE_BYTES = 2**18

Meter = Callable[[int], None]
"""Told how many bytes the answer has so far. Raises if the run has no memory for them, or no time left."""


def pieces(data: bytes, meter: Meter, overlap: int = 0) -> Iterator[bytes]:
    for start in range(0, len(data), PIECE_BYTES):
        meter(0)
        yield data[start : start + PIECE_BYTES + overlap]
