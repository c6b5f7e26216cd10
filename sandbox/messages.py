"""The messages between the host and runtime/run.js. Nothing that the guest sends is taken on trust."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from sandbox.steps import Call, Failed, Finished, GuestLimits, LogLine, Note, Position, Reply, Step

_MOST_REMEMBERED = 1_000_000
_MOST_UNSEARCHED_BYTES = 2**19
_QUICKLY_SEARCHED_BYTES = 2**12
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_RUN = re.compile(rb"0000000000000000(?<![0.]0{16})0*+")
_MOST_DIGITS = 40
_BIGINT_LITERAL = re.compile(rb"\b\d{1,15}n\b")


class LongIntegers(msgspec.Struct, array_like=True):
    """The integers of 16 digits or more that a script has been shown, as numbers or inside text.

    `Number(id)`, `parseInt(id)`, `+id` and `id * 1` all give the same float, so it is the value that is recognised.
    """

    shown: list[bytes] = []
    """The latest of what the script was shown, not yet searched. Most runs end before that is needed."""
    shown_bytes: int = 0
    unread: list[bytes] = []
    """Batches of those found, with spaces between. Most runs never need them sorted into the next two."""
    originals: dict[float, bytes] = {}
    """For a float, an integer that rounds to it and would not be written the same again."""
    round_ones: set[bytes] = set()
    """Those that look like a float's digits by chance."""
    count: int = 0
    computes_exactly: bool = False
    """Whether the script does BigInt arithmetic, which can rightly give the neighbour of an id."""

    def note_script(self, source: bytes) -> None:
        self.computes_exactly = bool(_BIGINT_LITERAL.search(source))
        self.note(source)

    def note(self, data: bytes) -> None:
        self.shown.append(data)
        self.shown_bytes += len(data)

    def may_take_long(self, report: bytes) -> bool:
        """Whether following this report may mean searching or sorting more than a little."""
        if self.shown_bytes > _MOST_UNSEARCHED_BYTES:
            return True
        has_backlog = self.shown_bytes > _QUICKLY_SEARCHED_BYTES or self.unread
        return bool(has_backlog and (b"e+" in report or _long_integers(report)))

    def search_shown(self, beyond_bytes: int = 0) -> None:
        if self.shown_bytes <= beyond_bytes:
            return
        shown, self.shown, self.shown_bytes = self.shown, [], 0
        for data in shown:
            if self.count < _MOST_REMEMBERED and (found := _long_integers(data)[: _MOST_REMEMBERED - self.count]):
                self.unread.append(b" ".join(found))
                self.count += len(found)

    def find_rounded(self, arguments: bytes, floats: Sequence[float]) -> str | None:
        """The integer that these arguments hold a rounded copy of. `floats` are their numbers past 2^53."""
        # It may since have been put into text, or made a BigInt again.
        written = [] if self.computes_exactly else _long_integers(arguments)
        written = written and list(filter(_looks_rounded, written))
        if not floats and not written:
            return None
        self.search_shown()
        self._sort_unread()
        suspects = [*map(abs, floats), *(float(digits) for digits in written if digits not in self.round_ones)]
        return next((self.originals[number].decode() for number in suspects if number in self.originals), None)

    def _sort_unread(self) -> None:
        while self.unread:
            for digits in self.unread.pop().split():
                if digits != _printed(number := float(digits)):
                    self.originals[number] = digits
                if _looks_rounded(digits):
                    self.round_ones.add(digits)


def _looks_rounded(digits: bytes) -> bool:
    number = float(digits)
    return number >= 2**53 and digits in (_printed(number), b"%d" % number)


def _long_integers(data: bytes) -> list[bytes]:
    """Without the digits of fractions. A search for one repeated byte is many times quicker than one for digits."""
    masked = data.translate(_DIGITS_AS_ZEROS)
    if b"0" * 16 not in masked:
        return []
    runs = (data[run.start() : run.end()].lstrip(b"0") for run in _LONG_RUN.finditer(masked))
    return [digits for digits in runs if 16 <= len(digits) <= _MOST_DIGITS]


def _printed(number: float) -> bytes:
    """As JavaScript writes it: the fewest digits that identify it, then zeros."""
    significant = repr(number).partition("e")[0].removesuffix(".0").replace(".", "")
    return significant.encode().ljust(len(b"%d" % number), b"0")


ERROR_CHARS = 10_000
NOTE_CHARS = 600
MOST_NOTES = 20
_MOST_LINES = 500
# A script that can compute a global's name is given every namespace.
_REACH_ANY_GLOBAL = ("globalThis", "eval", "Function", "\\u")
# JSON.stringify escapes a surrogate only when it stands alone. An escaped backslash is matched to be stepped over.
_LONE_SURROGATE = re.compile(rb"(\\\\)|\\ud[89a-f][0-9a-f]{2}")
ASKS_FOR_REHEARSAL = b'{"rehearse":true}'
_encode = msgspec.json.Encoder().encode
_Part = tuple[str, str | int, bytes]
"""A kind, a key and a body."""


