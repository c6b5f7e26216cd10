"""What the servers that run with this data folder offer to commands, such as a port for reloads or a console.

Each entry is a file, whose writer holds a lock. The system frees that however the process ends, so no command is sent
to a port that another program has since taken.
"""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from hosting.paths import data_dir

if TYPE_CHECKING:
    from filelock import BaseFileLock

Entry = TypeVar("Entry", bound=msgspec.Struct)

_LOCK_TIMEOUT_S = 5
_RETRY_S = 0.25

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def listed(entry: msgspec.Struct) -> AsyncIterator[None]:
    """If the entry cannot be written, as on a full disk, it is tried again until it can."""

    async def write() -> OSError | None:
        try:
            await asyncio.to_thread(stack.enter_context, _listed(entry))
        except OSError as error:
            return error
        return None

    async def keep_trying() -> None:
        while await write():  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_S)

    with contextlib.ExitStack() as stack:
        if error := await write():
            log.warning("Commands cannot find this process until the data folder can be written: %s", error)
            stack.callback(asyncio.create_task(keep_trying()).cancel)
        yield


def running(kind: type[Entry]) -> list[Entry]:
    """Also clears away what killed processes left."""
    entries = []
    for file in private_folder("running").glob(f"{kind.__name__}-*.json"):
        try:
            lock_beside(file).acquire(timeout=0).lock.release()
        except TimeoutError:
            with contextlib.suppress(OSError, msgspec.DecodeError):  # it is starting or stopping
                entries.append(msgspec.json.decode(file.read_bytes(), type=kind))
        else:
            remove(file, file.with_suffix(".lock"))
    return entries


@contextlib.contextmanager
def _listed(entry: msgspec.Struct) -> Iterator[None]:
    running(type(entry))
    file = private_folder("running") / f"{type(entry).__name__}-{secrets.token_hex(8)}.json"
    try:
        with lock_beside(file).acquire(timeout=_LOCK_TIMEOUT_S):
            file.write_bytes(msgspec.json.encode(entry))
            yield
    finally:
        remove(file, file.with_suffix(".lock"))


def private_folder(name: str) -> Path:
    folder = data_dir() / name
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def lock_beside(file: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(file.with_suffix(".lock"), thread_local=False)


def remove(*files: Path) -> None:
    for file in files:
        with contextlib.suppress(OSError):
            file.unlink()
