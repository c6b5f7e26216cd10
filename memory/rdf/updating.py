"""One SPARQL update: evaluated on a copy, and stored only if the database still agrees with that copy."""

import contextvars
import threading
from collections.abc import Hashable

from sqlalchemy import Connection

from hosting.effects import Effects
from hosting.storage.contention import be_impatient
from hosting.storage.database import COMMIT_WAIT_S, Database
from hosting.storage.lineage import lineage
from memory.rdf.copies import catch_up, refresh, retire_if_worn, versions_of
from memory.rdf.messages import Evaluate, Prepare, Step
from memory.rdf.names import DEFAULT_ID
from memory.rdf.steps import scope_of, store_steps
from memory.rdf.storage import RdfWriter, Scope
from memory.rdf.tables import rdf_graphs
from memory.rdf.worker import SparqlProcess


class Update:
    """Its methods block. Those that store give the change in the number of triples."""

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
        self._scope = scope_of(self._steps, read)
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
        return store_steps(writer, self._steps, allow_wipe=self._allow_wipe)