class Malformed(Exception):
    """The guest sent what its runtime never would."""


class _Call(msgspec.Struct, array_like=True):
    id: int
    function: str
    position: Position | None
    arguments: msgspec.Raw
    floats: list[float] = []
    raw: bool = False
    doubt: str | None = None


class _Failure(msgspec.Struct, array_like=True):
    kind: Literal["error", "stalled"]
    name: str
    message: str
    position: Position | None
    call_id: int | None


class _Report(msgspec.Struct):
    calls: list[_Call] = []
    wake_in_ms: float | None = None
    has_returned: bool = False
    result: msgspec.Raw = msgspec.Raw()
    failure: _Failure | None = None
    notes: list[Note] = []


class _LogLine(msgspec.Struct):
    stream: Literal["stdout", "stderr", "notice"]
    text: str


_decode_report = msgspec.json.Decoder(_Report).decode
_decode_log = msgspec.json.Decoder(_LogLine).decode_lines


def encode_namespaces(functions: Mapping[str, Sequence[str]]) -> dict[str, bytes]:
    """Names are sorted as JavaScript compares them, so that the guest can find one without reading them all."""
    return {
        namespace: " ".join(["", *sorted(names, key=lambda name: name.encode("utf-16-be")), ""]).encode()
        for namespace, names in functions.items()
    }


class CallSites(msgspec.Struct, array_like=True):
    """Where calls begin. QuickJS places a call at the last expression among its arguments, which may be lines below."""

    lines: list[bytes] = []
    found: dict[Position, Position] = {}

    def find(self, function: str, reported: Position | None) -> Position | None:
        if reported is None or reported.line > len(self.lines):
            return None
        if (found := self.found.get(reported)) is None:
            found = self.found[reported] = (
                self._opening(f"{function}(".encode(), reported)
                or self._opening(f"{function}.raw(".encode(), reported)
                or reported
            )
        return found

    def _opening(self, opening: bytes, reported: Position) -> Position | None:
        """The nearest place where the function is named and its parenthesis is still open at the reported line."""
        depth = 0
        for number in range(reported.line, max(reported.line - _MOST_LINES, 0), -1):
            line = self.lines[number - 1]
            if (start := line.rfind(opening)) >= 0:
                is_open = depth + line.count(b"(", start) > line.count(b")", start)
                return Position(number, start + 1) if is_open and number != reported.line else None
            if number != reported.line:
                depth += line.count(b"(") - line.count(b")")
        return None


