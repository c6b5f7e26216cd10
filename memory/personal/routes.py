"""The HTTP API's paths. What answers them is imported at the first request."""

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import Scope

from hosting.lazy import import_off_loop

if TYPE_CHECKING:
    from memory.personal.store import PersonalMemory

PREFIXES = ("", "/api")
# Each with the name of its handler in `memory.personal.api`.
ROUTES = (
    ("POST", "/auth/signup", "sign_up"),
    ("POST", "/auth/login", "log_in"),
    ("POST", "/auth/logout", "log_out"),
    ("POST", "/auth/token", "create_token"),
    ("GET", "/auth/tokens", "list_tokens"),
    ("POST", "/auth/tokens/{id}/revoke", "revoke_token"),
    ("POST", "/context", "context"),
    ("POST", "/remember", "remember"),
    ("POST", "/propose-memory", "propose"),
    ("GET", "/candidates", "candidates"),
    ("POST", "/candidates/{id}/approve", "approve"),
    ("POST", "/candidates/{id}/reject", "reject"),
    ("POST", "/memories/search", "search"),
    ("GET", "/memories/{id}/explain", "explain"),
    ("DELETE", "/memories/{id}", "delete"),
    ("GET", "/profile", "profile"),
    ("GET", "/account/export", "export"),
    ("GET", "/llms.txt", "guide"),
)


def personal_routes(
    personal: Callable[[], Awaitable["PersonalMemory"]], offered: Callable[[], bool] = lambda: True
) -> list[BaseRoute]:
    """While `offered` says no, the paths do not exist."""

    class OptionalRoute(Route):
        def matches(self, scope: Scope) -> tuple[Match, Scope]:
            return super().matches(scope) if offered() else (Match.NONE, {})

    async def answer(handler: str, request: Request) -> Response:
        api = await import_off_loop("memory.personal.api")
        response: Response = await api.answer(handler, request, await personal())
        return response

    return [
        OptionalRoute(prefix + path, functools.partial(answer, handler), methods=[method], name=handler)
        for prefix in PREFIXES
        for method, path, handler in ROUTES
    ]
