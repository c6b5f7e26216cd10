"""Checks each request, and hands it to its page.

A browser sends a cookie to every port of a host, so a session is not one. Its secret lives in the origin's own storage
and comes in a header. A request without that header, which is all that a link, a form or a fetch tool can make, gets an
empty frame whose script then asks for the page.
"""

import mimetypes
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from codeweir.console import sessions
from codeweir.console.page_request import NEEDS_OPERATOR, SESSION_HEADER, VIEWER_HEADER, PageRequest
from codeweir.console.pages import approvals, functions, memory, personal, playground, runs, scripts, servers, session
from codeweir.console.rendering import Templates
from codeweir.console.state import Console
from hosting.errors import DatabaseFaulty, DatabaseUnavailable, UserError
from memory.personal.rights import Refusal

PAGES = {
    page.__name__.rpartition(".")[2]: page
    for page in (servers, functions, playground, runs, scripts, approvals, memory, personal, session)
}
NEED_NO_OPERATOR = ("personal", "session")
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types console"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

# Windows' registry may say text/plain, which a browser refuses to run.
mimetypes.add_type("text/javascript", ".js")


class Site:
    """Answers every route of the console. An error that a person can act on becomes a page that says so."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._templates = Templates(console.masker)
        self._assets = StaticFiles(directory=Path(__file__).with_name("static"))

    async def answer(self, http: Request) -> Response:
        if "file" in http.path_params:
            response = await self._assets.get_response(http.path_params["file"], http.scope)
            response.headers.update(HEADERS | {"Cache-Control": "no-cache"})
            return response
        if http.method != "POST" and SESSION_HEADER not in http.headers:
            response = await self._templates.respond("frame.html")
        else:
            self._require_own_script(http)
            response = await self._answer_page(http)
        response.headers.update(HEADERS | {"Cache-Control": "no-store"})
        return response

    def _require_own_script(self, http: Request) -> None:
        """Stricter than the server's own guard, which lets in any port of an allowed host."""
        headers = http.headers
        own = (headers["host"], urlsplit(self._console.loaded.config.public_url or "").netloc or headers["host"])
        foreign = "origin" in headers and headers["origin"].partition("://")[2] not in own
        if foreign or SESSION_HEADER not in headers or headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise HTTPException(403, "Only the console's own pages may send this request.")

    async def _answer_page(self, http: Request) -> Response:
        name = "servers" if "issuer" in http.path_params else http.scope["path"].split("/")[1]
        name = name or next(iter(self._console.pages))
        request = PageRequest(self._console, self._templates, await self._console.database(), http, name)
        viewer = ""
        try:
            request.session = await request.database.read(sessions.find, http.headers[SESSION_HEADER])
            viewer = request.session.viewer
            response = await self._admit(request)
        except DatabaseFaulty as error:
            response = await request.failure(error.cause, 503)
        except DatabaseUnavailable:
            # The cause names hosts and users, and whoever asks may be a stranger.
            response = await request.failure("The database is unavailable. Try again shortly.", 503)
        except UserError as error:
            response = await request.failure(str(error), error.status if isinstance(error, Refusal) else 400)
        except HTTPException as error:
            response = await request.failure(error.detail, error.status_code)
        response.headers[VIEWER_HEADER] = viewer
        return response

    async def _admit(self, request: PageRequest) -> Response:
        http, session, is_action = request.http, request.session, request.http.method == "POST"
        if not session.operator and request.page_name not in NEED_NO_OPERATOR:
            if is_action:
                raise HTTPException(401, NEEDS_OPERATOR)
            return await request.render("locked.html", status=401)
        drawn_for = http.headers.get(VIEWER_HEADER, session.viewer)
        if is_action and request.page_name != "session" and drawn_for != session.viewer:
            raise HTTPException(401, "Log in first. The login that this page was opened with has ended.")
        return await self._dispatch(request)

    async def _dispatch(self, request: PageRequest) -> Response:
        http, page = request.http, PAGES[request.page_name]
        if http.method == "POST":
            if (handle := page.ACTIONS.get(http.path_params["action"])) is None:
                raise HTTPException(404, "There is no such action.")
            try:
                request.fields = msgspec.json.decode(await http.body(), type=dict[str, str])
            except (msgspec.DecodeError, UnicodeDecodeError):
                raise UserError("The request is not a JSON object of valid text.") from None
        else:
            handle = servers.finish_login if "issuer" in http.path_params else page.show
            request.fields = dict(http.query_params)
        response: Response = await handle(request)
        return response
