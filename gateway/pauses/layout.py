"""Lays a call's arguments out for a person: each value under its name, a text in its lines, an edit's sides paired."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import msgspec

from hosting.legible import has_right_to_left
from hosting.text import counted

SHORT_CHARS = 100
# Past these a value is shown as JSON, a member to a line, so that the layout cannot outgrow the arguments.
MOST_DEPTH = 8
MOST_MEMBERS = 1000
MOST_ROWS = 3000
MOST_NAME_CHARS = 200
# Past this, the rest of a text is one last piece.
MOST_LINES = 5000
CONTEXT_LINES = 3

_NEW_FOR_OLD = {"old": "new", "Old": "New", "original": "new", "search": "replace", "find": "replace"}
_OLD = re.compile("|".join(_NEW_FOR_OLD))
_PLAIN_KEY = re.compile(r"[A-Za-z_$][\w$-]*", re.ASCII)


class Room(NamedTuple):
    """How much is shown of one value."""

    lines: int
    chars: int


class Line(NamedTuple):
    number: int
    text: str
    sign: str
    """`-` or `+` if the other side of an edit lacks it."""


class Fold(NamedTuple):
    """A stretch of a text: lines that are shown, then lines that are not. A long line may be in both."""

    shown: list[Line]
    hidden: list[Line]

    @property
    def summary(self) -> str:
        """What is hidden."""
        lines, parts = self.hidden, []
        if self.shown and self.shown[-1].number == lines[0].number:
            lines, parts = lines[1:], [f"{counted(len(lines[0].text), 'more character')} of this line"]
        if lines:
            changed = sum(bool(line.sign) for line in lines)
            count = len(lines) + lines[-1].text.count("\n")
            parts.append(counted(count, "more line") + (f" ({changed:,} changed)" if changed else ""))
        return " and ".join(parts)


@dataclass
class Argument:
    """One value. Nothing in it is spelt out yet, as each place does that in its own way."""

    name: str
    text: str
    is_json: bool = False
    """Otherwise the value is a string, and `text` is that string itself."""
    sign: str = ""
    """`-` for the old side of an edit, and `+` for the new."""
    changed: set[int] = field(default_factory=set)
    """The lines, from 0, that the other side of an edit lacks."""
    places: set[int] = field(default_factory=set)
    """Those, and the lines at which the other side has more."""

    @classmethod
    def about(cls, preview: str) -> "Argument":
        return cls("This is about", preview)

    @property
    def is_short(self) -> bool:
        return not self.sign and len(self.text) <= SHORT_CHARS and "\n" not in self.text

    @property
    def has_crlf(self) -> bool:
        """Whether every line ends as on Windows. That is said once, and otherwise each `\\r` is spelt out."""
        return 0 < self.text.count("\r\n") == self.text.count("\n")

    @property
    def lines(self) -> list[str]:
        return (
            (self.text.replace("\r\n", "\n") if self.has_crlf else self.text).removesuffix("\n").split("\n", MOST_LINES)
        )

    @property
    def extent(self) -> str:
        """Its size, and what its lines cannot show."""
        count, is_ended = self.text.count("\n"), self.text.endswith("\n")
        if not count:
            return counted(len(self.text), "character") if self.text else "empty"
        ending = "" if is_ended or self.is_json else ", no final newline"
        return f"{counted(count + (not is_ended), 'line')}{', CRLF' * self.has_crlf}{ending}"

    def folded(self, room: Room) -> list[Fold]:
        """A text that does not fit shows its start, and a side of an edit the places where it changes."""
        lines = self.lines if self.text else []
        fits = len(lines) <= room.lines and len(self.text) <= room.chars
        near = () if fits else {at + step for at in self.places for step in range(-CONTEXT_LINES, CONTEXT_LINES + 1)}
        folds, (lines_left, chars_left) = [Fold([], [])], room
        for index, text in enumerate(lines):
            line = Line(index + 1, text, self.sign if index in self.changed else "")
            if lines_left <= 0 or chars_left <= 0 or (near and index not in near):
                folds[-1].hidden.append(line)
                continue
            if folds[-1].hidden:
                folds.append(Fold([], []))
            folds[-1].shown.append(line._replace(text=text[:chars_left]))
            if len(text) > chars_left:
                folds[-1].hidden.append(line._replace(text=text[chars_left:]))
            lines_left, chars_left = lines_left - 1, chars_left - len(text)
        return folds


Row = tuple[Argument, ...]
"""One value, or an edit's old and new text."""


