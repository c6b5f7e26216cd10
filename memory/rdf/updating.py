"""One SPARQL update: evaluated on a copy, and stored only if the database still agrees with that copy."""

import contextvars
import threading
from collections.abc import Hashable, Sequence

from sqlalchemy import Connection

from hosting.effects import Effects
from hosting.storage.database import COMMIT_WAIT_S, Database
from hosting.storage.jobs import be_impatient
from hosting.storage.lineage import lineage
from memory.rdf.copies import catch_up, refresh, retire_if_worn, versions_of
from memory.rdf.messages import DEFAULT_ID, Add, Clear, Create, Evaluate, Prepare, Recall, Remove, Step, Transfer
from memory.rdf.storage import RdfGraph, RdfWriter, Scope, active
from memory.rdf.tables import rdf_graphs
from memory.rdf.worker import SparqlProcess
from memory.tools import ToolError

# Deleting the last few triples of a graph is everyday work.
WIPE_BY_DELETE_FROM = 100


class Update:
    """One update, from its evaluation to its commit. If it fails, nothing is stored.

    Its methods block. Those that store give the change in the number of triples.
    """

    def __init__(self, database: Database, sparql: str, graph_id: str | None, *, allow_wipe: bool) -> None:
        self._database = database
        self._request = Prepare(sparql, graph_id)
        self._allow_wipe = allow_wipe
        self._steps: list[Step] = []
        self._scope: Scope = None
        self._read: tuple[Hashable, dict[str, int]] | None = None
        self._call = contextvars.copy_context()
        self._commit = Effects()
        self._storing = threading.Lock()

    def evaluate(self, worker: SparqlProcess) -> None:
        """With no lock held, so that a runaway holds up no writer."""
        read = self._prepare(worker)
        graphs = None if read == [] else refresh(worker, self._database)
        self._steps = worker.ask_within_limits(Evaluate(), list[Step])
        self._scope = _scope_of(self._steps, read)
        if graphs is not None:
            self._read = worker.lineage, versions_of(graphs, self._scope)
            retire_if_worn(worker, graphs)

    def store_unless_stale(self, connection: Connection) -> int | None:
        writer = RdfWriter(connection, self._scope)
        if self._read and self._read != (lineage(connection, rdf_graphs), versions_of(writer.graphs, self._scope)):
            return None
        return self._store(writer)

    def evaluate_and_store(self, worker: SparqlProcess) -> int:
        """Under the lock, for an update that is now known to end. Raises LockHeld rather than keep `worker` waiting."""
        self._prepare(worker)
        refresh(worker, self._database)
        with self._storing:
            return self._call.run(self._evaluate_and_store, worker)

    def withdraw(self) -> bool:
        """Keeps `evaluate_and_store` from committing. False if it is too late. It does not block."""
        return self._commit.withdraw()

    def wait_for_commit(self) -> None:
        if self._storing.acquire(timeout=COMMIT_WAIT_S):
            self._storing.release()

    def _evaluate_and_store(self, worker: SparqlProcess) -> int:
        with self._database.writing() as connection:
            be_impatient(connection)
            writer = RdfWriter(connection, self._scope)
            catch_up(worker, connection, writer.graphs, self._scope)
            self._steps = worker.ask_within_limits(Evaluate(), list[Step])
            delta = self._store(writer)
            self._commit.begin()
        return delta

    def _prepare(self, worker: SparqlProcess) -> list[str] | None:
        read: list[str] | None = worker.ask_within_limits(self._request, list[str] | None)
        return read

    def _store(self, writer: RdfWriter) -> int:
        if self._request.graph_id not in (None, DEFAULT_ID):
            writer.get(self._request.graph_id)
        return _store_steps(writer, self._steps, allow_wipe=self._allow_wipe)


def _scope_of(steps: Sequence[Step], read: Scope) -> Scope:
    """The graphs that `steps` touch, and those that were read to find them."""
    if read is None:
        return None
    scope = set(read)
    for step in steps:
        if isinstance(step, Transfer):
            scope |= {step.source, step.target}
        elif step.graph_id is None:
            return None
        else:
            scope.add(step.graph_id)
    return scope


def _respelled(line: str, origin: str | None) -> str:
    """With the object of the line `origin`. A subject or a predicate holds no space."""
    return " ".join(line.split(" ", 2)[:2] + origin.split(" ", 2)[2:]) if origin else line


def _store_steps(writer: RdfWriter, steps: Sequence[Step], *, allow_wipe: bool) -> int:
    """Gives the change in the number of triples. Refuses to empty a graph without `allow_wipe`."""
    before = {graph_id: graph.triple_count for graph_id, graph in writer.graphs.items()}
    cleared: set[str] = set()
    deleted_from: set[str] = set()
    origins: dict[tuple[str, bytes], str | None] = {}

    def clear(graph: RdfGraph, *, drop: bool = False) -> None:
        if graph.triple_count:
            cleared.add(graph.graph_id)
        writer.clear(graph, drop=drop)

    for step in steps:
        match step:
            case Add():
                rows = (
                    (digest, _respelled(line, origins.pop((step.graph_id, digest), None))) for digest, line in step.rows
                )
                writer.add(writer.get(step.graph_id), rows)
            case Recall():
                lines = writer.lines(writer.get(step.graph_id), {digest for digest, _, _ in step.uses})
                origins |= {(target, digest): lines.get(origin) for origin, target, digest in step.uses}
            case Remove():
                writer.remove(writer.get(step.graph_id), step.digests)
                deleted_from.add(step.graph_id)
            case Create() if not (step.silent and writer.find(step.graph_id)):
                writer.create(step.graph_id, step.graph_id)
            case Clear(graph_id=None):
                for graph in active(writer.graphs).values():
                    if graph.graph_id != step.spared:
                        clear(graph, drop=step.drop)
            case Clear(graph_id=str(graph_id)) if writer.find(graph_id) or not step.silent:
                clear(writer.get(graph_id), drop=step.drop)
            case Transfer() if step.source != step.target and (writer.find(step.source) or not step.silent):
                source = writer.get(step.source)
                target = writer.find(step.target) or writer.create(step.target, step.target)
                if step.verb != "ADD":
                    clear(target)
                writer.add_graph(target, source)
                if step.verb == "MOVE":
                    writer.clear(source, drop=step.source != DEFAULT_ID)

    emptied = {
        each
        for each in deleted_from
        if before.get(each, 0) >= WIPE_BY_DELETE_FROM and not writer.graphs[each].triple_count
    }
    if not allow_wipe and (wiped := sorted(cleared | emptied)):
        listed = ", ".join(wiped[:10]) + (f" and {len(wiped) - 10} more" if len(wiped) > 10 else "")
        raise ToolError(
            f"Nothing was changed: this update would discard every triple of {listed}. "
            "If that is meant, repeat it with allow_wipe: true."
        )
    return sum(graph.triple_count for graph in writer.graphs.values()) - sum(before.values())
