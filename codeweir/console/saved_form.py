"""Rewrites a script that has run in the form of a saved script, for a person to finish."""

import textwrap

from stubs.checking import Refused
from stubs.checking.saved.reading import read_saved
from stubs.checking.script.forms import CLOSING, OPENING, Wrapped
from stubs.checking.script.source import Source
from stubs.checking.script.tree import Tree, parts


def as_saved_script(code: str, description: str) -> str:
    """Its body is the one that the checker makes of the script, so that it gives the same result."""
    if not read_saved("draft", code).problem:
        return code
    try:
        tree = Source(code).tree
    except Refused:
        return code
    imports = [statement for statement in parts(tree.root) if statement.type == "import_statement"]
    rest = bytearray(tree.text)
    for statement in reversed(imports):
        rest[statement.start_byte : statement.end_byte] = b""
    head = "".join(f"{tree.text_of(statement)}\n" for statement in imports)
    body = Wrapped(Tree(bytes(rest))).text.removeprefix(OPENING).removesuffix(CLOSING).decode().strip()
    if "`" not in body and "\\\n" not in body:  # or indenting could change a string that spans lines
        body = textwrap.indent(body, "  ")
    return f"{head}/** {description} */\nexport default async () => {{\n{body}\n}};\n"