def laid_out(json: bytes) -> list[Row]:
    """Every value is in one of the rows."""
    try:
        value = msgspec.json.decode(json)
        rows = [] if value == {} else list(islice(_rows("", value, MOST_DEPTH), MOST_ROWS + 1))
        return rows if len(rows) <= MOST_ROWS else list(_rows("", value, 1))
    except (msgspec.DecodeError, RecursionError):
        return [(Argument("arguments", json.decode(errors="replace"), is_json=True),)]


def is_plain_line(json: str) -> bool:
    """Whether JSON reads well as it is."""
    return len(json) <= SHORT_CHARS and not re.search(r'\\[n"\\]', json) and not has_right_to_left(json)


def _rows(name: str, value: object, depth: int) -> Iterator[Row]:
    if isinstance(value, str):
        yield (Argument(name or "arguments", value),)
        return
    json = msgspec.json.encode(value).decode()
    edits = _edits(value) if isinstance(value, dict) else {}
    is_short = bool(name) and is_plain_line(json) and not _holds_edit(value)
    if is_short or not (value and isinstance(value, dict | list)):
        yield (Argument(name or "arguments", json, is_json=True),)
    elif not depth or len(value) > MOST_MEMBERS or len(name) > MOST_NAME_CHARS:
        yield (Argument(name or "arguments", _member_to_a_line(value), is_json=True),)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _rows(f"{name}[{index}]", item, depth - 1)
    else:
        paired = set(edits.values())
        for key, item in value.items():
            if key in edits:
                old = Argument(_member(name, key), item, sign="-")
                yield _compared(old, Argument(_member(name, edits[key]), value[edits[key]], sign="+"))
            elif key not in paired:
                yield from _rows(_member(name, key), item, depth - 1)


def _member_to_a_line(value: dict[str, object] | list[object]) -> str:
    members = [{key: item} for key, item in value.items()] if isinstance(value, dict) else [[item] for item in value]
    lines = ",\n ".join(msgspec.json.encode(member).decode()[1:-1] for member in members)
    return f"{{{lines}}}" if isinstance(value, dict) else f"[{lines}]"


def _member(name: str, key: str) -> str:
    """An odd key is quoted, or `a.b` could be one key or two."""
    if _PLAIN_KEY.fullmatch(key):
        return f"{name}.{key}" if name else key
    return f"{name}[{msgspec.json.encode(key).decode()}]"


def _edits(members: dict[str, object]) -> dict[str, str]:
    """The key of each new text, by that of its old one: `newText` for `oldText`."""
    texts = {key for key, value in members.items() if isinstance(value, str)}
    renamed = {key: _OLD.sub(lambda word: _NEW_FOR_OLD[word[0]], key) for key in members if key in texts}
    return {old: new for old, new in renamed.items() if new != old and new in texts and renamed[new] == new}


def _holds_edit(value: object) -> bool:
    if isinstance(value, dict):
        return bool(_edits(value)) or any(map(_holds_edit, value.values()))
    return isinstance(value, list) and any(map(_holds_edit, value))


def _compared(old: Argument, new: Argument) -> tuple[Argument, Argument]:
    from rapidfuzz.distance import Indel

    # Lines are numbered, since the library would compare them by their hashes.
    numbers: dict[str, int] = {}
    sides = ([numbers.setdefault(line, len(numbers)) for line in side.lines] for side in (old, new))
    for step in Indel.editops(*sides):
        old.places.add(step.src_pos)
        new.places.add(step.dest_pos)
        if step.tag == "delete":
            old.changed.add(step.src_pos)
        else:
            new.changed.add(step.dest_pos)
    return old, new
