"""A waiting guest as bytes that another process can carry on from."""

import hashlib
import zlib

import msgspec

from sandbox.messages import Conversation
from sandbox.questions import VENDOR

VERSION = 2
_QUICKJS_OF_VERSION_1 = "620dec23ff7e306113f6c5512f7db94aa1539700a4c5e6e8fe6c2290457d33e8"


class IncompatibleSnapshot(Exception):
    """The snapshot is damaged, or was made by another version of the engine or the runtime."""


class Snapshot(msgspec.Struct, array_like=True):
    fingerprint: bytes
    taken_at: float
    cpu_used_s: float
    conversation: Conversation
    pages: int
    kept: bytes
    heap: bytes
    version: int = 1


def pack(snapshot: Snapshot) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(msgspec.structs.replace(snapshot, version=VERSION)), 1)


def unpack(packed: bytes, fingerprint: bytes) -> Snapshot:
    try:
        snapshot = msgspec.msgpack.decode(zlib.decompress(packed), type=Snapshot)
    except (zlib.error, msgspec.DecodeError) as error:
        raise IncompatibleSnapshot("The stored state of the script is damaged or of another version.") from error
    if snapshot.fingerprint != fingerprint and not _is_usable_version_1(snapshot):
        raise IncompatibleSnapshot("The JavaScript engine has been upgraded since the script was paused.")
    return snapshot


def _is_usable_version_1(snapshot: Snapshot) -> bool:
    """Its memory holds its own runtime, which still understands the driver and the host's messages."""
    if snapshot.version != 1:
        return False
    return hashlib.sha256((VENDOR / "quickjs" / "quickjs.wasm").read_bytes()).hexdigest() == _QUICKJS_OF_VERSION_1
