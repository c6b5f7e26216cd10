"""A copy of the graphs in memory, filled from triples as the database holds them."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any

from pyoxigraph import DefaultGraph, Literal, NamedNode, Quad, RdfFormat, Store, Triple, parse

from memory.rdf.engine.numbers import SUSPECT, is_unusable
from memory.rdf.messages import URI_PREFIX, Row, unknown_graph, uri_of

_STRING = NamedNode("http://www.w3.org/2001/XMLSchema#string")


def rows_of(triples: Sequence[Triple]) -> list[Row]:
    """The engine holds `01` and `"1"^^xsd:int` as `1`. A line keeps the spelling, and its digest is of the value."""
    objects = [triple.object for triple in triples]
    values = as_held([term for term in dict.fromkeys(objects) if may_change(term)])
    rows = []
    for triple, term in zip(triples, objects, strict=True):
        line = held = str(triple)
        if term in values:
            held = str(Triple(triple.subject, triple.predicate, values[term]))
        rows.append((blake2b(held.encode(), digest_size=16).digest(), line))
    return rows


def may_change(term: object) -> bool:
    return isinstance(term, Triple) or (isinstance(term, Literal) and not term.language and term.datatype != _STRING)


def as_held(terms: Sequence[Any]) -> dict[Any, Any]:
    """Those that the engine spells otherwise."""
    written = {NamedNode(f"term:{number}"): term for number, term in enumerate(terms)}
    store = Store()
    store.extend(Quad(name, _STRING, term) for name, term in written.items())
    pairs = ((written[quad.subject], quad.object) for quad in store)
    return {term: held for term, held in pairs if term != held}


# After this many changes with no use of a merge between them, it is quicker to build it anew.
MAX_PATCHES = 20_000
_SCRATCH = NamedNode("urn:scratch")


def node_of(graph_id: str) -> NamedNode:
    return NamedNode(uri_of(graph_id))


class _Merge:
    """Given several graphs, the engine counts a triple once for each that has it. So their merge is kept here, as the
    largest of them and, in `rest`, whatever only the others have."""

    def __init__(self, store: Store, rest: NamedNode | DefaultGraph) -> None:
        self._store = store
        self._rest = rest
        self._members: set[NamedNode] = set()
        self._largest: NamedNode | None = None
        self._patches = 0

    def of(self, largest_first: Sequence[NamedNode]) -> list[Any]:
        if len(largest_first) < 2:
            return list(largest_first)
        self._patches = 0
        if not self._members or not self._members.issubset(largest_first):
            self.drop()
            self._largest = largest_first[0]
            self._members.add(self._largest)
        into = f"GRAPH {self._rest} {{?s ?p ?o}}" if isinstance(self._rest, NamedNode) else "?s ?p ?o"
        for graph in largest_first:
            if graph not in self._members:
                self._members.add(graph)
                self._store.update(
                    f"INSERT {{{into}}} WHERE {{GRAPH {graph} {{?s ?p ?o}} "
                    f"FILTER NOT EXISTS {{GRAPH {self._largest} {{?s ?p ?o}}}}}}"
                )
        return [self._largest, self._rest]

    def patch(self, changed: Sequence[Quad]) -> None:
        self._patches += len(changed)
        if self._patches > MAX_PATCHES:
            self.drop()
        for quad in changed if self._members else ():
            terms = quad.subject, quad.predicate, quad.object
            holders = {each.graph_name for each in self._store.quads_for_pattern(*terms)} & self._members
            belongs = holders and self._largest not in holders
            (self._store.add if belongs else self._store.remove)(Quad(*terms, self._rest))

    def drop(self) -> None:
        if self._members:
            self._store.remove_graph(self._rest)
            self._members = set()


class Replica:
    """This process's copy of the graphs, in memory. Nothing is lost with it, as the database has them all."""

    def __init__(self) -> None:
        self.store = Store()
        self.union: list[Any] = []
        """As of the last `settle` that asked for it."""
        self.unusable_numbers: set[Quad] = set()
        self._places: dict[NamedNode, int] = {}
        self._of_all = _Merge(self.store, DefaultGraph())
        self._of_some = _Merge(self.store, _SCRATCH)

    @property
    def graphs(self) -> list[Any]:
        return [graph for graph in self.store.named_graphs() if graph != _SCRATCH]

    def check(self, graph_ids: Iterable[str]) -> None:
        for graph_id in graph_ids:
            if not self.store.contains_named_graph(node_of(graph_id)):
                raise unknown_graph(graph_id[:200])

    def dataset(self, default: list[Any], sources: Sequence[tuple[bool, str]]) -> dict[str, Any]:
        """The engine's arguments for FROM or USING clauses, each as whether it is NAMED and its IRI."""
        if not sources:
            hiding = self.store.contains_named_graph(_SCRATCH)
            return {"default_graph": default, "named_graphs": self.graphs if hiding else None}
        ours = [(named, NamedNode(iri)) for named, iri in dict.fromkeys(sources) if iri.startswith(URI_PREFIX)]
        merged = sorted((graph for named, graph in ours if not named), key=lambda graph: self._places.get(graph, 0))
        return {"default_graph": self._of_some.of(merged), "named_graphs": [graph for named, graph in ours if named]}

    def forget(self, graph_id: str) -> None:
        self.store.remove_graph(node_of(graph_id))
        self.unusable_numbers = {quad for quad in self.unusable_numbers if quad.graph_name != node_of(graph_id)}
        self._of_all.drop()
        self._of_some.drop()

    def copy(self, graph_id: str, lines: list[str], *, present: bool) -> None:
        graph = node_of(graph_id)
        self.store.add_graph(graph)
        # The store's own `load` would rename blank nodes.
        quads = list(parse(f" {graph} .\n".join([*lines, ""]), RdfFormat.N_QUADS, lenient=True))
        self.change(quads, present=present)
        suspects = (quad for quad, line in zip(quads, lines, strict=True) if '"^' in line and SUSPECT.search(line))
        unusable = (quad for quad in suspects if is_unusable(quad.object))
        (self.unusable_numbers.update if present else self.unusable_numbers.difference_update)(unusable)

    def change(self, quads: Sequence[Quad], *, present: bool) -> None:
        if present:
            self.store.extend(quads)
        else:
            for quad in quads:
                self.store.remove(quad)
        self._of_all.patch(quads)
        self._of_some.patch(quads)

    def settle(self, largest_first: Sequence[str], *, union: bool) -> None:
        self._places = {node_of(graph_id): place for place, graph_id in enumerate(largest_first)}
        if union:
            self.union = self._of_all.of(list(self._places))
