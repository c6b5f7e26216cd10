"""JSON-RPC messages from a server, parsed in one pass that leaves structured content as it came."""

import json
import re
from typing import Any

import msgspec

from gateway.upstreams.errors import OutcomeUnknown, Rejected
from hosting.toolset import ToolResult

_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ANSWER = re.compile(rb'\s*\{\s*(?:(?:%s|"id"\s*:\s*\d+)\s*,\s*)*"(?:result|error)"' % _VERSION)
_LEADING_ID = re.compile(rb'\s*\{\s*(?:%s\s*,\s*)?"id"\s*:\s*(\d{1,18})\s*,' % _VERSION)
_TRAILING_ID = re.compile(rb'"id"\s*:\s*(\d{1,18})\s*(?:,\s*%s\s*)?\}\s*$' % _VERSION)


class Result(msgspec.Struct, rename="camel"):
    """The fields that a call's result may have. Loosely typed, so that a wrong one fails its call and no more."""

    content: Any = None
    structured_content: msgspec.Raw = msgspec.Raw()
    is_error: Any = False
    result_type: Any = None
    input_requests: Any = None
    request_state: Any = None

    def of_tool(self) -> ToolResult:
        content = self.content or []
        if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
            raise OutcomeUnknown("answered with `content` that is not a list of blocks")
        is_null = len(self.structured_content) == 4 and bytes(self.structured_content) == b"null"
        return ToolResult(content, msgspec.Raw() if is_null else self.structured_content, bool(self.is_error))


class ServerMessage(msgspec.Struct):
    jsonrpc: Any = None
    id: int | str | None = None
    method: str | None = None
    params: dict[str, Any] | None = None
    result: Result | msgspec.UnsetType | None = msgspec.UNSET
    error: Any = None


_decode = msgspec.json.Decoder(ServerMessage).decode


def parse(data: bytes) -> tuple[ServerMessage, bytes]:
    """The message, and the valid JSON that it was read from. Raises ValueError."""
    try:
        try:
            if not data.isascii():
                data.decode()  # raises if it is not UTF-8, which msgspec does not check inside a Raw
            return _decode(data), data
        except ValueError:
            repaired = _repair(data)
            return _decode(repaired), repaired
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def answered_id(head: bytes, tail: bytes) -> int | None:
    """Which request a message that cannot be parsed answers, if one of its ends says so."""
    found = _LEADING_ID.match(head) or _TRAILING_ID.search(tail) if _ANSWER.match(head) else None
    return int(found[1]) if found else None


def rejection(error: Any) -> Rejected:
    fields = error if isinstance(error, dict) else {"message": error}
    code, data = fields.get("code"), fields.get("data")
    details = f" {msgspec.json.encode(data).decode()}" if data else ""
    return Rejected(f"answered with error {code}: {fields.get('message')}{details}", code, data)


def _repair(data: bytes) -> bytes:
    """Servers do send what strict JSON forbids: NaN from Python, and half an emoji from JavaScript's `slice`."""
    value = json.loads(data.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
    return json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
