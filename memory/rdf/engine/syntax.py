"""The outline of a query or an update, by the grammar in sparql.lark."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile

from lark import Lark, Token, Tree, UnexpectedInput
from pyoxigraph import RdfFormat, Store, parse

from memory.rdf.messages import URI_PREFIX
from memory.tools import ToolError

# The engine's parser recurses, and overflowing its stack would cost the loaded graphs.
MAX_NESTING = 100
QUERY_WORDS = {"SELECT", "ASK", "CONSTRUCT", "DESCRIBE"}
PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
    "owl": "http://www.w3.org/2002/07/owl#",
}
_PARSER = Lark.open("sparql.lark", __file__, parser="lalr", start=["query", "update"], propagate_positions=True)

Node = Tree[Token]
# Which argument holds the flags. The pattern is the second.
FLAGS_AT = {"REGEX": 2, "REPLACE": 3}


@dataclass(frozen=True)
class Prologue:
    prefixes: dict[str, str]
    base_iri: str | None = None

    @cached_property
    def text(self) -> str:
        """It reads the same in SPARQL and in TriG."""
        base = f"BASE <{self.base_iri}> " if self.base_iri else ""
        return base + "".join(f"PREFIX {prefix}: <{iri}> " for prefix, iri in self.prefixes.items())

    def after(self, tokens: Sequence[Token]) -> "Prologue":
        parser = parse(" ".join(tokens), RdfFormat.TURTLE, base_iri=self.base_iri)
        try:
            list(parser)
        except SyntaxError as error:
            raise _malformed(tokens[0], error) from None
        return Prologue(self.prefixes | parser.prefixes, parser.base_iri)

    def resolve(self, iri: Token) -> str:
        """An IRI or prefixed name, in full."""
        try:
            [quad] = parse(f"{self.text} {iri} a {iri} .", RdfFormat.TURTLE)
        except SyntaxError as error:
            raise _malformed(iri, error) from None
        return str(quad.object.value)


@dataclass(frozen=True)
class UpdateOperation:
    node: Node
    prologue: Prologue
    source: str

    def text(self, node: Node) -> str:
        return self.source[node.meta.start_pos : node.meta.end_pos]


def query_tokens(sparql: str) -> list[Token]:
    return list(tokens_in(_PARSER.parse(sparql, "query")))


def parse_update(sparql: str) -> Node | UnexpectedInput:
    try:
        return _PARSER.parse(sparql, "update")
    except UnexpectedInput as error:
        return error


def operations_in(update: Node, sparql: str) -> Iterator[UpdateOperation]:
    prologue = Prologue(PREFIXES)
    for node in update.children:
        if isinstance(node, Tree) and node.data == "declaration":
            prologue = prologue.after(list(tokens_in(node)))
        elif isinstance(node, Tree):
            yield UpdateOperation(node, prologue, sparql)


def problem_of(error: SyntaxError) -> str:
    """Without the position, which is in a text that the caller did not write."""
    return error.msg.partition(": ")[2][:300]


def _malformed(token: Token, error: SyntaxError) -> ToolError:
    return ToolError(
        f"SPARQL syntax error at line {token.line}, column {token.column}: {problem_of(error)}",
        "A valid example: PREFIX ex: <http://example.org/>",
    )


def tokens_in(node: Node) -> Iterator[Token]:
    pending: list[Node | Token | None] = [node]
    while pending:
        match pending.pop():
            case Token() as token:
                yield token
            case Tree() as tree:
                pending += reversed(tree.children)


def words_in(tokens: Iterable[Token]) -> list[str]:
    """Keywords: what is in no IRI, name, string or comment."""
    return [token.upper() for token in tokens if token.type == "WORD"]


def has_limit(query: Sequence[Token]) -> bool:
    """Whether it has a LIMIT of its own, and not just in a subquery."""
    depth = 0
    for token in query:
        depth += (token == "{") - (token == "}")
        if not depth and token.upper() == "LIMIT":
            return True
    return False


def prologue_of(query: Iterable[Token]) -> Prologue:
    return Prologue(PREFIXES).after(list(takewhile(lambda token: token.upper() not in QUERY_WORDS, query)))


def iris_after(keywords: Collection[str], tokens: Iterable[Token]) -> list[tuple[str, Token]]:
    """Each with its keyword."""
    return [
        (before.upper(), token)
        for before, token in pairwise(tokens)
        if token.type in ("IRI", "PREFIXED") and before.upper() in keywords
    ]


def graph_ids(iris: Iterable[str]) -> list[str]:
    """Of those that can name a graph here."""
    return [iri.removeprefix(URI_PREFIX) for iri in iris if iri.startswith(URI_PREFIX)]


def check_nesting(tokens: Iterable[Token]) -> None:
    depth = 0
    for token in tokens:
        if token.value in ("{", "(", "["):
            depth += 1
            if depth > MAX_NESTING:
                raise ToolError(f"Line {token.line}: brackets can be nested at most {MAX_NESTING} deep.")
        elif token.value in ("}", ")", "]"):
            depth -= 1


def check_regular_expressions(tokens: Sequence[Token]) -> None:
    """Refuses a regular expression that the engine cannot compile, which it would take as matching nothing.

    Only those that are written out, with their flags, can be checked.
    """
    for pattern, flags in dict.fromkeys(_written_patterns(tokens)):
        with suppress(SyntaxError):  # which the engine reports later, with its place
            if not Store().query(f'ASK {{ BIND(REGEX("", {pattern}, {flags}) AS ?found) FILTER(BOUND(?found)) }}'):
                raise ToolError(
                    f"Line {pattern.line}: the regular expression {pattern[:200]} or its flags cannot be used.",
                    "Back-references and look-around are not supported. The flags are s, m, i, x and q.",
                )


def _written_patterns(tokens: Sequence[Token]) -> Iterator[tuple[Token, str]]:
    if not any(token.type == "WORD" and token.upper() in FLAGS_AT for token in tokens):
        return
    # For each open bracket, the word before it and its arguments so far.
    calls: list[tuple[str, list[list[Token]]]] = [("", [[]])]
    for position, token in enumerate(tokens):
        if token.value in ("(", "{"):
            calls[-1][1][-1].append(token)
            calls.append((tokens[position - 1].upper(), [[]]))
        elif token.value == ",":
            calls[-1][1].append([])
        elif token.value not in (")", "}"):
            calls[-1][1][-1].append(token)
        elif len(calls) > 1:
            name, arguments = calls.pop()
            if name in FLAGS_AT and len(arguments) > 1:
                given = [arguments[1], *arguments[FLAGS_AT[name] :][:1]]
                if all(len(argument) == 1 and argument[0].type == "STRING" for argument in given):
                    yield given[0][0], given[1][0] if len(given) > 1 else '""'
