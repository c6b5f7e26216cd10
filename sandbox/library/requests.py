"""Answers runtime/library/host.js."""

import json
from collections.abc import Callable

from sandbox.library import binary, markup, tables
from sandbox.library.metering import Meter

_JOBS: dict[str, Callable[..., bytes | bytearray]] = {
    "checkXml": markup.check_xml,
    "compress": binary.compress,
    "crc32": binary.crc32,
    "csv": tables.parse,
    "decompress": binary.decompress,
    "digest": binary.digest,
    "fromBase64": binary.from_base64,
    "fromHex": binary.from_hex,
    "random": binary.random,
    "recode": binary.recode,
}


def answer(request: bytes, data: bytes, meter: Meter) -> bytes | bytearray:
    """A request is a job's name and arguments, as JSON. An exception's text becomes the script's error."""
    name, *arguments = json.loads(request)
    return _JOBS[name](data, meter, *arguments)
