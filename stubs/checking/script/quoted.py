"""Functions that a script only turns into text, to be run somewhere else, such as in a browser's page."""

from tree_sitter import Node

from stubs.checking.script.tree import (
    FUNCTION_DECLARATIONS,
    FUNCTION_EXPRESSIONS,
    Tree,
    ancestors,
    declaring_scope,
    operator_of,
    outermost,
    parent,
    plays,
)

QUOTABLE = FUNCTION_DECLARATIONS | FUNCTION_EXPRESSIONS | {"class", "class_declaration"}
CONVERTERS = ("String", "Function.prototype.toString.call")


def is_quoted(tree: Tree, node: Node) -> bool:
    """Whether the node stands in such a function, and so never runs here."""
    return any(_is_only_text(tree, above) for above in ancestors(node) if above.type in QUOTABLE)


def _is_only_text(tree: Tree, function: Node) -> bool:
    holder = function if function.type.endswith("_declaration") else parent(outermost(function))
    if holder != function and holder.type != "variable_declarator":
        return _becomes_text(tree, function)
    name = holder.child_by_field_name("name")
    return name is not None and name.type != "array_pattern" and holder in tree.once(_only_text, tree.text_of(name))


def _only_text(tree: Tree, name: str) -> set[Node]:
    """The declarations of this name that are used, and never but as text."""
    found = set()
    for declared in tree.named(name):
        if scope := declaring_scope(declared):
            holder = parent(declared)
            uses = tree.uses(name).get(scope, ())
            outside = [use for use in uses if not holder.start_byte <= use.start_byte < holder.end_byte]
            if outside and all(_becomes_text(tree, use) for use in outside):
                found.add(holder)
    return found


def _becomes_text(tree: Tree, value: Node) -> bool:
    value = outermost(value)
    above = parent(value)
    if above.type == "template_substitution":
        tag = parent(parent(above)).child_by_field_name("function") if plays(parent(above), "arguments") else None
        return tag is None or tree.text_of(tag) == "String.raw"
    if above.type == "arguments":
        return tree.text_of(parent(above).child_by_field_name("function")) in CONVERTERS
    is_asked = plays(value, "object") and tree.text_of(above.child_by_field_name("property")) == "toString"
    return is_asked or (above.type == "binary_expression" and operator_of(above) == "+")
