"""`POST /message`: one JSON-RPC request with no handshake, for clients that do not speak MCP."""

import asyncio

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hosting.access.callers import caller_of
from hosting.revisions import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR
from hosting.serving.client import Client
from hosting.serving.messages import Message, Params, ProtocolError, decode
from hosting.serving.protocol import Protocol
from hosting.toolset import Toolset

METHODS = ("tools/list", "tools/call")


def message_route(toolset: Toolset) -> Route:
    protocol = Protocol(toolset, None)

    async def answer(request: Request) -> Response:
        caller = await caller_of(request)
        # A web page can send other types to any address without the browser asking first.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "The Content-Type must be application/json.")
        client = Client(caller, None, asyncio.get_running_loop().create_future(), is_new=False)
        try:
            body = await protocol.answer(await _parse(await request.body()), client)
        except ProtocolError as error:
            body = error.response
        return Response(body, media_type="application/json")

    return Route("/message", answer, methods=["POST"])


async def _parse(data: bytes) -> Message:
    try:
        fields = await decode(data)
    except (ValueError, RecursionError) as error:
        problem = str(error) or "it is nested too deeply"
        raise ProtocolError(PARSE_ERROR, f"The request cannot be read: {problem}", None) from None
    if not isinstance(fields, dict):
        raise ProtocolError(INVALID_REQUEST, "Send one JSON-RPC object at a time.", None)
    id = fields.get("id")
    if fields.get("method") not in METHODS:
        raise ProtocolError(METHOD_NOT_FOUND, f"The methods here are {' and '.join(METHODS)}.", id)
    try:
        return Message("2.0", id, fields["method"], msgspec.convert(fields.get("params") or {}, Params))
    except msgspec.ValidationError as error:
        raise ProtocolError(INVALID_PARAMS, f"Invalid params: {error}", id) from None
