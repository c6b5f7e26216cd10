"""Waiting calls as plain text, for a terminal or a client's dialog."""

from collections.abc import Iterator

from gateway.pauses.asking import Pause, WaitingCall
from gateway.pauses.layout import Argument, Room, Row, is_plain_line, laid_out
from hosting.legible import has_right_to_left, spelt_out, visible
from hosting.text import counted

# A call shows as many values as a value shows lines.
ON_A_TERMINAL = Room(120, 12_000)
WHOLE = Room(2**62, 2**62)
HEADING_CHARS = 120


def calls_in_words(pause: Pause, room: Room) -> str:
    """Several calls are numbered. Each line of a value begins with a bar or a sign, so none can pass for a call."""
    lines, whole = [], command_to_show(pause)
    for position, call in enumerate(pause.calls, 1):
        heading, *rest = _call(call, room, whole)
        lines += [f"{position}. {heading}" if pause.calls[1:] else heading, *(f"   {line}" for line in rest)]
    return "\n".join(lines)


def command_to_show(pause: Pause) -> str:
    return f"codeweir approvals show {pause.id}"


def heading_of(call: WaitingCall) -> str:
    return next(_call(call, WHOLE, ""))


def _call(call: WaitingCall, room: Room, whole: str) -> Iterator[str]:
    rows = below = laid_out(call.arguments)
    if all(len(row) == 1 for row in rows) and is_plain_line(json := call.arguments.decode()):
        heading, below = f"{call.function}({visible(json)})", []
    else:
        heading, below = _with_short_values(call.function, rows)
    yield heading
    for row in below[: room.lines]:
        for argument in row:
            yield from _argument(argument, room, whole)
    if hidden := below[room.lines :]:
        yield _not_shown(counted(sum(map(len, hidden)), "more value"), whole)
    if call.about:
        about = Argument.about(call.about)
        yield from [f"{about.name}: {visible(about.text)}"] if about.is_short else _argument(about, room, whole)


def _with_short_values(function: str, rows: list[Row]) -> tuple[str, list[Row]]:
    """Puts such as a path beside the name, since a client may show only the first lines. Also gives the other rows."""
    heading, comma, below = f"{function} ", "", []
    for row in rows:
        first = row[0]
        may_share = first.is_short and '"' not in first.text and not has_right_to_left(first.name + first.text)
        if may_share and len(longer := f"{heading}{comma} {_on_one_line(first)}") <= HEADING_CHARS:
            heading, comma = longer, ","
        else:
            below.append(row)
    return heading.rstrip(), below


def _on_one_line(argument: Argument) -> str:
    return visible(f"{argument.name}: {argument.text}" if argument.is_json else f'{argument.name}: "{argument.text}"')


def _argument(argument: Argument, room: Room, whole: str) -> Iterator[str]:
    if argument.is_short:
        yield _on_one_line(argument)
        return
    yield f"{visible(argument.name)}: ({argument.extent})"
    for fold in argument.folded(room):
        for line in fold.shown:
            yield from (f"{line.sign or '│'} {part}" for part in spelt_out(line.text).split("\n"))
        if fold.hidden:
            yield _not_shown(fold.summary, whole)


def _not_shown(what: str, whole: str) -> str:
    return f"… NOT SHOWN: {what}. See all with `{whole}`"
