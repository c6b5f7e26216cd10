"""Calls into a guest that can be paused, and carried on by any thread. They use wasmtime's C API directly, which is
why wasmtime is pinned to one major version.

Its Python classes have no such calls. And their `Func.__call__` gives up the GIL several times, each of which can cost
a busy process 5 ms.
"""

import ctypes
import threading
from typing import Any

from wasmtime import Func, FuncType, Linker, Store, Trap, ValType, WasmtimeError
from wasmtime import _ffi as ffi

REQUEST_WORDS = 6
_WORDS_A_VALUE = ctypes.sizeof(ffi.wasmtime_val_raw_t) // 4
_Values = ctypes.c_uint32 * (REQUEST_WORDS * _WORDS_A_VALUE)
_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t


def _keeping_the_gil(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((f"wasmtime_{name}", ffi.dll))


_set_deadline = _keeping_the_gil("context_set_epoch_deadline", None, _POINTER, ctypes.c_uint64)
_context_of = _keeping_the_gil("caller_context", _POINTER, _POINTER)
_begin = _keeping_the_gil("func_call_async", _POINTER, *[_POINTER] * 3, _SIZE, _POINTER, _SIZE, _POINTER, _POINTER)
_delete = _keeping_the_gil("call_future_delete", None, _POINTER)
_poll = ctypes.CFUNCTYPE(ctypes.c_bool, _POINTER)(("wasmtime_call_future_poll", ffi.dll))


class Calls:
    """One store's calls, one at a time. Each runs on a stack of its own, and pauses when the engine's epoch moves or
    when it has a request for the host. Between `begin` and `end`, nothing else may use the store.
    """

    def __init__(self, store: Store) -> None:
        store.set_epoch_deadline(1)
        ffi.wasmtime_context_epoch_deadline_async_yield_and_update(store._context(), 1)
        self._context = ctypes.cast(store._context(), _POINTER).value
        self._trap = ctypes.POINTER(ffi.wasm_trap_t)()
        self._error = ctypes.POINTER(ffi.wasmtime_error_t)()
        self._outcomes = ctypes.addressof(self._trap), ctypes.addressof(self._error)
        self._future: int | None = None
        self.request: list[int] | None = None
        """What the guest paused for, if not for the epoch."""

    def begin(self, function: Func) -> None:
        """The function takes and gives nothing."""
        self._future = _begin(self._context, ctypes.addressof(function._func), None, 0, None, 0, *self._outcomes)

    def advance(self) -> bool:
        """True once the call has ended. Raises `Trap` or `WasmtimeError` as wasmtime would, and then for good."""
        self.request = None
        _advancing.calls = self
        has_ended: bool = _poll(self._future)
        if self._error:
            raise WasmtimeError._from_ptr(self._error)
        if self._trap:
            raise Trap._from_ptr(self._trap)
        return has_ended

    def end(self) -> None:
        """A call that is paused is given up."""
        _delete(self._future)
        self._future = None


class _Advancing(threading.local):
    calls: Calls


_advancing = _Advancing()


def _take_request(_data: int, caller: int, values: int, _count: int) -> int:
    """The only Python that runs on a guest's stack, where Python cannot tell how much room it has."""
    _advancing.calls.request = _Values.from_address(values)[::_WORDS_A_VALUE]
    _set_deadline(_context_of(caller), 0)
    return 0


_callback = ctypes.CFUNCTYPE(_SIZE, _POINTER, _POINTER, _POINTER, _SIZE)(_take_request)


def define_requests(linker: Linker) -> None:
    """Gives guests the one function by which they ask the host for anything."""
    kind = FuncType([ValType.i32()] * REQUEST_WORDS, [])
    no_finalizer = ctypes.CFUNCTYPE(None, _POINTER)()
    callback = ctypes.cast(_callback, ffi.wasmtime_func_unchecked_callback_t)
    ffi.wasmtime_linker_define_func_unchecked(
        linker.ptr(), b"host", 4, b"request", 7, kind.ptr(), callback, None, no_finalizer
    )
