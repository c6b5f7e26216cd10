"""Adds to and removes from JSON text, and leaves its comments and layout as they are."""

import json
import re
from typing import Any

from gateway.config.jsonc import JsonNode

_REST_OF_LINE = re.compile(r"(?:[ \t]++|//[^\r\n]*+|/\*[^\r\n]*?\*/)*+(?=[\r\n])")
_INDENT = re.compile(r"[\r\n]([ \t]+)[\"{]")
_NEWLINE = re.compile(r"\r\n?|\n")
_LINE_CHARS = 100


def appended(text: str, container: JsonNode, key: str | None, value: Any) -> str:
    """The text with one more item at the end of a list or, under `key`, of an object."""
    newline = found[0] if (found := _NEWLINE.search(text)) else "\n"
    step = found[1] if (found := _INDENT.search(text)) else "  "
    label = "" if key is None else f"{_one_line(key)}: "
    closer = container.end - 1
    last = next(reversed(container.children.values()), None)
    outer = _indent_at(text, container.start)

    if last and not _starts_its_line(text, last.start) and not _starts_its_line(text, closer):
        return f"{text[: last.end]}, {label}{_one_line(value)}{text[last.end :]}"
    indent = _indent_at(text, last.start) if last and _starts_its_line(text, last.start) else outer + step
    spread = last is not None and _NEWLINE.search(text, last.start, last.end) is not None
    item = label + _laid_out(value, step, spread).replace("\n", newline + indent)
    head = text[:closer].rstrip()
    tail = text[len(head) :] if _starts_its_line(text, closer) else newline + outer + text[closer:]
    if last and last.comma is None:
        head = f"{head[: last.end]},{head[last.end :]}"
    elif last:
        item += ","
    return head + newline + indent + item + tail


def without(text: str, container: JsonNode, key: str | int) -> str:
    """The text less one item. Comments within it or after it on its line go too; all others stay."""
    node = container.children[key]
    start, end = node.start, node.end
    if node.comma is not None and text[end : node.comma].strip(" \t"):
        text = text[: node.comma] + text[node.comma + 1 :]
    elif node.comma is not None:
        end = node.comma + 1
    if _starts_its_line(text, start) and (rest := _REST_OF_LINE.match(text, end)):
        start, end = _line_start(text, start) - 1, rest.end()
        start -= text.startswith("\r\n", start - 1)
    elif node.comma is not None:
        end = len(text) - len(text[end:].lstrip(" \t"))
    elif not _starts_its_line(text, start):
        start = len(text[:start].rstrip(" \t"))
    text = text[:start] + text[end:]
    # The new last item must not be left with a comma that a strict reader would refuse.
    before = list(container.children.values())[-2:-1]
    if node.comma is None and before and (comma := before[0].comma) is not None:
        text = text[:comma] + text[comma + 1 :]
    return text


def _one_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _laid_out(value: Any, step: str, spread: bool) -> str:
    if not isinstance(value, dict) or not value or (not spread and len(_one_line(value)) <= _LINE_CHARS):
        return _one_line(value)
    members = (f"{_one_line(key)}: {_laid_out(item, step, False)}" for key, item in value.items())
    return "{\n" + step + ",\n".join(members).replace("\n", "\n" + step) + "\n}"


def _line_start(text: str, position: int) -> int:
    return max(text.rfind("\n", 0, position), text.rfind("\r", 0, position)) + 1


def _starts_its_line(text: str, position: int) -> bool:
    return not text[_line_start(text, position) : position].strip()


def _indent_at(text: str, position: int) -> str:
    line = text[_line_start(text, position) : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
