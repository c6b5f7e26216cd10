"""Works out what an update changes. The engine evaluates only its WHERE clauses, and those as queries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from lark import Token, Tree, UnexpectedInput
from pyoxigraph import NamedNode, Quad, Store, Triple

from memory.rdf.engine import numbers, syntax
from memory.rdf.engine.guard import defused, refuse_keywords
from memory.rdf.engine.queries import engine_errors, run_query, syntax_error
from memory.rdf.engine.replica import Replica, may_change, node_of, rows_of
from memory.rdf.engine.spelling import Origins
from memory.rdf.engine.syntax import Node, UpdateOperation, check_regular_expressions
from memory.rdf.engine.templates import Template, quads_in
from memory.rdf.messages import DEFAULT_ID, Add, Clear, Create, Recall, Remove, Row, Step, Transfer, id_of
from memory.tools import ToolError

EXAMPLE = 'INSERT DATA { <http://example.org/ada> <http://example.org/name> "Ada" }'


def prepare(sparql: str) -> list[UpdateOperation]:
    sparql = sparql.removeprefix("\ufeff")
    tree = syntax.parse_update(sparql)
    tokens = syntax.query_tokens(sparql) if isinstance(tree, UnexpectedInput) else list(syntax.tokens_in(tree))
    words = syntax.words_in(tokens)
    refuse_keywords(words)
    syntax.check_nesting(tokens)
    check_regular_expressions(tokens)
    if isinstance(tree, UnexpectedInput):
        if next((word for word in words if word not in ("PREFIX", "BASE")), None) in syntax.QUERY_WORDS:
            raise ToolError("update_graph takes an update, and this is a query. Send it to query_graph.")
        raise syntax_error(sparql, tree.line, tree.column, EXAMPLE)
    operations = list(syntax.operations_in(tree, sparql))
    refuse_keywords([operation.node.data.upper() for operation in operations])
    for operation in operations:
        _check_syntax(operation)
    return operations


def reads(operation: UpdateOperation) -> bool:
    return operation.node.data in ("modify", "delete_where")


def graphs_read(operations: list[UpdateOperation], graph_id: str | None) -> list[str] | None:
    """With the graphs that those reads may lead it to write. None if that could be any."""
    found: set[str] = set()
    for operation in filter(reads, operations):
        tokens = list(syntax.tokens_in(operation.node))
        named = [iri for _, iri in syntax.iris_after(["GRAPH"], tokens)]
        if len(named) < sum(token.upper() == "GRAPH" for token in tokens):  # GRAPH ?variable
            return None
        for clause in operation.node.children:
            if isinstance(clause, Tree) and clause.data in ("with", "using"):
                named.append(list(syntax.tokens_in(clause))[-1])
        found.update([graph_id or DEFAULT_ID, *syntax.graph_ids(map(operation.prologue.resolve, set(named)))])
    return sorted(found)


def evaluate(replica: Replica, operations: list[UpdateOperation], graph_id: str | None) -> list[Step]:
    draft = _Draft(replica, graph_id)
    last_reader = max((number for number, operation in enumerate(operations) if reads(operation)), default=0)
    try:
        for number, operation in enumerate(operations):
            draft.rehearsing = number < last_reader
            draft.take(operation)
    finally:
        draft.undo()
    return draft.steps


def _check_syntax(operation: UpdateOperation) -> None:
    """The engine cannot parse without running, so a first line that fails keeps it from running the rest.

    It takes one operation at a time, as it allows no declarations between them.
    """
    place = operation.node.meta
    text = f"{operation.prologue.text} DROP GRAPH <urn:none>;\n{operation.text(operation.node)}"

    def in_source(line: int, column: int) -> tuple[int, int]:
        return place.line + line - 2, column + (place.column - 1 if line == 2 else 0)

    with engine_errors(operation.source, EXAMPLE, in_source), suppress(RuntimeError):
        Store().update(defused(text))


class _Draft:
    """An operation that a later one may read is rehearsed on the store, and undone at the end."""

    def __init__(self, replica: Replica, graph_id: str | None) -> None:
        self.steps: list[Step] = []
        self.rehearsing = False
        self._replica = replica
        self._store = replica.store
        self._scoped = graph_id is not None
        self._default = graph_id or DEFAULT_ID
        self._graphs_before = set(replica.graphs)
        self._undo: list[tuple[list[Quad], bool]] = []

    def take(self, operation: UpdateOperation) -> None:
        children: list[Any] = operation.node.children
        default = node_of(self._default)
        match operation.node.data, children:
            case "insert_data", [quads]:
                added = quads_in(operation, quads, default)
                numbers.refuse_unusable_decimals(quad.object for quad in added)
                self._change([], added)
            case "delete_data", [quads]:
                self._change(quads_in(operation, quads, default), [])
            case "delete_where", [quads]:
                self._modify(operation, {"deletion": quads}, quads, default, [])
            case "modify", [within, *clauses, pattern]:
                if within:
                    default = node_of(self._id(operation, within.children[0]))
                    self._check([default.value])
                templates = {each.data: each.children[0] for each in clauses if each and each.data != "using"}
                using = [each.children for each in clauses if each and each.data == "using"]
                self._modify(operation, templates, pattern, default, using)
            case "create", [silent, graph]:
                self.steps.append(step := Create(self._id(operation, graph), bool(silent)))
                self._rehearse_graph(step.graph_id)
            case "clear", [verb, silent, which]:
                self._clear(operation, which, drop=verb.type == "DROP", silent=bool(silent))
            case "transfer", [verb, silent, source, target]:
                self._transfer(
                    Transfer(verb.type, self._id(operation, source), self._id(operation, target), bool(silent))
                )

    def undo(self) -> None:
        for quads, were_there in reversed(self._undo):
            self._replica.change(quads, present=were_there)
        for graph in set(self._replica.graphs) - self._graphs_before:
            self._store.remove_graph(graph)

    def _check(self, iris: Iterable[str]) -> None:
        self._replica.check(set(syntax.graph_ids(iris)) - {DEFAULT_ID})

    def _id(self, operation: UpdateOperation, graph: Token) -> str:
        return self._default if graph.type == "DEFAULT" else id_of(operation.prologue.resolve(graph))

    def _modify(
        self,
        operation: UpdateOperation,
        templates: dict[str, Node],
        pattern: Node,
        default: NamedNode,
        using: list[Any],
    ) -> None:
        resolve = operation.prologue.resolve
        sources = [(bool(named), resolve(iri)) for named, iri in using]
        self._check(iri for _, iri in sources)
        self._check(resolve(iri) for _, iri in syntax.iris_after(["GRAPH"], syntax.tokens_in(pattern)))
        to_delete, to_insert = (
            quads_in(operation, templates[name], default) if name in templates else []
            for name in ("deletion", "insertion")
        )
        deletion, insertion = Template(to_delete), Template(to_insert)
        tokens = list(syntax.tokens_in(pattern))
        default_graphs = [NamedNode(iri) for named, iri in sources if not named] or [default]
        origins = Origins(self._store, operation, tokens, default_graphs)
        numbers.check_expressions(tokens)
        if to_insert:
            numbers.refuse_unusable_decimals(chain((quad.object for quad in to_insert), *origins.literals.values()))
        query = f"{operation.prologue.text} SELECT * WHERE {operation.text(pattern)}"
        removed: dict[Quad, None] = {}
        added: dict[Quad, Quad | None] = {}  # each with the stored triple that gave its value
        with engine_errors(query, EXAMPLE):
            for solution in run_query(self._store, query, **self._replica.dataset([default], sources)):
                for quad, _ in deletion.filled(solution):
                    removed[quad] = None
                for quad, name in insertion.filled(solution):
                    if not (name and may_change(quad.object)):
                        added[quad] = None
                    elif origin := origins.stored(name, solution):
                        added.setdefault(quad, origin)
                    else:
                        added[
                            Quad(quad.subject, quad.predicate, origins.written(name, quad.object), quad.graph_name)
                        ] = None
        self._recall({quad: origin for quad, origin in added.items() if origin})
        self._change([quad for quad in removed if quad not in added], list(added))

    def _recall(self, origins: dict[Any, Any]) -> None:
        """Only the database knows how a stored value is spelled."""
        steps: dict[str, Recall] = {}
        rows, origin_rows = (rows_of([quad.triple for quad in quads]) for quads in (origins, origins.values()))
        for (quad, origin), row, origin_row in zip(origins.items(), rows, origin_rows, strict=True):
            graph_id = id_of(origin.graph_name.value)
            step = steps.setdefault(graph_id, Recall(graph_id, []))
            step.uses.append((origin_row[0], id_of(quad.graph_name.value), row[0]))
        self.steps += steps.values()

    def _change(self, removed: list[Quad], added: list[Quad]) -> None:
        self.steps += (Remove(graph_id, [digest for digest, _ in rows]) for graph_id, rows in _by_graph(removed))
        self.steps += (Add(graph_id, rows) for graph_id, rows in _by_graph(added))
        self._rehearse(removed, present=False)
        self._rehearse(added, present=True)

    def _clear(self, operation: UpdateOperation, which: Token, *, drop: bool, silent: bool) -> None:
        if which.type in ("ALL", "NAMED"):
            if self._scoped:
                raise ToolError(
                    f"{which.type} would reach beyond the graph {self._default}. "
                    "Write DEFAULT for that graph, or leave graph_id out for every graph."
                )
            spared = DEFAULT_ID if which.type == "NAMED" else None
            self.steps.append(Clear(None, drop, silent, spared))
            graph_ids = [id_of(graph.value) for graph in self._replica.graphs if id_of(graph.value) != spared]
        else:
            graph_ids = [self._id(operation, which)]
            self.steps.append(Clear(graph_ids[0], drop and which.type != "DEFAULT", silent))
        for graph_id in graph_ids:
            self._rehearse(self._quads_of(graph_id), present=False)

    def _transfer(self, step: Transfer) -> None:
        self.steps.append(step)
        if step.source != step.target and self._store.contains_named_graph(node_of(step.source)):
            self._rehearse_graph(step.target)
            if step.verb != "ADD":
                self._rehearse(self._quads_of(step.target), present=False)
            target = node_of(step.target)
            copies = (Quad(each.subject, each.predicate, each.object, target) for each in self._quads_of(step.source))
            self._rehearse(copies, present=True)
            if step.verb == "MOVE":
                self._rehearse(self._quads_of(step.source), present=False)

    def _quads_of(self, graph_id: str) -> Iterator[Quad]:
        return self._store.quads_for_pattern(None, None, None, node_of(graph_id))

    def _rehearse_graph(self, graph_id: str) -> None:
        if self.rehearsing:
            self._store.add_graph(node_of(graph_id))

    def _rehearse(self, quads: Iterable[Quad], *, present: bool) -> None:
        if self.rehearsing:
            changed = [quad for quad in quads if (quad in self._store) != present]
            self._undo.append((changed, not present))
            self._replica.change(changed, present=present)


def _by_graph(quads: Iterable[Quad]) -> Iterator[tuple[str, list[Row]]]:
    triples: defaultdict[Any, list[Triple]] = defaultdict(list)
    for quad in quads:
        triples[quad.graph_name].append(quad.triple)
    return ((id_of(graph.value), rows_of(each)) for graph, each in triples.items())
