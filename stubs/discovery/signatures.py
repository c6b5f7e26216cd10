"""A function on one line, at three lengths."""

from hosting.text import clip, first_sentence, weight
from stubs.declarations import parameter_of
from stubs.functions import Function
from stubs.schemas.dialect import Schema
from stubs.schemas.typescript import Style, Types, property_key

_MAX_KEYS = 8
_MAX_DEPTH = 6
_ENUM_CHARS = 400


def name_line(function: Function) -> str:
    return _with_summary(function.qualified, function, 64)


def keys_line(function: Function) -> str:
    return _with_summary(f"{function.qualified}({keys_of(function)})", function, 64)


def typed_line(function: Function) -> tuple[str, bool]:
    """The signature with its types, and whether they are whole."""
    arguments, whole = _fitted(function.arguments.schema, 400, closed=function.arguments.closed)
    parameter = parameter_of(function, arguments, Style()) if arguments else keys_of(function)
    result = "any"
    if function.results_by_operation:
        result, whole = "…", False
    elif function.result:
        result, whole_result = _fitted(function.result, 100, closed=False)
        whole &= whole_result
    return _with_summary(f"{function.qualified}({parameter}): Promise<{result or '…'}>", function, 120), whole


def keys_of(function: Function) -> str:
    """The argument names alone, required ones first."""
    required = function.arguments.required
    keys = sorted(function.arguments.schema.keys, key=lambda key: key not in required)
    shown = [property_key(clip(key, 40)) + ("" if key in required else "?") for key in keys[:_MAX_KEYS]]
    return "{" + ", ".join([*shown, "…"] if len(keys) > _MAX_KEYS else shown) + "}" if keys else ""


def _fitted(schema: Schema, room: int, *, closed: bool) -> tuple[str, bool]:
    """The deepest form that fits. Shallow ones come first, so that a vast type is never written out."""
    fitting = ""
    for depth in range(_MAX_DEPTH):
        types = Types()
        text = types.write(schema, Style(depth=depth, inline=True, enum_chars=_ENUM_CHARS), closed=closed)
        if weight(text) > room:
            break
        if not types.abridged:
            return text, True
        fitting = text
    return fitting, False


def _with_summary(line: str, function: Function, limit: int) -> str:
    summary = first_sentence(function.description, limit)
    return f"{line} // {summary}" if summary else line
