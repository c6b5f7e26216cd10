"""The index behind filters on ranges. Numbers, texts and times are kept as bytes, which both databases sort alike."""

import math
import re
import struct
import sys
from collections.abc import Iterable
from datetime import UTC, datetime

from memory.graph.terms import NamedValue, term

# A longer text is cut to this. It still compares rightly with any bound that is shorter.
TEXT_BYTES = 100
NODE_TIMES = ("created", "updated")
ABOVE_ALL = b"\xff\xff"

# A field, which stands for a name and a kind of value, and a value of it.
Entry = tuple[int, bytes]

_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?", re.ASCII)
_SIGN_BIT = 1 << 63


def entries_of(named: Iterable[NamedValue], created: str, updated: str) -> set[Entry]:
    """A time that the user stored under `created` or `updated` takes the place of the node's."""
    times = dict(zip(NODE_TIMES, (created, updated), strict=True))
    found = set()
    for name, value in named:
        if is_ordered(value):
            found.add(entry(name, value))
            if name in times and time_in(value):
                del times[name]
    return found | {entry(name, time) for name, time in times.items()}


def is_ordered(value: object) -> bool:
    return type(value) in (str, int, float)


def entry(name: str, value: object) -> Entry:
    if isinstance(value, int | float):
        return term(name, "number"), _number_bytes(value)
    text = str(value)
    if time := time_in(text):
        # Midnight is written as its date alone, so that it sorts before any other text that starts with that date.
        text = time.isoformat(timespec="microseconds").removesuffix("T00:00:00.000000")
    return term(name, "text"), text[:TEXT_BYTES].encode()[:TEXT_BYTES]


def time_in(value: object) -> datetime | None:
    """An ISO 8601 date or time, in UTC, which is also what no offset stands for."""
    if not isinstance(value, str) or not _ISO_TIME.fullmatch(value):
        return None
    try:
        time = datetime.fromisoformat(value)
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None


def _number_bytes(number: float) -> bytes:
    """The nearest float that is not greater, and then what a long integer has beyond it."""
    number = max(-sys.float_info.max, min(number, sys.float_info.max))
    floor = float(number)
    if floor > number:
        floor = math.nextafter(floor, -math.inf)
    bits = int.from_bytes(struct.pack(">d", floor + 0.0))  # the sum turns -0.0 into 0.0
    ordered = (bits ^ (2**64 - 1) if bits & _SIGN_BIT else bits | _SIGN_BIT).to_bytes(8)
    rest = int(number) - int(floor)
    size = (rest.bit_length() + 7) // 8
    return ordered + bytes([size]) + rest.to_bytes(size) if rest else ordered
