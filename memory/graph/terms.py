"""The index behind filters on equality. A term is a 64-bit hash of a name and a value, so keys never reach SQL."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b

import msgspec

from hosting.toolset import Json
from memory.tools import ToolError

MAX_NESTING = 64
# A filter reaches this far into nested objects by name. Deeper values can still be matched as part of their parent.
NAMED_LEVELS = 8
MAX_KEY_CHARS = 1000
# What the todo tools show for a property that a node lacks.
SHOWN_DEFAULTS: dict[str, Json] = {
    "todo": {"status": "pending", "priority": "medium"},
    "todoList": {"priority": "medium", "archived": False},
}

NamedValue = tuple[str, object]

_encode = msgspec.json.Encoder(order="sorted").encode


def term(key: str, value: object) -> int:
    return _hash(key, normalized(value))


def default_term(key: str, default: object) -> int:
    """Of the nodes that have the default value under `key`, or nothing."""
    return _hash(key + "\0or absent", default)


def named_values(properties: Json) -> Iterator[NamedValue]:
    """Each value, and each item of a list, by every name that reaches it: `{a: {b: 1}}` has `a`, `a.b` and `a_b`."""

    def visit(members: Json, prefixes: set[str], level: int) -> Iterator[NamedValue]:
        for key, whole in members.items():
            is_opened = len(key) <= MAX_KEY_CHARS
            for value in (whole, *whole) if isinstance(whole, list) and is_opened else (whole,):
                yield from ((prefix + key, value) for prefix in prefixes)
                if isinstance(value, dict) and level < NAMED_LEVELS and is_opened:
                    nested = {key + ".", key + "_"} if level == 1 else {each + key + each[-1] for each in prefixes}
                    yield from visit(value, nested, level + 1)

    return visit({key: normalized(value) for key, value in properties.items()}, {""}, 1)


def terms_of(node_type: str, properties: Json, named: Iterable[NamedValue]) -> set[int]:
    defaults = SHOWN_DEFAULTS.get(node_type, {}).items()
    return {
        _hash("type", node_type),
        *(_hash(name, value) for name, value in named),
        *(default_term(key, default) for key, default in defaults if properties.get(key) in (None, default)),
    }


def normalized(value: object, level: int = 1) -> object:
    """JSON has one kind of number: 1.0 is 1."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if not isinstance(value, dict | list):
        return value
    if level > MAX_NESTING:
        raise ToolError(f"A property is nested more than {MAX_NESTING} levels deep.")
    if isinstance(value, dict):
        return {key: normalized(member, level + 1) for key, member in value.items()}
    return [normalized(item, level + 1) for item in value]


def _hash(key: str, value: object) -> int:
    return int.from_bytes(blake2b(_encode((key, value)), digest_size=8).digest(), signed=True)
