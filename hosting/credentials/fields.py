"""Finds credentials in structured text: JSON, YAML and a script's source."""

import re
from collections.abc import Iterator

from hosting.credentials.forms import Span
from hosting.credentials.names import is_credential, kind_of, reads_as_words
from hosting.credentials.values import NEXT_ITEM, QUOTE, SPACE, value_at

_LONGEST_NAME = 64
_NEARBY = 300
_HINT = re.compile(
    r"(?:pass|pw|secret|token|key|auth|cookie|credential|pat\b|jwt)[\w.-]{0,40}+(?=[\]\\\"'`=:\r\n]| [=:])"
)
_START_OF_NAME = re.compile(r"(?:(?![nrt]\\)[\w.-])*+")  # read backwards
_ASSIGNED = re.compile(rf"(?:{QUOTE}\]?)? {{0,8}}(?::{SPACE}(?={QUOTE})|= {{1,8}}(?={QUOTE})|=(?![=>])|(?P<header>: ))")
_IS_A_NAME = re.compile(
    rf"(?:name|key|header|field|label|element|selector|id)(?:{QUOTE})? ?[:=] ?(?:{QUOTE})?[\w #\[]{{0,24}}$"
)
_VALUE_FIELD = re.compile(rf"(?:value|(?<![a-z])(?:val|text))(?:{QUOTE})? ?[:=] {{0,8}}")
_END_OF_ENTRY = re.compile(rf"\}}|(?:\n|\\n) *- |(?<![a-z])name(?:{QUOTE})?:")
_OPENS_A_PAIR = re.compile(rf"[\[(]{SPACE}{QUOTE}#?$")
_SECOND_OF_PAIR = re.compile(NEXT_ITEM)
_CLOSES_A_PAIR = re.compile(rf"{QUOTE}{SPACE}[\])]|$")
_REST_OF_HEADER = re.compile(r"""[^"'`\\\r\n]{1,4000}+""")
_HEADER_VALUE = re.compile(r"[\w.-]+=|(?:\w+ )?\S{8,}$")
_SENTENCE = re.compile(r"[A-Za-z]+ [a-z]", re.IGNORECASE)
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|apikey) ")
_NUMBER = re.compile(r"\d{4,}+(?=\s*[,}])")
_QUOTE = re.compile(QUOTE)


def in_fields(text: str, lowered: str) -> Iterator[Span]:
    position = 0
    while hint := _HINT.search(lowered, position):
        position = hint.end()
        before = _START_OF_NAME.match(text[max(hint.start() - _LONGEST_NAME, 0) : hint.start()][::-1])
        start = hint.start() - (before.end() if before else 0)
        name = text[start:position]
        if name.lower() == "key" or not kind_of(name):
            continue
        if assigned := _ASSIGNED.match(text, position):
            span = _assigned(text, name, assigned)
        else:
            span = _in_entry(text, lowered, start, position) or _in_pair(text, start, position)
        if span:
            scheme = _SCHEME.match(lowered, *span)
            span = (scheme.end() if scheme else span[0]), span[1]
            if _is_secret(name, text[slice(*span)]):
                yield span
                position = max(position, span[1])


def _assigned(text: str, name: str, assigned: re.Match[str]) -> Span | None:
    """`"password": "X"`, `pw = "X"`, `DB_PASS=X`, `Cookie: X`."""
    if assigned["header"] and name.lower() in ("cookie", "set-cookie", "authorization"):
        rest = _REST_OF_HEADER.match(text, assigned.end())
        return rest.span() if rest and _HEADER_VALUE.match(rest[0]) and not reads_as_words(rest[0]) else None
    if assigned["header"] and _SENTENCE.match(text, assigned.end()):
        return None
    # With no quotes it could be a variable of the script's.
    is_literal = _QUOTE.match(text, assigned.end()) or name.isupper() or name.lower().startswith("x-")
    return value_at(text, assigned.end()) if is_literal else None


def _in_entry(text: str, lowered: str, start: int, end: int) -> Span | None:
    """`{name: "password", value: "X"}`, in either order."""
    if not _IS_A_NAME.search(lowered, max(start - 48, 0), start):
        return None
    closing = _END_OF_ENTRY.search(lowered, end, end + _NEARBY)
    field = _VALUE_FIELD.search(lowered, end, closing.start() if closing else end + _NEARBY)
    if not field and (opening := lowered.rfind("{", max(start - _NEARBY, 0), start)) >= 0:
        field = _VALUE_FIELD.search(lowered, opening, start)
    if not field:
        return None
    if number := _NUMBER.match(text, field.end()):
        return number.span()
    is_yaml = not _QUOTE.match(text, end)
    return value_at(text, field.end()) if is_yaml or _QUOTE.match(text, field.end()) else None


def _in_pair(text: str, start: int, end: int) -> Span | None:
    """`["password", "X"]` and `headers.set("X-Api-Key", "X")`, but not a list of columns."""
    second = _SECOND_OF_PAIR.match(text, end)
    if not second or not _OPENS_A_PAIR.search(text, max(start - 48, 0), start):
        return None
    span = value_at(text, second.end())
    if span is None or not _CLOSES_A_PAIR.match(text, span[1]):
        return None
    value = text[slice(*span)]
    return None if reads_as_words(value) and not any(map(str.isdigit, value)) else span


def _is_secret(name: str, value: str) -> bool:
    """Stricter than for a setting, as in a tool's arguments `key` and `token` are mostly not credentials."""
    if "${" in value or "[codeweir-" in value or not is_credential(name, value):
        return False
    match kind_of(name):
        case "password":
            return name != "pass" or not value.isalpha()
        case "token" if name.lower() not in ("token", "secret"):
            return len(value) >= 4
        case "token":
            return not reads_as_words(value) or len(value) >= (6 if any(map(str.isdigit, value)) else 12)
    is_key = name.lower().endswith("key")
    return not is_key or name.isupper() or name.lower().startswith("x-")
