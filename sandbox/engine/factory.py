"""Makes pristine instances, and resets used ones to the same state."""

import hashlib
from collections import deque
from pathlib import Path

from wasmtime import Linker, Store, WasiConfig

from sandbox import questions
from sandbox.engine import native
from sandbox.engine.compiling import WASM, cached_module, new_engine
from sandbox.engine.instance import Instance
from sandbox.engine.services import serve

SPARE_INSTANCES = 16
# Memory that an instance has touched stays resident. A few that have done large work are kept, since such work tends
# to come again and touching pages anew is a good part of its cost.
SMALL_HEAP = 2**19
LARGE_INSTANCES = 2


class Factory:
    """Hands out pristine instances, on any thread. One that was stopped, has grown or has gone deep is closed."""

    def __init__(self, cache_dir: Path) -> None:
        self._engine = new_engine()
        wasm = WASM.read_bytes()
        self._module = cached_module(self._engine, wasm, cache_dir)
        self.fingerprint = hashlib.sha256(b"".join([wasm, *questions.modules().values()])).digest()

        self._linker = Linker(self._engine)
        self._linker.define_wasi()
        native.define_requests(self._linker)

        first = self._instantiate()
        self.image = first.boot(questions.modules()["boot"])
        self.pristine_top = first.top
        first.close()
        self._spare = deque([self._new()])
        self._large: set[Instance] = set()

    def tick(self) -> None:
        """Makes every running instance pause, and consult its supervisor."""
        self._engine.increment_epoch()

    @property
    def has_spare(self) -> bool:
        return bool(self._spare)

    def take(self) -> Instance:
        try:
            return self._spare.pop()
        except IndexError:
            return self._new()

    def give_back(self, instance: Instance) -> None:
        if instance.top - self.pristine_top > SMALL_HEAP:
            self._large.add(instance)
        reusable = not instance.stopped and instance.pages == self.image.pages and not instance.has_gone_deep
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
        store.set_epoch_deadline(2**32)  # so that instantiating is not interrupted
        return Instance(store, self._linker.instantiate(store, self._module), serve)
