"""Puts the gateway's parts together, and gives them their lifetime."""

import asyncio
import contextlib
import gc
import logging
import os
from collections.abc import Callable, Coroutine
from typing import NoReturn, Self

from gateway.audit.log import AuditLog
from gateway.builtins import Builtins, save_audit
from gateway.caller_catalogs import CallerCatalogs
from gateway.calls.kept_values import KeptValues
from gateway.calls.observing import ShapeObserver
from gateway.calls.path import CallPath
from gateway.calls.saving import Saving
from gateway.config.loading import LoadedConfig
from gateway.files.guard import FileGuard
from gateway.function_vectors import FunctionVectors
from gateway.introduction import Introductions
from gateway.pauses.pausing import Pauses
from gateway.policy import idle_rules
from gateway.retention import keep_tidy
from gateway.runs.admission import Admission
from gateway.runs.history import History
from gateway.runs.long_runs import LongRuns
from gateway.runs.runner import Runner
from gateway.saved.shelves import Shelves
from gateway.secrets.masking import Masker
from gateway.settings.config import Limits, TelemetrySettings
from gateway.telemetry import Telemetry
from gateway.tools import GatewayTools
from gateway.upstreams.pool import Upstreams
from hosting.caller import LOCAL
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.paths import cache_dir
from hosting.tasks import Tasks
from sandbox import RUNTIME_DECLARATIONS, RUNTIME_LIBS, Sandbox
from stubs.checking import Checker

LAST_SAVE_S = 2
FIRST_OPENING_S = 15

log = logging.getLogger(__name__)


class Gateway:
    """All the parts of one gateway. They work inside `async with`; if one cannot start, those before it are closed."""

    def __init__(self, loaded: LoadedConfig) -> None:
        self.loaded = loaded
        config = loaded.config

        def limits() -> Limits:
            return self.limits

        self.masker = masker = Masker(loaded.secrets)
        self.database = database = LazyDatabase(config.database)
        self.builtins = Builtins(database, config.memory, lambda: self.tools)
        self._changed = asyncio.Event()
        self._guard = FileGuard(loaded)
        self.upstreams = Upstreams(
            database, masker, self.builtins.toolset, on_change=self._changed.set, guard=self._guard
        )
        self.shelves = shelves = Shelves(database)
        self.catalogs = catalogs = CallerCatalogs(self.upstreams, lambda: self.loaded.config.policy, shelves)
        self.audit = audit = AuditLog(database, masker, limits, save_audit)
        self.observer = ShapeObserver(database)
        self.telemetry = telemetry = _telemetry_for(config.telemetry)
        self.checker = Checker(RUNTIME_DECLARATIONS, RUNTIME_LIBS)
        self._sandbox = Sandbox(cache_dir(), config.limits.total_memory_mb)
        self.admission = Admission(limits, audit)
        path = CallPath(catalogs, self.upstreams, masker, audit, self.observer, telemetry)
        values = KeptValues(database, limits)
        saving = Saving(database, shelves, catalogs, self.checker, self._changed.set)
        path.own |= {"keep": values.keep, "result": values.result, "save": saving.save, "remove": saving.remove}
        self.pauses = Pauses(database, catalogs, path, audit, limits)
        self._long_runs = LongRuns(database, audit, masker, limits)
        path.own["runs"] = History(database, audit).runs
        runner = Runner(
            limits,
            self.admission,
            catalogs,
            self.checker,
            self._sandbox,
            path,
            self.pauses,
            audit,
            telemetry,
            database,
            self._long_runs,
        )
        self._vectors = FunctionVectors(database, config.memory.embeddings, masker)
        introductions = Introductions(lambda: self.loaded.config, masker)
        self.tools: GatewayTools = GatewayTools(catalogs, runner, self.observer, self._vectors, introductions, masker)
        self._stays_up = False
        self._stack = contextlib.AsyncExitStack()
        self._background = Tasks()

    @property
    def limits(self) -> Limits:
        return self.loaded.config.limits

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self.database.close)
            stack.push_async_callback(asyncio.to_thread, self.telemetry.close)
            stack.push_async_callback(self.builtins.close)
            stack.push_async_callback(self.audit.close)
            stack.push_async_callback(self._save_what_is_pending)
            stack.push_async_callback(self._guard.close)
            stack.push_async_callback(self._vectors.close)
            await stack.enter_async_context(self.upstreams)
            stack.push_async_callback(self._background.stop)
            await self.reconfigure(self.loaded)
            await stack.enter_async_context(self.checker)
            await stack.enter_async_context(self._sandbox)
            self.in_background(self.audit.keep_flushing())
            self.in_background(self.observer.keep_flushing())
            self.in_background(keep_tidy(self.database, lambda: self.limits))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.builtins.stop_plans()  # while the sandbox and the upstreams that its workers use are still there
        await self._long_runs.close()
        await self._background.stop()
        await self._stack.aclose()

    async def reconfigure(self, loaded: LoadedConfig) -> None:
        """Applies servers, scripts, policy and limits. Runs in progress go on, under the new policy."""
        self.loaded = loaded
        self._guard.follow(loaded)
        for secret in loaded.secrets:
            self.masker.add(secret)
        await self.shelves.configure(loaded.config)
        self._changed.set()
        await self.upstreams.configure(loaded.config.servers)
        if self._stays_up:
            self.in_background(self.builtins.continue_plans(loaded.config.servers))
        if loaded.config.policy:
            self.in_background(self._report_idle_rules())

    async def warm(self) -> None:
        """For a gateway that stays up: readies the checker for the first script, and takes up unfinished plans."""
        seen = await self.catalogs.for_browsing(LOCAL)
        await self.checker.warm(await seen.api())
        gc.freeze()  # what start-up made lives as long as the process, and need never be walked again
        self._stays_up = True
        await self.builtins.continue_plans(self.loaded.config.servers)

    async def watch_exposed(self, announce: Callable[[], object]) -> NoReturn:
        """Tells clients when the directly exposed tools change."""
        known = await self.tools.list_tools(LOCAL)
        while True:
            await self._changed.wait()
            self._changed.clear()
            if (listed := await self.tools.list_tools(LOCAL)) != known:
                known = listed
                announce()

    def in_background(self, work: Coroutine[object, object, object]) -> None:
        """Runs until it ends or the gateway closes."""
        self._background.start(work)

    async def _save_what_is_pending(self) -> None:
        try:
            if self.audit.has_unwritten:
                # A short run ends before the database is open. The short limit is for a lock, not for making tables.
                async with asyncio.timeout(FIRST_OPENING_S):
                    await self.database.read(lambda _: None)
                await self.audit.flush(LAST_SAVE_S)
            async with asyncio.timeout(LAST_SAVE_S):
                await self.observer.flush()
        except TimeoutError:
            log.error("The last runs may be missing from the audit, as the database is busy.")
        except UserError as error:
            log.error("The last runs are missing from the audit. %s", error)

    async def _report_idle_rules(self) -> None:
        seen = await self.catalogs.with_namespaces(LOCAL, None)
        for index, rule in await asyncio.to_thread(idle_rules, seen.rules, seen.whole.functions.values()):
            log.warning(
                "policy[%d] (%s %s) matches no function known now. Is it misspelt?", index, rule.action, rule.match
            )


def _telemetry_for(settings: TelemetrySettings) -> Telemetry:
    if not (settings.traces.enabled or settings.metrics.enabled or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")):
        return Telemetry()
    from gateway.telemetry.otlp import OtlpTelemetry

    return OtlpTelemetry(settings)
