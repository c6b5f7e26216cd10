"""What a Markdown note says about itself: its front matter, and the files that it links to."""

import contextlib
import re
from collections.abc import Iterator
from urllib.parse import unquote

import msgspec

from hosting.toolset import Json
from memory import markdown
from memory.graph.documents import text_of
from memory.graph.model import json_text

# YAML's aliases let a few lines stand for endless values.
MAX_VALUES = 5000
MAX_DEPTH = 10
MAX_FRONT_MATTER_CHARS = 4 * markdown.MAX_PROPERTIES_CHARS

_SYNTAX = re.compile(
    rf"{markdown.SYNTAX.pattern}|\]\((?:<(?P<bracketed>[^<>\n]++)>|(?P<address>[^()\s]++))", markdown.SYNTAX.flags
)
_WORDS = {"true": True, "false": False, "": None, "~": None, "null": None}


def read_note(text: str) -> tuple[Json, list[str]]:
    """Its properties, and the targets of its links. Front matter that cannot be read is still searched as text."""
    written, body = markdown.split_properties(text)
    try:
        properties = _properties(written)
    except ValueError:
        properties = {}
    targets = (target for part in (text_of(properties), body) for target in _targets(part))
    return properties, [target for target in dict.fromkeys(targets) if target]


def _properties(written: dict[str, object]) -> Json:
    values = chars = 0

    def typed(value: object, depth: int) -> object:
        nonlocal values, chars
        values += 1
        chars += len(value) if isinstance(value, str) else sum(map(len, value)) if isinstance(value, dict) else 0
        if values > MAX_VALUES or chars > MAX_FRONT_MATTER_CHARS or depth > MAX_DEPTH:
            raise ValueError("The front matter is too large.")
        match value:
            case dict():
                return {key: typed(member, depth + 1) for key, member in value.items()}
            case [[str(name)]]:  # how YAML reads a link that lacks its quotes
                return f"[[{typed(name, depth)}]]"
            case list():
                return [typed(member, depth + 1) for member in value]
        return _scalar(str(value))

    properties = {key: typed(value, 1) for key, value in written.items()}
    for key, listed in ("tags", markdown.tags_of(written)), ("aliases", markdown.aliases_of(written)):
        properties[key] = listed or None
    return {key: value for key, value in properties.items() if value is not None}


def _scalar(text: str) -> object:
    """A number only if it reads back the same, which `1.10` and `007` do not. A date stays text, which sorts."""
    with contextlib.suppress(msgspec.DecodeError):
        number = msgspec.json.decode(text, type=int | float)
        if json_text(number) == text and abs(number) < 2**53:
            return number
    return _WORDS.get(text.lower(), text)


def _targets(text: str) -> Iterator[str]:
    for found in _SYNTAX.finditer(text):
        if link := found["link"] or found["embed"]:
            yield markdown.split_link(link)[0].partition("#")[0].strip()
        elif (address := found["bracketed"] or found["address"]) and ":" not in address:
            yield unquote(address.partition("#")[0])
