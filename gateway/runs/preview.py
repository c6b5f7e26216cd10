"""A small stand-in for a large value that shows its shape and says what is missing."""

from bisect import bisect
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

PREVIEW_CHARS = 1500


class Detail(NamedTuple):
    items: int
    keys: int
    chars: int
    depth: int


ROOMY_TO_TIGHT = (
    Detail(3, 30, 600, 6),
    Detail(2, 20, 100, 5),
    Detail(1, 20, 40, 4),
    Detail(1, 12, 24, 3),
    Detail(1, 8, 16, 2),
    Detail(1, 4, 8, 1),
    Detail(0, 0, 8, 0),
)
AROUND_TEXTS = Detail(10, 30, 600, 4)


def preview(value: object, most_chars: int) -> object:
    for detail in ROOMY_TO_TIGHT:
        shown = _cut(value, detail, detail.depth)
        if len(msgspec.json.encode(shown)) <= min(most_chars, PREVIEW_CHARS):
            break
    return shown


class Excerpt(NamedTuple):
    shown: object
    place: str
    """Where the longest text stands in the value, as JavaScript."""
    chars: int
    """How much of each text is shown."""


def excerpt(value: object, size: int, most_chars: int) -> Excerpt | None:
    """For a value that is mostly a few long texts, which were returned in order to be read: as much of each as fits."""
    texts = dict(_long_texts(value, AROUND_TEXTS.depth, ""))
    if sum(texts.values()) < size / 2:
        return None

    def shown(chars: int) -> object:
        return _cut(value, AROUND_TEXTS._replace(chars=chars), AROUND_TEXTS.depth)

    chars = bisect(range(most_chars), most_chars, key=lambda n: len(msgspec.json.encode(shown(n)).decode())) - 1
    return Excerpt(shown(chars), max(texts, key=texts.__getitem__), chars) if chars >= AROUND_TEXTS.chars else None


def _long_texts(value: object, depth: int, place: str) -> Iterator[tuple[str, int]]:
    if isinstance(value, str) and len(value) > AROUND_TEXTS.chars:
        yield place, len(value)
    elif isinstance(value, list) and depth:
        for index, item in enumerate(value[: AROUND_TEXTS.items]):
            yield from _long_texts(item, depth - 1, f"{place}[{index}]")
    elif isinstance(value, dict) and depth:
        for key, item in islice(value.items(), AROUND_TEXTS.keys):
            step = f".{key}" if key.isidentifier() else f"[{msgspec.json.encode(key[:100]).decode()}]"
            yield from _long_texts(item, depth - 1, place + step[:110])


def _cut(value: object, detail: Detail, depth: int) -> object:
    if isinstance(value, str) and len(value) > detail.chars:
        return f"{value[: detail.chars]}… {len(value) - detail.chars} more characters"
    if isinstance(value, list):
        items = [_cut(item, detail, depth - 1) for item in value[: detail.items if depth else 0]]
        return [*items, f"… {len(value) - len(items)} more items"] if len(value) > len(items) else items
    if isinstance(value, dict):
        first = islice(value.items(), detail.keys if depth else 0)
        members = {key[:100]: _cut(item, detail, depth - 1) for key, item in first}
        return members | {"…": f"{len(value) - len(members)} more keys"} if len(value) > len(members) else members
    return value
