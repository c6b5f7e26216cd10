"""The triples between an update's braces. They are read as TriG, since a store would respell their literals."""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from lark import Token, Tree
from pyoxigraph import BlankNode, DefaultGraph, NamedNode, Quad, RdfFormat, Triple, parse

from memory.rdf.engine.syntax import PREFIXES, Node, UpdateOperation, problem_of, tokens_in
from memory.tools import ToolError

_VARIABLE = f"urn:variable:{secrets.token_hex(16)}:"
_FILLER = NamedNode(f"urn:filler:{secrets.token_hex(16)}")

_FIRST = NamedNode(PREFIXES["rdf"] + "first")


def quads_in(operation: UpdateOperation, quads: Node, default_graph: NamedNode) -> list[Quad]:
    """Variables come out as IRIs that `Template` knows."""
    blocks: list[str] = []
    loose: list[Token] = []
    for child in [*quads.children[1:-1], None]:
        if child is None or (isinstance(child, Tree) and child.data == "graph"):
            # SPARQL allows a dot after a graph's block, and TriG does not.
            blocks.append(f"{{{_trig(loose[1:] if loose[:1] == ['.'] and blocks else loose)}}}")
            blocks.append(_trig(list(tokens_in(child))) if child else "")
            loose = []
        else:
            loose += tokens_in(child) if isinstance(child, Tree) else [child]
    return [
        Quad(quad.subject, quad.predicate, quad.object, default_graph)
        if isinstance(quad.graph_name, DefaultGraph)
        else quad
        for quad in _read(operation, "\n".join(blocks))
        if quad.predicate != _FILLER
    ]


def terms_in(operation: UpdateOperation, tokens: Sequence[Token]) -> list[Any]:
    """Terms that stand side by side, as written. There are none if the tokens are anything else."""
    cells = [token.update(value=str(_FILLER)) if token.upper() == "UNDEF" else token for token in tokens]
    try:
        quads = parse(f"{operation.prologue.text} {_FILLER} {_FILLER} ({_trig(cells)}) .", RdfFormat.TURTLE)
        return [quad.object for quad in quads if quad.predicate == _FIRST]
    except SyntaxError:
        return []


class Template:
    def __init__(self, quads: list[Quad]) -> None:
        self._quads = [[_compiled(term) for term in quad] for quad in quads]

    def filled(self, solution: Any) -> Iterator[tuple[Quad, str | None]]:
        """Each with its object's variable, if any. A triple that lacks a value, or is not legal RDF, is left out."""
        fresh: defaultdict[BlankNode, BlankNode] = defaultdict(BlankNode)

        def fill(term: Any) -> Any:
            if type(term) is str:
                return solution[term]
            if type(term) is list:
                return Triple(*map(fill, term))
            return fresh[term] if type(term) is BlankNode else term

        for terms in self._quads:
            try:
                subject, predicate, value, graph = map(fill, terms)
                if isinstance(graph, NamedNode):
                    yield Quad(subject, predicate, value, graph), terms[2] if type(terms[2]) is str else None
            except TypeError:
                continue


def _compiled(term: Any) -> Any:
    if isinstance(term, Triple):
        return [_compiled(part) for part in term]
    if isinstance(term, NamedNode) and term.value.startswith(_VARIABLE):
        return bytes.fromhex(term.value.removeprefix(_VARIABLE)).decode()
    return term


def _trig(tokens: Sequence[Token]) -> str:
    parts, end = [], None
    depth, is_subject = 0, False
    for before, token, after in zip([".", *tokens], tokens, [*tokens[1:], "."], strict=False):
        if token.start_pos != end:
            parts.append(" ")
        parts.append(f"<{_VARIABLE}{token[1:].encode().hex()}>" if token.type == "VARIABLE" else token)
        end = token.end_pos
        if token == "(":
            is_subject = is_subject if depth else before in (".", "{")
            depth += 1
        elif token == ")":
            depth -= 1
            if is_subject and not depth and after in (".", "}"):  # In TriG a collection cannot stand alone.
                parts.append(f" {_FILLER} {_FILLER}")
    return "".join(parts)


def _read(operation: UpdateOperation, trig: str) -> list[Any]:
    try:
        return list(parse(operation.prologue.text + trig, RdfFormat.TRIG, rename_blank_nodes=True))
    except SyntaxError as error:
        raise ToolError(f"The update holds a triple that is not legal RDF: {problem_of(error)}") from None
