"""Answers runtime/intl/host.js."""

import functools
import json
import re
from typing import Any

from sandbox.intl import zones
from sandbox.intl.dates import DateTimeFormat
from sandbox.intl.numbers import NumberFormat, PluralRules
from sandbox.intl.options import IntlOptions, match_locales
from sandbox.intl.texts import Casing, Collator, ListFormat, RelativeTimeFormat

MOST_DESCRIPTION_BYTES = 2**14
_CLASSES = {
    each.__name__: each
    for each in (Casing, Collator, DateTimeFormat, ListFormat, NumberFormat, PluralRules, RelativeTimeFormat)
}
_METHODS = ("change", "format", "format_range", "format_to_parts", "key", "select")
_SURROGATE = re.compile("[\ud800-\udfff]")


def answer(request: bytes) -> bytes:
    """A request is a formatter's description, a line break, and a method with its arguments, both as JSON.

    The answer's first character says what follows: a text, JSON, or the message of a RangeError or a TypeError.
    """
    description, _, call = request.partition(b"\n")
    try:
        result = _perform(description, *json.loads(call.decode()))
        is_plain = isinstance(result, str) and not _SURROGATE.search(result)
        reply = f"'{result}" if is_plain else "=" + json.dumps(result)
    except TypeError as error:
        reply = f"T{error}"
    except Exception as error:  # nothing may be raised into the engine, whatever a guest sends
        reply = f"R{error}"
    return reply.encode(errors="replace")


def _perform(description: bytes, method: str, *arguments: Any) -> object:
    if method in _METHODS:
        return getattr(_formatter(description)[0], method)(*arguments)
    if method == "period":
        return zones.period(*arguments)
    if method == "supported":
        return [match is not None for match in match_locales(*arguments)]
    return _formatter(description)[1]


@functools.lru_cache(maxsize=128)
def _formatter(description: bytes) -> tuple[object, dict[str, Any]]:
    """Shared by all runs and threads: formatting changes nothing in these objects."""
    if len(description) > MOST_DESCRIPTION_BYTES:
        raise ValueError("Options this long are not supported in this sandbox.")
    name, locales, given, *rest = json.loads(description)
    options = IntlOptions(name, locales, given)
    return _CLASSES[name](options, *rest), options.resolved
