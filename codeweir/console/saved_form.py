"""Rewrites a script that has run in the form of a saved script, for a person to finish."""

import textwrap

from stubs.checking import Refused
from stubs.checking.saved.reading import read_saved
from stubs.checking.script.forms import TopLevelFunctions
from stubs.checking.script.source import Source
from stubs.checking.script.tree import parts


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
    elif statements and statements[-1].type == "expression_statement":
        body[statements[-1].start_byte : statements[-1].start_byte] = b"return "
    imports = [statement for statement in statements if statement.type == "import_statement"]
    for statement in reversed(imports):
        del body[statement.start_byte : statement.end_byte]
    head = "".join(f"{tree.text_of(statement)}\n" for statement in imports)
    text = body.decode().strip()
    if "`" not in text and "\\\n" not in text:  # or indenting could change a string that spans lines
        text = textwrap.indent(text, "  ")
    return f"{head}/** {description} */\nexport default async () => {{\n{text}\n}};\n"
