"""A near-miss spelling of a field that a tool's result is declared to have."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from hosting.text import near_miss, plain
from stubs.checking.api import Api
from stubs.checking.compiler import Choice
from stubs.checking.rules.findings import Fault, Finding
from stubs.checking.rules.uses import LOGICAL, is_provided_for, reference
from stubs.checking.script.tree import TRANSPARENT, Tree, operator_of, parent

UNTYPED = re.compile(r"on type '(?:\{\}|object|unknown|never|Object)'\.")
BUILT_IN = re.compile(r"on type '(?:string|number|boolean|Error|typeof .*|Promise.*)'\.")
AROUND_A_FIELD = TRANSPARENT | {"member_expression", "subscript_expression", "call_expression", "ternary_expression"}


def is_doubtful(finding: Finding, tree: Tree) -> bool:
    """Adding properties to an object is everyday JavaScript, and not worth a hint."""
    return not UNTYPED.search(finding.diagnostic.text) and not is_provided_for(tree, tree.text_of(finding.node))


def has_fields(finding: Finding) -> bool:
    """False for the types that no result has, which spares asking the compiler."""
    return not BUILT_IN.search(finding.diagnostic.text)


def misspelt_field(finding: Finding, choices: Sequence[Choice], tree: Tree, api: Api) -> Fault | None:
    name = tree.text_of(finding.node)
    meant = near_miss(name, (choice.name for choice in choices if choice.declared_by_api))
    if not meant or meant == name or _is_one_of_several_tries(finding.node, meant, tree):
        return None
    is_union = bool(finding.diagnostic.message_chain)
    if is_union and name in api.keys.get(plain(name), ()):
        return None
    return Fault(finding.offset, f"The result has no field '{name}'.", f"Did you mean '{meant}'?")


def _is_one_of_several_tries(name: Node, meant: str, tree: Tree) -> bool:
    """`r.item ?? r.items` finds the field all the same, and `r.item ?? r` expects to do without it."""
    node = reference(name)
    holder = tree.text_of(node.child_by_field_name("object"))
    while parent(node).type in AROUND_A_FIELD or operator_of(parent(node)) in LOGICAL:
        node = parent(node)
        if (node.type == "ternary_expression" or operator_of(node) in LOGICAL) and (
            tree.text_of(node.children[-1]) == holder
            or any(node.start_byte <= other.start_byte < node.end_byte for other in tree.named(meant))
        ):
            return True
    return False
