"""Keeps the outcome of slow work in the cache folder, for the next start."""

import contextlib
import hashlib
from collections.abc import Callable

from hosting.errors import UserError
from hosting.paths import cache_dir


def cached_on_disk(name: str, source: bytes, make: Callable[[], bytes]) -> bytes:
    """Blocks. Calls `make` unless `name` was last made from the same `source`. A cache that fails costs only time."""
    file = f"made-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:32]}"
    source_digest = hashlib.sha256(source).digest()

    def seal(content: bytes) -> bytes:
        """Covers the content too, so that a half-written file is not used."""
        return hashlib.sha256(source_digest + content).hexdigest().encode()

    with contextlib.suppress(OSError, UserError):
        stored_seal, _, content = (cache_dir() / file).read_bytes().partition(b"\n")
        if stored_seal == seal(content):
            return content
    content = make()
    with contextlib.suppress(OSError, UserError):
        (cache_dir() / file).write_bytes(seal(content) + b"\n" + content)
    return content
