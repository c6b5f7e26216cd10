"""Evaluates a query and writes its results."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import msgspec
from lark import Token
from pyoxigraph import (
    Literal,
    NamedNode,
    QueryBoolean,
    QueryResultsFormat,
    QuerySolutions,
    Store,
    Triple,
    parse_query_results,
)

from memory.rdf.engine import numbers, syntax
from memory.rdf.engine.guard import defused, refuse_keywords
from memory.rdf.engine.replica import Replica, node_of
from memory.rdf.engine.syntax import check_regular_expressions
from memory.rdf.messages import DEFAULT_ROWS, MOST_ROWS, SparqlAnswer, SparqlQuery
from memory.tools import ToolError

EXAMPLE = "SELECT ?s ?o WHERE { ?s <http://example.org/name> ?o }"
UPDATE_WORDS = {"INSERT", "DELETE", "WITH", "CLEAR", "DROP", "CREATE", "ADD", "COPY", "MOVE"}
FORMATS = {"csv": QueryResultsFormat.CSV, "xml": QueryResultsFormat.XML}
_EXACT_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,300})(\.[0-9]+)?")
# Among all that the engine expected next, which is of little help, is any rule that was broken.
_BROKEN_RULE = re.compile(r"\b[A-Z][A-Za-z]* [a-z][A-Za-z *]+")
_POSITION = re.compile(r"error at (\d+):(\d+): (.*)", re.DOTALL)


def answer(replica: Replica, query: SparqlQuery) -> SparqlAnswer:
    sparql = query.sparql.removeprefix("\ufeff")
    tokens = syntax.query_tokens(sparql)
    words = syntax.words_in(tokens)
    refuse_keywords(words)
    if next((word for word in words if word not in ("PREFIX", "BASE")), None) in UPDATE_WORDS:
        raise ToolError("query_graph only reads, and this is an update. Send it to update_graph.")
    syntax.check_nesting(tokens)
    check_regular_expressions(tokens)
    numbers.check_expressions(tokens)
    has_limit = syntax.has_limit(tokens)
    most_rows = query.max_results or (MOST_ROWS if has_limit else DEFAULT_ROWS)
    with engine_errors(sparql, EXAMPLE):
        try:
            dataset = _dataset(replica, tokens, query.graph_id)
        except ToolError:
            _parse(sparql)  # A syntax error comes first, and the engine explains it better.
            raise
        found = run_query(replica.store, sparql, **dataset)
        passed_over = _passed_over(replica, tokens, query.graph_id)
        if isinstance(found, QueryBoolean):
            value = bool(found) if query.result_format == "json" else _serialized(found, query)
            return SparqlAnswer(msgspec.json.encode(value), 1, False, passed_over)
        names = [variable.value for variable in found.variables] if isinstance(found, QuerySolutions) else list("spo")
        rows = [tuple(row) for row in islice(found, most_rows + 1)]
    shown = rows[:most_rows]
    if query.result_format == "json":
        results: object = [
            {name: _plain(term) for name, term in zip(names, row, strict=True) if term is not None} for row in shown
        ]
    else:
        results = _serialized(_solutions(names, shown), query)
    is_cut = len(rows) > len(shown)
    remedy = f"For more, give a LIMIT or max_results, up to {MOST_ROWS}."
    if has_limit:
        remedy = "max_results is below the query's LIMIT." if query.max_results else "Read on with OFFSET."
    is_unasked = is_cut and (has_limit or not query.max_results)
    cut = f"These are only the first {most_rows} rows. {remedy}" if is_unasked else None
    incomplete = " ".join(filter(None, (cut, passed_over))) or None
    return SparqlAnswer(msgspec.json.encode(results), len(shown), is_cut, incomplete)


def _passed_over(replica: Replica, tokens: Sequence[Token], graph_id: str | None) -> str | None:
    reads_any = graph_id is None or any(token.upper() in ("GRAPH", "FROM") for token in tokens)
    unusable = [quad for quad in replica.unusable_numbers if reads_any or quad.graph_name == node_of(graph_id or "")]
    return numbers.passed_over(unusable, tokens) if unusable else None


def run_query(store: Store, sparql: str, **dataset: Any) -> Any:
    """The only way by which a caller's text reaches the engine as it was written."""
    if defused(sparql) != sparql:
        _parse(sparql)
    return store.query(sparql, prefixes=syntax.PREFIXES, **dataset)


