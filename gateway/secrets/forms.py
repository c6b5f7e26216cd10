"""The ways in which one secret can be written in an upstream's answer.

Each form has anchors, plain bytes that one pass over the data finds for all secrets together, and a pattern that
is tried only near an anchor.
"""

import base64
import re
import string
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby
from urllib.parse import quote

from hosting.credentials.marker import MARKER

_ORDINARY = re.compile(r".{0,7}|[a-z]{8,20}", re.DOTALL)
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9]+")
_ANCHOR_CHARS = 12
_SHORTEST_ANCHOR = 4
_LONGEST_SPELLING = 24
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_OFTEN_ESCAPED = "\"'/\\ " + "".join(_SHORT_ESCAPES)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39; &#x27;"}
_BASE64 = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_LINE_BREAK = r"(?:[\r\n]|\\{1,4}[rn]){0,2}"
_BESIDE = r"""(?:[ \t"'=:,>]|\\{1,7}["']|%3[AaDd]|%2[02]){1,8}"""
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2}))"
_IN_URL = (
    r"(?::|%3[Aa])(?:\\{0,3}/|%2[Ff]){2}[^\s/:@\"]{0,64}?(?::|%3[Aa])"
    r"|[?&](?i:[\w-]{0,24}(?:key|token|secret|password|auth))="
)


def encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class SecretForm:
    """The secret itself, with any of its characters escaped for JSON (to three levels), a URL or HTML."""

    def __init__(self, secret: str) -> None:
        self.secret = secret
        self.reach = _LONGEST_SPELLING * len(encode(secret)) + 256
        """No match extends further than this from its anchor."""

    def anchors(self) -> list[str]:
        """Every match holds one of these."""
        return _anchors(self.secret)

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        """Its group `secret` is what gets replaced. Compiled on first need, as most secrets are never echoed."""
        return re.compile(encode(self._expression()))

    def replacement(self, match: re.Match[bytes]) -> bytes:
        return MARKER.encode()

    def _expression(self) -> str:
        found = f"(?P<secret>{_spelled(self.secret)})"
        if self.secret.isdigit():  # digits within a longer number are another number
            return rf"(?:(?<![0-9])(?<![0-9]\.)|(?<=%[0-9A-F]{{2}})|(?<=\\u[0-9a-f]{{4}})){found}(?!\.?[0-9])"
        return found


class Beside(SecretForm):
    """A secret that could be anyone's data: it counts only after its name, or as a URL's credential."""

    def __init__(self, secret: str, name: str | None) -> None:
        super().__init__(secret)
        self.name = (name or "").lstrip("-")

    def anchors(self) -> list[str]:
        if len(self.secret) >= _SHORTEST_ANCHOR:
            return super().anchors()
        # So short a secret is everywhere, and what stands beside it is rarer.
        names = [word for name in (_longest_run(self.name), "bearer") if name for word in _cases(name)]
        around = ("={}", "{}@", "{}%40")
        return names + [place.format(secret) for place in around for secret in (self.secret, quote(self.secret, ""))]

    def _expression(self) -> str:
        names = "|".join(filter(None, (_spelled(self.name), "bearer")))
        before = f"{_WORD_START}(?i:{names}){_BESIDE}|{_IN_URL}"
        return rf"(?:{before})(?P<secret>{_spelled(self.secret)})(?![\w-]|\.\w)"


