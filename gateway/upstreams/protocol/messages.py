"""JSON-RPC messages from a server, and the headers in which the modern protocol repeats parts of a request."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from gateway.upstreams.errors import OutcomeUnknown, Rejected
from hosting.revisions import header_value
from hosting.toolset import Json, ToolResult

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
    task: Any = None
    task_id: Any = None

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
            repaired = repair_json(data)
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


def repair_json(data: bytes) -> bytes:
    """Servers do send what strict JSON forbids: NaN from Python, and half an emoji from JavaScript's `slice`."""
    value = json.loads(data.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
    return json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


ANNOTATION = "x-mcp-header"

Path = tuple[str, ...]

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("default", "examples", "const", "enum")


def mirrored_arguments(schema: Json) -> dict[Path, str]:
    """The header for each argument that asks for one. Raises ValueError, as such a tool must then be left out."""
    mirrored: dict[Path, str] = {}
    for path, annotated in _annotated(schema):
        name = annotated[ANNOTATION]
        if not path or annotated.get("type") not in ("string", "integer", "boolean"):
            raise ValueError(f"{ANNOTATION} is on something other than a string, integer or boolean property")
        if not isinstance(name, str) or not _TOKEN.fullmatch(name):
            raise ValueError(f"{ANNOTATION} is not a header's name")
        header = f"Mcp-Param-{name}"
        if header.lower() in map(str.lower, mirrored.values()):
            raise ValueError(f"{ANNOTATION} names {name} twice")
        mirrored[path] = header
    return mirrored


def argument_headers(mirrored: dict[Path, str], arguments: bytes) -> dict[str, str]:
    headers = {}
    root = msgspec.json.decode(arguments)
    for path, header in mirrored.items():
        value = root
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str):
            headers[header] = header_value(value)
        elif isinstance(value, int | float):
            headers[header] = msgspec.json.encode(value).decode()
    return headers


def _annotated(schema: Json) -> Iterator[tuple[Path | None, Json]]:
    """Each annotated schema, with its path if `properties` alone lead to it."""
    stack: list[tuple[Path | None, Any]] = [((), schema)]
    while stack:
        path, node = stack.pop()
        if isinstance(node, list):
            stack.extend((None, item) for item in node)
        elif isinstance(node, dict):
            if ANNOTATION in node:
                yield path, node
            for keyword, value in node.items():
                if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
                    parent = path if keyword == "properties" else None
                    stack.extend((None if parent is None else (*parent, key), part) for key, part in value.items())
                elif keyword not in _DATA:
                    stack.append((None, value))
