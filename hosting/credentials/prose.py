"""Finds credentials by the words that introduce them: "my password is", `token:`, a URL's user."""

import re
from collections.abc import Iterator

from hosting.credentials.forms import Span
from hosting.credentials.values import AFTER_A_STRING, PLACEHOLDER

_PUNCTUATION = ".,;:)}]"
_IN_URL = re.compile(r"://[^\s/:@\"\\]{0,100}+:(?P<value>[^\s/@\"\\]{1,200}+)@")
_IN_HEADER = re.compile(r"\b(?:Bearer|(?i:authorization)\W{1,6}(?i:basic|bearer|token)) (?P<value>[\w.~+/=-]{16,}+)")
_NAMED = re.compile(
    r"""
    (?=[apst])
    (?:(?P<password>pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd|pin(?:\ code|\ number)?))
      |(?:api|access|secret|private)[ _-]?key|secret|token)
    (?:[\\"'*`]{0,3}\ {0,8}(?P<sign>=(?![=>])|[:：])
      |(?:\ (?:for|to|of|on|at)(?:\ [\w.@'’-]{1,40}){1,4}?)?\ (?:is|was)(?:\ now)?:?(?=\s)
      |(?=\ [a-z]{1,40}\d))
    (?:\*\*(?=\s))?[ \t]{0,8}
    (?:\\{0,3}["'`“‘](?P<quoted>[^"'`”’\\\n]{1,200}+)(?=[\\"'`”’])|(?P<bare>[^\s"'`\\]{1,200}+))
    """,
    re.IGNORECASE | re.VERBOSE,
)
_REST_OF_VALUE = re.compile(r"""[^\s"'`\\]*+""")
_END_OF_LINE = re.compile(r"[ \t]{0,8}(?:$|[\r\n\"]|\\[nr\"])")
# What a sentence about a password goes on with: a word, a measure such as `16-character`, an address, a path, a date.
_ORDINARY = re.compile(
    r"(?!.*[a-z][A-Z])(?:[^\W\d_]{1,18}|\d{1,3}(?:[-–]\d{1,3})?\+?)(?:[-/’][^\W\d_]+)*"
    r"|[\w.+-]+@[\w-]+\.[a-z.]+|[~.]?/.*|\d{4}-\d\d-\d\d"
    r"|(?i:(?:1password|2fa|sha-?\d+|aes-?\d+|argon2(?:id)?|base64|utf-?8|pbkdf2)(?:-[a-z]+)?)"
)
_WORDS = re.compile(r"[A-Z_.]+|[A-Z]?[a-z./-]+")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.~-]{12,}", re.ASCII)


def in_prose(text: str, lowered: str) -> Iterator[Span]:
    yield from (found.span("value") for found in _IN_URL.finditer(text) if not PLACEHOLDER.fullmatch(found["value"]))
    if "bearer" in lowered or "authorization" in lowered:
        yield from (found.span("value") for found in _IN_HEADER.finditer(text) if not _WORDS.fullmatch(found["value"]))
    if any(word in lowered for word in ("pass", "pwd", "pin", "key", "secret", "token")):
        yield from _named_values(text)


def _named_values(text: str) -> Iterator[Span]:
    position = 0
    while found := _NAMED.search(text, position):
        position, end = found.span("quoted" if found["quoted"] else "bare")
        if _is_secret(text[position:end].rstrip(_PUNCTUATION), found):
            rest = _REST_OF_VALUE.match(text, end)
            value = text[position : rest.end() if rest and found["bare"] else end].rstrip(_PUNCTUATION)
            yield position, position + len(value)
            position += len(value)


def _is_secret(value: str, named: re.Match[str]) -> bool:
    """A password can be any word, so it is told by how it is introduced. A key is told by its looks."""
    if PLACEHOLDER.fullmatch(value) or AFTER_A_STRING.match(value):
        return False
    if not named["password"]:
        return bool(_RANDOM.fullmatch(value))
    if named["password"].lower().startswith("pin"):
        return value.isdecimal() and len(value) >= 4
    if named["quoted"] or named["sign"] == "=":
        return not value.startswith(("/", "~/"))
    if named["sign"] and _END_OF_LINE.match(named.string, named.end()):
        return True
    return len(value) >= 4 and not _ORDINARY.fullmatch(value.rstrip("!?…").strip("*_"))
