"""The shapes of results that passed through: field names and kinds, never values.

A key may itself be data, such as a user's name. In doubt it is left out: a lost name costs less than a leak.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache, reduce
from importlib.resources import files
from itertools import islice
from typing import Any

from stubs.words import stem, words

Shape = dict[str, Any]
"""A JSON Schema of `type`, `properties`, `required`, `additionalProperties` and `items`. Empty if nothing is known."""

_MAX_FIELDS = 128
_SPELT_AS_A_FIELD = re.compile(r"[_$@]{0,2}[A-Za-z]+(?:[_-][A-Za-z]+)*(?:\d|64|256)?")
_MAX_KEY_CHARS = 40
_MAX_DEPTH = 8
_MAX_VISITS = 20_000
_MAX_SAMPLE = 32
_MAX_NODES = 400
_KINDS = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_ORDER = ("object", "array", "string", "number", "boolean", "null")


def shape_of(value: object, about: str = "") -> Shape:
    """The shape of a parsed JSON value. `about` is the tool's name and description, whose words may name fields."""
    known = _common_words().union(map(stem, words(about[:2_000])))
    return _bounded(_shape(value, known, _MAX_DEPTH, _MAX_VISITS))


def merge(a: Shape, b: Shape) -> Shape:
    """A shape that covers both: fields that only one has become optional, and kinds that differ a union."""
    return _bounded(_merge(a, b))


def _shape(value: object, known: frozenset[str], depth: int, visits: int) -> Shape:
    shape: Shape = {"type": [_KINDS.get(type(value), "null")]}
    if not isinstance(value, list | dict) or not value or depth == 0 or visits < min(len(value), _MAX_SAMPLE):
        return {**shape, "properties": {}} if value == {} else shape

    def covering(values: Sequence[object], visits: int) -> Shape:
        count = min(len(values), _MAX_SAMPLE, max(1, visits // 100))
        sample = (values[step * (len(values) - 1) // max(1, count - 1)] for step in range(count))
        return _merge_all(_shape(item, known, depth - 1, visits // count - 1) for item in sample)

    if isinstance(value, list):
        return {**shape, "items": covering(value, visits)}
    fields = _field_names(value, known)
    entries = list(islice((item for key, item in value.items() if key not in fields), _MAX_SAMPLE))
    share = (visits - len(fields)) // (1 + sum(isinstance(value[key], list | dict) for key in fields))
    if fields:
        shape["properties"] = {key: _shape(value[key], known, depth - 1, share) for key in fields}
        shape["required"] = sorted(fields)
    if entries:
        shape["additionalProperties"] = covering(entries, share)
    return shape


def _merge_all(shapes: Iterable[Shape]) -> Shape:
    return reduce(_merge, shapes, {})


def _merge(a: Shape, b: Shape) -> Shape:
    if not a or not b or a == b:
        return a or b
    merged: Shape = {"type": [kind for kind in _ORDER if kind in a["type"] or kind in b["type"]]}
    for keyword in ("items", "additionalProperties"):
        if inner := _merge(a.get(keyword, {}), b.get(keyword, {})):
            merged[keyword] = inner
    listed = [shape for shape in (a, b) if "properties" in shape]
    ours, theirs = a.get("properties", {}), b.get("properties", {})
    properties = {key: _merge(ours.get(key, {}), theirs.get(key, {})) for key in {**ours, **theirs}}
    # Once the keys at a place have proved to be data, those that passed for fields there are suspect too.
    was_record = any("additionalProperties" in shape and "properties" not in shape for shape in (a, b))
    if was_record or len(properties) > _MAX_FIELDS:
        merged["additionalProperties"] = _merge_all([merged.get("additionalProperties", {}), *properties.values()])
    elif listed:
        merged["properties"] = properties
        if required := [key for key in sorted(properties) if all(key in shape.get("required", ()) for shape in listed)]:
            merged["required"] = required
    return merged


def _bounded(shape: Shape) -> Shape:
    depth = _MAX_DEPTH
    while _size(shape) > _MAX_NODES:
        depth -= 1
        shape = _cut(shape, depth)
    return shape


def _size(shape: Shape) -> int:
    inner = [shape[keyword] for keyword in ("items", "additionalProperties") if keyword in shape]
    return 1 + sum(map(_size, [*inner, *shape.get("properties", {}).values()]))


def _cut(shape: Shape, depth: int) -> Shape:
    if depth == 0:
        return {"type": shape["type"]}
    cut = dict(shape)
    cut.update((key, _cut(shape[key], depth - 1)) for key in ("items", "additionalProperties") if key in shape)
    if "properties" in shape:
        cut["properties"] = {key: _cut(inner, depth - 1) for key, inner in shape["properties"].items()}
    return cut


def _field_names(value: Mapping[str, object], known: frozenset[str]) -> list[str]:
    """The keys that may be remembered. `known` holds the stems of words that fields are commonly named with."""
    if len(value) > _MAX_FIELDS:
        return []
    stems = {key: found for key in value if len(key) <= _MAX_KEY_CHARS and (found := _stems(key))}
    familiar = [key for key, found in stems.items() if known.issuperset(found)]
    likely = {key for key, found in stems.items() if found[-1] in known}
    forms = {key: _form(item) for key, item in value.items()}
    variety = len(set(forms.values()) - {type(None)})
    # Values that are all alike suggest a table keyed by data, so it takes more familiar keys to believe otherwise.
    if len(likely) * (2 if variety < 2 else 4) < len(value):
        return []
    texts = all(isinstance(item, str | None) for item in value.values())
    if len(stems) < len(value) or (variety < 2 and not texts):
        return familiar
    capitals = any(key[0].isupper() for key in familiar)
    repeats = Counter(forms[key] for key in value if key not in likely)

    def is_field(key: str) -> bool:
        if key[0].isupper() and not capitals:
            return False
        if key in likely:
            return True
        if isinstance(value[key], dict | list) and repeats[forms[key]] > 1:
            return False
        return len(likely) >= 2 * repeats[forms[key]]

    return list(filter(is_field, value))


def _form(value: object) -> object:
    if isinstance(value, dict):
        return next(iter(value), dict)
    return float if type(value) is int else type(value)


@lru_cache(maxsize=4_096)
def _stems(key: str) -> tuple[str, ...]:
    """Empty for a key that is not spelt as a field: one with digits, spaces or punctuation, or a jumble of letters."""
    parts = words(key.rstrip("0123456789")) if _SPELT_AS_A_FIELD.fullmatch(key) else []
    jumbled = len(parts) > 6 or any(len(part) > 16 for part in parts) or sum(len(part) < 3 for part in parts) > 2
    return () if jumbled else tuple(map(stem, parts))


@cache
def _common_words() -> frozenset[str]:
    lines = files(__package__).joinpath("field_words.txt").read_text("utf-8").splitlines()
    return frozenset(stem(word) for line in lines for word in line.partition("#")[0].split())
