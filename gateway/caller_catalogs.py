"""What each caller sees of the servers: their functions, less those that policy denies."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import cached_property, lru_cache

from gateway.audit.records import owner_of
from gateway.definitions import OWN_SERVER, OWN_TOOLS, RESOURCE_TOOLS, TOOL_NAMES
from gateway.files.locating import Locator, is_local
from gateway.policy import Permission, kept_from_readers_of_plans
from gateway.settings.config import Rule
from gateway.settings.servers import ServerConfig
from gateway.upstreams.catalog import ServerState, is_offered
from gateway.upstreams.pool import Upstreams
from hosting.caller import Caller
from stubs.catalog import Catalog, Function, ServerListing
from stubs.checking import Api

MOST_CATALOGS = 256
# A request that names a server waits this long for it to connect.
NAMED_WAIT_S = 30
# One that only browses waits less, and only while the server is new to it.
BROWSING_WAIT_S = 5
DENIED = "it is denied by the gateway's policy"


class CallerCatalog:
    """One caller's functions and permissions at one moment. `catalog` is `whole` less what is denied."""

    def __init__(self, caller: Caller, states: tuple[ServerState, ...], rules: Sequence[Rule], whole: Catalog) -> None:
        self.states = states
        self.rules = rules
        self.whole = whole
        self.servers = {state.config.name: state for state in states}
        self.unusable = {
            namespace: listing.name
            for namespace, listing in whole.namespaces.items()
            if (state := self.servers.get(listing.name)) and _is_unusable(state)
        }
        self.ordered = {name for name, state in self.servers.items() if orders_writes(state.config)}
        locators = {name: Locator(state.config) for name, state in self.servers.items() if is_local(state.config)}
        served = (function for function in whole.functions.values() if function.server != OWN_SERVER)
        builtins = {function: self.servers[function.server].config.builtin for function in served}
        kept = kept_from_readers_of_plans(rules, builtins) if caller.on_behalf_of else set()

        def permission(function: Function, server: ServerConfig) -> Permission:
            private, locator = server.per_caller or function in kept, locators.get(server.name)
            return Permission(rules, function, server.builtin, caller, private=private, locator=locator)

        self.permissions = {
            name: permission(function, self.servers[function.server].config)
            for name, function in whole.functions.items()
            if function.server != OWN_SERVER
        }
        self.denied = frozenset(name for name, permission in self.permissions.items() if permission.always_denied)
        self.reads_disk = frozenset(name for name, permission in self.permissions.items() if permission.reads_disk)
        """The functions whose calls must be decided on a thread."""
        self.catalog = _without(whole, self.denied)
        self._api: Api | None = None

    async def api(self) -> Api:
        if self._api is None:
            self._api = await asyncio.to_thread(self._declare)
        return self._api

    @cached_property
    def exposed(self) -> dict[str, Function]:
        """The tools offered directly, under their own names where those are free."""
        chosen = [
            function
            for function in self.catalog.functions.values()
            if function.server != OWN_SERVER and _is_exposed(self.servers[function.server].config, function.tool)
        ]
        uses = Counter([*TOOL_NAMES, *(function.tool for function in chosen)])
        return {f.tool if uses[f.tool] == 1 else f"{f.namespace}_{f.name}": f for f in chosen}

    def _declare(self) -> Api:
        unavailable = dict.fromkeys(self.denied, DENIED)
        unavailable |= {name: self.whole.namespaces[name].problem or "it is turned off" for name in self.unusable}
        return _api(self.catalog, tuple(sorted(unavailable.items())))


