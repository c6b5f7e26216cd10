"""Rewrites a script that has run in the form of a saved script, for a person to finish."""

import textwrap
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from stubs.checking import Refused
from stubs.checking.saved.reading import read_saved
from stubs.checking.script.forms import VARIABLE_DECLARATIONS, TopLevelFunctions
from stubs.checking.script.source import Source
from stubs.checking.script.tree import FUNCTION_EXPRESSIONS, Tree, innermost, parts


def as_saved_script(code: str, description: str) -> str:
    if not read_saved("draft", code).problem:
        return code
    try:
        tree = Source(code).tree
    except Refused:
        return code
    statements, body = parts(tree.root), bytearray(tree.text)
    if entry := TopLevelFunctions(tree, statements).uncalled_entry(None):
        body += f"\nreturn {entry}();".encode()
    elif statements and _declares_result(tree, statements[-1]):
        body += b"\nreturn result;"
    else:
        for last in reversed(list(_last_expressions(statements[-1:]))):
            text = tree.text_of(last)
            called = f"({text})()" if innermost(last).type in FUNCTION_EXPRESSIONS else text
            body[last.start_byte : last.end_byte] = f"return {called}".encode()
    imports = [statement for statement in statements if statement.type == "import_statement"]
    for statement in reversed(imports):
        del body[statement.start_byte : statement.end_byte]
    head = "".join(f"{tree.text_of(statement)}\n" for statement in imports)
    text = body.decode().strip()
    if "`" not in text and "\\\n" not in text:  # or indenting could change a string that spans lines
        text = textwrap.indent(text, "  ")
    return f"{head}/** {description} */\nexport default async () => {{\n{text}\n}};\n"


def _declares_result(tree: Tree, statement: Node) -> bool:
    names = (tree.text_of(declarator.child_by_field_name("name")) for declarator in parts(statement))
    return statement.type in VARIABLE_DECLARATIONS and "result" in names


def _last_expressions(statements: Sequence[Node]) -> Iterator[Node]:
    """Those whose value a script gives without `return`, and a function does not."""
    for statement in statements:
        match statement.type:
            case "expression_statement":
                yield from parts(statement)[:1]
            case "statement_block" | "else_clause" | "catch_clause":
                yield from _last_expressions(parts(statement)[-1:])
            case "if_statement" | "try_statement":
                yield from _last_expressions(parts(statement))
