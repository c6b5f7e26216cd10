"""Finds and blanks the credentials in any text. It imports nothing heavy, and takes linear time."""

import re
from collections.abc import Iterator

from hosting.credentials.commands import on_command_lines
from hosting.credentials.fields import in_fields
from hosting.credentials.forms import Span, by_form, lower_case
from hosting.credentials.marker import MARKER
from hosting.credentials.prose import in_prose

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
