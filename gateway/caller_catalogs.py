"""What each caller sees of the servers: their functions, less those that policy denies."""

import asyncio
import contextlib
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from gateway.audit.records import owner_of
from gateway.definitions import OWN_SERVER, OWN_TOOLS, RESOURCE_TOOLS, TOOL_NAMES
from gateway.files.locating import Locator, is_local
from gateway.policy import Permission, kept_from_readers_of_plans, own_permission
from gateway.saved.shelves import Shelf, Shelves
from gateway.settings.config import Rule
from gateway.settings.servers import ServerConfig
from gateway.upstreams.catalog import ServerState, is_offered
from gateway.upstreams.pool import Upstreams
from hosting.caller import Caller
from hosting.errors import UserError
from stubs.catalog import Catalog, Function, ServerListing
from stubs.checking import Api
from stubs.checking.saved.joining import SavedApi
from stubs.checking.saved.reading import SAVED, SavedScript
from stubs.names import bare

MOST_CATALOGS = 256
# A request that names a server waits this long for it to connect.
NAMED_WAIT_S = 30
# One that only browses waits less, and only while the server is new to it.
BROWSING_WAIT_S = 5
# It waits this long for its saved scripts, and then goes by those that were last seen.
SAVED_WAIT_S = 3
NONE_SAVED = "you have no saved script. One that Gateway.save saves can be called from the next run on"
DENIED = "it is denied by the gateway's policy"
_MEMBER = re.compile(r"\b([A-Z]\w*)\.(\w+)")


