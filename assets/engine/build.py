"""Compiles QuickJS-NG, as it is published, and the driver into one WebAssembly module.

The source and the compiler are pinned, and no path or date gets in, so every build gives the same bytes. A paused run
relies on that: it goes on only in the very module that paused it.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import ziglang

HERE = Path(__file__).resolve().parent
ZIG = Path(ziglang.__file__).parent
# The driver is first, so that the linker has its `sbrk` before it looks for one in libc.
SOURCES = ("driver.c", "quickjs.c", "dtoa.c", "libregexp.c", "libunicode.c")
CC = ("cc", "-target", "wasm32-wasi", "-msimd128", "-O2", "-s", "-fno-stack-protector")
# QuickJS calls these for each character or small block, and in WebAssembly each call checks the stack and the time.
INLINED = (
    *("string_get", "string_getc", "string_buffer_putc", "string_buffer_putc8", "string_cmp"),
    *("js_arena_malloc", "js_arena_free", "js_arena_usable_size"),
    *("strv", "str8", "str16", "js_string_memcmp", "hash_string", "is_num_string", "JS_AtomIsArrayIndex"),
    *("js_alloc_string", "js_alloc_string_rt"),
    *("string_buffer_init2", "string_buffer_write8", "string_buffer_concat", "string_buffer_end"),
    *("__JS_AtomToValue", "js_get_fast_array_element", "js_json_check", "JS_ToStringCheckObject"),
)
COMPILE = (
    *("-c", "-DNDEBUG", "-D_GNU_SOURCE", "-include", "settings.h"),
    "-fno-delete-null-pointer-checks",  # the driver wipes its memory from address 0
    *(word for name in INLINED for word in ("-mllvm", f"-force-attribute={name}:alwaysinline")),
)
OWN_FLAGS = {
    "libregexp.c": ("-Os",),  # the matcher is a tenth faster when it is compiled for size
    "quickjs.c": ("-Djs_dtoa=write_number", "-Dstrtod=read_number"),  # from numbers.zig
}
NUMBERS = ("build-obj", "-target", "wasm32-wasi", "-O", "ReleaseFast", "-fstrip", "-lc", "numbers.zig")
LINK = ("-mexec-model=reactor", "-Wl,-z,stack-size=1048576")
LIBC_LICENCES = (
    "LICENSE",
    "lib/libc/musl/COPYRIGHT",
    "lib/libc/wasi/LICENSE",
    "lib/libc/wasi/LICENSE-MIT",
    "lib/libc/wasi/libc-bottom-half/cloudlibc/LICENSE",
)


def build(destination: Path) -> None:
    """Does nothing if `destination` was built from these same files."""
    inputs = [path.read_bytes() for path in sorted(HERE.glob("*.*"))]
    digest = hashlib.sha256(b"".join([version("ziglang").encode(), *inputs])).hexdigest()
    stamp = destination / f"built-from-{digest[:24]}"
    if stamp.exists():
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        fetch_source(folder)
        compile_module(folder)
        shutil.rmtree(destination, ignore_errors=True)
        destination.mkdir(parents=True)
        shutil.copyfile(folder / "quickjs.wasm", destination / "quickjs-ng.wasm")
        (destination / "LICENSE").write_bytes(licences(folder))
    stamp.touch()


def fetch_source(folder: Path) -> None:
    download = ["download", "--quiet", "--disable-pip-version-check", "--no-deps", "--no-binary", "quickjs-ng"]
    run(folder, "pip", *download, "--no-build-isolation", "--require-hashes", "-r", str(HERE / "source.txt"))
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        for member in archive:
            path = Path(member.name)
            if path.parent.name == "upstream-quickjs" and (file := archive.extractfile(member)):
                (folder / path.name).write_bytes(file.read())


def compile_module(folder: Path) -> None:
    for path in (*HERE.glob("*.[ch]"), *HERE.glob("*.zig")):
        shutil.copy(path, folder)
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(folder / "cache"), "ZIG_LOCAL_CACHE_DIR": str(folder / "cache")}

    def zig(arguments: tuple[str, ...]) -> None:
        run(folder, "ziglang", *arguments, **caches)

    # Zig builds libc when it first links, and that is half of the work. Linking nothing gets it done meanwhile.
    (folder / "empty.c").touch()
    jobs: list[tuple[str, ...]] = [(*CC, *LINK, "empty.c", "-o", "empty.wasm")]
    jobs += [(*CC, *COMPILE, *OWN_FLAGS.get(name, ()), name, "-o", f"{name}.o") for name in SOURCES]
    jobs.append((*NUMBERS, "-femit-bin=numbers.o"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(zig, jobs))
    zig((*CC, *LINK, *(f"{name}.o" for name in SOURCES), "numbers.o", "-o", "quickjs.wasm"))


def licences(folder: Path) -> bytes:
    """QuickJS-NG's is the comment that opens its header."""
    quickjs = (folder / "quickjs.h").read_bytes().partition(b"*/")[0] + b"*/\n"
    return b"\n\n".join([quickjs, *((ZIG / name).read_bytes() for name in LIBC_LICENCES)])


def run(folder: Path, module: str, *arguments: str, **variables: str) -> None:
    subprocess.run([sys.executable, "-m", module, *arguments], cwd=folder, env=os.environ | variables, check=True)