class Conversation(msgspec.Struct, array_like=True):
    """The host's side of one run: it knows which calls are open and how much has been logged."""

    limits: GuestLimits
    log_chars: int = 0
    last_call: int = 0
    waiting: set[int] = set()
    sites: CallSites = msgspec.field(default_factory=CallSites)
    paused_s: float = 0
    long_integers: LongIntegers = msgspec.field(default_factory=LongIntegers)

    def start(self, javascript: str, namespaces: Mapping[str, bytes]) -> bytes:
        every = any(map(javascript.__contains__, _REACH_ANY_GLOBAL))
        parts = [("namespace", name, members) for name, members in namespaces.items() if every or name in javascript]
        limits = _encode((self.limits.log_chars, self.limits.waiting_calls, self.limits.longest_wait_s))
        source = _utf8(javascript)
        self.long_integers.note_script(source)
        self.sites.lines = source.splitlines()
        return _message([("limits", 0, limits), *parts, ("script", 0, source)])

    def resume(self, replies: Sequence[Reply]) -> bytes:
        parts: list[_Part] = []
        for reply in replies:
            self.waiting.discard(reply.id)
            _add_reply(parts, reply)
        for _, _, body in parts:
            self.long_integers.note(body)
        if self.paused_s:
            parts.insert(0, ("paused", round(self.paused_s * 1000), b""))
            self.paused_s = 0
        return _message(parts)

    def logs(self, data: bytes) -> list[LogLine]:
        if not data:
            return []
        try:
            lines = _decode_log(_well_formed(data))
        except (ValueError, RecursionError) as error:
            raise Malformed from error
        kept = []
        for line in lines:
            if line.stream != "notice":
                kept += self._within_limit(LogLine(line.stream, line.text))
            elif line is lines[-1]:  # the runtime's last word is heard even when the script has filled the log
                kept.append(LogLine("stderr", f"[{line.text[:200]}]"))
        return kept

    def _within_limit(self, line: LogLine) -> list[LogLine]:
        limit = self.limits.log_chars
        room = limit - self.log_chars
        self.log_chars += len(line.text) + 1
        if len(line.text) < room:
            return [line]
        if room < 0:
            return []
        notice = LogLine("stderr", f"[Logs passed {limit} characters and were cut here. Later lines are not shown.]")
        return [LogLine(line.stream, line.text[:room]), notice] if room else [notice]

    def is_slow_to_follow(self, report: bytes) -> bool:
        return report == ASKS_FOR_REHEARSAL or self.long_integers.may_take_long(report)

    def step(self, data: bytes, logs: list[LogLine]) -> Step:
        try:
            report = _decode_report(_well_formed(data))
        except (ValueError, RecursionError) as error:
            raise Malformed from error
        if report.failure:
            return Step([], logs, None, self._failed(report.failure, self._notes(report)))
        if report.result:
            return Step([], logs, None, self._finished(report.result, self._notes(report)))
        self.long_integers.search_shown(beyond_bytes=_MOST_UNSEARCHED_BYTES)
        calls = []
        for sent in report.calls:
            calls.append(call := self._call(sent))
            if digits := self.long_integers.find_rounded(call.arguments, sent.floats):
                message = (
                    f"{call.function} was not called: its arguments hold a rounded copy of {digits}. A number cannot "
                    "keep so many digits. Pass the id as it came, or use BigInt(id) or String(id), not Number(id)."
                )
                return Step([], logs, None, Failed("error", message, call.position, name="TypeError"))
        wake_in_s = None if report.wake_in_ms is None else min(max(report.wake_in_ms, 0), 2**31) / 1000
        if len(self.waiting) > self.limits.waiting_calls or (not self.waiting and wake_in_s is None):
            raise Malformed
        return Step(calls, logs, wake_in_s, None, report.has_returned)

    def _call(self, call: _Call) -> Call:
        if call.id <= self.last_call or len(call.function) > 1000:
            raise Malformed
        self.last_call = call.id
        self.waiting.add(call.id)
        position, doubt = self.sites.find(call.function, call.position), call.doubt and call.doubt[:NOTE_CHARS]
        return Call(call.id, call.function, bytes(call.arguments), position, call.raw, doubt)

    def _notes(self, report: _Report) -> tuple[Note, ...]:
        return tuple(
            Note(note.text[:NOTE_CHARS], note.position and self.sites.found.get(note.position, note.position))
            for note in report.notes[:MOST_NOTES]
        )

    def _finished(self, result: msgspec.Raw, notes: Sequence[Note]) -> Finished | Failed:
        if self.waiting:
            raise Malformed
        most = self.limits.result_bytes
        if len(result) <= most:
            return Finished(bytes(result), notes)
        message = f"The result is {len(result)} bytes, and the most is {most}. Return only what is needed."
        return Failed("error", message, name="LimitError")

    def _failed(self, failure: _Failure, notes: Sequence[Note]) -> Failed:
        if failure.call_id is not None and not 0 < failure.call_id <= self.last_call:
            raise Malformed
        message = failure.message
        if len(message) > ERROR_CHARS:
            message = f"{message[:ERROR_CHARS]} [cut here]"
        position = failure.position
        if position and failure.call_id:
            position = self.sites.found.get(position, position)
        return Failed(failure.kind, message, position, failure.call_id, failure.name[:100], notes)


def rehearsal_message(kind: Literal["rehearse", "rehearsed"], verdict: bytes = b"") -> bytes:
    return _message([(kind, 0, verdict)])


def _well_formed(data: bytes) -> bytes:
    """Half of a character, as `slice` leaves it, becomes U+FFFD: most JSON readers refuse it."""
    if not data.isascii():
        data.decode()  # raises if it is not UTF-8, which msgspec does not check inside a Raw
    if b"\\" not in data or b"\\ud" not in data:  # one byte is found many times as quickly
        return data
    return _LONE_SURROGATE.sub(lambda match: match[1] or "\ufffd".encode(), data)


def _add_reply(parts: list[_Part], reply: Reply) -> None:
    """Details go first, under the negative of the call's id."""
    if reply.data is not None:
        parts.append(("data", -reply.id, reply.data))
    if reply.status is not None:
        parts.append(("status", -reply.id, b"%d" % reply.status))
    if reply.source is not None:
        parts.append(("source", -reply.id, _utf8(reply.source)))
    if reply.blocks is not None:
        parts.append(("blocks", -reply.id, b"%d" % reply.blocks))
    if reply.extras:
        parts.append(("extras", -reply.id, _encode(reply.extras)))
    if reply.limit:
        parts.append(("limit", -reply.id, _encode(reply.limit)))
    parts.append(_reply_part(reply))


def _reply_part(reply: Reply) -> _Part:
    if reply.error is not None:
        return "error", reply.id, _utf8(reply.error)
    if reply.json is not None:
        return "json", reply.id, reply.json
    if reply.json_or_text is not None:
        return "jsonOrText", reply.id, _utf8(reply.json_or_text)
    if reply.text is not None:
        return "text", reply.id, _utf8(reply.text)
    return "nothing", reply.id, b""


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _message(parts: Sequence[_Part]) -> bytes:
    """The bodies, then a JSON index of them, then the index's size in eight digits. A NUL follows each, for QuickJS."""
    bodies, entries = [], []
    for kind, key, body in parts:
        bodies.append(body)
        entries.append((kind, key, len(body)))
    index = _encode(entries)
    return b"\0".join([*bodies, index, b"%8d" % len(index), b""])
