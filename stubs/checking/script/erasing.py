"""Removes the everyday kinds of type by blanking them, which spares the compiler half its work."""

import re

from tree_sitter import Node

from stubs.checking.script.tree import FUNCTIONS, Tree, has_role, parent

ANNOTATED = FUNCTIONS | {"required_parameter", "optional_parameter", "variable_declarator", "catch_clause"}
STATEMENT_LISTS = ("program", "statement_block", "export_statement")
END_OF_OPERAND = re.compile(rb"[ \t]*[),;\]}]")

Erasure = tuple[int, int, bytes]
"""The bytes from one offset to another, and what to leave at their start."""


def erasures(tree: Tree) -> list[Erasure] | None:
    """None if the script has anything whose removal might change its meaning. Then the compiler rewrites it."""
    if tree.root.has_error:
        return None
    marks = [mark for mark in tree.notable.get("mark", ()) if not parent(mark).type.endswith("_expression")]
    found: list[Erasure] = []
    for node in sorted([*tree.notable.get("typed", ()), *marks], key=_erased_from):
        if found and _erased_from(node) < found[-1][1]:
            continue
        if not _is_simple(tree, node):
            return None
        found.append((_erased_from(node), node.end_byte, b";" if node.type.endswith("_declaration") else b""))
    return found


def _erased_from(node: Node) -> int:
    keeps_operand = node.type in ("as_expression", "satisfies_expression", "non_null_expression")
    return node.children[0].end_byte if keeps_operand else node.start_byte


def _is_simple(tree: Tree, node: Node) -> bool:
    above = parent(node)
    match node.type:
        case "interface_declaration" | "type_alias_declaration":
            return above.type in STATEMENT_LISTS
        case "type_annotation":
            is_this = above.children[0].type == "this"
            return above.type in ANNOTATED and not is_this and (above.type != "arrow_function" or _within_a_line(node))
        case "type_arguments":
            return above.type in ("call_expression", "new_expression") and _within_a_line(node)
        case "type_parameters":
            return above.type in FUNCTIONS and _within_a_line(node)
        case "as_expression" | "satisfies_expression":
            return bool(END_OF_OPERAND.match(tree.text, node.end_byte)) and not has_role(node, "left")
        case "non_null_expression":
            return True
    return node.type == "?" and above.type == "optional_parameter"


def _within_a_line(node: Node) -> bool:
    """A line may not end before `=>`, nor after `async` or `return`."""
    before, after = node.prev_sibling, node.next_sibling
    if not after or after.is_extra or (before and before.is_extra):
        return False
    return (before.end_point if before else node.start_point).row == after.start_point.row
