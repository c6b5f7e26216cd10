"""Signs that a script knows what it is doing with a name which the compiler does not know."""

from tree_sitter import Node

from stubs.checking.script.tree import VARIABLES, Tree, has_role, operator_of, outermost, parent, whole_pattern

ACCESSES = ("member_expression", "subscript_expression")
ASSIGNMENTS = ("assignment_expression", "augmented_assignment_expression", "for_in_statement")
PROPERTIES = ("property_identifier", "string_fragment")
LOGICAL = ("&&", "||", "??")


def reference(name: Node) -> Node:
    """For a property's name, the whole of `a.name` or `a["name"]`. For a variable, itself."""
    node = parent(name) if name.type == "string_fragment" else name
    return outermost(parent(node) if has_role(node, "property") or has_role(node, "index") else node)


def is_assigned(node: Node) -> bool:
    node = whole_pattern(node)
    return parent(node).type in ASSIGNMENTS and has_role(node, "left")


def is_asked_about(name: Node) -> bool:
    """`typeof name`, `typeof a.name` or `"name" in a`."""
    node = reference(name)
    operator = operator_of(parent(node))
    return operator == "typeof" or (operator == "in" and name.type == "string_fragment" and has_role(node, "left"))


def is_tested(node: Node) -> bool:
    """Whether only the truth of this value decides what happens next."""
    above = parent(node)
    return (
        has_role(node, "condition")
        or operator_of(above) == "!"
        or (operator_of(above) in LOGICAL and has_role(node, "left"))
    )


def is_provided_for(tree: Tree, name: str) -> bool:
    """Whether the script gives a property of this name a value, or asks if there is one."""
    return tree.once(_is_provided_for, name)


def is_rewritten(tree: Tree, expression: Node) -> bool:
    """Whether the variable that `a.b[0]` starts from is assigned to, so that its first type may no longer hold."""
    while inner := expression.child_by_field_name("object"):
        expression = inner
    return expression.type == "identifier" and tree.once(_is_rewritten, tree.text_of(expression))


def _is_provided_for(tree: Tree, name: str) -> bool:
    properties = (node for node in tree.named(name) if node.type in PROPERTIES)
    return any(is_asked_about(node) or is_assigned(reference(node)) for node in properties)


def _is_rewritten(tree: Tree, name: str) -> bool:
    for node in tree.named(name):
        if node.type in VARIABLES:
            while parent(node).type in ACCESSES and has_role(node, "object"):
                node = parent(node)
            if is_assigned(node) and not parent(node).child_by_field_name("kind"):
                return True
    return False
