"""The console's routes. What answers them is slow to import, so that waits for the first request."""

from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from codeweir.console.state import Console
from hosting.lazy import import_off_loop

if TYPE_CHECKING:
    from codeweir.console.site import Site


def console_routes(console: Console) -> list[BaseRoute]:
    """Every page is one level deep, so that relative addresses work under any prefix of a proxy."""
    site: Site | None = None

    async def answer(request: Request) -> Response:
        nonlocal site
        if site is None:
            module = await import_off_loop("codeweir.console.site")
            site = site or module.Site(console)
        return await site.answer(request)

    reads = ["/", "/assets/{file:path}", *(f"/{page}" for page in console.pages)]
    reads += ["/oauth-{server}-{issuer}"] if console.gateway else []
    return [
        *(Route(path, answer) for path in reads),
        *(Route(f"/{page}/{{action}}", answer, methods=["POST"]) for page in (*console.pages, "session")),
    ]