class CallerCatalog:
    """One caller's functions and permissions at one moment. `catalog` is `whole` less what is denied."""

    def __init__(
        self, caller: Caller, states: tuple[ServerState, ...], rules: Sequence[Rule], whole: Catalog, shelf: Shelf
    ) -> None:
        self.shelf = shelf
        self.states = states
        self.rules = rules
        self.whole = whole
        self.servers = {state.config.name: state for state in states}
        self.offers_saved = _offers_saved(states)
        self._scripts = shelf.scripts if self.offers_saved else ()
        self.saved = {script.qualified: script for script in self._scripts if not script.problem}
        self.unusable = {
            namespace: listing.name
            for namespace, listing in whole.namespaces.items()
            if (state := self.servers.get(listing.name)) and _is_unusable(state)
        }
        self.ordered = {name for name, state in self.servers.items() if orders_writes(state.config)}
        locators = {
            name: Locator(state.config, state.client_roots)
            for name, state in self.servers.items()
            if is_local(state.config)
        }
        served = (function for function in whole.functions.values() if function.server in self.servers)
        builtins = {function: self.servers[function.server].config.builtin for function in served}
        kept = kept_from_readers_of_plans(rules, builtins) if caller.on_behalf_of else set()

        def permission(function: Function, server: ServerConfig) -> Permission:
            private, locator = server.per_caller or function in kept, locators.get(server.name)
            return Permission(rules, function, server.builtin, caller, private=private, locator=locator)

        self.permissions = {
            name: permission(function, self.servers[function.server].config)
            if function.server in self.servers
            else own_permission(rules, function, caller, is_saved=name in self.saved)
            for name, function in whole.functions.items()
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
        chosen = list(filter(self._is_exposed, self.catalog.functions.values()))
        served = [function for function in chosen if function.qualified not in self.saved]
        uses = Counter([*TOOL_NAMES, *(function.tool for function in served)])
        exposed = {f.tool if uses[f.tool] == 1 else f"{f.namespace}_{f.name}": f for f in served}
        for f in chosen:  # a saved script never takes a name from another tool
            if f.qualified in self.saved:
                exposed.setdefault(f"{SAVED}_{f.name}" if uses[f.tool] or f.tool in exposed else f.tool, f)
        return exposed

    def servers_lacking(self, code: str) -> set[str]:
        """Those of which the code seems to name a function that they did not list."""
        return {
            self.whole.namespaces[namespace].name
            for namespace, name in _MEMBER.findall(code)
            if namespace in self.whole.namespaces and f"{namespace}.{name}" not in self.whole.functions
        }

    def namespaces_of_saved(self, code: str) -> set[str]:
        """Those that the saved scripts need which this code may call."""
        reached = [script for script in self.saved.values() if script.member in code or script.name in code]
        reached = reached or list(self.saved.values())
        for caller in reached:
            reached += [s for s in self.saved.values() if caller.calls & {s.member, s.name} and s not in reached]
        return {namespace for script in reached for namespace in script.namespaces}

    def _is_exposed(self, function: Function) -> bool:
        if function.qualified in self.saved:
            patterns = (pattern.removeprefix(f"{SAVED}.") for pattern in self.shelf.expose)
            return any(fnmatchcase(name, pattern) for pattern in patterns for name in (function.name, function.tool))
        return function.server in self.servers and _is_exposed(self.servers[function.server].config, function.tool)

    def _declare(self) -> Api:
        unavailable = dict.fromkeys(self.denied, DENIED)
        unavailable |= {name: self.whole.namespaces[name].problem or "it is turned off" for name in self.unusable}
        for script in filter(lambda script: script.problem, self._scripts):
            unavailable |= dict.fromkeys((script.qualified, f"{SAVED}.{script.name}"), script.problem or "")
        if self.offers_saved and not self.saved:
            unavailable[SAVED] = NONE_SAVED
        usable = tuple(script for name, script in self.saved.items() if name not in self.denied)
        return _api(self.catalog, tuple(sorted(unavailable.items())), usable)


class CallerCatalogs:
    """Builds a caller's catalog anew when the servers or the rules change. A server that is down fails nothing here."""

    def __init__(self, upstreams: Upstreams, rules: Callable[[], Sequence[Rule]], shelves: Shelves) -> None:
        self._shelves = shelves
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
            states, shelf = self._upstreams.states(caller), self._shelves.of(caller)
            seen = await asyncio.to_thread(self._build, caller, states, self.rules, shelf)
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
        # Only a name that is missing is worth a wait: the server may have added it without a word.
        if lacking := seen.servers_lacking(code):
            await self._upstreams.relist_expired(caller, lacking)
            seen = await self.current(caller)
        if SAVED not in code and not any(namespace in code for namespace in seen.unusable):
            return seen
        used = await namespaces_used(code)
        if SAVED in used and seen.offers_saved:
            if not self._shelves.names_only_shared(code):
                await self._shelves.refresh(caller)
            seen = await self.current(caller)
            used |= seen.namespaces_of_saved(code) if seen.unusable else set()
            used.remove(SAVED)
        return await self.with_namespaces(caller, used)

    async def with_namespaces(self, caller: Caller, namespaces: Collection[str] | None) -> CallerCatalog:
        """Waits for those of the namespaces that are still connecting. None stands for all."""
        wanted = None if namespaces is None else {name.casefold() for name in namespaces}
        if wanted is None or SAVED.casefold() in wanted:
            await self._look_for_saved(caller)
        seen = await self.current(caller)
        named = {
            namespace: listing.name
            for namespace, listing in seen.whole.namespaces.items()
            if wanted is None or wanted & {namespace.casefold(), listing.name.casefold()}
        }
        if await self._upstreams.relist_expired(caller, set(named.values())):
            seen = await self.current(caller)
        servers = [server for namespace, server in named.items() if namespace in seen.unusable]
        return await self._settled(caller, servers, NAMED_WAIT_S) if servers else seen

    async def for_browsing(self, caller: Caller, *, exposed_only: bool = False) -> CallerCatalog:
        if not exposed_only or self._shelves.of(caller).expose:
            await self._look_for_saved(caller)
        await self._upstreams.relist_expired(caller, None, exposed_only=exposed_only)
        seen = await self.current(caller)
        states = [seen.servers[name] for name in seen.unusable.values()]
        servers = [s.config.name for s in states if s.status == "connecting" and (s.config.expose or not exposed_only)]
        if not servers:
            return seen
        now, waited = time.monotonic(), self._browsing_since.setdefault(owner_of(caller), {})
        since = max(waited.setdefault(server, now) for server in servers)
        return await self._settled(caller, servers, max(0, since + BROWSING_WAIT_S - now))

    async def _look_for_saved(self, caller: Caller) -> None:
        with contextlib.suppress(UserError, TimeoutError):
            await self._shelves.refresh(caller, patience_s=SAVED_WAIT_S)

    async def _settled(self, caller: Caller, servers: Collection[str], seconds: float) -> CallerCatalog:
        await self._upstreams.settled(caller, servers, seconds)
        return await self.current(caller)

    def _fresh(self, caller: Caller) -> CallerCatalog | None:
        seen = self._catalogs.get(caller)
        if seen is None or seen.shelf is not self._shelves.of(caller):
            return None
        return seen if seen.states is self._upstreams.states(caller) and seen.rules is self.rules else None

    def _build(
        self, caller: Caller, states: tuple[ServerState, ...], rules: Sequence[Rule], shelf: Shelf
    ) -> CallerCatalog:
        listings = [
            _listing(state) for state in states if state.config.builtin == "mimesis" or not caller.personal_only
        ]
        listings.append(ServerListing(OWN_SERVER, OWN_TOOLS))
        if _offers_saved(states) and (saved := [script.definition for script in shelf.scripts if not script.problem]):
            listings.append(ServerListing(SAVED, saved))
        # Callers who see the same servers share one catalog, and so one snapshot in the checker.
        same = (
            seen.whole for seen in list(self._catalogs.values()) if list(seen.whole.namespaces.values()) == listings
        )
        return CallerCatalog(caller, states, rules, next(same, None) or Catalog(listings), shelf)


def orders_writes(server: ServerConfig) -> bool:
    """A server on this machine is mostly made for one person, and saves by rewriting a file."""
    if server.parallel_writes is not None:
        return not server.parallel_writes
    return bool(server.builtin) or is_local(server)


def _is_exposed(config: ServerConfig, tool: str) -> bool:
    return bool(config.expose) and is_offered(config.model_copy(update={"include": config.expose}), tool)


def _offers_saved(states: Sequence[ServerState]) -> bool:
    """A server that has the namespace keeps it."""
    return all(bare(state.config.name) != bare(SAVED) for state in states)


def _is_unusable(state: ServerState) -> bool:
    """A server that is merely down may be back for the next call, so its known functions stay callable."""
    return state.status in ("needs_login", "disabled") or (state.status in ("connecting", "down") and not state.tools)


def _listing(state: ServerState) -> ServerListing:
    config, tools = state.config, list(state.tools)
    taken = {tool.get("name") for tool in tools}
    for method, tool in RESOURCE_TOOLS.items():
        has_it = state.has_prompts if method.startswith("prompts/") else state.has_resources
        if has_it and tool["name"] not in taken and is_offered(config, tool["name"]):
            tools.append(tool)
    problem = state.problem or ("still connecting" if state.status == "connecting" and not tools else None)
    return ServerListing(config.name, tools, state.instructions, problem, config.open_arguments)


@lru_cache(maxsize=16)
def _without(whole: Catalog, denied: frozenset[str]) -> Catalog:
    return whole.without(denied)


@lru_cache(maxsize=16)
def _api(catalog: Catalog, unavailable: tuple[tuple[str, str], ...], saved: tuple[SavedScript, ...]) -> Api:
    api = Api(catalog.declarations, catalog.members, dict(unavailable))
    return SavedApi.of(api, saved) if saved else api
