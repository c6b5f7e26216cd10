"""All that a running guest can ask of the host: the source of a runtime module, the time zone, and ICU's work."""

import functools
import os
from pathlib import Path

VENDOR = Path(__file__).parent / "_vendor"
RUNTIME = Path(__file__).parent / "runtime"
MOST_BYTES = 2**22


@functools.cache
def modules() -> dict[str, bytes]:
    own = {path.relative_to(RUNTIME).with_suffix("").as_posix(): path for path in RUNTIME.rglob("*.js")}
    polyfills = {f"polyfills/{path.stem}": path for path in (VENDOR / "polyfills").glob("*.js")}
    return {name: path.read_bytes() for name, path in sorted((own | polyfills).items())}


def answer(question: bytes) -> bytes:
    """Empty when there is no answer."""
    topic, _, rest = question.partition(b" ")
    if topic == b"module":
        return modules().get(rest.decode(errors="replace"), b"")
    if topic == b"zone":
        return _zone_name().encode(errors="replace")
    if topic == b"intl" and len(question) < MOST_BYTES:
        from sandbox.intl import requests

        return requests.answer(rest)
    return b""


def _zone_name() -> str:
    """Found without ICU, which most scripts never need. Empty where only ICU can tell, as on Windows."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":") or "UTC"
    return os.path.realpath(setting).partition("zoneinfo/")[2] if setting.startswith("/") else setting