class CallerCatalogs:
    """Builds a caller's catalog anew when the servers or the rules change. A server that is down fails nothing here."""

    def __init__(self, upstreams: Upstreams, rules: Callable[[], Sequence[Rule]]) -> None:
        self._rules = rules
        self._upstreams = upstreams
        self._catalogs: dict[Caller, CallerCatalog] = {}
        self._building = asyncio.Lock()
        self._browsing_since: dict[str, dict[str, float]] = {}
        """By owner, when each server was first waited for."""

    @property
    def rules(self) -> Sequence[Rule]:
        return self._rules()

    async def current(self, caller: Caller) -> CallerCatalog:
        if seen := self._fresh(caller):
            return seen
        async with self._building:
            if seen := self._fresh(caller):
                return seen
            seen = await asyncio.to_thread(self._build, caller, self._upstreams.states(caller), self.rules)
            self._catalogs.pop(caller, None)
            self._catalogs[caller] = seen
            if len(self._catalogs) > MOST_CATALOGS:
                del self._catalogs[oldest := next(iter(self._catalogs))]
                self._browsing_since.pop(owner_of(oldest), None)
            return seen

    async def for_script(
        self, caller: Caller, code: str, namespaces_used: Callable[[str], Awaitable[set[str]]]
    ) -> CallerCatalog:
        """Waits for the servers that the script needs, and for no other."""
        seen = await self.current(caller)
        if not any(namespace in code for namespace in seen.unusable):
            return seen
        return await self.with_namespaces(caller, await namespaces_used(code))

    async def with_namespaces(self, caller: Caller, namespaces: Collection[str] | None) -> CallerCatalog:
        """Waits for those of the namespaces that are still connecting. None stands for all."""
        seen = await self.current(caller)
        wanted = None if namespaces is None else {name.casefold() for name in namespaces}
        servers = [
            server
            for namespace, server in seen.unusable.items()
            if wanted is None or wanted & {namespace.casefold(), server.casefold()}
        ]
        return await self._settled(caller, servers, NAMED_WAIT_S) if servers else seen

    async def for_browsing(self, caller: Caller, *, exposed_only: bool = False) -> CallerCatalog:
        seen = await self.current(caller)
        states = [seen.servers[name] for name in seen.unusable.values()]
        servers = [s.config.name for s in states if s.status == "connecting" and (s.config.expose or not exposed_only)]
        if not servers:
            return seen
        now, waited = time.monotonic(), self._browsing_since.setdefault(owner_of(caller), {})
        since = max(waited.setdefault(server, now) for server in servers)
        return await self._settled(caller, servers, max(0, since + BROWSING_WAIT_S - now))

    async def _settled(self, caller: Caller, servers: Collection[str], seconds: float) -> CallerCatalog:
        await self._upstreams.settled(caller, servers, seconds)
        return await self.current(caller)

    def _fresh(self, caller: Caller) -> CallerCatalog | None:
        seen = self._catalogs.get(caller)
        return seen if seen and seen.states is self._upstreams.states(caller) and seen.rules is self.rules else None

    def _build(self, caller: Caller, states: tuple[ServerState, ...], rules: Sequence[Rule]) -> CallerCatalog:
        listings = [
            _listing(state) for state in states if state.config.builtin == "mimesis" or not caller.personal_only
        ]
        listings.append(ServerListing(OWN_SERVER, OWN_TOOLS))
        # Callers who see the same servers share one catalog, and so one snapshot in the checker.
        same = (
            seen.whole for seen in list(self._catalogs.values()) if list(seen.whole.namespaces.values()) == listings
        )
        return CallerCatalog(caller, states, rules, next(same, None) or Catalog(listings))


def orders_writes(server: ServerConfig) -> bool:
    """A server on this machine is mostly made for one person, and saves by rewriting a file."""
    if server.parallel_writes is not None:
        return not server.parallel_writes
    return bool(server.builtin) or is_local(server)


def _is_exposed(config: ServerConfig, tool: str) -> bool:
    return bool(config.expose) and is_offered(config.model_copy(update={"include": config.expose}), tool)


def _is_unusable(state: ServerState) -> bool:
    """A server that is merely down may be back for the next call, so its known functions stay callable."""
    return state.status in ("needs_login", "disabled") or (state.status in ("connecting", "down") and not state.tools)


def _listing(state: ServerState) -> ServerListing:
    config, tools = state.config, list(state.tools)
    if state.has_resources:
        taken = {tool.get("name") for tool in tools}
        tools += [
            tool for tool in RESOURCE_TOOLS.values() if tool["name"] not in taken and is_offered(config, tool["name"])
        ]
    problem = state.problem or ("still connecting" if state.status == "connecting" and not tools else None)
    return ServerListing(config.name, tools, state.instructions, problem, config.open_arguments)


@lru_cache(maxsize=16)
def _without(whole: Catalog, denied: frozenset[str]) -> Catalog:
    return whole.without(denied)


@lru_cache(maxsize=16)
def _api(catalog: Catalog, unavailable: tuple[tuple[str, str], ...]) -> Api:
    return Api(catalog.declarations, catalog.members, dict(unavailable))
