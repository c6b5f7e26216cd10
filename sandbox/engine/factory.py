"""Makes pristine instances, and resets used ones to the same state."""

import hashlib
from collections import deque
from pathlib import Path

from wasmtime import FuncType, Linker, Store, ValType, WasiConfig

from sandbox import questions
from sandbox.engine import native
from sandbox.engine.compiling import WASM, cached_module, new_engine
from sandbox.engine.instance import DATA_START, Instance, Stopped, running

SPARE_INSTANCES = 16
# Memory that an instance has touched stays resident. A few that have done large work are kept, since such work tends
# to come again and touching pages anew is a good part of its cost.
SMALL_HEAP = 2**19
LARGE_INSTANCES = 2
MOST_ERROR_CHARS = 1000


class Factory:
    """Hands out pristine instances, on any thread. One that was stopped or has grown is closed, not used again."""

    def __init__(self, cache_dir: Path) -> None:
        self._engine = new_engine()
        wasm = WASM.read_bytes()
        self._module = cached_module(self._engine, wasm, cache_dir)
        self.fingerprint = hashlib.sha256(b"".join([wasm, *questions.modules().values()])).digest()

        self._linker = Linker(self._engine)
        self._linker.define_wasi()
        word = ValType.i32()
        self._linker.define_func("host", "reserve", FuncType([word], [word]), _reserve)
        self._ask = native.HostFunction(self._linker, b"ask", _ask, takes=2, gives=1)
        self._work = native.HostFunction(self._linker, b"work", _work, takes=4, gives=1)
        self._answer = native.HostFunction(self._linker, b"answer", _answer, takes=1, gives=0)
        self._epoch_check = native.EpochCheck(_carry_on)

        first = self._instantiate()
        self.image = first.boot(questions.modules()["boot"])
        self.pristine_top = first.top
        first.close()
        self._spare = deque([self._new()])
        self._large: set[Instance] = set()

    def tick(self) -> None:
        """Makes every running instance consult its supervisor."""
        self._engine.increment_epoch()

    def take(self) -> Instance:
        try:
            return self._spare.pop()
        except IndexError:
            return self._new()

    def give_back(self, instance: Instance) -> None:
        if instance.top - self.pristine_top > SMALL_HEAP:
            self._large.add(instance)
        reusable = not instance.stopped and instance.pages == self.image.pages
        wanted = len(self._spare) < SPARE_INSTANCES and not (
            instance in self._large and len(self._large) > LARGE_INSTANCES
        )
        if reusable and wanted:
            instance.reset(self.image)
            self._spare.append(instance)
        else:
            self._large.discard(instance)
            instance.close()
            self.keep_one_ready()

    def keep_one_ready(self) -> None:
        if not self._spare:
            self._spare.appendleft(self._new())

    def close(self) -> None:
        while self._spare:
            self._spare.pop().close()

    def _new(self) -> Instance:
        instance = self._instantiate()
        instance.load(self.image)
        return instance

    def _instantiate(self) -> Instance:
        store = Store(self._engine)
        store.set_wasi(WasiConfig())  # clocks and randomness only: no files, arguments or environment
        store.set_epoch_deadline(2**32)
        self._epoch_check.watch(store)
        return Instance(store, self._linker.instantiate(store, self._module))


# These run inside a step. None may raise: wasmtime-py passes an exception on through a global that all threads share.


def _carry_on() -> bool:
    supervisor = running.instance.supervisor
    return supervisor is None or supervisor.carry_on()


def _reserve(top: int) -> int:
    instance = running.instance
    instance.allowed = instance.supervisor.reserve(_unsigned(top)) if instance.supervisor else 0
    return instance.allowed


def _ask(address: int, size: int) -> int:
    instance = running.instance
    try:
        instance.answer = questions.answer(instance.read(_unsigned(address), min(_unsigned(size), 2**22)))
    except Stopped:
        instance.answer = b""
    return len(instance.answer)


def _work(request: int, request_size: int, data: int, size: int) -> int:
    """assets/engine/functions.c says what the result means."""
    from sandbox.library import requests

    instance = running.instance
    try:
        asked = instance.read(_unsigned(request), min(_unsigned(request_size), questions.MOST_BYTES))
        instance.answer = requests.answer(asked, instance.read(_unsigned(data), _unsigned(size)), _meter)
        _meter(len(instance.answer))
    except Stopped:
        instance.answer = b""
        return -1
    except Exception as error:
        instance.answer = (str(error) or type(error).__name__)[:MOST_ERROR_CHARS].encode(errors="replace")
        return -1 - len(instance.answer)
    return len(instance.answer)


def _meter(answer_size: int) -> None:
    """An answer counts as the run's memory while it is being made."""
    top = DATA_START + answer_size
    if (top > running.instance.allowed and not _reserve(min(top, 2**32 - 1))) or not _carry_on():
        raise Stopped


def _answer(address: int) -> None:
    instance = running.instance
    try:
        instance.write(_unsigned(address), instance.answer)
    except Stopped:
        instance.stopped = True
    instance.answer = b""


def _unsigned(word: int) -> int:
    return word & 0xFFFFFFFF
