"""A call's arguments for an account of it: long values are cut and short ones kept, since those tell calls apart."""

import re
from itertools import islice

import msgspec

from hosting.text import cut

SHORTEST_KEPT = 8
CHARS_AN_ITEM = 10
_MARK = re.compile(r"…\[(\d{1,12}) more\]…")


def shortened(json: bytes, most_chars: int) -> str:
    """JSON again, with each cut marked. What was shortened before may be shortened further."""
    if len(json) <= most_chars:
        return json.decode(errors="replace")
    try:
        value = msgspec.json.decode(json)
        kept = most_chars
        while len(text := msgspec.json.encode(_cut(value, kept)).decode()) > most_chars and kept > SHORTEST_KEPT:
            kept = kept * 3 // 4
    except (ValueError, RecursionError):
        text = json[: 4 * most_chars].decode(errors="ignore")
    return text if len(text) <= most_chars else cut(text, most_chars - 1)


def _cut(value: object, kept: int) -> object:
    if isinstance(value, str):
        return _cut_text(value, kept)
    if isinstance(value, list):
        items = [_cut(item, kept) for item in value[: max(1, kept // CHARS_AN_ITEM)]]
        if len(value) == len(items):
            return items
        earlier = _MARK.fullmatch(value[-1]) if isinstance(value[-1], str) else None
        return [*items, _mark(len(value) - len(items) + (int(earlier[1]) - 1 if earlier else 0))]
    if isinstance(value, dict):
        members = {_cut_text(key, 100): _cut(item, kept) for key, item in islice(value.items(), kept)}
        return members if len(value) <= kept else members | {"…": _mark(len(value) - kept)}
    return value


def _cut_text(text: str, kept: int) -> str:
    """Both ends stay, as paths and addresses differ at the end."""
    head = kept // 2
    if len(text) <= kept + len(_mark(len(text))):
        return text
    if earlier := _MARK.search(text):
        start, end = text[: earlier.start()][:head], text[earlier.end() :][-head:]
        return start + _mark(len(text) - len(earlier[0]) + int(earlier[1]) - len(start) - len(end)) + end
    return text[:head] + _mark(len(text) - 2 * head) + text[-head:]


def _mark(count: int) -> str:
    return f"…[{count} more]…"
