"""Turns an HTTP API's answer into the value that a script gets."""

import msgspec

from gateway.secrets.masking import Masker
from gateway.upstreams.openapi.answers import HttpResult
from hosting.toolset import Json
from sandbox import Extra, Reply


def http_reply(call_id: int, result: HttpResult, masker: Masker) -> Reply:
    """The answer's own type decides, so a text is never taken for data."""
    match result.kind:
        case "json":
            return Reply(call_id, json=masker.mask_json(result.body))
        case "text":
            return Reply(call_id, text=masker.mask(result.body.decode()))
        case "bytes":
            masked = masker.mask(result.body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            return Reply(call_id, json=b"[]", extras=[Extra((), "bytes", masked.hex())])
    return Reply(call_id, json=b"null")


def http_error_reply(call_id: int, result: HttpResult, message: str | None, masker: Masker) -> Reply:
    data = {"json": result.body, "text": msgspec.json.encode(result.body.decode(errors="replace"))}.get(result.kind)
    return Reply(call_id, error=message, data=data and masker.mask_json(data), status=result.status)


def raw_http_reply(call_id: int, result: HttpResult, masker: Masker) -> Reply:
    sent: Json = {"status": result.status, "headers": result.headers, "content": result.content}
    if result.kind == "json":
        sent["structuredContent"] = msgspec.Raw(result.body)
    if result.is_error:
        sent["isError"] = True
    return Reply(call_id, json=masker.mask_json(msgspec.json.encode(sent)))
