"""Servers: how each one is, logging in to it, and how to connect a client."""

import hashlib
from dataclasses import dataclass
from pathlib import PurePath
from urllib.parse import urlsplit

from starlette.responses import Response

from codeweir.console.clients import snippets
from codeweir.console.page_request import LOCATION_HEADER, PageRequest
from gateway.settings.servers import CallerKey, OAuth, ServerConfig
from gateway.upstreams.catalog import ServerState
from gateway.upstreams.credentials.logins import ServerLogin
from hosting.access.callers import SCOPE_KEY
from hosting.addresses import host_name
from hosting.caller import LOCAL
from hosting.errors import UserError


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
            return f"{kind} · {authority}" if host_name(authority) else kind
        return "bundled"

    @property
    def login(self) -> str | None:
        auth = self.state.config.auth
        if self.state.status != "needs_login" or not self.state.config.takes_login:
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
    server = _server(request, request.text("server"))
    await request.gateway.upstreams.settled(LOCAL, [server.name], 2)
    return await request.notice(f"Tried {server.name} again.")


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
    return hashlib.sha256(server.name.encode(errors="replace")).hexdigest()[:10]


ACTIONS = {"retry": retry, "log-in": start_login, "store-key": store_key}
