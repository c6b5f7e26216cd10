"""The engine gives `1.10` as `1.1`, and an `xsd:int` as an `xsd:integer`. This finds how a value was written."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from lark import Token
from pyoxigraph import Literal, NamedNode, Quad, Store

from memory.rdf.engine import patterns
from memory.rdf.engine.replica import as_held, may_change
from memory.rdf.engine.syntax import UpdateOperation
from memory.rdf.engine.templates import terms_in


class Origins:
    """For the variables of one WHERE clause: the stored triple that gave a value, or the literal in the update."""

    def __init__(
        self, store: Store, operation: UpdateOperation, tokens: Sequence[Token], default_graphs: Sequence[NamedNode]
    ) -> None:
        self._store = store
        self._default_graphs = default_graphs
        self._places = patterns.object_places(tokens)
        self._node = cache(lambda iri: NamedNode(operation.prologue.resolve(iri)))
        self.literals = defaultdict[str, list[Any]](list)
        """What VALUES or BIND gives each variable."""
        for names, cells in patterns.value_tables(tokens):
            terms = terms_in(operation, cells)
            for column, name in enumerate(names):
                self.literals[name] += filter(may_change, terms[column :: len(names)])
        for name, expression in patterns.assignments(tokens):
            if len(terms := terms_in(operation, expression)) == 1:
                self.literals[name] += filter(may_change, terms)
        self._written = {
            name: {held: written for written, held in as_held(terms).items()} for name, terms in self.literals.items()
        }

    def written(self, name: str, value: Any) -> Any:
        return self._written.get(name, {}).get(value, value)

    def stored(self, name: str, solution: Any) -> Quad | None:
        def term(token: Token | None) -> Any:
            return token and (solution[token[1:]] if token.type == "VARIABLE" else self._node(token))

        for place in self._places.get(name, ()):
            subject, predicate = term(place.subject), term(place.predicate)
            if isinstance(subject, Literal) or not isinstance(predicate, NamedNode | None):
                continue
            for graph in [term(place.graph)] if place.graph else self._default_graphs:
                if isinstance(graph, NamedNode):
                    for quad in self._store.quads_for_pattern(subject, predicate, solution[name], graph):
                        return quad
        return None
