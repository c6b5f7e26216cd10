"""MCP's JSON-RPC messages, as far as a server of tools reads and writes them."""

import asyncio
import re
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from hosting.revisions import INVALID_PARAMS, INVALID_REQUEST, PARSE_ERROR, REVISION_KEY
from hosting.toolset import Json

MAX_MESSAGE_BYTES = 32 * 2**20
MAX_DEPTH = 128
TOO_LARGE = f"The request is larger than the limit of {MAX_MESSAGE_BYTES // 2**20} MiB."

# About a millisecond of decoding. A thread would not help, as the decoder keeps the GIL.
_PIECE_BYTES = 128 * 2**10
_whole = msgspec.json.Decoder()
_top_level = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw] | str)


async def decode(data: bytes) -> Any:
    """Raises ValueError for what is not JSON, and RecursionError for nesting past `MAX_DEPTH`."""
    return _decode_piece(data, MAX_DEPTH) if len(data) <= _PIECE_BYTES else await _decode_in_pieces(data, MAX_DEPTH)


async def _decode_in_pieces(data: bytes | msgspec.Raw, levels_left: int) -> Any:
    await asyncio.sleep(0)
    if _surely_within(data, levels_left):
        # Splitting what has so little structure would take longer than decoding it.
        return _whole.decode(data)
    value: Any = _top_level.decode(data)
    if not isinstance(value, dict | list):
        return value
    if not levels_left:
        raise RecursionError
    parts: Iterable[tuple[Any, msgspec.Raw]] = value.items() if isinstance(value, dict) else enumerate(value)
    since_pause = 0
    for key, part in parts:
        size = len(part)
        if size > _PIECE_BYTES:
            value[key] = await _decode_in_pieces(part, levels_left - 1)
            continue
        value[key] = _decode_piece(part, levels_left - 1)
        since_pause += size + 32  # A part costs something however short it is.
        if since_pause > _PIECE_BYTES:
            since_pause = 0
            await asyncio.sleep(0)
    return value


def _decode_piece(data: bytes | msgspec.Raw, levels_left: int) -> Any:
    value = _whole.decode(data)
    if _surely_within(data, levels_left):
        return value
    level = [value]
    for _ in range(levels_left + 1):
        containers = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        if not containers:
            return value
        level = [item for container in containers for item in container]
    raise RecursionError


def _surely_within(data: bytes | msgspec.Raw, levels: int) -> bool:
    if len(data) <= 2 * levels:
        return True
    text = bytes(data)
    return text.count(b"[") + text.count(b"{") <= levels


Id = int | str

encode = msgspec.json.Encoder().encode


class Params(msgspec.Struct, rename="camel"):
    """The parameters of every method that is served."""

    meta: Json | None = msgspec.field(name="_meta", default=None)
    name: str | None = None
    arguments: Json | None = None
    request_state: str | None = None
    input_responses: dict[str, Json] | None = None
    request_id: Id | None = None
    protocol_version: str | None = None
    capabilities: Json | None = None
    notifications: Json | None = None


class Message(msgspec.Struct):
    """A request has a method and an id, a notification only a method, and a response only an id."""

    jsonrpc: Literal["2.0"]
    id: Id | None = None
    method: str | None = None
    params: Params = msgspec.field(default_factory=Params)
    result: Json | None = None

    @property
    def meta(self) -> Json:
        return self.params.meta or {}

    @property
    def claims_new_revision(self) -> bool:
        return REVISION_KEY in self.meta and self.method != "initialize"


class ProtocolError(Exception):
    """Refuses a request. `response` is the JSON-RPC error to send."""

    def __init__(self, code: int, message: str, id: Id | None, data: Json | None = None) -> None:
        super().__init__(message)
        self.code = code
        error = {"code": code, "message": message} | ({"data": data} if data else {})
        self.response = encode({"jsonrpc": "2.0", "id": id, "error": error})


async def parse(data: bytes) -> Message:
    try:
        fields = await decode(data)
    except ValueError as error:
        raise ProtocolError(PARSE_ERROR, f"The request cannot be read: {error}", id_at_edge(data)) from None
    except RecursionError:
        problem = f"The request is nested deeper than the limit of {MAX_DEPTH} levels."
        raise ProtocolError(INVALID_REQUEST, problem, id_at_edge(data)) from None
    if not isinstance(fields, dict):
        raise ProtocolError(INVALID_REQUEST, "Send one JSON-RPC object at a time. Batches are not served.", None)
    if fields.get("params", ...) is None:
        del fields["params"]
    try:
        message = msgspec.convert(fields, Message)
    except msgspec.ValidationError as error:
        code = INVALID_PARAMS if "`$.params" in str(error) else INVALID_REQUEST
        id = fields.get("id")
        raise ProtocolError(code, f"Invalid request: {error}", id if type(id) in (int, str) else None) from None
    if message.method is None and "result" not in fields and "error" not in fields:
        raise ProtocolError(INVALID_REQUEST, "Invalid request: it has no method.", message.id)
    if message.method is not None and message.id is None and "id" in fields:
        raise ProtocolError(INVALID_REQUEST, "Invalid request: its id is null.", None)
    return message


_ID = rb'"id"\s*:\s*(-?[1-9]\d{0,17}|0|"[\w .:/-]*")'
_PLAIN_MEMBER = rb'"(?:jsonrpc|method)"\s*:\s*"[\w./]*"'
_LEADING_ID = re.compile(rb"^\s*\{\s*(?:%b\s*,\s*)*%b\s*," % (_PLAIN_MEMBER, _ID))
_TRAILING_ID = re.compile(rb",\s*%b(?:\s*,\s*%b)*\s*\}\s*$" % (_ID, _PLAIN_MEMBER))
EDGE_BYTES = 256


def id_at_edge(data: bytes) -> Id | None:
    """The id of a request that cannot be decoded. Without it, the client would wait for an answer for ever."""
    found = _LEADING_ID.search(data[:EDGE_BYTES]) or _TRAILING_ID.search(data[-EDGE_BYTES:])
    return msgspec.json.decode(found[1]) if found else None


def response(id: Id | None, result: Any) -> bytes:
    return encode({"jsonrpc": "2.0", "id": id, "result": result})


def notification(method: str, params: Json) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})
