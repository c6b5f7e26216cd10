"""The ASGI application: the checks that every request passes, `/mcp`, the probes and the host's own routes."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import Message, Receive, Scope, Send

from hosting.access.callers import METADATA_PATH, SCOPE_KEY, Callers, HostGuard, header_map
from hosting.errors import DatabaseFaulty, DatabaseUnavailable, UserError
from hosting.revisions import INVALID_REQUEST
from hosting.serving.http.endpoint import Endpoint
from hosting.serving.messages import MAX_MESSAGE_BYTES, TOO_LARGE, ProtocolError, encode
from hosting.toolset import Json

log = logging.getLogger(__name__)


class App:
    """Checks host and size, then routes. A request that fails a check is refused with its HTTP status."""

    def __init__(
        self,
        endpoint: Endpoint,
        guard: HostGuard,
        callers: Callers,
        routes: Sequence[BaseRoute],
        health: Callable[[], Json],
    ) -> None:
        self.draining = False
        self._endpoint = endpoint
        self._guard = guard
        self._callers = callers
        self._routes = _other_routes(routes, callers, health, lambda: self.draining)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = header_map(scope)
        is_mcp = scope["path"] in ("/mcp", "/mcp/")
        try:
            self._guard.check(headers)
            if int(headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
                raise HTTPException(413, TOO_LARGE)
            body = _bounded(receive) if "transfer-encoding" in headers else receive
            if is_mcp:
                caller = await self._callers.identify(scope, headers)
                await self._endpoint.handle(scope, body, send, headers, caller)
                return
        except (HTTPException, DatabaseUnavailable) as error:
            await refusal(error, as_json_rpc=is_mcp)(scope, receive, send)
        else:
            if scope["method"] != "GET" and (task := asyncio.current_task()):
                self._endpoint.calls.adopt(task)
            scope[SCOPE_KEY] = self._callers
            await self._routes(scope, body, send)


def _bounded(receive: Receive) -> Receive:
    """For a body that does not declare its length."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        event = await receive()
        size += len(event.get("body", b""))
        if size > MAX_MESSAGE_BYTES:
            raise HTTPException(413, TOO_LARGE)
        return event

    return counting


def _other_routes(
    extra: Sequence[BaseRoute], callers: Callers, health: Callable[[], Json], draining: Callable[[], bool]
) -> Starlette:
    async def live(_: Request) -> Response:
        return JSONResponse({"status": "ok"} | health())

    async def ready(_: Request) -> Response:
        if draining():
            raise HTTPException(503, "The server is stopping.")
        await callers.state.current()
        callers.state.require_files()
        return JSONResponse({"status": "ready"})

    async def metadata(request: Request) -> Response:
        return JSONResponse(callers.resource_metadata(header_map(request.scope)))

    async def refuse(_: Request, error: Exception) -> Response:
        return refusal(error)

    own = [
        Route("/health", live),
        Route("/ready", ready),
        Route(METADATA_PATH, metadata),
        Route(f"{METADATA_PATH}/mcp", metadata),
    ]
    handlers = dict.fromkeys((HTTPException, UserError, ClientDisconnect), refuse)
    return Starlette(routes=[*own, *extra], exception_handlers=handlers)


def refusal(error: Exception, *, as_json_rpc: bool = False) -> Response:
    """MCP clients show a refusal's text only if it comes as a JSON-RPC error."""
    log.debug("Refused a request: %s", error)
    if isinstance(error, DatabaseFaulty):
        error = HTTPException(503, error.cause)
    elif isinstance(error, DatabaseUnavailable):
        # The cause names hosts and users, and whoever asks may be a stranger.
        error = HTTPException(503, "The database is unavailable. Try again shortly.", {"Retry-After": "1"})
    elif not isinstance(error, HTTPException):
        error = HTTPException(400, str(error))
    body = (
        ProtocolError(INVALID_REQUEST, error.detail, None).response if as_json_rpc else encode({"error": error.detail})
    )
    return Response(body, error.status_code, error.headers, "application/json")
