"""Numbers that the engine cannot compute with. It would take them for no numbers at all, and say nothing."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from lark import Token
from pyoxigraph import Literal

from memory.rdf.engine import patterns
from memory.rdf.engine.syntax import PREFIXES, prologue_of
from memory.tools import ToolError

DECIMAL_PLACES = 18
# The engine holds a decimal as a 128-bit count of its smallest unit.
LARGEST_DECIMAL = Decimal(f"{2**127 - 1}e-{DECIMAL_PLACES}")
INTEGER_TYPES = re.compile(r".*[iI]nteger|unsignedLong")
# Quickly rules out lines that hold no such number.
SUSPECT = re.compile(r'[0-9](?:[0-9]{18}[0-9.]*|[eE][+-]?[0-9]+)"\^')
_NUMBER = re.compile(r"[+-]?(?=\.?[0-9])[0-9]*(?:\.([0-9]*))?([eE][+-]?[0-9]+)?")
_NUMERIC_FUNCTIONS = {"SUM", "AVG", "MIN", "MAX", "ASC", "DESC", "ABS", "ROUND", "CEIL", "FLOOR", "ISNUMERIC"}
REMEDY = (
    "Write it as a double, with an exponent and no datatype, as ${x.toExponential()} does in a script; "
    f"or round it, as ${{x.toFixed({DECIMAL_PLACES})}} does. To keep every digit, store a string."
)


def is_unusable(term: Any) -> bool:
    if not isinstance(term, Literal) or not (number := _NUMBER.fullmatch(term.value)):
        return False
    datatype = term.datatype.value.removeprefix(PREFIXES["xsd"])
    if datatype == "decimal":
        is_too_fine = len((number[1] or "").rstrip("0")) > DECIMAL_PLACES
        return bool(number[2]) or is_too_fine or Decimal(term.value).copy_abs() > LARGEST_DECIMAL
    return bool(INTEGER_TYPES.fullmatch(datatype)) and (bool(number[2]) or not -(2**63) <= Decimal(term.value) < 2**63)


def refuse_unusable_decimals(terms: Iterable[Any]) -> None:
    """A long integer is let in, as it is more often an id than an amount."""
    for term in terms:
        if is_unusable(term) and term.datatype.value.endswith("#decimal"):
            raise _refusal(term.value)


def check_expressions(tokens: Sequence[Token]) -> None:
    """Refuses a decimal with too many places within brackets, where it would fail every comparison."""
    depth = 0
    for position, token in enumerate(tokens[:-1]):
        depth += (token == "(") - (token == ")")
        if depth and token.isdecimal() and len(token.rstrip("0")) > DECIMAL_PLACES and tokens[position - 1] == ".":
            whole = tokens[position - 2]
            if tokens[position + 1] not in ("e", "E"):
                raise _refusal(f"{whole * whole.isdecimal()}.{token}")


def passed_over(unusable: Iterable[Any], tokens: Sequence[Token]) -> str | None:
    """Words for the stored numbers that a query may have computed with in vain."""
    places, prologue = patterns.object_places(tokens), prologue_of(tokens)
    predicates = {
        prologue.resolve(place.predicate) if place.predicate and place.predicate.type != "VARIABLE" else None
        for name in _computed_with(tokens)
        for place in places.get(name, ())
    }
    found = [quad for quad in unusable if None in predicates or quad.predicate.value in predicates]
    if not found:
        return None
    return (
        f"Comparisons, sums and ordering leave out numbers past {DECIMAL_PLACES} places or 64 bits, and {len(found)} "
        f"are stored, such as {min(quad.object.value for quad in found)[:50]}. Use xsd:double(STR(?x)) for ?x."
    )


def _computed_with(tokens: Sequence[Token]) -> set[str]:
    names = set()
    for position, token in enumerate(tokens[2:], 2):
        if token.type == "VARIABLE":
            before, after = tokens[position - 1], tokens[min(position + 1, len(tokens) - 1)]
            function = tokens[position - 2].upper() if before == "(" else ""
            is_operand = before in ("<", ">", "-") or after in ("<", ">", "+", "-", "*", "/")
            is_compared = before == "=" and tokens[position - 2] in ("<", ">")
            is_sorted = (tokens[position - 2].upper(), before.upper()) == ("ORDER", "BY")
            if is_operand or is_compared or is_sorted or function in _NUMERIC_FUNCTIONS:
                names.add(token[1:])
    return names


def _refusal(number: str) -> ToolError:
    return ToolError(
        f"The decimal {number[:100]} cannot be computed with: a decimal has at most {DECIMAL_PLACES} places, "
        "20 digits before the point and no exponent. Nothing was changed.",
        REMEDY,
    )
