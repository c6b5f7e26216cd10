"""A waiting guest as bytes that another process can carry on from."""

import zlib

import msgspec

from sandbox.messages import Conversation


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


def pack(snapshot: Snapshot) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(snapshot), 1)


def unpack(packed: bytes, fingerprint: bytes) -> Snapshot:
    try:
        snapshot = msgspec.msgpack.decode(zlib.decompress(packed), type=Snapshot)
    except (zlib.error, msgspec.DecodeError) as error:
        raise IncompatibleSnapshot("The stored state of the script is damaged or of another version.") from error
    if snapshot.fingerprint != fingerprint:
        raise IncompatibleSnapshot("The JavaScript engine has been upgraded since the script was paused.")
    return snapshot
