"""Compiles WebAssembly at build time or, failing that, once a machine.

The build hook runs this file by its path, so it imports nothing of ours.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from wasmtime import Config, Engine, Module, WasmtimeError
from wasmtime import _ffi as ffi

HERE = Path(__file__).parent
BUILT = HERE.parent / "_vendor" / "engine"
WASM = BUILT / "quickjs-ng.wasm"
PRECOMPILED = BUILT / "compiled"
# Enough that QuickJS meets its own limit first, which a script can catch.
WASM_STACK_BYTES = 6 * 2**20
# Beyond that on a guest's stack, for the frames of wasmtime itself and of a request to the host.
HOST_STACK_BYTES = 2 * 2**20


def new_engine() -> Engine:
    config = Config()
    config.epoch_interruption = True
    config.max_wasm_stack = WASM_STACK_BYTES
    ffi.wasmtime_config_async_stack_size_set(config.ptr(), WASM_STACK_BYTES + HOST_STACK_BYTES)
    config.memory_may_move = False  # an instance keeps a view of its memory
    return Engine(config)


def cached_module(engine: Engine, source: bytes, cache_dir: Path) -> Module:
    # wasmtime refuses a file of another version, processor or configuration; the name only keeps versions apart.
    library = ffi.filename.stat()
    digest = hashlib.sha256(source + f"{library.st_size}".encode()).hexdigest()[:24]
    path = cache_dir / f"sandbox-{digest}.cwasm"
    for compiled in (PRECOMPILED / path.name, path):
        with contextlib.suppress(WasmtimeError):
            return Module.deserialize_file(engine, str(compiled))
    module = Module(engine, source)
    # A cache that cannot be written costs only time.
    with contextlib.suppress(OSError):
        _write_atomically(path, module.serialize())
    return module


def precompile() -> None:
    """Spares the first script some seconds, wherever the processor is like the building machine's."""
    shutil.rmtree(PRECOMPILED, ignore_errors=True)
    PRECOMPILED.mkdir()
    cached_module(new_engine(), WASM.read_bytes(), PRECOMPILED)


def _write_atomically(path: Path, content: bytearray) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
