"""An HTTP response as a tool's result."""

import base64
import contextlib
import re
from typing import Literal

import msgspec

from gateway.upstreams.errors import RateLimited
from gateway.upstreams.protocol.messages import repair_json
from hosting.toolset import Json, ToolResult

# A proxy gives these when it has lost the server behind it, which may have done the work.
IN_DOUBT = (301, 302, 502, 504)
_JSON = re.compile(r"[^;]*[/+]json\s*(?:;|$)", re.IGNORECASE)
_TEXT = re.compile(r"text/|application/[^;]*\b(?:xml|yaml|javascript|ndjson|jsonl|urlencoded|sql|toml)\b(?!\.)")


class HttpResult(ToolResult):
    """`content` is what a client is shown. A script's value is made from `body`."""

    status: int = 200
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    kind: Literal["nothing", "json", "text", "bytes"] = "nothing"
    body: bytes = b""
    """In UTF-8, unless it is `bytes`."""


class ApiRateLimited(RateLimited):
    """If it is not waited out, `result` is the call's answer."""

    def __init__(self, result: HttpResult, wait_s: float) -> None:
        super().__init__(f"answered {result.content[0]['text']}", wait_s)
        self.result = result


def is_json(media_type: str) -> bool:
    return _JSON.match(media_type) is not None


def is_text(media_type: str) -> bool:
    return _TEXT.match(media_type) is not None


def http_result(
    status: int, headers: dict[str, str], body: bytes, charset: str | None, failure: str, *, expects_json: bool
) -> HttpResult:
    """`failure` is empty for a success. With `expects_json`, an object or array is JSON even if labelled as text."""
    media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    result = HttpResult([], is_error=bool(failure), status=status, headers=headers, body=body)
    text = None
    if is_json(media_type) or is_text(media_type) or charset or not media_type:
        with contextlib.suppress(UnicodeError, LookupError):
            text = body.decode(charset or "utf-8").removeprefix("\ufeff")
    if not body and not (is_text(media_type) and status == 200):
        text = ""
    elif text is None:
        result.kind, result.content = "bytes", [_binary_block(body, media_type)]
    else:
        result.kind, result.body, result.content = "text", text.encode(), [{"type": "text", "text": text}]
        if is_json(media_type) or ((expects_json or not media_type) and text.lstrip().startswith(("{", "["))):
            with contextlib.suppress(ValueError, RecursionError):
                result.kind, result.body = "json", _strict_json(result.body)
    if failure:
        said = "" if media_type == "text/html" else text  # a page is long, and the error's `data` has it
        result.content = [{"type": "text", "text": f"{failure}: {said}" if said else failure}]
    return result


def _strict_json(body: bytes) -> bytes:
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except ValueError:
        msgspec.json.decode(body := repair_json(body), type=msgspec.Raw)
    return body


def _binary_block(body: bytes, media_type: str) -> Json:
    data, kind = base64.b64encode(body).decode(), media_type.partition("/")[0]
    if kind in ("image", "audio"):
        return {"type": kind, "data": data, "mimeType": media_type}
    return {"type": "resource", "resource": {"uri": "response:body", "mimeType": media_type, "blob": data}}
