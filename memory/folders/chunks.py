"""Cuts a file into chunks of whole lines, and notes the names that each defines."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from hosting.toolset import Json
from memory.folders.definitions import definitions
from memory.folders.patterns import DOCUMENTS
from memory.search.documents import chunk

_CUT_WORD = re.compile(r"\S*\s+")
_HEADING = re.compile(r"#{1,6} |.+\n(?:={3,}|-{3,}|~{3,})$", re.MULTILINE)


def chunks_of_text(text: str, language: str, size: int, overlap: int) -> list[Json]:
    """The properties of each chunk. Its `text` is `text[start_offset:end_offset]`."""
    line_starts = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
    defined = dict(definitions(text, language))
    offsets = list(defined)
    chunks: list[Json] = []
    for start, end in _spans(text, line_starts, size, overlap):
        if not text[start:end].strip():
            continue
        properties: Json = {"text": text[start:end], "chunk_index": len(chunks)}
        properties |= {"start_offset": start, "end_offset": end}
        if language not in DOCUMENTS:  # whose lines no editor shows
            properties |= {
                "start_line": bisect_right(line_starts, start),
                "end_line": bisect_right(line_starts, end - 1),
            }
        if within := offsets[bisect_right(offsets, start - 1) : bisect_right(offsets, end - 1)]:
            properties["defines"] = list(dict.fromkeys(defined[offset] for offset in within))
        chunks.append(properties)
    return chunks


def _spans(text: str, line_starts: list[int], size: int, overlap: int) -> Iterator[tuple[int, int]]:
    """Only a line that is longer than a chunk is cut, and only its pieces overlap."""
    line = 0
    while (start := line_starts[line]) < len(text):
        if len(text) - start <= size:
            yield start, len(text)
            return
        fitting = bisect_right(line_starts, start + size) - 1
        if fitting == line:
            line += 1
            for piece in chunk(text[start : line_starts[line]], size, overlap):
                cut_word = piece.start and _CUT_WORD.match(text, start + piece.start, start + piece.start + overlap)
                yield cut_word.end() if cut_word else start + piece.start, start + piece.end
        else:
            earliest = min(bisect_right(line_starts, start + size // 3), fitting)
            line = max(range(fitting, earliest - 1, -1), key=lambda n: _as_a_beginning(text, line_starts, n))
            yield start, line_starts[line]


def _as_a_beginning(text: str, line_starts: list[int], line: int) -> tuple[bool, bool, int]:
    """Higher for a better first line of a chunk: one after a blank line, a heading, one that is indented less."""
    before, own = (text[line_starts[n] : line_starts[n + 1]] for n in (line - 1, line))
    if not before.isspace() or own.isspace():
        return False, False, 0
    return True, bool(_HEADING.match(text, line_starts[line])), len(own.lstrip()) - len(own)
