"""The memory servers, put together on one database."""

from collections.abc import Callable, Collection
from contextlib import AsyncExitStack
from typing import Any, Self

from starlette.routing import BaseRoute

from hosting.errors import UserError
from hosting.storage.database import Database
from hosting.tasks import Tasks
from hosting.toolset import Toolset
from memory.folders.service import Folders
from memory.folders.tools import folder_tools
from memory.graph.store import Graph
from memory.graph.tools import search, structure, tasks
from memory.message_route import message_route
from memory.personal.routes import personal_routes
from memory.personal.store import PersonalMemory
from memory.personal.tools import personal_toolset
from memory.planning.service import Planning
from memory.planning.tools import planning_tools
from memory.rdf.records import rdf_records
from memory.rdf.service import RdfGraphs
from memory.rdf.tools import rdf_toolset
from memory.run_records import RunRecords
from memory.search.index import SearchIndex
from memory.settings import MemorySettings
from memory.tools import MemoryToolset
from memory.transfer import RecordKind, graph_records


class Backend:
    """The three memory servers. Each is built, and its background work started, when it is first asked for.

    Leaving the `async with` block stops that work, and leaves unfinished plans to another process.
    """

    def __init__(
        self, database: Database, settings: MemorySettings, run_records: RunRecords, gateway: Toolset | None = None
    ) -> None:
        """`gateway` is for planning workers that may act, where this memory is one of its builtins."""
        self.database = database
        self.settings = settings
        self.search = SearchIndex(database, settings.embeddings)
        self.graph = Graph(database, self.search)
        self.folders = Folders(self.graph, settings.folders)
        self.personal = PersonalMemory(database, self.search, run_records)
        self.planning = Planning(self.graph, settings.planning, run_records, gateway)
        self._closing = AsyncExitStack()
        self._watching = Tasks()
        self._builders: dict[str, Callable[[], MemoryToolset]] = {
            "mimir": self._mimir,
            "mnemosyne": self._mnemosyne,
            "mimesis": lambda: personal_toolset(self.personal),
        }
        self._toolsets: dict[str, MemoryToolset] = {}

    async def __aenter__(self) -> Self:
        await self._closing.enter_async_context(self.search)
        self._closing.push_async_callback(self.planning.close)
        self._closing.push_async_callback(self._watching.stop)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    def toolset(self, name: str) -> MemoryToolset:
        if name not in self._builders:
            raise UserError(f"There is no builtin server {name}. There is: {', '.join(self._builders)}.")
        if name not in self._toolsets:
            self._toolsets[name] = self._builders[name]()
        return self._toolsets[name]

    def combined(self, names: Collection[str] = ()) -> MemoryToolset:
        """The tools of these servers as one server. With none named, of them all."""
        parts = [self.toolset(name) for name in self._builders if name in names or not names]
        tools = (tool for part in parts for tool in part.tools.values())
        return MemoryToolset("memory", "\n".join(part.instructions for part in parts), tools)

    def routes(self, names: Collection[str] = ()) -> list[BaseRoute]:
        """What is served over HTTP beside `/mcp` and `/health`. `names` is as for `combined`."""

        async def personal() -> PersonalMemory:
            return self.personal

        return [message_route(self.combined(names)), *personal_routes(personal)]

    def record_kinds(self) -> list[RecordKind[Any]]:
        """What an export holds, in its order."""
        return [*graph_records(self.search), *rdf_records()]

    def watch_folders(self) -> None:
        """From now on, keeps the watched folders indexed. `folders.index` waits for some process to do so."""
        if not self._watching:
            self._watching.start(self.folders.keep_watching())

    def _mimir(self) -> MemoryToolset:
        builders = (
            structure.memory_node,
            structure.memory_edge,
            structure.memory_batch,
            structure.memory_lock,
            structure.memory_clear,
            tasks.get_task_context,
            search.vector_search_nodes,
            search.get_embedding_stats,
            tasks.todo,
            tasks.todo_list,
        )
        self.watch_folders()
        self._watching.start(self.graph.catch_up_early())
        tools = [
            *(build(self.graph) for build in builders),
            *folder_tools(self.folders),
            *planning_tools(self.planning),
        ]
        return MemoryToolset("mimir", "A lasting graph of notes, todos and files, shared by all agents.", tools)

    def _mnemosyne(self) -> MemoryToolset:
        graphs = RdfGraphs(self.database, self.settings.rdf)
        self._closing.push_async_callback(graphs.close)
        return rdf_toolset(graphs)
