"""Hashes, compression and text encodings."""

import binascii
import codecs
import hashlib
import hmac
import secrets
import string
import zlib

from hosting.credentials.marker import holds_marker
from sandbox.library.metering import PIECE_BYTES, Meter, pieces

GZIP_MAGIC = b"\x1f\x8b"
# Far longer than the marker in any encoding, so that the end of a piece cannot hide it.
MARKER_OVERLAP = 2**12
_WINDOW_BITS = {"gzip": 31, "deflate": 15, "raw": -15, "any": 47}
_ENCODINGS = {"utf8": "utf-8", "utf16le": "utf-16-le", "latin1": "latin-1"}
_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")
_NOT_BASE64 = bytes(byte for byte in range(256) if chr(byte) not in f"{string.ascii_letters}{string.digits}+/-_")
_SEVEN_BITS = bytes(byte % 128 for byte in range(256))


def digest(data: bytes, meter: Meter, algorithm: str, key_hex: str | None = None) -> bytes:
    state = hashlib.new(algorithm) if key_hex is None else hmac.new(bytes.fromhex(key_hex), digestmod=algorithm)
    for piece in pieces(data, meter):
        state.update(piece)
    return state.digest()


def crc32(data: bytes, _meter: Meter, start: int) -> bytes:
    return b"%d" % zlib.crc32(data, start)


def random(_data: bytes, meter: Meter, size: int) -> bytearray:
    output = bytearray()
    while len(output) < size:
        meter(size)
        output += secrets.token_bytes(min(size - len(output), PIECE_BYTES))
    return output


def compress(data: bytes, meter: Meter, container: str, level: int) -> bytearray:
    # The guard on a tool's arguments could no longer see the marker.
    if any(map(holds_marker, pieces(data, meter, MARKER_OVERLAP))):
        raise ValueError(
            "This data holds the marker of a masked secret, so it was not compressed: "
            "writing it would put the marker where the secret was."
        )
    packer = zlib.compressobj(level, wbits=_WINDOW_BITS[container])
    output = bytearray()
    for piece in pieces(data, meter):
        output += packer.compress(piece)
    return output + packer.flush()


def decompress(data: bytes, meter: Meter, container: str) -> bytearray:
    output = bytearray()
    unpacker, read = zlib.decompressobj(_WINDOW_BITS[container]), 0
    while True:
        piece = data[read : read + PIECE_BYTES // 4]
        unpacked = unpacker.decompress(piece, PIECE_BYTES)
        output += unpacked
        meter(len(output))
        read += len(piece) - len(unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail)
        if unpacker.eof:
            # Logs are often several gzip files, joined.
            if not (data.startswith(GZIP_MAGIC) and data.startswith(GZIP_MAGIC, read)):
                return output
            unpacker = zlib.decompressobj(_WINDOW_BITS[container])
        elif not piece and not unpacked:
            raise ValueError("unexpected end of file")


def from_base64(data: bytes, meter: Meter) -> bytearray:
    """As in Node, either alphabet will do, and other characters are passed over."""
    output, left = bytearray(), b""
    for piece in pieces(data.partition(b"=")[0], meter):
        digits = left + piece.translate(_STANDARD_ALPHABET, _NOT_BASE64)
        whole = len(digits) // 4 * 4
        output += binascii.a2b_base64(digits[:whole])
        left = digits[whole:]
    return output + binascii.a2b_base64(left + b"==") if len(left) > 1 else output


def from_hex(data: bytes, meter: Meter) -> bytearray:
    """As in Node, it ends at the first pair that is no number."""
    output = bytearray()
    for piece in pieces(data, meter):
        others = piece.translate(None, string.hexdigits.encode())
        end = piece.index(others[0]) if others else len(piece)
        output += binascii.a2b_hex(piece[: end // 2 * 2])
        if others:
            break
    return output


def recode(data: bytes, meter: Meter, source: str, target: str, errors: str = "replace") -> bytes | bytearray:
    """A script's strings come and go as UTF-8."""
    if source == "ascii":
        return data.translate(_SEVEN_BITS)
    if source == target == "utf8" and data.isascii():
        return data
    decoder = codecs.getincrementaldecoder(_ENCODINGS[source])(errors)
    output = bytearray()
    for piece in pieces(data, meter):
        output += _encode(decoder.decode(piece), target)
        meter(len(output))
    return output + _encode(decoder.decode(b"", final=True), target)


def _encode(text: str, encoding: str) -> bytes:
    # Node keeps the low byte of a character that Latin-1 lacks.
    return text.encode("utf-16-le")[::2] if encoding == "latin1" else text.encode(_ENCODINGS[encoding])
