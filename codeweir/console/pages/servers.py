"""Servers: how each one is, logging in to it, and how to connect a client."""

import asyncio
import hashlib
import os
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath
from urllib.parse import urlsplit

from starlette.responses import Response

from codeweir.console.clients import snippets
from codeweir.console.page_request import LOCATION_HEADER, PageRequest
from gateway.config.reloading import reload_gateways
from gateway.config.trust import check_trusted
from gateway.settings.servers import CallerKey, OAuth, ServerConfig
from gateway.upstreams.catalog import ServerState
from gateway.upstreams.credentials.logins import ServerLogin
from hosting.access.callers import SCOPE_KEY
from hosting.addresses import host_name
from hosting.caller import LOCAL
from hosting.errors import UserError

RETRY_WAIT_S = 2
CONNECTING_WAIT_S = 15


@dataclass(frozen=True)
class ServerRow:
    state: ServerState
    namespace: str
    functions: int
    stderr: str

    @property
    def key(self) -> str:
        return _key(self.state.config)

    @property
    def target(self) -> str:
        """No more than the host or program, since the secrets of a server that never started are not known yet."""
        config = self.state.config
        if config.command:
            return f"stdio · {PurePath(config.command).name.partition(' ')[0]}"
        if config.url or config.openapi:
            kind, url = "openapi" if config.openapi else "http", config.url or config.openapi_address or ""
            authority = url.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]
            if host_name(authority):
                return f"{kind} · {authority}"
            return f"{kind} · {PurePath(config.openapi).name}" if config.openapi and not url else kind
        return "bundled"

    @property
    def stderr_lines(self) -> dict[str, str]:
        """By an id that stays while earlier lines drop away, so that the reader's place is kept."""
        seen, lines = Counter[str](), {}
        for line in self.stderr.strip().splitlines():
            seen[line] += 1
            lines[f"line-{self.key}-{_digest(line)}-{seen[line]}"] = line
        return lines

    @property
    def login(self) -> str | None:
        """How the page can give it credentials, or other ones than it has."""
        config, auth = self.state.config, self.state.config.auth
        if config.disabled or not config.takes_login or not (auth or self.state.status == "needs_login"):
            return None
        # A client that was registered by hand has its own address to return to, where the command listens.
        fixed = isinstance(auth, OAuth) and (auth.client_id or auth.redirect_uri)
        return "key" if isinstance(auth, CallerKey) else None if fixed else "oauth"


async def show(request: PageRequest) -> Response:
    gateway = request.gateway
    view = await gateway.catalogs.current(LOCAL)
    namespaces = {listing.name: namespace for namespace, listing in view.whole.namespaces.items()}
    rows = [
        ServerRow(
            state, namespaces[name], len(view.catalog.members[namespaces[name]]), gateway.upstreams.stderr(name, LOCAL)
        )
        for name, state in view.servers.items()
    ]
    needs_token = await request.http.scope[SCOPE_KEY].authentication_is_on()
    url = f"{request.address}/mcp" if request.console.offers_mcp else None
    clients = snippets(url, gateway.loaded.path, needs_token=needs_token)
    return await request.render("servers.html", rows=rows, clients=clients, needs_token=needs_token and url)


async def retry(request: PageRequest) -> Response:
    """Applies the configuration file first, since that is where a server is mended."""
    gateway, name = request.gateway, _server(request, request.text("server")).name
    applied = ""
    if path := gateway.loaded.path:
        await asyncio.to_thread(check_trusted, [path, *gateway.loaded.env_files])
        for outcome in await reload_gateways(path):
            if outcome.pid == os.getpid():
                applied = f" The gateway {outcome.message}"
                if not outcome.applied:
                    raise UserError(applied.strip())
    state = await _after_trying(request, name)
    if state is None or state.config.disabled:
        return await request.notice(f"{name} is no longer in use.{applied}")
    if state.status in ("ready", "idle"):
        return await request.notice(f"{name} is ready.{applied}")
    if state.status == "connecting":
        return await request.notice(f"{name} is still connecting.{applied}", "warn")
    raise UserError(f"{name} still cannot be used.{applied}")


async def _after_trying(request: PageRequest, name: str) -> ServerState | None:
    """A server keeps its old status while it is tried again, so only waiting tells that it has failed again."""
    upstreams, deadline = request.gateway.upstreams, time.monotonic() + RETRY_WAIT_S
    while True:
        await upstreams.settled(LOCAL, [name], CONNECTING_WAIT_S)
        state = next((each for each in upstreams.states(LOCAL) if each.config.name == name), None)
        if state is None or not state.problem or time.monotonic() > deadline:
            return state
        await asyncio.sleep(RETRY_WAIT_S / 10)


async def start_login(request: PageRequest) -> Response:
    server = _server(request, request.text("server"))
    # The session is known only at the origin where it began, so that is where the browser must come back.
    origin = request.http.headers.get("origin", request.address)
    base = request.address if urlsplit(request.address).netloc == urlsplit(origin).netloc else origin
    url = await _login(request, server).start(f"{base}/oauth-{_key(server)}-{{issuer_hash}}", request.session.id)
    return Response(headers={LOCATION_HEADER: url})


async def finish_login(request: PageRequest) -> Response:
    server = _server(request, request.http.path_params["server"])
    await _login(request, server).finish(str(request.http.url), request.session.id)
    await request.gateway.upstreams.settled(LOCAL, [server.name], 2)
    return Response(headers={LOCATION_HEADER: "./"})


async def store_key(request: PageRequest) -> Response:
    server = _server(request, request.text("server"))
    await _login(request, server).store_key(request.text("key"))
    return await request.notice(f"Stored the key for {server.name}.")


def _login(request: PageRequest, server: ServerConfig) -> ServerLogin:
    return ServerLogin(server, LOCAL.name, request.console.database, request.console.masker)


def _server(request: PageRequest, key: str) -> ServerConfig:
    for server in request.gateway.loaded.config.servers:
        if _key(server) == key:
            return server
    raise UserError("That server is no longer in the configuration.")


def _key(server: ServerConfig) -> str:
    """Stands for a name, which may hold any character, in a path or an element's id."""
    return _digest(server.name)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:10]


ACTIONS = {"retry": retry, "log-in": start_login, "store-key": store_key}