def _parse(sparql: str) -> None:
    with suppress(RuntimeError):  # It was parsed, which is all that is asked.
        Store().query(defused(sparql), prefixes=syntax.PREFIXES)


def _dataset(replica: Replica, tokens: Sequence[Token], graph_id: str | None) -> dict[str, Any]:
    iris = []
    if written := syntax.iris_after(("FROM", "NAMED", "GRAPH"), tokens):
        prologue = syntax.prologue_of(tokens)
        iris = [(keyword, prologue.resolve(iri)) for keyword, iri in written]
    replica.check([*filter(None, [graph_id]), *syntax.graph_ids(iri for _, iri in iris)])
    sources = [(keyword == "NAMED", iri) for keyword, iri in iris if keyword != "GRAPH"]
    return replica.dataset([node_of(graph_id)] if graph_id else replica.union, sources)


@contextmanager
def engine_errors(
    sparql: str, example: str, in_source: Callable[[int, int], tuple[int, int]] = lambda line, column: (line, column)
) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        found = _POSITION.match(str(error))
        if not found:
            raise ToolError(f"SPARQL syntax error: {str(error)[:300]}", f"A valid example: {example}") from None
        rule = _BROKEN_RULE.search(found[3])
        problem = "an IRI is malformed, or relative with no BASE" if "IRI parsing" in found[3] else rule and rule[0]
        raise syntax_error(sparql, *in_source(int(found[1]), int(found[2])), example, problem) from None
    except (RuntimeError, OSError, ValueError) as error:
        raise ToolError(f"The SPARQL could not be evaluated: {str(error)[:300]}") from None


def syntax_error(sparql: str, line: int, column: int, example: str, problem: str | None = None) -> ToolError:
    lines = sparql.split("\n")
    near = lines[min(line, len(lines)) - 1][max(0, column - 40) : column + 20].strip()
    problem = _undeclared_prefix(syntax.query_tokens(sparql)) or problem
    return ToolError(
        f"SPARQL syntax error at line {line}, column {column}, near `{near}`" + (f": {problem}." if problem else "."),
        f"A valid example: {example}",
    )


def _undeclared_prefix(tokens: Sequence[Token]) -> str | None:
    """The commonest mistake, for which the engine lists the characters that it expected."""
    declared = {*syntax.PREFIXES, "_"}
    for position, token in enumerate(tokens):
        if token.type == "PREFIXED":
            prefix = token.partition(":")[0]
            if position and tokens[position - 1].upper() == "PREFIX":
                declared.add(prefix)
            elif prefix not in declared:
                return f"the prefix {prefix[:100]}: is not declared. Begin with PREFIX {prefix[:100]}: <IRI>"
    return None


def _plain(term: object) -> object:
    if isinstance(term, NamedNode):
        return term.value
    if not isinstance(term, Literal):
        return _written(term)
    text = term.value
    match term.datatype.value.removeprefix(syntax.PREFIXES["xsd"]):
        case "boolean" if text in ("true", "false"):
            return text == "true"
        case "integer" | "decimal" if _EXACT_NUMBER.fullmatch(text):
            return msgspec.Raw(text)
        case "double" | "float" if _EXACT_NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
            return number
    return text


def _written(term: object) -> str:
    return "" if term is None else f"<<( {term} )>>" if isinstance(term, Triple) else str(term)


def _solutions(names: Sequence[str], rows: Sequence[Sequence[object]]) -> Any:
    """The engine serializes only whole results, so the rows to show are made into one."""
    lines = [[f"?{name}" for name in names], *(map(_written, row) for row in rows)]
    return parse_query_results("".join("\t".join(line) + "\n" for line in lines), QueryResultsFormat.TSV)


def _serialized(results: Any, query: SparqlQuery) -> str:
    return str(results.serialize(format=FORMATS[query.result_format]), "utf-8")
