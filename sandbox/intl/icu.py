"""ICU's C API. The icu4py wheel carries the library and its data, but wraps few of its functions.

So they are called directly, which is why icu4py is pinned to one minor version.
"""

import codecs
import ctypes
import functools
import importlib.metadata
from collections.abc import Iterator
from typing import Any

from icu4py import icu_version_info

NUMBER_FIELDS, LIST_FIELDS, RELATIVE_FIELDS, DATE_RANGE_SPANS = 2, 3, 4, 0x1005
_BUFFER_OVERFLOW = 15
_USUAL_LENGTH = 128
_LIBRARIES = [
    str(file.locate())
    for file in importlib.metadata.files("icu4py") or ()
    if file.name.removeprefix("lib").startswith(("icuuc", "icui18n", "icuin"))
]


@functools.cache
def function(name: str, returns: Any = ctypes.c_int32, *, is_slow: bool = False) -> Any:
    """Only a slow call gives up the GIL, as getting it back can cost a busy process 5 ms."""
    symbol = f"{name}_{icu_version_info[0]}"
    libraries = map(ctypes.CDLL if is_slow else ctypes.PyDLL, _LIBRARIES)
    found = next(library[symbol] for library in libraries if hasattr(library, symbol))
    found.restype = returns
    return found


def call(name: str, *arguments: object, returns: Any = ctypes.c_int32) -> Any:
    """Calls a function whose last parameter is ICU's status."""
    status = ctypes.c_int()
    result = function(name, returns)(*arguments, ctypes.byref(status))
    if status.value > 0:
        raise _failure(name, status)
    return result


def text_from(name: str, *arguments: object, after: tuple[object, ...] = ()) -> str:
    """Calls a function that fills a buffer, which comes between `arguments` and `after`."""
    size = _USUAL_LENGTH
    while True:
        buffer, status = (ctypes.c_char * (size * 2))(), ctypes.c_int()
        size = function(name)(*arguments, buffer, size, *after, ctypes.byref(status))
        if status.value <= 0:
            return decode(buffer.raw[: size * 2])
        if status.value != _BUFFER_OVERFLOW:
            raise _failure(name, status)


def utf16(text: str) -> tuple[bytes, int]:
    """A text and its length, as ICU takes them."""
    encoded = codecs.utf_16_le_encode(text, "surrogatepass")[0]
    return encoded + b"\0\0", len(encoded) // 2


def decode(encoded: bytes) -> str:
    return codecs.utf_16_le_decode(encoded, "surrogatepass", True)[0]


class Handle:
    """An object of ICU's, which is closed when Python drops it."""

    def __init__(self, opener: str, *arguments: object, closer: str = "") -> None:
        self._close = function(closer or opener.partition("_")[0] + "_close", None)
        self._as_parameter_ = ctypes.c_void_p()
        self._as_parameter_.value = call(opener, *arguments, returns=ctypes.c_void_p)

    def __del__(self) -> None:
        if self._as_parameter_:
            self._close(self._as_parameter_)


def names(opener: str, *arguments: object) -> list[str]:
    listing = Handle(opener, *arguments, closer="uenum_close")
    return [each.decode() for each in iter(lambda: call("uenum_next", listing, None, returns=ctypes.c_char_p), None)]


class Formatted(Handle):
    """What one of ICU's formatters wrote: a text, and where its fields are."""

    def __init__(self, family: str) -> None:
        super().__init__(f"{family}_openResult", closer=f"{family}_closeResult")
        self._family = family

    def text(self) -> str:
        size = ctypes.c_int32()
        address = call("ufmtval_getString", self._value(), ctypes.byref(size), returns=ctypes.c_void_p)
        return decode(ctypes.string_at(address, size.value * 2))

    def fields(self, category: int) -> Iterator[tuple[int, int, int]]:
        """Each field's number, start and end."""
        position, start, end = Handle("ucfpos_open"), ctypes.c_int32(), ctypes.c_int32()
        call("ucfpos_constrainCategory", position, category)
        while call("ufmtval_nextPosition", self._value(), position, returns=ctypes.c_bool):
            call("ucfpos_getIndexes", position, ctypes.byref(start), ctypes.byref(end))
            yield call("ucfpos_getField", position), start.value, end.value

    def _value(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(call(f"{self._family}_resultAsValue", self, returns=ctypes.c_void_p))


def parts(text: str, fields: list[tuple[str, int, int]]) -> list[dict[str, str]]:
    """Cuts a text as `formatToParts` does. Where fields nest, the innermost wins."""
    encoded, size = utf16(text)
    kinds = [("literal", -1)] * size
    for kind, start, end in sorted(fields, key=lambda field: field[1] - field[2]):
        kinds[start:end] = [(kind, start)] * (end - start)
    starts = [at for at in range(size) if not at or kinds[at] != kinds[at - 1]]
    return [
        {"type": kinds[start][0], "value": decode(encoded[start * 2 : end * 2])}
        for start, end in zip(starts, [*starts[1:], size], strict=False)
    ]


def _failure(name: str, status: ctypes.c_int) -> ValueError:
    reason = function("u_errorName", ctypes.c_char_p)(status).decode()
    return ValueError(f"This value or option is not supported in this sandbox: {name} gave {reason}.")
