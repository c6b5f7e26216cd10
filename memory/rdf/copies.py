"""Brings a SPARQL process's copies of the graphs up to date."""

from sqlalchemy import Connection

from hosting.storage.database import Database
from hosting.storage.lineage import lineage
from memory.rdf.messages import Copy, Forget, Settle
from memory.rdf.storage import RdfGraph, Scope, active, all_graphs, lines_of
from memory.rdf.tables import rdf_graphs, rdf_removals
from memory.rdf.worker import SparqlProcess

SPARE_LINES = 500_000


def versions_of(graphs: dict[str, RdfGraph], scope: Scope) -> dict[str, int]:
    return {graph_id: graph.version for graph_id, graph in active(graphs).items() if scope is None or graph_id in scope}


def refresh(worker: SparqlProcess, database: Database, *, union: bool = False) -> dict[str, RdfGraph]:
    """Gives the graphs as of the moment that the copies now show."""
    with database.reading(one_moment=True) as connection:
        graphs = all_graphs(connection)
        catch_up(worker, connection, graphs, union=union)
    return graphs


def catch_up(
    worker: SparqlProcess,
    connection: Connection,
    graphs: dict[str, RdfGraph],
    scope: Scope = None,
    *,
    union: bool = False,
) -> None:
    """`graphs` must have been read by this connection, which must see no later commit to those in `scope`."""
    graphs = active(graphs)
    largest_first = sorted(graphs, key=lambda graph_id: -graphs[graph_id].triple_count)
    present = lineage(connection, rdf_graphs)
    try:
        with worker.getting_ready():
            for graph_id in worker.versions.keys() - (graphs if worker.lineage == present else ()):
                worker.tell(Forget(graph_id))
                del worker.versions[graph_id]
            worker.lineage = present
            for graph_id, version in versions_of(graphs, scope).items():
                if worker.versions.get(graph_id) != version:
                    _copy(worker, connection, graphs[graph_id])
                    worker.versions[graph_id] = version
            worker.ask(Settle(largest_first, union), None)
    except BaseException:
        worker.stop()  # Its copies are now of no known version.
        raise


def retire_if_worn(worker: SparqlProcess, graphs: dict[str, RdfGraph]) -> None:
    """The engine never frees the memory of a triple that it has held."""
    if worker.lines_copied > 3 * sum(graph.triple_count for graph in graphs.values()) + SPARE_LINES:
        worker.stop()


def _copy(worker: SparqlProcess, connection: Connection, graph: RdfGraph) -> None:
    held = worker.versions.get(graph.graph_id)
    if held is not None and graph.log_start <= held < graph.version:
        for lines in lines_of(connection, graph, held, rdf_removals) if graph.log_chars else ():
            worker.tell(Copy(graph.graph_id, list(lines), present=False))
            worker.lines_copied += len(lines)
    else:
        if held is not None:
            worker.tell(Forget(graph.graph_id))
        worker.tell(Copy(graph.graph_id, [], present=True))
        held = 0
    for lines in lines_of(connection, graph, held):
        worker.tell(Copy(graph.graph_id, list(lines), present=True))
        worker.lines_copied += len(lines)
