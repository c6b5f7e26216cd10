"""Time zones: their names, and their offsets from UTC."""

import ctypes
import functools
import re

from sandbox.intl import icu

LAST_MOMENT = 8.64e15
_GREGORIAN = 1
_ZONE_OFFSET, _DST_OFFSET = 15, 16
_NEXT_CHANGE, _LAST_CHANGE = 0, 3
_STANDARD_NAME, _DST_NAME = 0, 2
_OFFSET = re.compile(r"([+-](?:[01]\d|2[0-3]))(?::?([0-5]\d))?", re.ASCII)


def named(name: str) -> tuple[str, str]:
    """For a `timeZone` option, the name that ICU takes and the one that a script is shown."""
    if offset := _OFFSET.fullmatch(name):
        shown = f"{offset[1]}:{offset[2] or '00'}"
        return f"GMT{shown}", shown
    if name.lower() not in _names():
        raise ValueError(f"Invalid time zone specified: {name[:50]}. Use a name such as Europe/Paris.")
    known = icu.text_from("ucal_getCanonicalTimeZoneID", *icu.utf16(_names()[name.lower()]), after=(None,))
    return ("UTC", "UTC") if known in ("Etc/UTC", "Etc/GMT") else (known, known)


def local(name: str) -> tuple[str | None, str]:
    """The same for the gateway's zone. If that has no name, ICU takes None and asks the system itself."""
    if name.lower() in _names():
        return _names()[name.lower()], named(name)[1]
    found = icu.text_from("ucal_getDefaultTimeZone")
    return None, named(found)[1] if found.lower() in _names() else "Etc/Unknown"


def argument(zone: str | None) -> tuple[bytes | None, int]:
    return (None, 0) if zone is None else icu.utf16(zone)


def moment(time: float) -> ctypes.c_double:
    if not abs(time) <= LAST_MOMENT:
        raise ValueError("Invalid time value")
    return ctypes.c_double(time)


def period(name: str, time: float) -> tuple[float, float, int, str]:
    """The span around `time` in which the local clocks do not change: its start, its end, their offset and name."""
    calendar = icu.Handle("ucal_open", *argument(local(name)[0]), b"en_US", _GREGORIAN)
    icu.call("ucal_setMillis", calendar, moment(time))
    start, end = ctypes.c_double(-LAST_MOMENT), ctypes.c_double(LAST_MOMENT + 1)
    icu.call("ucal_getTimeZoneTransitionDate", calendar, _LAST_CHANGE, ctypes.byref(start))
    icu.call("ucal_getTimeZoneTransitionDate", calendar, _NEXT_CHANGE, ctypes.byref(end))
    standard, saving = (icu.call("ucal_get", calendar, field) for field in (_ZONE_OFFSET, _DST_OFFSET))
    return start.value, end.value, standard + saving, _long_name(name, bool(saving))


@functools.lru_cache(maxsize=8)
def _long_name(name: str, is_saving: bool) -> str:
    calendar = icu.Handle("ucal_open", *argument(local(name)[0]), b"en_US", _GREGORIAN)
    return icu.text_from("ucal_getTimeZoneDisplayName", calendar, _DST_NAME if is_saving else _STANDARD_NAME, b"en_US")


@functools.cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in icu.names("ucal_openTimeZones") if name != "Factory"}
