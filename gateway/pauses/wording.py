"""Waiting calls as plain text, for a terminal or a client's dialog."""

from collections.abc import Iterator
from typing import NamedTuple

from gateway.pauses.asking import Pause, WaitingCall
from gateway.pauses.layout import Argument, is_plain_line, laid_out
from hosting.legible import spelt_out, visible


class Room(NamedTuple):
    """How much is shown of each value. A call shows as many values as a value shows lines."""

    lines: int
    chars: int


ON_A_TERMINAL = Room(120, 12_000)
WHOLE = Room(2**62, 2**62)


def calls_in_words(pause: Pause, room: Room) -> str:
    """Several calls are numbered. Each line of a value begins with a bar or a sign, so none can pass for a call."""
    lines, whole = [], f"codeweir approvals show {pause.id}"
    for position, call in enumerate(pause.calls, 1):
        heading, *rest = _call(call, room, whole)
        lines += [f"{position}. {heading}" if pause.calls[1:] else heading, *(f"   {line}" for line in rest)]
    return "\n".join(lines)


def _call(call: WaitingCall, room: Room, whole: str) -> Iterator[str]:
    rows = laid_out(call.arguments)
    if all(len(row) == 1 for row in rows) and is_plain_line(json := call.arguments.decode()):
        yield f"{call.function}({visible(json)})"
    else:
        yield call.function
        for row in rows[: room.lines]:
            for argument in row:
                yield from _argument(argument, room, whole)
        if hidden := rows[room.lines :]:
            yield f"… {sum(map(len, hidden)):,} more values are NOT SHOWN. See them with `{whole}`"
    if call.about:
        about = Argument("This is about", call.about)
        yield from [f"{about.name}: {visible(about.text)}"] if about.is_short else _argument(about, room, whole)


def _argument(argument: Argument, room: Room, whole: str) -> Iterator[str]:
    name = visible(argument.name)
    if argument.is_short:
        yield f"{name}: {visible(argument.text)}" if argument.is_json else f'{name}: "{visible(argument.text)}"'
        return
    yield f"{name}: ({argument.extent})"
    lines, chars_left, lines_left = argument.lines if argument.text else [], room.chars, room.lines
    for index, line in enumerate(lines):
        if not (chars_left and lines_left):
            hidden = "\n".join(lines[index:]).count("\n") + 1
            yield f"… {hidden:,} more line{'s are' if hidden > 1 else ' is'} NOT SHOWN. See all with `{whole}`"
            return
        bar = argument.sign if index in argument.changed else "│"
        yield from (f"{bar} {part}" for part in spelt_out(line[:chars_left]).split("\n"))
        if len(line) > chars_left:
            yield f"… {len(line) - chars_left:,} more characters of that line are NOT SHOWN. See all with `{whole}`"
        chars_left, lines_left = max(chars_left - len(line), 0), lines_left - 1
