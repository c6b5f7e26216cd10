"""Fits a result into an answer: images and audio become content blocks, and a large value gets a small stand-in."""

import binascii
from bisect import bisect
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from hosting.text import cut
from hosting.toolset import Json

PREVIEW_CHARS = 1500
MOST_BLOCKS = 20
MOST_BYTES = 20 * 2**20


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
ALL_THAT_IS_SHOWN = Detail(*map(max, AROUND_TEXTS, *ROOMY_TO_TIGHT))
READ_WHOLE_BYTES = 2**15
_LEVELS: dict[bytes, type] = {b"[": list[msgspec.Raw], b"{": dict[str, msgspec.Raw]}


def read_start(json: bytes | msgspec.Raw, depth: int = ALL_THAT_IS_SHOWN.depth) -> object:
    """As much of the value as a preview or an excerpt can show. Its other items are there, but stay unread."""
    level = _LEVELS.get(bytes(memoryview(json)[:1]))
    if level is None or len(json) <= READ_WHOLE_BYTES:
        return msgspec.json.decode(json)
    value: Any = msgspec.json.decode(json, type=level)
    places = range(len(value))[: ALL_THAT_IS_SHOWN.items] if isinstance(value, list) else value
    for place in islice(places, ALL_THAT_IS_SHOWN.keys if depth else 0):
        value[place] = read_start(value[place], depth - 1)
    return value


def preview(value: object, most_chars: int) -> object:
    """Shows the value's shape, and says what is missing."""
    for detail in ROOMY_TO_TIGHT:
        shown = _shrunk(value, detail, detail.depth)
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
        return _shrunk(value, AROUND_TEXTS._replace(chars=chars), AROUND_TEXTS.depth)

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


def _shrunk(value: object, detail: Detail, depth: int) -> object:
    if isinstance(value, str):
        return cut(value, detail.chars, "… {} more characters")
    if isinstance(value, list):
        items = [_shrunk(item, detail, depth - 1) for item in value[: detail.items if depth else 0]]
        return [*items, f"… {len(value) - len(items)} more items"] if len(value) > len(items) else items
    if isinstance(value, dict):
        first = islice(value.items(), detail.keys if depth else 0)
        members = {key[:100]: _shrunk(item, detail, depth - 1) for key, item in first}
        return members | {"…": f"{len(value) - len(members)} more keys"} if len(value) > len(members) else members
    return value


def lift_media(value: object, blocks: list[Json]) -> object:
    """The value with a short note in place of each block, which is added to `blocks`."""
    if isinstance(value, list):
        return [lift_media(item, blocks) for item in value]
    if not isinstance(value, dict):
        return value
    data, mime_type = value.get("data", value.get("blob")), value.get("mimeType")
    if not (isinstance(data, str) and isinstance(mime_type, str) and _is_media(mime_type, data)):
        return {key: lift_media(item, blocks) for key, item in value.items()}
    note = {key: item for key, item in value.items() if item is not data}
    if mime_type.lower().startswith("image/svg"):  # clients and models refuse it as an image, but can read it
        return note | {"text": binascii.a2b_base64(data).decode(errors="replace")}
    if len(blocks) == MOST_BLOCKS or len(data) + sum(len(block["data"]) for block in blocks) > MOST_BYTES:
        return note | {"omitted": f"an answer holds at most {MOST_BLOCKS} attachments, {MOST_BYTES >> 20} MB in all"}
    blocks.append({"type": mime_type.partition("/")[0], "data": data, "mimeType": mime_type})
    return note | {"attachment": len(blocks)}


def _is_media(mime_type: str, data: str) -> bool:
    try:
        return mime_type.startswith(("image/", "audio/")) and bool(binascii.a2b_base64(data, strict_mode=True))
    except ValueError:
        return False
