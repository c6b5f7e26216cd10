"""Starts the bundled memory in this process, when a configured server first needs it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

from gateway.settings.servers import ServerConfig
from hosting.lazy import LazyDatabase, Queries, import_off_loop
from hosting.toolset import Toolset
from memory.run_records import PERSONAL_FUNCTIONS
from memory.settings import MemorySettings

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

    from gateway import run_records
    from memory.backend import Backend
    from memory.personal.store import PersonalMemory
else:
    run_records = Queries("gateway.run_records")

# How the audit is written: without the personal memories that were deleted meanwhile.
save_audit = partial(run_records.save_audit, functions=PERSONAL_FUNCTIONS)


class Builtins:
    """The bundled memory servers. If the memory cannot start, that use fails, and the next one tries again."""

    def __init__(
        self,
        database: LazyDatabase,
        settings: MemorySettings,
        gateway_tools: Callable[[], Toolset | None] = lambda: None,
    ) -> None:
        """`gateway_tools` are for planning workers that may act."""
        self._gateway_tools = gateway_tools
        self._database = database
        self._settings = settings
        self._backend: Backend | None = None
        self._starting = asyncio.Lock()
        self._stack = AsyncExitStack()

    async def backend(self) -> "Backend":
        async with self._starting:
            if self._backend is None:
                database = await self._database()
                module = await import_off_loop("memory.backend")
                backend = module.Backend(database, self._settings, run_records, self._gateway_tools())
                self._backend = await self._stack.enter_async_context(backend)
            return self._backend

    async def toolset(self, name: str) -> Toolset:
        return (await self.backend()).toolset(name)

    def routes(self, servers: Callable[[], Sequence[ServerConfig]]) -> "Sequence[BaseRoute]":
        """Personal memory's HTTP API, for as long as that server is configured."""
        from memory.personal.routes import personal_routes

        async def personal() -> "PersonalMemory":
            return (await self.backend()).personal

        return personal_routes(personal, lambda: _has(servers(), "mimesis"))

    async def continue_plans(self, servers: Sequence[ServerConfig]) -> None:
        """Takes up the plans that other processes have left unfinished."""
        if self._settings.planning.url and _has(servers, "mimir"):
            (await self.backend()).planning.continue_runs()

    async def stop_plans(self) -> None:
        if self._backend:
            await self._backend.planning.close()

    async def close(self) -> None:
        await self._stack.aclose()


def _has(servers: Sequence[ServerConfig], builtin: str) -> bool:
    return any(server.builtin == builtin and not server.disabled for server in servers)
