"""One request to a page, and the ways to answer it."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from codeweir.console.rendering import Templates
from codeweir.console.sessions import ConsoleSession
from codeweir.console.state import Console
from hosting.errors import UserError
from hosting.storage.database import Database

if TYPE_CHECKING:
    from gateway.app import Gateway

SESSION_HEADER = "Codeweir-Session"
LOCATION_HEADER = "Codeweir-Location"
VIEWER_HEADER = "Codeweir-Viewer"
NEEDS_OPERATOR = "This needs the operator's login. Run `codeweir console` for a link."
LARGEST_NUMBER = 2**40


@dataclass
class PageRequest:
    """All that a page's function is given. If that raises `UserError` or `HTTPException`, the message is shown."""

    console: Console
    templates: Templates
    database: Database
    http: Request
    page_name: str
    session: ConsoleSession = field(default_factory=ConsoleSession)
    fields: dict[str, str] = field(default_factory=dict)
    """The query of a page, or the form of an action."""

    @property
    def gateway(self) -> "Gateway":
        assert self.console.gateway, "a memory server has no route to this page"
        return self.console.gateway

    @property
    def address(self) -> str:
        """Where clients reach this server."""
        return self.console.loaded.config.public_url or f"http://{self.http.headers['host']}"

    def has_builtin(self, name: str) -> bool:
        gateway = self.console.gateway
        return not gateway or any(s.builtin == name and not s.disabled for s in gateway.loaded.config.servers)

    def text(self, name: str) -> str:
        """A field as one may look it up: PostgreSQL refuses NUL even in a comparison."""
        return self.fields.get(name, "").replace("\0", "").strip()

    def number(self, name: str) -> float:
        try:
            value = float(self.text(name) or 0)
        except ValueError:
            value = math.nan
        if not 0 <= value < LARGEST_NUMBER:
            raise UserError(f"`{name}` in the address must be a number, and not negative.")
        return value

    def link(self, **changes: object) -> str:
        """This page, with some of its query changed. An empty value takes its key out."""
        query = urlencode({key: value for key, value in (self.fields | changes).items() if value})
        return f"{self.page_name}?{query}" if query else self.page_name

    def version_of(self, *shown: object) -> str:
        """An ETag for a page that changes only when `shown` does."""
        return f'"{hashlib.sha256(repr(shown).encode()).hexdigest()}"'

    def has(self, version: str) -> bool:
        """Whether the browser already shows it. A proxy that compresses puts `W/` before an ETag."""
        return version in self.http.headers.get("If-None-Match", "")

    async def render(self, template: str, *, status: int = 200, **values: object) -> Response:
        return await self.templates.respond(template, status, request=self, **values)

    async def notice(self, message: str, tone: Literal["good", "warn"] = "good") -> Response:
        return await self.render("notice.html", message=message, tone=tone)

    async def failure(self, message: str, status: int) -> Response:
        template = "notice.html" if self.http.method == "POST" else "failure.html"
        return await self.render(template, status=status, message=message, tone="bad")
