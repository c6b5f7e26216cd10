"""From a position in the JavaScript that runs to a line of the script as it was sent."""

from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

import msgspec

from stubs.checking.problems import quote_line

BASE64 = {digit: n for n, digit in enumerate("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")}


class LineMap(msgspec.Struct, array_like=True, omit_defaults=True):
    count: int
    """The lines of the prepared script, without the wrapper's last."""
    added: list[int]
    """Those of them that began after U+2028 or U+2029: a new line to JavaScript, and not to a reader."""
    mappings: str = ""
    """The compiler's source map, when it rewrote the script."""
    joined: list["JoinedScript"] = []
    """The saved scripts that follow it in the JavaScript."""

    def sent_line(self, line: int) -> int:
        return line - bisect_right(self.added, line)


class JoinedScript(msgspec.Struct, array_like=True):
    function: str
    first_line: int
    code: str
    line_map: str


class ScriptPlace(NamedTuple):
    label: str
    """Such as `line 3`, or `Saved.report line 3`."""
    quote: str


def script_place(line_map: str, script: str, line: int, column: int) -> ScriptPlace | None:
    """As `script_line`, but also for a position in a saved script that it calls."""
    for saved in reversed(_decode(line_map)[0].joined):
        if line >= saved.first_line:
            place = script_place(saved.line_map, saved.code, line - saved.first_line + 1, column)
            return place and place._replace(label=f"{saved.function} {place.label}")
    sent = script_line(line_map, line, column)
    return ScriptPlace(f"line {sent}", quote_line(script, sent)) if sent else None


def script_line(line_map: str, line: int, column: int) -> int | None:
    """Both are 1-based. None for a position in code that the script's author did not write."""
    lines, rows = _decode(line_map)
    if lines.mappings:
        if not 0 < line <= len(rows) or not (row := rows[line - 1]):
            return None
        line = row[max(bisect_right(row, column - 1, key=lambda segment: segment[0]) - 1, 0)][1]
    return lines.sent_line(line) if 0 < line <= lines.count else None


@lru_cache(maxsize=16)
def _decode(line_map: str) -> tuple[LineMap, list[list[tuple[int, int]]]]:
    """The map, and for each line of its output the columns at which a new line of its input begins."""
    lines = msgspec.json.decode(line_map, type=LineMap)
    rows = []
    source_line = 1
    for mappings in lines.mappings.split(";"):
        row: list[tuple[int, int]] = []
        column = 0
        for steps in map(_numbers, filter(None, mappings.split(","))):
            column += steps[0]
            if len(steps) > 2 and (steps[2] or not row):
                source_line += steps[2]
                row.append((column, source_line))
        rows.append(row)
    return lines, rows


@lru_cache(maxsize=1024)
def _numbers(segment: str) -> list[int]:
    numbers = []
    value = shift = 0
    for digit in map(BASE64.__getitem__, segment):
        value |= (digit & 31) << shift
        shift += 5
        if digit < 32:
            numbers.append(-(value >> 1) if value & 1 else value >> 1)
            value = shift = 0
    return numbers
