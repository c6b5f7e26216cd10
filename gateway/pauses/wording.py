"""Waiting calls as plain text, for a terminal or a client's dialog."""

from collections.abc import Iterator

from gateway.pauses.asking import Pause, WaitingCall
from gateway.pauses.layout import Argument, Room, is_plain_line, laid_out
from hosting.legible import spelt_out, visible
from hosting.text import counted

# A call shows as many values as a value shows lines.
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
            yield _not_shown(counted(sum(map(len, hidden)), "more value"), whole)
    if call.about:
        about = Argument.about(call.about)
        yield from [f"{about.name}: {visible(about.text)}"] if about.is_short else _argument(about, room, whole)


def _argument(argument: Argument, room: Room, whole: str) -> Iterator[str]:
    name = visible(argument.name)
    if argument.is_short:
        yield f"{name}: {visible(argument.text)}" if argument.is_json else f'{name}: "{visible(argument.text)}"'
        return
    yield f"{name}: ({argument.extent})"
    fold = argument.folded(room)
    for line in fold.shown:
        yield from (f"{line.sign or '│'} {part}" for part in spelt_out(line.text).split("\n"))
    if fold.hidden:
        yield _not_shown(fold.summary, whole)


def _not_shown(what: str, whole: str) -> str:
    return f"… NOT SHOWN: {what}. See all with `{whole}`"
