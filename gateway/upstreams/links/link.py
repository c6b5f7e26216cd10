"""Keeps one server connected, for everyone or for one caller, and carries its calls."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from gateway.secrets.resolving import MissingSecret
from gateway.settings.servers import ServerConfig
from gateway.upstreams.catalog import ServerCatalog, ServerState, Status
from gateway.upstreams.errors import ConnectionGone, NeedsLogin, NotSent, OutcomeUnknown, Redirected, UpstreamError
from gateway.upstreams.links.connector import Connection, Connector, Services
from gateway.upstreams.links.lone_writes import LoneWrites
from gateway.upstreams.protocol.call import UpstreamCall
from gateway.upstreams.protocol.roots import configured_roots, takes_client_roots
from gateway.upstreams.protocol.session import Session
from gateway.upstreams.retry_after import patiently
from hosting.clock import Clock, time_left_s, waiting
from hosting.errors import UserError
from hosting.tasks import Tasks, Usage, growing_pauses, wait_for_event
from hosting.turns import Turns

T = TypeVar("T")

# A quick server is connected before the database could open, and then its last known tools are not needed.
READ_CACHE_AFTER_S = 0.4
# A call to a server that is down tries it again, but not more often than this, and does not wait long.
RETRY_GAP_S = 0.25
RETRY_WAIT_S = 5.0
RELIST_WAIT_S = 1.0
RELIST_GAP_S = 0.1
MESSAGE_CHARS = 4000
# How long a call that is part of no run, such as an exposed tool's, may wait out a rate limit.
RATE_LIMIT_WAIT_S = 30.0

log = logging.getLogger(__name__)


class Link:
    """Connects, lists tools, and connects again after a failure, which it shows in `state`.

    One task owns its connections, so that no call's cancellation can leave one half open.
    """

    def __init__(
        self, config: ServerConfig, owner: str | None, services: Services, lister: "Link | None" = None
    ) -> None:
        """One client's instance of a server has a `lister`: the link that shows the tools, and carries no calls."""
        self._lister = lister
        self._only_lists = config.instances == "per_client" and lister is None
        self._was_overtaken = False
        """Of a lister: an instance has listed the tools since this began to connect, and knows better."""
        self._client_roots: tuple[str, ...] = ()
        self._offered_roots: tuple[str, ...] = ()
        self._takes_client_roots = False
        self._giving_roots = asyncio.Lock()
        self.state = ServerState(config, "disabled" if config.disabled else "connecting")
        self._closing = Tasks()
        self.connector = Connector(owner, services, self._closing)
        self.settled = asyncio.Event()
        """Clear while its tools are about to become known, or to change."""
        self.usage = Usage()
        self._lone_writes = LoneWrites()
        self._owner = owner
        self._services = services
        self._resolved: ServerConfig | None = None
        self._catalog: ServerCatalog | None = None
        self._current: tuple[Connection, Usage] | None = None
        self._failure = "is turned off by `disabled`" if config.disabled else "was disconnected"
        self._slots = Turns(config.max_concurrent_calls, reserved=config.max_concurrent_calls // 64)
        self._wanted = asyncio.Event()
        self._attempted = asyncio.Event()
        self._outdated = False
        self._tasks = Tasks()
        self._closed = asyncio.Event()
        if config.disabled:
            self._closed.set()
            self.settled.set()
        else:
            self._tasks.start(self._stay_connected())

    @property
    def config(self) -> ServerConfig:
        return self.state.config

    @property
    def is_in_use(self) -> bool:
        return self._current is not None or self.usage.calls > 0

    async def carry(self, call: UpstreamCall, send: Callable[[Connection], Awaitable[T]]) -> T:
        with self.usage:
            try:
                result = await patiently(partial(self._send_in_turn, call, send), _patience(), call.effects)
                await call.flush_reports()
                return result
            except UpstreamError as error:
                error.args = (f"Server {self.config.name} {self._masked(error)}",)
                raise error from None
            finally:
                call.end()

    async def offer_roots(self, folders: tuple[str, ...]) -> None:
        """Gives it the client's folders, unless its entry names some."""
        if folders == self._client_roots:
            return
        async with self._giving_roots:
            if folders != self._client_roots and await asyncio.to_thread(takes_client_roots, self.config):
                # A server may keep its earlier roots, so they stay in the state.
                known = tuple(dict.fromkeys((*folders, *self.state.client_roots)))
                self.state = dataclasses.replace(self.state, client_roots=known)
                self._services.on_change()
                self._offered_roots = folders
                if self._takes_client_roots:
                    self.connector.roots.folders = folders
                    if self._current and isinstance(session := self._current[0], Session):
                        await session.announce_roots()
            self._client_roots = folders

    def relist_if_expired(self) -> bool:
        """True if a listing has begun, at whose end `settled` is set."""
        signals = self._current[0].signals if self._current else None
        if signals is None or signals.tools_expire_at is None or time.monotonic() < signals.tools_expire_at:
            return False
        signals.tools_expire_at = time.monotonic() + RELIST_WAIT_S
        self.settled.clear()
        signals.tools_changed.set()
        return True

    async def retry(self, wait_s: float) -> None:
        self._wanted.set()
        await wait_for_event(self._attempted, wait_s)

    def reconnect(self) -> None:
        """Takes up new credentials. Calls in flight finish on the old connection."""
        self._outdated = True
        if self._current:
            self._current[0].signals.lose()
        if self.state.status != "idle":
            self._wanted.set()

    def reload(self, config: ServerConfig) -> None:
        """Takes a configuration that needs no new connection, unless a secret has changed behind it."""
        if config != self.config:
            self._publish(config=config)
        if not self._closed.is_set():
            self._tasks.start(self._check_secrets())

    async def close(self) -> None:
        self._closed.set()
        await self._tasks.stop()
        self._end_attempt()
        await self._closing.finish()

    async def _send_in_turn(self, call: UpstreamCall, send: Callable[[Connection], Awaitable[T]]) -> T:
        await self._slots.enter(call.effects.run)
        try:
            return await self._send(call, send)
        except ConnectionGone:
            return await self._send(call, send)
        finally:
            self._slots.leave(call.effects.run)

    async def _send(self, call: UpstreamCall, send: Callable[[Connection], Awaitable[T]]) -> T:
        connection, usage = self._usable() or await self._await_connection()
        limit_s = self.config.call_timeout_s
        try:
            with usage:
                async with Clock(limit_s) as call.clock:
                    if left_s := self.connector.roots.taking_up_s:
                        await asyncio.sleep(left_s)
                    if call.lone_write:
                        return await self._lone_writes.send(call.lone_write, lambda: send(connection))
                    return await send(connection)
        except TimeoutError:
            cause = f"gave no answer within {limit_s:g} s, its `call_timeout_s`"
            raise (OutcomeUnknown if call.effects.begun else NotSent)(cause) from None
        except (ConnectionGone, Redirected) as error:
            connection.signals.lose(str(error))
            raise

    def _usable(self) -> tuple[Connection, Usage] | None:
        current = self._current
        return current if current and not current[0].signals.lost.is_set() else None

    async def _await_connection(self) -> tuple[Connection, Usage]:
        if not self._closed.is_set():
            was_connecting = self.state.status == "connecting"
            with waiting(once_for=f"server {self.config.name}"):  # its start is none of the script's time
                self._wanted.set()
                await wait_for_event(self._attempted, RETRY_WAIT_S if self.state.status == "down" else None)
                if was_connecting and self.state.status == "needs_login":  # that attempt may predate the login
                    self._wanted.set()
                    await wait_for_event(self._attempted, RETRY_WAIT_S)
        if current := self._usable():
            return current
        raise (NeedsLogin if self.state.status == "needs_login" else NotSent)(self._failure)

    async def _stay_connected(self) -> None:
        on_demand = self.config.lazy or self.config.per_caller
        starts_idle = on_demand and self._lister is None and await self._can_start_idle()
        on_demand = on_demand or self.config.instances == "per_client"
        if starts_idle:
            await self._wanted.wait()
        for pause_s in growing_pauses():
            if connection := await self._attempt():
                await self._hold_until_lost(connection)
                await wait_for_event(self._wanted, None if on_demand else pause_s)
            else:
                await asyncio.sleep(RETRY_GAP_S)
                retries = self.state.status == "down" and not (on_demand and self._catalog)
                await wait_for_event(self._wanted, pause_s if retries else None)

    async def _can_start_idle(self) -> bool:
        with contextlib.suppress(MissingSecret):  # the first attempt reports it
            self._resolved = await self.connector.resolve(self.config)
            await self._load_cached_catalog(self._resolved, 0)
        if self._catalog:
            self._publish("idle")
        return self._catalog is not None

    async def _load_cached_catalog(self, resolved: ServerConfig, after_s: float) -> None:
        await asyncio.sleep(after_s)
        cache = self._services.cache
        catalog = self._catalog or await cache.get(cache.key(resolved, self._owner))
        if catalog and not self._catalog:
            self._publish(catalog=catalog)
            self.settled.set()

    async def _attempt(self) -> Connection | None:
        if self.state.status == "idle":
            self._publish("connecting")
        limit_s, stderr_start = self.config.connect_timeout_s, self.connector.stderr.written
        self._outdated = False
        try:
            async with Clock(limit_s) as clock:
                return await patiently(self._connect, lambda: min(clock.left_s, RETRY_WAIT_S))
        except TimeoutError:
            stderr_ending = self.connector.stderr.ending(stderr_start)
            self._fail("down", f"did not finish its handshake within {limit_s:g} s{stderr_ending}")
        except MissingSecret as error:
            self._fail("disabled", f"cannot start: {error}")
        except UpstreamError as error:
            self._fail("needs_login" if isinstance(error, NeedsLogin) else "down", error)
        except Exception as error:
            if not isinstance(error, UserError):
                log.exception("Server %s failed to start", self.config.name)
            self._fail("down", f"could not be started: {error}")
        finally:
            self._end_attempt()
            if self._outdated:  # the attempt may have used the earlier credentials
                self.reconnect()
        return None

    async def _connect(self) -> Connection:
        is_first, self._was_overtaken = self._resolved is None, False
        self._resolved = await self.connector.resolve(self.config)
        if is_first and not self.config.builtin:
            self._tasks.start(self._load_cached_catalog(self._resolved, READ_CACHE_AFTER_S))
        await self._choose_roots(self._resolved)
        offered = self.connector.roots.folders
        connection = await self.connector.open(self._resolved)
        try:
            await self._list_tools(connection)
            while offered != self.connector.roots.folders and isinstance(connection, Session):  # they came meanwhile
                offered = self.connector.roots.folders
                await connection.announce_roots()
        except BaseException:
            self._closing.start(connection.close())
            raise
        self._current = (connection, Usage())
        return connection

    async def _choose_roots(self, resolved: ServerConfig) -> None:
        self._takes_client_roots = bool(resolved.command) and await asyncio.to_thread(takes_client_roots, resolved)
        own = configured_roots(resolved) or None
        self.connector.roots.folders = self._offered_roots if self._takes_client_roots else own

    def _end_attempt(self) -> None:
        self._wanted.clear()
        self._attempted.set()
        self._attempted = asyncio.Event()
        self.settled.set()

    def _fail(self, status: Status, cause: object) -> None:
        self._failure = self._masked(cause)
        if self._failure != self.state.problem:
            log.warning("Server %s %s", self.config.name, self._failure)
        self._publish(status)

    async def _hold_until_lost(self, connection: Connection) -> None:
        assert self._current
        signals, usage = connection.signals, self._current[1]
        following = self._tasks.start(self._follow_tools(connection))
        try:
            if self._only_lists:
                signals.lose()
            idle_s = self.config.idle_s if self.config.per_caller else None
            while not await wait_for_event(signals.lost, idle_s and idle_s - usage.idle_s):
                if idle_s and usage.idle_s >= idle_s:
                    signals.lose()
        finally:
            following.cancel()
            self.settled.set()
            self._current = None
            self._closing.start(self._close_when_unused(connection, usage))
        if signals.cause:
            self._failure = self._masked(signals.cause)
            log.warning("Server %s %s", self.config.name, self._failure)
        self._publish("idle")

    async def _close_when_unused(self, connection: Connection, usage: Usage) -> None:
        waits = [asyncio.create_task(usage.wait_for_none()), asyncio.create_task(self._closed.wait())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        await connection.close()

    async def _follow_tools(self, connection: Connection) -> None:
        changed, pauses = connection.signals.tools_changed, growing_pauses()
        while await changed.wait():
            self.settled.clear()
            giving_up = asyncio.get_running_loop().call_later(RELIST_WAIT_S, self.settled.set)
            pause_s = RELIST_GAP_S
            try:
                async with asyncio.timeout(self.config.connect_timeout_s):
                    await self._list_tools(connection)
            except ConnectionGone as error:
                connection.signals.lose(str(error))
            except (UpstreamError, TimeoutError) as error:
                log.warning("Server %s keeps its earlier tools, as it %s", self.config.name, self._masked(error))
                changed.set()
                pause_s = next(pauses)
            finally:
                giving_up.cancel()
                self.settled.set()
            await asyncio.sleep(pause_s)

    async def _list_tools(self, connection: Connection) -> None:
        assert self._resolved
        connection.signals.tools_changed.clear()
        catalog = (await connection.catalog()).masked(self._services.masker)
        if self._was_overtaken and self._catalog:
            catalog = self._catalog
        is_news = self._current is None or catalog != self._catalog
        if is_news and (self.config.lazy or not self.config.builtin):
            self._services.cache.put(self._services.cache.key(self._resolved, self._owner), catalog)
        self._publish("ready", catalog=catalog)
        if self._lister and is_news:
            self._lister._was_overtaken = True
            self._lister._publish("idle", catalog=catalog)

    async def _check_secrets(self) -> None:
        if self._current and self._resolved:
            with contextlib.suppress(MissingSecret):  # the one in use still works
                is_same = same_connection(await self.connector.resolve(self.config), self._resolved)
                if is_same and not self.config.openapi:  # a description may have changed
                    return
                self.reconnect()
        elif self.state.status != "connecting":
            self.reconnect()

    def _publish(
        self, status: Status | None = None, *, catalog: ServerCatalog | None = None, config: ServerConfig | None = None
    ) -> None:
        old = self.state
        status = status or old.status
        problem = self._failure if status in ("down", "needs_login", "disabled") else None
        tools_differ = config is not None or catalog not in (None, self._catalog)
        if not tools_differ and (status, problem) == (old.status, old.problem):
            return
        self._catalog = catalog or self._catalog
        config, known = config or old.config, self._catalog or ServerCatalog()
        tools = known.offered(config) if tools_differ else old.tools
        self.state = ServerState(
            config, status, problem, tools, known.instructions, known.has_resources, known.has_prompts, old.client_roots
        )
        self._services.on_change()

    def _masked(self, cause: object) -> str:
        return self._services.masker.mask(str(cause) or "did not answer")[:MESSAGE_CHARS]


def _patience() -> Callable[[], float]:
    """Gives the time that a call still has for waiting."""
    until = time.monotonic() + RATE_LIMIT_WAIT_S
    return lambda: until - time.monotonic() if (left_s := time_left_s()) is None else left_s


def same_connection(one: ServerConfig, other: ServerConfig) -> bool:
    apart = {"include", "exclude", "expose", "open_arguments", "parallel_writes", "call_timeout_s", "connect_timeout_s"}
    apart.add("description")
    return one.model_dump(exclude=apart) == other.model_dump(exclude=apart)
