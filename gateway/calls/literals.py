"""Reads the data that Python programs send in place of JSON: `str(rows)`, or JSON with NaN in it."""

import ast
import json
import math
import re
from collections.abc import Iterator

import msgspec

from sandbox import Extra

MOST_CHARS = 8 * 2**20
# Python's parser takes some hundred bytes of memory a character, and lets no other thread run meanwhile.
# So a list is given to it in pieces, and no piece or other literal may be longer than this.
MOST_PIECE_CHARS = 2**20
_PIECE_CHARS = 2**14
_BRACKETS = {"[]", "{}", "()"}
_MAYBE_BETWEEN_ITEMS = re.compile(r",\s")
_BETWEEN_ROWS = re.compile(r"(?<=[\]})]),\s*(?=[\[{(])")
_NEVER_PRINTED_ESCAPE = re.compile(r"""\\[^'"nrtxuU]""")
_CONSTANTS = {"inf": math.inf, "nan": math.nan}

Path = tuple[str | int, ...]


def may_be_literal(text: str) -> bool:
    """Whether the text is in brackets and is not JSON. Quick enough to ask of every result."""
    if len(text) > MOST_CHARS or (text := text.strip())[:1] + text[-1:] not in _BRACKETS:
        return False
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return True
    return False


def read_literal(text: str, path: Path = ()) -> tuple[bytes, list[Extra]] | None:
    """Its JSON, and the values that JSON cannot carry, placed under `path`. None if it is not a container's literal."""
    extras: list[Extra] = []
    try:
        return json.dumps(_plain(_parse(text.strip()), path, extras), separators=(",", ":")).encode(), extras
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _parse(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        pass
    if _NEVER_PRINTED_ESCAPE.search(text.replace("\\\\", "")):
        raise ValueError("Python did not print this.")
    if text.startswith("[") and len(text) > _PIECE_CHARS:
        return [item for piece in _pieces(text[1:-1]) for item in piece]
    (value,) = _items(text)
    if not isinstance(value, list | tuple | dict | set):
        raise ValueError("Only a value in parentheses.")
    return value


def _pieces(items: str) -> Iterator[list[object]]:
    """A cut inside a string or a nested value leaves a piece that does not parse, and a longer one is tried."""
    between = _BETWEEN_ROWS if _BETWEEN_ROWS.search(items) and items.lstrip()[0] in "[{(" else _MAYBE_BETWEEN_ITEMS
    start, size = 0, _PIECE_CHARS
    while start < len(items):
        cut = between.search(items, start + size)
        end = cut.end() if cut else len(items)
        try:
            yield _items(items[start:end])
            start, size = end, _PIECE_CHARS
        except SyntaxError:
            if not cut:
                raise
            size = (end - start) * 5 // 4


def _items(text: str) -> list[object]:
    if len(text) > MOST_PIECE_CHARS:
        raise ValueError("Too long.")
    tree = ast.parse(f"[{text}]", mode="eval")
    if not isinstance(tree.body, ast.List):
        raise ValueError("Several values side by side.")
    return list(ast.literal_eval(_Constants().visit(tree) if "inf" in text or "nan" in text else tree))


class _Constants(ast.NodeTransformer):
    """Python prints `inf` and `nan`, but has no literal for them."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_CONSTANTS[node.id]) if node.id in _CONSTANTS else node


def _plain(value: object, path: Path, extras: list[Extra]) -> object:
    if isinstance(value, dict):
        members = {key if isinstance(key, str) else _key(key): item for key, item in value.items()}
        if len(members) < len(value):
            raise ValueError("Two keys are spelt alike in JSON.")
        return {key: _plain(item, (*path, key), extras) for key, item in members.items()}
    if isinstance(value, list | tuple | set):
        items = sorted(value, key=repr) if isinstance(value, set) else value
        return [_plain(item, (*path, index), extras) for index, item in enumerate(items)]
    if isinstance(value, bytes):
        extras.append(Extra(path, "bytes", value.hex()))
        return []
    if isinstance(value, float) and not math.isfinite(value):
        extras.append(Extra(path, "number", json.dumps(value)))
        return 0
    return value


def _key(key: object) -> str:
    if isinstance(key, tuple):
        raise TypeError("An object cannot have such a key.")
    return json.dumps(key)
