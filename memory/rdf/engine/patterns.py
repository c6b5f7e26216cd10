"""Refuses a regular expression that the engine cannot compile, which it would take as matching nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from lark import Token
from pyoxigraph import Store

from memory.tools import ToolError

# Which argument holds the flags. The pattern is the second.
FLAGS_AT = {"REGEX": 2, "REPLACE": 3}


def check_patterns(tokens: Sequence[Token]) -> None:
    """Only those that are written out, with their flags, can be checked."""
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
