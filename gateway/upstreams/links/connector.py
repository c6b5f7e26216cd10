"""Opens connections to one server, with the transport, the protocol era and the credentials that it needs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

import msgspec

from gateway.secrets.masking import Masker
from gateway.secrets.resolving import resolve_server
from gateway.settings.servers import CallerKey, ServerConfig
from gateway.upstreams.catalog import ServerCatalog
from gateway.upstreams.catalog_cache import CatalogCache
from gateway.upstreams.credentials.authorizer import Authorizer
from gateway.upstreams.credentials.vault import LoginAccount, Vault
from gateway.upstreams.errors import ConnectionGone, HttpRefusal, NotSent, OutcomeUnknown, Unreachable
from gateway.upstreams.protocol.call import UpstreamCall
from gateway.upstreams.protocol.dispatcher import Dispatcher, Signals, Transport
from gateway.upstreams.protocol.handshake import Greeting, greet_either, greet_legacy, greet_modern
from gateway.upstreams.protocol.roots import Roots
from gateway.upstreams.protocol.session import Session
from gateway.upstreams.transports.stdio import Stderr, StdioTransport
from hosting.caller import LOCAL
from hosting.lazy import import_off_loop
from hosting.tasks import Tasks
from hosting.toolset import Json, ToolResult, Toolset

# How long the modern probe is awaited before the legacy handshake is sent as well.
PIPE_PATIENCE_S = 0.5
HTTP_PATIENCE_S = 2.0
# How a server that knows only SSE answers a POST to its stream.
SSE_ONLY_STATUSES = (400, 404, 405)

log = logging.getLogger(__name__)


class BuiltinConnection:
    """Gives a toolset the methods of a `Session`. An exception in a tool becomes `OutcomeUnknown`."""

    def __init__(self, toolset: Toolset) -> None:
        self.signals = Signals()
        self._toolset = toolset

    async def catalog(self) -> ServerCatalog:
        """A builtin lists the same tools to everyone, and checks a caller's rights on each call."""
        return ServerCatalog(tuple(await self._toolset.list_tools(LOCAL)), self._toolset.instructions)

    async def call_tool(self, name: str, arguments: bytes, call: UpstreamCall) -> ToolResult:
        try:
            parsed = msgspec.json.decode(arguments, type=Json)
        except (ValueError, RecursionError) as error:
            raise NotSent(f"cannot take these arguments: {error}") from None
        call.under_way()  # it takes effect only when it commits, and can be withdrawn until then
        try:
            result = await self._toolset.call_tool(name, parsed, call.request)
        except Exception as error:
            log.exception("%s failed", name)
            raise OutcomeUnknown("failed, and the gateway's log has the cause") from error
        if call.effects.in_doubt and result.is_error:
            raise OutcomeUnknown("lost its database during a write, which may or may not have been saved")
        return result

    async def request(self, method: str, params: Json, call: UpstreamCall) -> Json:
        raise NotSent("offers nothing but tools")

    async def close(self) -> None:
        """The toolset belongs to whoever made it."""


class Connection(Protocol):
    """What a link holds: an MCP session, a bundled toolset or an HTTP API."""

    signals: Signals

    async def catalog(self) -> ServerCatalog: ...

    async def call_tool(self, name: str, arguments: bytes, call: UpstreamCall) -> ToolResult: ...

    async def request(self, method: str, params: Json, call: UpstreamCall) -> Json: ...

    async def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Services:
    """What all links share."""

    masker: Masker
    builtin: Callable[[str], Awaitable[Toolset]]
    cache: CatalogCache
    vault: Vault
    on_change: Callable[[], None]


