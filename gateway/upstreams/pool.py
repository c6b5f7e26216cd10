"""All configured servers, as the rest of the gateway sees them."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Protocol, Self, TypeVar

from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from gateway.upstreams.catalog import ServerState, is_offered
from gateway.upstreams.catalog_cache import CatalogCache
from gateway.upstreams.credentials.vault import Vault
from gateway.upstreams.errors import NotSent
from gateway.upstreams.links.connector import Connection, Services
from gateway.upstreams.links.instances import Instances
from gateway.upstreams.links.link import Link, same_connection
from gateway.upstreams.protocol.call import UpstreamCall
from hosting.caller import Caller
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.tasks import Tasks, wait_for_event
from hosting.toolset import Json, Request, ToolResult, Toolset

T = TypeVar("T")

LOGIN_POLL_S = 2.0
RETRY_WAIT_S = 1.0
CALLER_KEPT_S = 24 * 3600

log = logging.getLogger(__name__)


class Guard(Protocol):
    """Looks at whatever is about to be sent to a server, and raises NotSent to refuse it."""

    def call(
        self, state: ServerState, tool: str, json: bytes, send: Callable[[bytes], Awaitable[ToolResult]]
    ) -> Awaitable[ToolResult]: ...

    async def check_request(self, state: ServerState, params: Json) -> None: ...


class Upstreams:
    """Keeps a link to each server, or to each caller's account there, and sends calls over it.

    A server that fails shows in `states` and affects no other. A call that fails raises an `UpstreamError`, whose
    kind says whether the tool may have run.
    """

    def __init__(
        self,
        database: LazyDatabase,
        masker: Masker,
        builtin: Callable[[str], Awaitable[Toolset]],
        *,
        on_change: Callable[[], None] = lambda: None,
        guard: Guard | None = None,
    ) -> None:
        """`on_change` is called when any caller's `states` may have changed."""
        self._services = Services(masker, builtin, CatalogCache(database, masker), Vault(database), self._changed)
        self._on_change = on_change
        self._guard = guard
        self._configs: dict[str, ServerConfig] = {}
        self._links: dict[tuple[str, str | None], Link] = {}
        self._retiring: set[Link] = set()
        self._instances = Instances(self._services, self._close_later)
        self._states: dict[str | None, tuple[ServerState, ...]] = {}
        self._up_to_date: set[str | None] = set()
        """Those of `_states` that nothing has touched since they were gathered. Each call asks for them."""
        self._per_caller: set[str] = set()
        self._last_seen: dict[str, float] = {}
        self._tasks = Tasks()

    async def __aenter__(self) -> Self:
        self._tasks.start(self._watch_logins())
        self._tasks.start(self._evict_absent_callers())
        return self

    async def __aexit__(self, *_: object) -> None:
        links = [*self._links.values(), *self._instances, *self._retiring]
        self._configs, self._links = {}, {}
        self._up_to_date.clear()
        await self._instances.stop()
        await self._tasks.stop()
        await asyncio.gather(*(link.close() for link in links), self._services.cache.close())

    async def configure(self, servers: Sequence[ServerConfig]) -> None:
        """Does not wait for connections. A changed or removed server first finishes its calls in flight."""
        self._configs = {server.name: server for server in servers}
        self._per_caller = {server.name for server in servers if server.per_caller}
        for (name, owner), link in list(self._links.items()):
            if (config := self._configs.get(name)) and same_connection(config, link.config):
                for each in (link, *self._instances.of(link)):
                    each.reload(config)
            else:
                self._retire(name, owner)
        for name in self._configs.keys() - self._per_caller:
            self._link(name, None)
        self._services.on_change()

    def states(self, caller: Caller) -> tuple[ServerState, ...]:
        """The same object until something in it changes."""
        viewer = caller.name if self._per_caller else None
        if viewer is not None:
            self._last_seen[viewer] = time.monotonic()
        if viewer not in self._up_to_date:
            states = tuple([self._link(name, viewer).state for name in self._configs])
            if states != self._states.get(viewer):
                self._states[viewer] = states
            self._up_to_date.add(viewer)
        return self._states[viewer]

    async def settled(self, caller: Caller, names: Collection[str] | None, timeout_s: float) -> None:
        """Waits while the servers' tools are about to become known. One that is named and out of order is retried."""
        links = [self._link(name, caller.name) for name in self._configs if names is None or name in names]
        failed = [link for link in links if names is not None and link.state.status in ("down", "needs_login")]
        if failed or not all(link.settled.is_set() for link in links):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    await asyncio.gather(
                        *(link.retry(RETRY_WAIT_S) for link in failed), *(link.settled.wait() for link in links)
                    )

    async def relist_expired(
        self, caller: Caller, names: Collection[str] | None, *, exposed_only: bool = False
    ) -> bool:
        """Lists tools again where a server's `ttlMs` has passed, and waits briefly. False if there was no need."""
        links = [self._link(name, caller.name) for name in self._configs if names is None or name in names]
        links += [instance for link in links for instance in self._instances.of(link)[-1:]]
        expired = [link for link in links if (link.config.expose or not exposed_only) and link.relist_if_expired()]
        await asyncio.gather(*(wait_for_event(link.settled, RETRY_WAIT_S) for link in expired))
        return bool(expired)

    async def offer_roots(self, server: str, request: Request) -> None:
        """Gives a server its client's folders. This comes before a call is judged, as paths may start from them."""
        if server in self._configs:
            await self._offer_roots(self._link(server, request.caller.name), request)

    async def call(
        self,
        server: str,
        tool: str,
        arguments: bytes,
        request: Request,
        *,
        on_send: Callable[[], None] | None = None,
        alone: bool = False,
    ) -> ToolResult:
        """The result is not masked. `on_send` is called once, when the call may have left.

        A write that goes `alone` waits for the others that do.
        """
        link = self._link(server, request.caller.name)
        if not is_offered(link.config, tool):
            raise NotSent(f"Server {server} does not offer {tool}, because of its `include` or `exclude`")
        call = UpstreamCall(request, self._services.masker, on_send)
        call.lone_write = tool if alone else None

        def send(checked: bytes) -> Awaitable[ToolResult]:
            return self._carry(link, call, lambda connection: connection.call_tool(tool, checked, call))

        return await (self._guard.call(link.state, tool, arguments, send) if self._guard else send(arguments))

    async def request(self, server: str, method: str, params: Json, request: Request) -> Json:
        """Any other request, such as `resources/read`. The result is not masked."""
        call = UpstreamCall(request, self._services.masker, None)
        link = self._link(server, request.caller.name)
        if self._guard:
            await self._guard.check_request(link.state, params)
        return await self._carry(link, call, lambda connection: connection.request(method, params, call))

    def stderr(self, server: str, caller: Caller | None = None) -> str:
        """The masked end of it. With credentials per caller, each caller's process has its own."""
        link = self._links.get((server, caller.name if caller and server in self._per_caller else None))
        return link.connector.stderr.text() if link else ""

    def _carry(self, link: Link, call: UpstreamCall, send: Callable[[Connection], Awaitable[T]]) -> Awaitable[T]:
        is_shared = link.config.instances == "shared" or link.config.disabled
        return link.carry(call, send) if is_shared else self._carry_for_client(link, call, send)

    async def _carry_for_client(self, link: Link, call: UpstreamCall, send: Callable[[Connection], Awaitable[T]]) -> T:
        if link not in self._links.values():  # a reload came while the call was being checked
            raise NotSent(f"Server {link.config.name} was changed before the call could be sent")
        instance = self._instances.for_client(link, call.request)
        with instance.usage:
            await self._offer_roots(instance, call.request)
            return await instance.carry(call, send)

    async def _offer_roots(self, link: Link, request: Request) -> None:
        if link.config.command and request.session and request.session.roots:
            await link.offer_roots(await request.session.roots())

    def _changed(self) -> None:
        self._up_to_date.clear()
        self._on_change()

    def _link(self, server: str, caller: str | None) -> Link:
        key = (server, caller if server in self._per_caller else None)
        if key[1] is not None:
            self._last_seen[key[1]] = time.monotonic()
        if key not in self._links:
            if server not in self._configs:
                raise NotSent(f"Server {server} is not in the configuration")
            self._links[key] = Link(self._configs[server], key[1], self._services)
        return self._links[key]

    def _retire(self, server: str, owner: str | None) -> None:
        link = self._links.pop((server, owner))
        self._up_to_date.clear()
        self._instances.end_all_of(link)
        self._close_later(link)

    def _close_later(self, link: Link) -> None:
        self._retiring.add(link)
        self._tasks.start(self._close_when_unused(link))

    async def _close_when_unused(self, link: Link) -> None:
        await link.usage.wait_for_none()
        await link.close()
        self._retiring.discard(link)

    async def _evict_absent_callers(self) -> None:
        """Their logins and tools are in the database, so they lose nothing. An open connection ends by `idle_s`."""
        while True:
            await asyncio.sleep(CALLER_KEPT_S / 10)
            absent = {name for name, seen in self._last_seen.items() if time.monotonic() - seen > CALLER_KEPT_S}
            absent -= {owner for (_, owner), link in self._links.items() if link.is_in_use}
            for server, owner in [key for key in self._links if key[1] in absent]:
                self._retire(server, owner)
            for name in absent:
                del self._last_seen[name]
                self._states.pop(name, None)
                self._up_to_date.discard(name)

    async def _watch_logins(self) -> None:
        """A login or logout happens in another process, perhaps on another machine."""
        while True:
            await asyncio.sleep(LOGIN_POLL_S)
            watched = [
                (link, account, account.stamp)
                for link in (*self._links.values(), *self._instances)
                if link.config.takes_login and (account := link.connector.account)
            ]
            if not watched:
                continue
            try:
                stamps = await self._services.vault.stamps([account.record for _, account, _ in watched])
            except UserError as error:
                log.debug("Logins cannot be checked. %s", error)
                continue
            for link, account, seen in watched:
                if account.stamp == seen != stamps.get(account.record):
                    account.stamp = stamps.get(account.record)
                    link.reconnect()
