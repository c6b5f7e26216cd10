"""One QuickJS instance, seen as bytes in and bytes out. assets/engine/driver.c has the layout of its memory."""

import ctypes
import random
import struct
from collections.abc import Callable, Generator
from typing import NamedTuple, Protocol, TypeVar, cast

from wasmtime import Func, Memory, Store, Trap, TrapCode, WasmtimeError
from wasmtime import Instance as WasmInstance

from sandbox.engine import native

T = TypeVar("T")
Movable = Generator[None, None, T]
"""Work that yields where it must leave the event loop's thread, to be carried on by a worker."""

PAGE = 2**16
DATA_START = 2**20
KEPT = slice(0, 256)
INBOX = 1024
INBOX_SIZE = 2**16

# An ordinary script never takes the C stack this deep.
_DEEP_STACK = slice(DATA_START - 2**16 - 2**12, DATA_START - 2**16)
_UNTOUCHED = bytes(2**12)

_MAILBOX = 16  # see assets/engine/mailbox.h
_SENT = struct.Struct("<5IQ")
_REPLY = struct.Struct("<i")
_RECEIVED = struct.Struct("<8xI20x5I")


class Request(NamedTuple):
    """What a guest has paused for. services.py answers it."""

    kind: int
    pages: int
    address: int
    size: int
    data_address: int
    data_size: int


class Supervisor(Protocol):
    """Decides, whenever a running instance pauses, whether and where it may go on."""

    def move_if_needed(self, request: Request | None) -> Movable[None]: ...

    def carry_on(self) -> bool: ...

    def reserve(self, top: int) -> int:
        """How far the heap may now grow, given that it needs to reach `top`; 0 stops the instance."""


class Image(NamedTuple):
    """The whole state of an instance between steps."""

    pages: int
    kept: bytes
    heap: bytes


class Stopped(Exception):
    """The instance was stopped in the middle of a step and cannot run again."""

    def __init__(self, *, stack_overflow: bool = False) -> None:
        self.stack_overflow = stack_overflow


def finish(work: Movable[T]) -> T:
    """Does all that is left of it on this thread."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        return cast(T, end.value)


class Instance:
    """A WebAssembly instance and its memory. A trap raises `Stopped`, after which it cannot run again."""

    def __init__(self, store: Store, driver: WasmInstance, serve: Callable[["Instance", Request], int]) -> None:
        exports = driver.exports(store)
        self._store = store
        self._calls = native.Calls(store)
        self._serve = serve
        self._functions = {name: export for name, export in exports.items() if isinstance(export, Func)}
        self._memory = cast(Memory, exports["memory"])
        # Only the part below `_size` is mapped, so every access goes through `read` and `write`, which check.
        address = ctypes.addressof(self._memory.data_ptr(store).contents)
        self._view = memoryview((ctypes.c_char * 2**32).from_address(address)).cast("B")
        self._size = self._memory.data_len(store)
        self._limit = 0
        self.top = DATA_START
        self.allowed = 0
        self.stopped = False
        self.supervisor: Supervisor | None = None
        self.answer: bytes | bytearray = b""

    @property
    def pages(self) -> int:
        return self._size // PAGE

    @property
    def has_gone_deep(self) -> bool:
        """If so, much of its stack in wasmtime may be resident too, and stays so until it is closed."""
        return bytes(self._view[_DEEP_STACK]) != _UNTOUCHED

    def limit_memory(self, size: int) -> None:
        """A second fence behind the supervisor's, which holds even if QuickJS itself is subverted."""
        if size != self._limit:
            self._store.set_limits(memory_size=size)
            self._limit = size

    def boot(self, source: bytes) -> Image:
        self.allowed = 2**32 - 1
        self.write(INBOX, source + b"\0")
        if error := finish(self._call("boot", INBOX, len(source))):
            raise RuntimeError(f"The sandbox's runtime failed to load: {error.decode()}")
        return self.image()

    def step(self, message: bytes, collect_at: int = 0) -> Movable[bytes]:
        """Passes a message to the runtime and gives its answer. Garbage is first collected at `collect_at` bytes."""
        if len(message) > INBOX_SIZE:
            return self._step_from_heap(message, collect_at)
        self._view[INBOX : INBOX + len(message)] = message
        return self._call("step", INBOX, len(message), collect_at)

    def log(self) -> bytes:
        """What the last step logged, even if it was stopped."""
        address, size = _RECEIVED.unpack_from(self._view, _MAILBOX)[4:]
        return self.read(address, size) if size else b""

    def image(self) -> Image:
        return Image(self.pages, bytes(self._view[KEPT]), self.read(DATA_START, self._end() - DATA_START))

    def load(self, image: Image) -> None:
        """Takes on the state in `image`. Everything above it must be zero: the instance is new, or wiped."""
        if image.pages > self.pages:
            self._memory.grow(self._store, image.pages - self.pages)
            self._size = image.pages * PAGE
        self._view[KEPT] = image.kept
        self.write(DATA_START, image.heap)
        self.top = DATA_START + len(image.heap)

    def reset(self, image: Image) -> None:
        """Leaves no byte of the last run: zeroes all that it used, then loads `image`."""
        self.supervisor = None
        end = DATA_START + len(image.heap)
        _SENT.pack_into(self._view, _MAILBOX, end, 0, max(self._end(), end), 0, 0, 0)
        finish(self._run("wipe"))
        self.load(image)

    def read(self, address: int, size: int) -> bytes:
        self._check(address + size)
        return bytes(self._view[address : address + size])

    def write(self, address: int, content: bytes | bytearray) -> None:
        self._check(address + len(content))
        self._view[address : address + len(content)] = content

    def close(self) -> None:
        self._view.release()
        self._store.close()

    def _step_from_heap(self, message: bytes, collect_at: int) -> Movable[bytes]:
        yield from self._call("allocate", 0, len(message))
        address = _SENT.unpack_from(self._view, _MAILBOX)[0]
        self.write(address, message)
        return (yield from self._call("step", address, len(message), collect_at))

    def _end(self) -> int:
        return min(self.top, self._size)

    def _check(self, end: int) -> None:
        if end > self._size:
            raise Stopped

    def _call(self, name: str, address: int, size: int, collect_at: int = 0) -> Movable[bytes]:
        _SENT.pack_into(self._view, _MAILBOX, address, size, self.top, self.allowed, collect_at, _seeds.getrandbits(64))
        try:
            yield from self._run(name)
        except (Trap, WasmtimeError, Stopped) as error:
            self._size = self._memory.data_len(self._store)
            overflow = isinstance(error, Trap) and error.trap_code == TrapCode.STACK_OVERFLOW
            raise Stopped(stack_overflow=overflow) from None
        # The driver writes the first two after the script has run, so the script cannot forge them.
        self.top, pages, output, output_size, _, _ = _RECEIVED.unpack_from(self._view, _MAILBOX)
        self._size = pages * PAGE
        return self.read(output, output_size) if name != "allocate" else b""

    def _run(self, name: str) -> Movable[None]:
        calls = self._calls
        self.stopped = True  # unless the call comes to its end
        calls.begin(self._functions[name])
        try:
            while not calls.advance():
                request = Request(*calls.request) if calls.request else None
                if self.supervisor:
                    yield from self.supervisor.move_if_needed(request)
                    if not self.supervisor.carry_on():
                        raise Stopped
                if request:
                    self._size = request.pages * PAGE
                    _REPLY.pack_into(self._view, _MAILBOX + _SENT.size, self._serve(self, request))
        finally:
            calls.end()
        self.stopped = False


_seeds = random.Random()
