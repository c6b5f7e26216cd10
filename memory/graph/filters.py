"""Reads a caller's `filters` into the look-ups that answer them."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from hosting.toolset import Json
from memory.graph import terms
from memory.graph.model import LOCK_FIELDS, iso, timestamp
from memory.graph.tables import graph_nodes, graph_values
from memory.graph.values import ABOVE_ALL, NODE_TIMES, TEXT_BYTES, entry, is_ordered, time_in
from memory.tools import ToolError

Condition = ColumnElement[bool]

MAX_FILTERS = 50
MAX_CHOICES = 10_000
COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
OPERATORS = (*COMPARISONS, "$in")

_COLUMNS = {
    "id": graph_nodes.c.id,
    "version": graph_nodes.c.version,
    "lockedBy": graph_nodes.c.locked_by,
    "lockedAt": graph_nodes.c.locked_at,
    "lockExpiresAt": graph_nodes.c.lock_expires_at,
}
_UNORDERED = ("id", "type", "lockedBy")
_YEAR_OR_MONTH = re.compile(r"\d{4}(-(0[1-9]|1[0-2]))?", re.ASCII)
_DATE_CHARS = len("2031-05-08")


class Span(NamedTuple):
    """The values of a field from `low` up to, but without, `high`."""

    field: int
    low: bytes
    high: bytes


class Lookup(NamedTuple):
    """Holds for the nodes that have any of these terms, or a value in any of these spans."""

    terms: Sequence[int] = ()
    spans: Sequence[Span] = ()


@dataclass
class Filters:
    """What must all hold for a node."""

    lookups: list[Lookup] = field(default_factory=list)
    among: list[Condition] = field(default_factory=list)
    """Conditions on a node's row that hold for few, and that an index finds."""
    where: list[Condition] = field(default_factory=list)
    """Any other conditions on its row."""


def read_filters(
    connection: Connection, given: Json, node_type: str | None = None, defaults: Json | None = None
) -> Filters:
    """A filter for a value in `defaults` also matches the nodes that lack the property."""
    if len(given) > MAX_FILTERS:
        raise ToolError(f"There can be at most {MAX_FILTERS} filters.")
    filters = Filters([] if node_type is None else [Lookup([terms.term("type", node_type)])])
    for key, value in given.items():
        choices, bounds = choices_and_bounds(key, value)
        if key in _COLUMNS:
            (filters.where if key == "version" else filters.among).extend(_on_column(key, choices, bounds))
            continue
        if choices is not None:
            filters.lookups.append(_any_of(key, choices, defaults or {}))
        if bounds:
            if key in NODE_TIMES:
                _check_times(connection, key, bounds)
            filters.lookups.append(Lookup(spans=[_span(key, bounds)]))
    return filters


def choices_and_bounds(key: str, value: object) -> tuple[list[Any] | None, Json]:
    """The values of which one must match, if any are given, and the bounds by their operators."""
    if key.startswith("$"):
        raise ToolError(f"filters.{key} is not supported. Each key names a property, and all must match.")
    value = terms.normalized(value)
    if not isinstance(value, dict) or not any(name.startswith("$") for name in value):
        _refuse_operators_within(key, value)
        return [value], {}
    if unknown := [name for name in value if name not in OPERATORS]:
        raise ToolError(f"filters.{key} has {unknown[0]}. The operators are {', '.join(OPERATORS)}.")
    if "$in" in value and not (isinstance(value["$in"], list) and len(value["$in"]) <= MAX_CHOICES):
        raise ToolError(f"filters.{key}.$in must be a list of at most {MAX_CHOICES} values.")
    bounds = {name: bound for name, bound in value.items() if name != "$in"}
    if bounds and key in _UNORDERED:
        raise ToolError(f"filters.{key} takes a value or $in, not a range.")
    if not all(map(is_ordered, bounds.values())) or len({isinstance(bound, str) for bound in bounds.values()}) > 1:
        raise ToolError(f"The bounds of filters.{key} must be all numbers or all text, such as ISO 8601 times.")
    return value.get("$in"), bounds


def _refuse_operators_within(path: str, value: object) -> None:
    """They would be taken for data, and match nothing."""
    if isinstance(value, list):
        for item in value:
            _refuse_operators_within(path, item)
    elif isinstance(value, dict):
        for name, member in value.items():
            if name.startswith("$"):
                raise ToolError(f'{name} cannot be nested in a value. Write {{"{path}": {{"{name}": ...}}}}.')
            _refuse_operators_within(f"{path}.{name}", member)


def _any_of(key: str, choices: list[Any], defaults: Json) -> Lookup:
    wanted = {terms.term(key, choice) for choice in choices}
    if key in defaults and terms.term(key, defaults[key]) in wanted:
        wanted.add(terms.default_term(key, defaults[key]))
    times = [choice for choice in choices if key in NODE_TIMES and time_in(choice)]
    # A date alone stands for its whole day.
    ends = {time: f"{time}T23:59:59.999999" if len(time) == _DATE_CHARS else time for time in times}
    return Lookup(sorted(wanted), [_span(key, {"$gte": time, "$lte": end}) for time, end in ends.items()])


def _span(key: str, bounds: Json) -> Span:
    low, high = b"", ABOVE_ALL
    for name, bound in bounds.items():
        field, value = entry(key, bound)
        if isinstance(bound, str) and len(value) >= TEXT_BYTES:
            raise ToolError(f"filters.{key}.{name} must be shorter than {TEXT_BYTES} bytes.")
        edge = value + b"\0" if name in ("$gt", "$lte") else value  # the next value that there could be
        low, high = (max(low, edge), high) if name.startswith("$g") else (low, min(high, edge))
    return Span(field, low, high)


def _check_times(connection: Connection, key: str, bounds: Json) -> None:
    """A number is a mistake, unless the user has stored numbers under this name."""
    for name, bound in bounds.items():
        if isinstance(bound, str):
            fits = bool(time_in(bound) or _YEAR_OR_MONTH.fullmatch(bound))
        else:
            numbers = select(graph_values.c.node).where(graph_values.c.field == entry(key, bound)[0])
            fits = connection.scalar(numbers.order_by(graph_values.c.value).limit(1)) is not None
        if not fits:
            raise _not_a_time(key, name)


def _not_a_time(key: str, name: str) -> ToolError:
    return ToolError(f'filters.{key}.{name} must be an ISO 8601 time, such as "2031-05-08" or "2031-05-08T09:30:00Z".')


def _on_column(key: str, choices: list[Any] | None, bounds: Json) -> Iterator[Condition]:
    column = _COLUMNS[key]
    if key in LOCK_FIELDS:
        yield graph_nodes.c.lock_expires_at > timestamp()
    if choices is not None:
        choices = [str(choice) if key == "id" and type(choice) is int else choice for choice in choices]
        yield column.in_([choice for choice in choices if _could_hold(key, choice)])
    for name, bound in bounds.items():
        if key == "version" and isinstance(bound, str):
            raise ToolError(f"filters.version.{name} must be a number.")
        if key == "version":
            yield COMPARISONS[name](column, float(max(-1, min(bound, 2**63))))
        elif time := time_in(bound):
            yield COMPARISONS[name](column, iso(time.replace(tzinfo=UTC)))
        else:
            raise _not_a_time(key, name)


def _could_hold(key: str, value: object) -> bool:
    if key == "version":
        return type(value) is int and 0 < value < 2**63
    return isinstance(value, str) and "\0" not in value
