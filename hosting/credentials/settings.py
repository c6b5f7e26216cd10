"""Finds the credentials in a setting: its whole value, or parts of it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hosting.credentials.forms import by_form, by_prefix, lower_case
from hosting.credentials.names import is_credential, is_credential_name, reads_as_words
from hosting.credentials.text import after_short_flags

_SCHEME = re.compile(r"\s*(?:(?:bearer|basic|token|apikey|api-key|key|bot)\s+)?", re.IGNORECASE)
_USERINFO = re.compile(r"://(?P<user>[^\s/:?#@]*)(?::(?!\d+[/?#\",])(?P<password>[^\s/]+|[^\s@]{1,256}))?@")
# A name, and the value after it: in a query or connection string, in JSON, in a header, and on a shell's command line.
_PAIRS = (
    (re.compile(r"(?<![\w.-])([\w.-]++)="), re.compile(r"[^\s&;#\"']+")),
    (re.compile(r'"([\w.-]++)"\s*:\s*"'), re.compile(r'(?:[^"\\]|\\.)++')),
    (re.compile(r"'([\w.-]++)'\s*:\s*'"), re.compile(r"[^']++")),
    (re.compile(r"(?<![\w./:@-])([\w-]++): ++"), re.compile(rf"{_SCHEME.pattern}[^\s,;\"']+", re.IGNORECASE)),
    (re.compile(r"(?<!\S)(--[\w-]++) ++[\"']?"), re.compile(r"[^\s\"'-][^\s\"']*")),
)
_LONG_COOKIE = re.compile(r"(?<==)[^\s;]{16,}")
_WHOLE_PAIR = re.compile(r"(?P<name>[\w.-]+)(?:=|:(?!//))(?P<value>.+)", re.DOTALL)
_FLAG = re.compile(r"--?[A-Za-z][\w-]*")
_TOKEN_AS_USER_CHARS = 20


class Credential(NamedTuple):
    """Where in a string a secret stands, and the name that it goes by."""

    start: int
    end: int
    name: str


def whole_value(name: str, value: str) -> list[Credential]:
    """A value that is known to be a credential, less any scheme such as `Bearer`."""
    scheme = _SCHEME.match(value)
    start, end = scheme.end() if scheme else 0, len(value.rstrip())
    return [Credential(start, end, name)] if start < end else []


def in_value(name: str, value: str) -> list[Credential]:
    """The credentials in a named value, outermost first."""
    cookies = _LONG_COOKIE.finditer(value) if name.lower() == "cookie" else ()
    return [*_named(name, value), *(Credential(*cookie.span(), name) for cookie in cookies), *_embedded(value)]


def in_argument(command: str, arguments: Sequence[str], index: int) -> list[Credential]:
    """Knows `--token X`, `--token=X`, `-e TOKEN=X`, `--header "Authorization: X"` and `mysql -pX`."""
    argument = arguments[index]
    flag = arguments[index - 1] if index and _FLAG.fullmatch(arguments[index - 1]) else ""
    found = in_value("" if _FLAG.fullmatch(argument.partition("=")[0]) else flag, argument)
    before = " ".join([command, *arguments[:index], ""])
    in_line = (Credential(*span, "password") for span in after_short_flags(before + argument) if span[0] >= len(before))
    found += _shifted(list(in_line), -len(before))
    offset = 0
    for _ in range(2):  # the second round is for `--header=Authorization: X`
        if pair := _WHOLE_PAIR.fullmatch(argument, offset):
            offset = pair.start("value")
            found += _shifted(in_value(pair["name"], pair["value"]), offset)
    return sorted(set(found), key=lambda credential: (credential.start, -credential.end))


def _embedded(value: str) -> Iterator[Credential]:
    yield from (Credential(*span, "token") for span in (*by_form(value, lower_case(value)), *by_prefix(value)))
    yield from (Credential(*span, "password") for span in after_short_flags(value))
    for match in _USERINFO.finditer(value):
        if match["password"]:
            yield Credential(*match.span("password"), "password")
        elif len(match["user"]) >= _TOKEN_AS_USER_CHARS:
            yield Credential(*match.span("user"), "token")
    for name_pattern, value_pattern in _PAIRS:
        position = 0
        while name := name_pattern.search(value, position):
            inner = value_pattern.match(value, name.end()) if is_credential_name(name[1]) else None
            position = (inner or name).end()
            if inner:
                yield from _shifted(_named(name[1], inner[0]), inner.start())


def _named(name: str, value: str) -> list[Credential]:
    scheme = _SCHEME.match(value)
    # A scheme says what follows, whatever the name. "Token bucket" and "Basic plan" are not such values.
    written, rest = (scheme[0].strip().lower(), value[scheme.end() :].strip()) if scheme else ("", value)
    is_header = bool(written) and " " not in rest and (written == "bearer" or not reads_as_words(rest))
    if is_header and not is_credential_name(name):
        return whole_value("token", value)
    return whole_value(name, value) if is_header or is_credential(name, value) else []


def _shifted(credentials: list[Credential], offset: int) -> list[Credential]:
    return [Credential(start + offset, end + offset, name) for start, end, name in credentials]
