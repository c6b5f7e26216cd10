"""Reads a value out of a command line, a script or JSON, which may be within other JSON, or cut short."""

import re

from hosting.credentials.forms import Span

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
