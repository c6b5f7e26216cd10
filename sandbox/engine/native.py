"""The three places where wasmtime's C API is used directly, which is why wasmtime is pinned to one major version.

Its Python classes have no epoch callback, without which one guest cannot be stopped apart from the others. And
`Func.__call__` gives up the GIL several times a call, each of which can cost a busy process 5 ms. A call
from the guest to the host takes 25 microseconds through them, and a sort makes two for every text.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from wasmtime import Func, FuncType, Linker, Store, Trap, ValType, WasmtimeError
from wasmtime import _ffi as ffi

_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_EpochCallback = ctypes.CFUNCTYPE(_POINTER, _POINTER, _POINTER, ctypes.POINTER(ctypes.c_uint64), _POINTER)

# A PYFUNCTYPE keeps the GIL; a CFUNCTYPE gives it up.
_set_deadline = ctypes.PYFUNCTYPE(None, _POINTER, ctypes.c_uint64)(("wasmtime_context_set_epoch_deadline", ffi.dll))
_set_callback = ctypes.PYFUNCTYPE(None, _POINTER, _EpochCallback, _POINTER, _POINTER)(
    ("wasmtime_store_epoch_deadline_callback", ffi.dll)
)
_new_error = ctypes.PYFUNCTYPE(_POINTER, ctypes.c_char_p)(("wasmtime_error_new", ffi.dll))
_call = ctypes.CFUNCTYPE(_POINTER, _POINTER, _POINTER, _POINTER, _SIZE, _POINTER, _SIZE, _POINTER)(
    ("wasmtime_func_call", ffi.dll)
)


class EpochCheck:
    """Asks `carry_on`, on the guest's own thread, each time that the engine's epoch moves while it runs."""

    def __init__(self, carry_on: Callable[[], bool]) -> None:
        def callback(_context: int, _data: int, ticks: "ctypes._Pointer[ctypes.c_uint64]", _kind: int) -> int | None:
            ticks[0] = 1
            return None if carry_on() else _new_error(b"interrupted")

        self._callback = _EpochCallback(callback)

    def watch(self, store: Store) -> None:
        _set_callback(store.ptr(), self._callback, None, None)


class HostFunction:
    """Lets guests call `function`, which takes and gives 32-bit words and must not raise."""

    def __init__(
        self, linker: Linker, name: bytes, function: Callable[..., int | None], takes: int, gives: int
    ) -> None:
        def callback(_data: int, _caller: object, values: Any, _count: int) -> int:
            result = function(*[values[index].i32 for index in range(takes)])
            if gives:
                values[0].i32 = result
            return 0

        self._callback = ffi.wasmtime_func_unchecked_callback_t(callback)
        kind = FuncType([ValType.i32()] * takes, [ValType.i32()] * gives)
        no_finalizer = ctypes.CFUNCTYPE(None, _POINTER)()
        ffi.wasmtime_linker_define_func_unchecked(
            linker.ptr(), b"host", 4, name, len(name), kind.ptr(), self._callback, None, no_finalizer
        )


def call(store: Store, function: Func) -> None:
    """Calls a function that takes and gives nothing. Raises `Trap` or `WasmtimeError` as wasmtime would."""
    context = store._context()
    trap = ctypes.POINTER(ffi.wasm_trap_t)()
    _set_deadline(context, 1)
    error = _call(context, ctypes.byref(function._func), None, 0, None, 0, ctypes.byref(trap))
    if error:
        raise WasmtimeError._from_ptr(ctypes.cast(error, ctypes.POINTER(ffi.wasmtime_error_t)))
    if trap:
        raise Trap._from_ptr(trap)
