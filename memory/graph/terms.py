"""The index behind filters. A term is a 64-bit hash of a property's name and value, so keys never reach SQL."""

from collections.abc import Iterable
from hashlib import blake2b

import msgspec
from sqlalchemy import Connection, bindparam, delete, insert

from hosting.toolset import Json
from memory.graph.tables import graph_terms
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

_OR_ABSENT = "\0or absent"
_encode = msgspec.json.Encoder(order="sorted").encode
_ADD = insert(graph_terms)
_REMOVE = delete(graph_terms).where(graph_terms.c.term == bindparam("term"), graph_terms.c.node == bindparam("node"))


def term(key: str, value: object) -> int:
    return _hash(key, normalized(value))


def terms_of(node_type: str, properties: Json) -> set[int]:
    """`{a: {b: 1}}` gives a term for `a`, for `a.b` and for `a_b`."""
    found = {_hash("type", node_type)}

    def visit(members: Json, prefixes: set[str], level: int) -> None:
        for key, value in members.items():
            for prefix in prefixes:
                found.add(_hash(prefix + key, value))
            if isinstance(value, dict) and level < NAMED_LEVELS and len(key) <= MAX_KEY_CHARS:
                nested = {key + ".", key + "_"} if level == 1 else {prefix + key + prefix[-1] for prefix in prefixes}
                visit(value, nested, level + 1)

    visit({key: normalized(value) for key, value in properties.items()}, {""}, 1)
    for key, default in SHOWN_DEFAULTS.get(node_type, {}).items():
        if properties.get(key) in (None, default):
            found.add(_hash(key + _OR_ABSENT, default))
    return found


def with_defaults(node_type: str, filters: Json) -> Json:
    """Makes a filter for a default value also match the nodes that lack the property."""
    defaults = SHOWN_DEFAULTS[node_type].items()
    return {key + _OR_ABSENT if (key, value) in defaults else key: value for key, value in filters.items()}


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


def add(connection: Connection, pairs: Iterable[tuple[int, int]]) -> None:
    if rows := _rows(pairs):
        connection.execute(_ADD, rows)


def remove(connection: Connection, pairs: Iterable[tuple[int, int]]) -> None:
    if rows := _rows(pairs):
        connection.execute(_REMOVE, rows)


def _rows(pairs: Iterable[tuple[int, int]]) -> list[Json]:
    return [{"term": term, "node": node} for term, node in sorted(pairs)]


def _hash(key: str, value: object) -> int:
    return int.from_bytes(blake2b(_encode((key, value)), digest_size=8).digest(), signed=True)
