"""RDF graphs: stored in the database, and evaluated in processes that hold copies."""

import asyncio
import logging
import time

from sqlalchemy import Connection

from hosting.errors import DatabaseUnavailable
from hosting.storage.database import Database
from hosting.storage.jobs import Contention
from hosting.tasks import Tasks
from memory.graph.model import timestamp
from memory.rdf.copies import refresh, retire_if_worn
from memory.rdf.messages import SparqlAnswer, SparqlQuery, unknown_graph
from memory.rdf.pool import Pool
from memory.rdf.storage import RdfGraph, RdfWriter, active, all_graphs
from memory.rdf.updating import Update
from memory.rdf.worker import SparqlProcess
from memory.settings import RdfSettings

log = logging.getLogger(__name__)

# So that reading seldom costs a write.
QUERY_TIME_PRECISION_S = 60


class RdfGraphs:
    """Queries and changes the graphs. No process starts before the first query or update; a bad one is a ToolError."""

    def __init__(self, database: Database, settings: RdfSettings) -> None:
        self._database = database
        self._pool = Pool(settings, lambda worker: refresh(worker, database))
        self._contention = Contention()
        self._queried: set[str] = set()
        self._marking = Tasks()

    async def close(self) -> None:
        await self._pool.close()
        await self._marking.wait()

    async def graphs(self) -> dict[str, RdfGraph]:
        await self._marking.wait(timeout_s=1)
        return await self._database.read(all_graphs)

    async def create(self, graph_id: str, title: str, description: str) -> None:
        await self._database.write(
            lambda connection: RdfWriter(connection, [graph_id]).create(graph_id, title, description)
        )

    async def delete(self, graph_id: str) -> None:
        def delete(connection: Connection) -> None:
            writer = RdfWriter(connection, [graph_id])
            if not (graph := writer.find(graph_id)):
                raise unknown_graph(graph_id)
            writer.clear(graph, drop=True)

        await self._database.write(delete)

    async def query(self, query: SparqlQuery, *, mark: bool = True) -> SparqlAnswer:
        def run(worker: SparqlProcess) -> tuple[SparqlAnswer, dict[str, RdfGraph]]:
            graphs = refresh(worker, self._database, union=query.graph_id is None)
            answer = worker.ask_within_limits(query, SparqlAnswer)
            retire_if_worn(worker, graphs)
            return answer, graphs

        answer, graphs = await self._pool.run(run)
        recently = timestamp(time.time() - QUERY_TIME_PRECISION_S)
        for graph in active(graphs).values():
            if mark and query.graph_id in (None, graph.graph_id) and (graph.last_query_at or "") < recently:
                self._queried.add(graph.graph_id)
        if self._queried and all(task.done() for task in self._marking):
            self._marking.start(self._mark_queried())
        return answer

    async def update(self, sparql: str, graph_id: str | None, *, allow_wipe: bool) -> int:
        """Gives the change in the number of triples."""
        update = Update(self._database, sparql, graph_id, allow_wipe=allow_wipe)
        await self._pool.run(update.evaluate)
        delta = await self._database.write(update.store_unless_stale)
        if delta is not None:
            return delta
        try:
            return await self._contention.outwait(lambda: self._pool.run(update.evaluate_and_store))
        except asyncio.CancelledError:
            if not update.withdraw():
                await asyncio.to_thread(update.wait_for_commit)
            raise

    async def _mark_queried(self) -> None:
        def mark(connection: Connection, graph_ids: set[str]) -> None:
            RdfWriter(connection, graph_ids).mark_queried(graph_ids)

        while self._queried:
            graph_ids, self._queried = self._queried, set()
            try:
                await self._database.write(mark, graph_ids)
            except DatabaseUnavailable as error:
                log.warning("The time of a query was not recorded. %s", error)
