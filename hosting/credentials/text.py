"""Finds and blanks the credentials in any text. It imports nothing heavy, and takes linear time."""

import re
from collections.abc import Iterator

from hosting.credentials.forms import Span, by_form, lower_case
from hosting.credentials.marker import MARKER
from hosting.credentials.names import is_credential, kind_of, reads_as_words

QUOTE = r"""\\{0,7}+["'`]"""
SPACE = r"(?:\s|\\{1,4}+[nrt]){0,40}+"
NEXT_ITEM = rf"{QUOTE}{SPACE},{SPACE}(?={QUOTE})"
"""From the end of one string of a list to the start of the next."""

PLACEHOLDER = re.compile(
    r"[\W_x]*|[<\[{(].*|\$[{(].*|\$[A-Z_]+|%\w+%|(?i:your[_-].*|https?://.*|(?:os|process|env|self|args)\..*)"
    r"|[a-z_.]+[(\[].*|(?i:pass(?:word)?|true|false|null|none|yes|no|required|optional|string|str|unknown|forgotten"
    r"|changed|reset|expired|redacted|hidden|same|tbd|n/a|1password|bitwarden|keepass(?:xc)?|lastpass|keychain)"
)
AFTER_A_STRING = re.compile(r"\s*(?:[,:)}\];]|\+\s)")
"""If a quoted value starts so, the quote before it closed a string, and opened none."""

_OPENING = re.compile(QUOTE)
_BARE = re.compile(r"""[^\s"'`\\]++""")
_ONLY_STARTS_WITH_A_BRACKET = re.compile(r"(?!\[codeweir-)[<\[{(]\S*[^\s>\]})]")
_LONGEST = 4000
# By the opening quote. A value ends at the same quote, and never runs past the end of a string around it.
_INSIDE = {
    '"': r'[^"\\\n]|\\.',
    '\\"': r'[^"\\\n]|\\\\\\["\\]|\\[^"n]',
    "'": r"""[^'"\\\n]|\\[^n]|"(?=\w)""",
    "`": r"""[^`"\\\n]|\\[^n]|"(?=\w)""",
}
_QUOTED = {quote: re.compile(f"(?:{inside}){{1,{_LONGEST}}}+") for quote, inside in _INSIDE.items()}
_DEEPLY_QUOTED = re.compile(rf"""[^"'`\\\n]{{1,{_LONGEST}}}+""")


def value_at(text: str, position: int) -> Span | None:
    """Without its quotes. None if there is none, or only something that stands for one."""
    if opening := _OPENING.match(text, position):
        found = _QUOTED.get(opening[0], _DEEPLY_QUOTED).match(text, opening.end())
    else:
        found = _BARE.match(text, position, position + _LONGEST)
    if not found or AFTER_A_STRING.match(found[0]):
        return None
    is_literal = opening and _ONLY_STARTS_WITH_A_BRACKET.fullmatch(found[0])
    return found.span() if is_literal or not PLACEHOLDER.fullmatch(found[0]) else None


def rest_of_argument(text: str, start: int, position: int) -> Span | None:
    """The value at `position`, in an argument that began at `start`: the `X` of `-pX` or `"--token=X"`."""
    if text[start - 1 : start] == '"' and not _OPENING.match(text, position):
        before = text[max(start - 8, 0) : start - 1]
        quote = before[len(before.rstrip("\\")) :] + '"'
        found = _QUOTED.get(quote, _DEEPLY_QUOTED).match(text, position)
        return found.span() if found and not PLACEHOLDER.fullmatch(found[0]) else None
    return value_at(text, position)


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
    if "-" in text and _ANY_FLAG.search(text):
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
    for found in _IN_URL.finditer(text) if "://" in text else ():
        if not PLACEHOLDER.fullmatch(found["value"]):
            yield found.span("value")
    if "bearer" in lowered or "authorization" in lowered:
        yield from (found.span("value") for found in _IN_HEADER.finditer(text) if not _WORDS.fullmatch(found["value"]))
    if any(map(lowered.__contains__, ("pass", "pwd", "pin", "key", "secret", "token"))):
        yield from _named_values(text)


def _named_values(text: str) -> Iterator[Span]:
    position = 0
    while found := _NAMED.search(text, position):
        position, end = found.span("quoted" if found["quoted"] else "bare")
        if _is_said_to_be_secret(text[position:end].rstrip(_PUNCTUATION), found):
            rest = _REST_OF_VALUE.match(text, end)
            value = text[position : rest.end() if rest and found["bare"] else end].rstrip(_PUNCTUATION)
            yield position, position + len(value)
            position += len(value)


def _is_said_to_be_secret(value: str, named: re.Match[str]) -> bool:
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


_END_OF_KEY = re.compile(r'(\\*"): ?$')


def holds_credential(text: str) -> bool:
    return next(_spans(text), None) is not None


def blank_credentials(text: str) -> str:
    """Puts the marker in the place of each. Quotes and escapes are left alone, so a JSON string stays one."""
    pieces: list[str] = []
    position = 0
    for start, end in sorted(_spans(text)):
        if start >= position:
            key = _END_OF_KEY.search(text, max(start - 10, 0), start) if text[start:end].isdecimal() else None
            quote = key[1] if key else ""  # a number in JSON becomes a string
            pieces += (text[position:start], quote, MARKER, quote)
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _spans(text: str) -> Iterator[Span]:
    text = text.replace("\xa0", " ")
    lowered = lower_case(text)
    for find in (by_form, in_prose, in_fields, on_command_lines):
        yield from find(text, lowered)
