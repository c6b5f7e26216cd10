"""What MCP's clients and servers must agree on: its revisions, error codes, HTTP headers and framing."""

import base64
import functools

from hosting.toolset import Json

OLD_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""These open with `initialize`, and the server may send requests of its own."""
NEW_REVISION = "2026-07-28"
"""Here every request stands alone, with its revision and the client's capabilities in `_meta`."""

REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
REVISION_HEADER = "MCP-Protocol-Version"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_REVISION = -32022


@functools.cache
def own_version() -> str:
    from importlib.metadata import version  # slow to import

    return version("codeweir")


def client_info() -> Json:
    return {"name": "codeweir", "version": own_version()}


def request_meta(capabilities: Json) -> Json:
    """The `_meta` of a request in the new revision."""
    return {
        REVISION_KEY: NEW_REVISION,
        "io.modelcontextprotocol/clientInfo": client_info(),
        CAPABILITIES_KEY: capabilities,
    }


def routing_headers(method: str, params: Json) -> dict[str, str]:
    """The new revision repeats parts of a request in headers, for proxies to route by."""
    headers = {REVISION_HEADER: NEW_REVISION, "Mcp-Method": method}
    if isinstance(name := params.get("name", params.get("uri", params.get("taskId"))), str):
        headers["Mcp-Name"] = header_value(name)
    return headers


def header_value(text: str) -> str:
    looks_encoded = text.startswith("=?base64?") and text.endswith("?=")
    is_plain = text.isascii() and text.isprintable() and text == text.strip() and not looks_encoded
    return text if is_plain else encoded_header_value(text)


def encoded_header_value(text: str) -> str:
    """The form of a value that a header cannot hold as it is."""
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def on_one_line(message: bytes) -> bytes:
    """JSON that is passed through unparsed may be laid out in lines. A raw line break is never inside a string."""
    return message.replace(b"\n", b" ").replace(b"\r", b" ")