class Connector:
    """Picks the transport for a server and greets it. A failure raises `UpstreamError`, and leaves nothing open."""

    def __init__(self, owner: str | None, services: Services, closing: Tasks) -> None:
        self._closing = closing
        self.stderr = Stderr(services.masker)
        self.roots = Roots()
        self.account: LoginAccount | None = None
        self._owner = owner
        self._services = services
        self._skips_probe = False

    async def resolve(self, config: ServerConfig) -> ServerConfig:
        resolved = await resolve_server(config, self._services.masker)
        account = LoginAccount(self._services.vault, resolved, self._owner)
        if self.account is None or self.account.id != account.id:
            self.account = account
        return resolved

    async def open(self, resolved: ServerConfig) -> Connection:
        """Takes what `resolve` gave."""
        if resolved.builtin:
            return BuiltinConnection(await self._services.builtin(resolved.builtin))
        if isinstance(resolved.auth, CallerKey):
            resolved = await self._with_key(resolved, resolved.auth)
        if resolved.command:
            masker = self._services.masker
            return await self._negotiate(
                resolved, lambda: StdioTransport(resolved, masker, self.stderr), PIPE_PATIENCE_S
            )
        return await (self._open_api(resolved) if resolved.openapi else self._open_url(resolved))

    async def _with_key(self, config: ServerConfig, auth: CallerKey) -> ServerConfig:
        """Comes after the references are filled in, so that a caller's key is never read as one."""
        assert self.account
        key = await self.account.read()
        if key is None:
            raise self.account.needs_login("this caller's key")
        self._services.masker.add(key, auth.env or auth.header or "Bearer")
        if auth.env:
            return config.model_copy(update={"env": config.env | {auth.env: key}})
        header = {auth.header: key} if auth.header else {"Authorization": f"Bearer {key}"}
        return config.model_copy(update={"headers": config.headers | header})

    async def _open_api(self, config: ServerConfig) -> Connection:
        await import_off_loop("gateway.upstreams.openapi.connection")
        from gateway.upstreams.openapi.connection import ApiConnection

        assert self.account
        return await ApiConnection.open(config, self.account, self._services.masker)

    async def _open_url(self, config: ServerConfig) -> Connection:
        await import_off_loop("gateway.upstreams.transports.http")
        from gateway.upstreams.transports.http import HttpClient
        from gateway.upstreams.transports.sse import SseTransport
        from gateway.upstreams.transports.streamable import StreamableTransport
        from hosting.network import system_trust

        if str(config.url).lower().startswith("https:"):
            await asyncio.to_thread(system_trust)
        assert self.account
        authorizer = Authorizer(config, self.account, self._services.masker)

        async def open_sse() -> Session:
            return await self._session(config.name, SseTransport(HttpClient(config, authorizer)), greet_legacy)

        if config.transport == "sse":
            return await open_sse()
        try:
            return await self._negotiate(
                config, lambda: StreamableTransport(HttpClient(config, authorizer)), HTTP_PATIENCE_S
            )
        except HttpRefusal as refusal:
            if config.transport == "http" or config.protocol == "modern" or refusal.status not in SSE_ONLY_STATUSES:
                raise
            try:
                return await open_sse()
            except HttpRefusal:
                raise refusal from None

    async def _negotiate(self, config: ServerConfig, transport: Callable[[], Transport], patience_s: float) -> Session:
        if config.protocol != "auto":
            return await self._session(
                config.name, transport(), greet_modern if config.protocol == "modern" else greet_legacy
            )
        if not self._skips_probe:
            try:
                return await self._session(
                    config.name, transport(), lambda dispatcher: greet_either(dispatcher, patience_s)
                )
            except (OutcomeUnknown, ConnectionGone) as error:
                if isinstance(error, Unreachable):
                    raise
            except asyncio.CancelledError:  # out of time: the probe may have jammed it
                self._skips_probe = True
                raise
        self._skips_probe = False
        session = await self._session(config.name, transport(), greet_legacy)
        self._skips_probe = True
        return session

    async def _session(
        self, name: str, transport: Transport, greet: Callable[[Dispatcher], Awaitable[Greeting]]
    ) -> Session:
        dispatcher = Dispatcher(transport, self.roots)
        try:
            await transport.open(dispatcher)
            return Session(name, transport, dispatcher, await greet(dispatcher))
        except BaseException:
            self._closing.start(dispatcher.close())
            raise
