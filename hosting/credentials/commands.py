"""Finds credentials on command lines, written as one string or as a list of arguments."""

import re
from collections.abc import Iterator

from hosting.credentials.forms import Span
from hosting.credentials.names import is_credential, kind_of
from hosting.credentials.values import NEXT_ITEM, QUOTE, rest_of_argument, value_at

_GAP = rf"(?P<gap>{NEXT_ITEM}|[ \t]{{1,8}}+)"
_STARTS_ARGUMENT = r"""-(?<![^\s"'`]-)"""
_LONG_FLAG = re.compile(rf"{_STARTS_ARGUMENT}(?P<name>-?[A-Za-z][\w-]{{1,40}}+)(?:=|{_GAP})(?!(?:{QUOTE})?-)")
_SAID_OF_A_FLAG = re.compile(
    r"(?:and|arguments?|as|flags?|for|from|if|in|instead|is|on|options?|or|parameters?|switch|to|was|when|with)[.,:;]?"
)
_LONGEST_COMMAND = 1000
_PORTS = re.compile(r"[\d.]+:[\d:]+(?:/\w+)?")
# It goes on after a line that ends in a backslash, or within a list. Both may be escaped for JSON.
_REST_OF_COMMAND = re.compile(
    r"(?:(?! ssh | scp )[^\n&|\\]|(?<!\s)[&|]|(?:\\{3}){1,2}n|(?<=[,\[])(?:\n|\\{1,4}n)|\\{1,16}+[^n])*+"
)
_COMMAND_FIELD = re.compile(rf"(?:command|cmd|program)(?:{QUOTE})?: ?{QUOTE}$")
_LOGIN = re.compile(r"[^:%]*+[:%](?!//)(.+)")


def _flag(names: str, after: str = rf"(?:{_GAP}|=)?") -> re.Pattern[str]:
    return re.compile(rf"{_STARTS_ARGUMENT}(?:{names}){after}(?!(?:{QUOTE})?-)")


# A short flag means a password only to some programs. After a bare `mysql -p` comes a database's name.
_PASSWORD_FLAGS = {
    r"mysql\w{0,12}|mariadb[\w-]{0,12}|7za?|(?:un)?rar": _flag("p", ""),
    r"sshpass|mongo\w{0,12}|(?:docker|podman|registry|oc|az|cf)\W{1,12}(?:args\W{1,8})?login|cqlsh|cypher-shell": _flag(
        "p"
    ),
    r"(?:redis|valkey)-cli": _flag("a"),
    r"sqlcmd|bcp|(?:un)?zip|mosquitto_[ps]ub|ipmitool": _flag("P"),
    r"ldap[a-z]{1,12}": _flag("w"),
    r"keytool|jarsigner": _flag("(?:src|dest)?(?:store|key)pass"),
}
# These take a user's name and password in one.
_LOGIN_FLAGS = {
    r"curl": _flag("[sSLkfivI]{0,6}[uU]|-user|-proxy-user"),
    r"https?(?=[ \"'])|xh": _flag("a|-auth"),
    r"smbclient|rpcclient|lftp": _flag("[uU]|-user"),
    r"openssl": _flag("pass(?:in|out|word)?", _GAP + rf"(?=(?:{QUOTE})?pass:)"),
}
_PROGRAMS = [
    (re.compile(rf"(?:{programs})(?:\.exe)?(?![\w-])"), flag, programs in _LOGIN_FLAGS)
    for programs, flag in (_PASSWORD_FLAGS | _LOGIN_FLAGS).items()
]
_ANY_FLAG = re.compile(rf"{_STARTS_ARGUMENT}[A-Za-z-]")
_IN_SQL = re.compile(r"(?:identified (?:with \w+ )?by|(?:with|encrypted|login|user \S{1,64}) password) (?=\\*')")


def on_command_lines(text: str, lowered: str) -> Iterator[Span]:
    if "identified " in lowered or " password " in lowered:
        yield from filter(None, (value_at(text, found.end()) for found in _IN_SQL.finditer(lowered)))
    if _ANY_FLAG.search(text):
        yield from _after_long_flags(text)
        yield from after_short_flags(text)


def after_short_flags(text: str) -> Iterator[Span]:
    for program, flag, is_login in _PROGRAMS:
        if flag.search(text):
            yield from _after_program(text, program, flag, is_login)


def _after_long_flags(text: str) -> Iterator[Span]:
    position = 0
    while flag := _LONG_FLAG.search(text, position):
        position = flag.end()
        if kind_of(flag["name"]) and (span := _value_after(flag)):
            value, position = text[slice(*span)], span[1]
            is_prose = flag["gap"] == " " and _SAID_OF_A_FLAG.fullmatch(value)
            if is_credential(flag["name"], value) and not is_prose:
                yield span


def _after_program(text: str, program: re.Pattern[str], flag: re.Pattern[str], is_login: bool) -> Iterator[Span]:
    position = 0
    while named := program.search(text, position):
        position = named.end()
        if text[named.start() - 1 : named.start()].isalnum() and text[named.start() - 2] != "\\":
            continue  # the end of another word
        rest = _REST_OF_COMMAND.match(text, position, position + _LONGEST_COMMAND)
        end = rest.end() if rest else position
        if _COMMAND_FIELD.search(text, max(named.start() - 24, 0), named.start()):  # its `args` may come first
            position = text.rfind("{", max(named.start() - _LONGEST_COMMAND, 0), named.start()) + 1 or position
        while found := flag.search(text, position, end):
            span = _value_after(found)
            position = span[1] if span else found.end()
            if span and is_login:
                login = _LOGIN.fullmatch(text, *span)
                span = login.span(1) if login and not login[1].startswith(("$", "[", "<")) else None
            if span and not _PORTS.fullmatch(text, *span):
                yield span
        position = max(position, end)


def _value_after(flag: re.Match[str]) -> Span | None:
    if flag.groupdict().get("gap"):
        return value_at(flag.string, flag.end())
    return rest_of_argument(flag.string, flag.start(), flag.end())
