"""Where a WHERE clause's variables get their values, as far as its tokens show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from lark import Token

TERMS = ("VARIABLE", "IRI", "PREFIXED")
# These give one of their arguments as it is.
CHOOSERS = {"COALESCE", "IF", "SAMPLE", "MIN", "MAX"}


@dataclass(frozen=True)
class ObjectPlace:
    """The rest of a triple pattern whose object is a variable. None is anything, or the default graph."""

    subject: Token | None
    predicate: Token | None
    graph: Token | None


def object_places(tokens: Sequence[Token]) -> dict[str, list[ObjectPlace]]:
    """By the variable's name. One that is only another's alias has that one's places."""
    places = defaultdict[str, list[ObjectPlace]](list)
    graphs: list[Token | None] = [None]
    subjects: list[Token | None] = [None]  # one more within each [ ]
    predicate, role, depth = None, "subject", 0
    for position, token in enumerate(tokens):
        if token == "(" or depth:
            depth += (token == "(") - (token == ")")
            if not depth and role == "predicate":  # a path in brackets
                subjects[-1], predicate, role = None, None, "object"
        elif token == "{":
            graphs.append(tokens[position - 1] if tokens[position - 2].upper() == "GRAPH" else graphs[-1])
            role = "subject"
        elif token == "}":
            graphs, role = graphs[:-1] or [None], "subject"
        elif token == "." or token.upper() in ("FILTER", "BIND"):
            role = "subject"
        elif token == "[":
            subjects, role = [*subjects, None], "predicate"
        elif token == "]":
            subjects, role = subjects[:-1] or [None], "predicate"
        elif token == ";":
            role = "predicate"
        elif token in ("/", "|"):
            subjects[-1], role = None, "predicate"
        elif token.type in TERMS or token == "a":
            if role == "subject":
                subjects[-1], role = token, "predicate"
            elif role == "predicate":
                predicate, role = (None if token == "a" else token), "object"
            elif token.type == "VARIABLE":
                places[token[1:]].append(ObjectPlace(subjects[-1], predicate, graphs[-1]))
    for name, expression in assignments(tokens):
        if len(expression) == 1 or (expression and expression[0].upper() in CHOOSERS):
            chosen = dict.fromkeys(token[1:] for token in expression if token.type == "VARIABLE")
            places[name] = list(dict.fromkeys(place for each in chosen for place in places[each]))
    return places


def assignments(tokens: Sequence[Token]) -> Iterator[tuple[str, Sequence[Token]]]:
    """The name and expression of each `(... AS ?name)`."""
    opened: list[int] = []
    for position, token in enumerate(tokens[:-1]):
        if token == "(":
            opened.append(position)
        elif token == ")" and opened:
            opened.pop()
        elif token.upper() == "AS" and opened:
            yield tokens[position + 1][1:], tokens[opened[-1] + 1 : position]


def value_tables(tokens: Sequence[Token]) -> Iterator[tuple[list[str], list[Token]]]:
    """The names of each VALUES block, and the tokens of its cells, row after row."""
    for position, token in enumerate(tokens):
        if token.upper() == "VALUES":
            rest = (tokens[later] for later in range(position, len(tokens)))
            names = [each[1:] for each in takewhile(lambda each: each != "{", rest) if each.type == "VARIABLE"]
            yield names, [each for each in takewhile(lambda each: each != "}", rest) if each not in ("(", ")")]
