"""JSON with comments and trailing commas, read so that every value knows where it stands in the text."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

MAX_DEPTH = 64

_SPACE = re.compile(r"(?:[\s\ufeff]++|//[^\r\n]*+|/\*.*?\*/)*+", re.DOTALL)
_STRING = re.compile(r'"(?:[^"\\\r\n]++|\\.)*+"')
_SCALAR = re.compile(r"(?:true|false|null|-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,2})?)(?![\w.])")
_LINE_END = re.compile(r"\r\n?|\n")


class JsonError(Exception):
    """Never quotes the text, which may hold a secret."""

    def __init__(self, text: str, position: int, problem: str) -> None:
        column = position - max(text.rfind("\n", 0, position), text.rfind("\r", 0, position))
        super().__init__(f"line {line_at(text, position)}, column {column}: {problem}")


@dataclass(slots=True)
class JsonNode:
    value: Any
    start: int
    """For a member of an object, where its key starts."""
    end: int
    children: dict[str | int, "JsonNode"] = field(default_factory=dict)
    comma: int | None = None
    """Where the comma after it stands."""


def parse(text: str) -> JsonNode:
    """A text with nothing in it but comments is an empty object of no extent."""
    start = skip_space(text, 0)
    if start == len(text):
        return JsonNode({}, start, start)
    root = _value(text, start, 0)
    if (rest := skip_space(text, root.end)) < len(text):
        raise JsonError(text, rest, "there is more after the end of the JSON. Check that one { } encloses it all.")
    return root


def skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def line_at(text: str, position: int) -> int:
    return len(_LINE_END.findall(text, 0, position)) + 1


def _value(text: str, start: int, depth: int) -> JsonNode:
    if text.startswith(("{", "["), start):
        return _container(text, start, depth + 1)
    if text.startswith('"', start):
        return _string(text, start)
    if scalar := _SCALAR.match(text, start):
        return JsonNode(json.loads(scalar[0]), start, scalar.end())
    raise _unexpected(text, start, "a value (text goes in double quotes; true, false and null in lower case)")


def _string(text: str, start: int) -> JsonNode:
    string = _STRING.match(text, start)
    if not string:
        raise JsonError(text, start, "this string is not closed on its line.")
    try:
        value = json.loads(string[0], strict=False)
        value.encode()
    except json.JSONDecodeError as error:
        raise JsonError(text, start + error.pos, r"a backslash must be doubled, as in C:\\Users.") from None
    except UnicodeEncodeError:
        raise JsonError(text, start, r"this string has half of a \u surrogate pair.") from None
    return JsonNode(value, start, string.end())


def _container(text: str, start: int, depth: int) -> JsonNode:
    if depth > MAX_DEPTH:
        raise JsonError(text, start, f"values are nested more than {MAX_DEPTH} deep.")
    closer = "}" if text[start] == "{" else "]"
    children: dict[str | int, JsonNode] = {}
    position = skip_space(text, start + 1)
    while not text.startswith(closer, position):
        key, child = _member(text, position, depth) if closer == "}" else (len(children), _value(text, position, depth))
        if key in children:
            first = line_at(text, children[key].start)
            raise JsonError(text, position, f'the key "{key}" is also on line {first}. Keep one of them.')
        children[key] = child
        position = skip_space(text, child.end)
        if text.startswith(",", position):
            child.comma = position
            position = skip_space(text, position + 1)
        elif not text.startswith(closer, position):
            raise _unexpected(text, position, f"a comma, or {closer} to close line {line_at(text, start)}")
    values = {key: child.value for key, child in children.items()}
    return JsonNode(values if closer == "}" else list(values.values()), start, position + 1, children)


def _member(text: str, start: int, depth: int) -> tuple[str | int, JsonNode]:
    if not text.startswith('"', start):
        raise _unexpected(text, start, "a key in double quotes, or }")
    key = _string(text, start)
    colon = skip_space(text, key.end)
    if not text.startswith(":", colon):
        raise _unexpected(text, colon, "a colon after the key")
    child = _value(text, skip_space(text, colon + 1), depth)
    child.start = start
    return key.value, child


def _unexpected(text: str, position: int, expected: str) -> JsonError:
    if position >= len(text):
        problem = f"the file ends too soon. Expected {expected}."
    elif text.startswith("/*", position):
        problem = "this comment is never closed."
    elif text[position] in "'“”‘’":
        problem = 'strings take straight double quotes (").'
    elif text.startswith("```", position):
        problem = "this is a Markdown fence. Keep only what is between the fences."
    elif text[position] == "#":
        problem = "comments start with //."
    else:
        problem = f"expected {expected}."
    return JsonError(text, position, problem)