class Base64(SecretForm):
    """The secret within base64, `shift` bytes into a group of three.

    It is replaced by the marker's own base64, so the text still decodes, to the same data with the marker in it.
    """

    def __init__(self, secret: str, shift: int) -> None:
        super().__init__(secret)
        self._shift = shift
        self._size = len(encode(secret))
        self._digits = _base64_digits(encode(secret), shift)
        # The first and the last digit may share their bits with the bytes around the secret.
        self._foreign_first = (0, 0b110000, 0b111100)[shift]
        self._foreign_last = (0, 0b001111, 0b000011)[(shift + self._size) % 3]

    def anchors(self) -> list[str]:
        """Two, since a line break may fall within one."""
        end = "".join(_BASE64[digit] for digit in self._digits[1:-1])[-2 * _ANCHOR_CHARS :]
        return [_longest_run(half) or half for half in (end[: len(end) // 2], end[len(end) // 2 :])]

    def replacement(self, match: re.Match[bytes]) -> bytes:
        filler = "-" * ((self._size - len(MARKER)) % 3)
        digits = _base64_digits(f"{MARKER[:-1]}{filler}]".encode(), self._shift)
        digits[0] |= _digit_value(match["first"]) & self._foreign_first
        digits[-1] |= _digit_value(match["last"]) & self._foreign_last
        return "".join(_BASE64[digit] for digit in digits).encode()

    def _expression(self) -> str:
        first, *middle, last = self._digits
        parts = [
            f"(?P<first>{_digits(d for d in range(64) if d & ~self._foreign_first == first)})",
            *(_digits([digit]) for digit in middle),
            f"(?P<last>{_digits(d for d in range(64) if d & ~self._foreign_last == last)})",
        ]
        return f"(?P<secret>{_LINE_BREAK.join(parts)})"


def forms_of(secret: str, name: str | None) -> list[SecretForm]:
    if _ORDINARY.fullmatch(secret):
        return [Beside(secret, name)]
    return [SecretForm(secret), *(Base64(secret, shift) for shift in range(3))]


def _anchors(secret: str) -> list[str]:
    """A stretch of the secret is either there as it is, or one of its characters is escaped."""
    stretch = _longest_run(secret)
    if len(stretch) < _SHORTEST_ANCHOR:
        stretches = [secret[at : at + _SHORTEST_ANCHOR] for at in range(len(secret) - _SHORTEST_ANCHOR + 1)]
        stretch = min(stretches, key=lambda candidate: sum(map(_OFTEN_ESCAPED.count, candidate)))
    anchors = [stretch]
    for character in stretch:
        unit, byte = character.encode("utf-16-be", "surrogatepass")[:2].hex(), encode(character)[:1].hex()
        anchors += (
            start + case for start, code in (("\\u", unit), ("%", byte), ("%25", byte)) for case in _cases(code)
        )
        anchors += _ENTITIES.get(character, "").split()
        if character in _OFTEN_ESCAPED:
            anchors.append("+" if character == " " else f"\\{_SHORT_ESCAPES.get(character, character)}")
    return anchors


def _cases(text: str) -> set[str]:
    return {text, text.lower(), text.upper(), text.capitalize()}


def _longest_run(text: str) -> str:
    runs: list[str] = _NEVER_ESCAPED.findall(text)
    return max(runs, key=len, default="")[-_ANCHOR_CHARS:]


def _spelled(text: str) -> str:
    # A run of backslashes is matched as one: taken singly, it could be split in exponentially many ways.
    pieces = []
    for character, run in groupby(text):
        count = len(list(run))
        if character == "\\":
            doubled = "|".join(rf"\\{{{count * times}}}" for times in (8, 4, 2))
            pieces.append(rf"(?:{doubled}|(?:\\{{1,4}}u005[Cc]|%(?:25)?5[Cc]){{{count}}}|\\{{{count}}})")
        else:
            pieces.append(f"(?:{_spellings(character)})" * count)
    return "".join(pieces)


def _spellings(character: str) -> str:
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    ways = [
        "".join(f"%(?:25)?{_either_case(f'{byte:02x}')}" for byte in encode(character)),
        "".join(rf"\\\\{{0,3}}u{_either_case(unit)}" for unit in units),
    ]
    if character in _ENTITIES:
        ways += _ENTITIES[character].split()
    if character in _SHORT_ESCAPES:
        ways.append(rf"\\{{1,4}}{_SHORT_ESCAPES[character]}")
    if character in "\"'/":
        ways.append(rf"\\{{1,7}}{character}")
    if character == " ":
        ways.append(r"\+")
    return "|".join([*ways, re.escape(character)])


def _either_case(hexadecimal: str) -> str:
    return "".join(f"[{digit}{digit.upper()}]" if digit.isalpha() else digit for digit in hexadecimal)


def _base64_digits(data: bytes, shift: int) -> list[int]:
    """The digits that hold any bit of `data`, with their other bits zero."""
    return [_BASE64.index(digit) for digit in base64.b64encode(bytes(shift) + data).decode().rstrip("=")[shift:]]


def _digits(values: Iterable[int]) -> str:
    symbols = {62: f"{_spellings('+')}|-", 63: f"{_spellings('/')}|_"}
    return f"(?:{'|'.join(symbols.get(value, _BASE64[value]) for value in values)})"


def _digit_value(written: bytes) -> int:
    if written.isalnum():
        return _BASE64.index(written.decode())
    return 62 if re.fullmatch(_digits([62]).encode(), written) else 63
