"""Every route but `/mcp`, and the form that a refusal takes."""

import logging
from collections.abc import Callable, Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route

from hosting.access.callers import METADATA_PATH, Callers, header_map
from hosting.errors import DatabaseFaulty, DatabaseUnavailable, UserError
from hosting.revisions import INVALID_REQUEST
from hosting.serving.messages import ProtocolError, encode
from hosting.toolset import Json

log = logging.getLogger(__name__)


def build_routes(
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
