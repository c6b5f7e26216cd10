"""Puts replacements into text, and into JSON so that it stays valid."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hosting.credentials.marker import MARKER

_NUMBER_BYTES = frozenset(b"0123456789+-.eE")
_NUMBER = re.compile(rb"-?[0-9][0-9+.eE-]*")


class Edit(NamedTuple):
    start: int
    end: int
    replacement: bytes


def splice(data: bytes, edits: Iterable[Edit]) -> bytes:
    """The edits come in order of their starts. Those that overlap become one."""
    pieces: list[bytes] = []
    done = 0
    for start, end, replacement in edits:
        if start >= done:
            pieces += (data[done:start], replacement)
        done = max(done, end)
    return b"".join([*pieces, data[done:]])


def splice_json(data: bytes, edits: Sequence[Edit]) -> bytes:
    return splice(data, _within_values(data, edits))


def _within_values(data: bytes, edits: Sequence[Edit]) -> Iterator[Edit]:
    # In this copy every backslash starts an escape, and every quote opens or closes a string.
    outline = data.replace(b"\\\\", b"\\_").replace(b'\\"', b"\\_")
    counted = quotes = 0
    for start, end, replacement in edits:
        quotes += outline.count(b'"', counted, start)
        counted = start
        in_string = quotes % 2 == 1
        for piece in outline[start:end].split(b'"'):
            stop = start + len(piece)
            if piece and in_string:
                yield Edit(_escape_around(outline, start)[0], _escape_around(outline, stop)[1], replacement)
            elif piece:
                yield from _numbers_as_markers(outline, start, stop)
            start, in_string = stop + 1, not in_string


def _escape_around(outline: bytes, position: int) -> tuple[int, int]:
    """The extent of the escape that a cut at `position` would break, if there is one."""
    start = outline.rfind(b"\\", max(position - 5, 0), position)
    end = start + (6 if outline[start + 1 : start + 2] == b"u" else 2)
    return (start, end) if start >= 0 and end > position else (position, position)


def _numbers_as_markers(outline: bytes, start: int, end: int) -> Iterator[Edit]:
    while start and outline[start - 1] in _NUMBER_BYTES:
        start -= 1
    while end < len(outline) and outline[end] in _NUMBER_BYTES:
        end += 1
    for number in _NUMBER.finditer(outline, start, end):
        yield Edit(*number.span(), f'"{MARKER}"'.encode())
