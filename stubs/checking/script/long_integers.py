"""Keeps the digits of integer literals that a number would round, such as a pasted 64-bit id.

Each becomes a BigInt, as it would in a tool's result. So that arithmetic still gives Node's answer, the operators of
such a script go through the sandbox's runtime/literals.js.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from stubs.checking.script.tree import Tree, has_role, is_quoted, operator_of, outermost, parent

MAX_SAFE_INTEGER = 2**53 - 1
LONG_INTEGER = re.compile(
    rb"(?<![\w.$])(?:[1-9][\d_]{15,300}+|0[xX][\da-fA-F_]{14,250}+|0[oObB][\d_]{18,300}+)(?![\w.])"
)
ARITHMETIC = {"+", "-", "*", "/", "%", "**", "&", "|", "^", "<<", ">>", ">>>"}
COMPARISONS = {"===", "!==", "==", "!=", "<", "<=", ">", ">="}
SCALING = {"*", "/", "**"}
PLAIN_TARGET = re.compile(r"[\w$#.\[\]]+")

Edit = tuple[int, int, str]
"""The bytes from one offset to another, and what takes their place."""


def has_long_literal(javascript: bytes, root: Node) -> bool:
    """Most long runs of digits are ids in strings."""
    nodes = (root.descendant_for_byte_range(*found.span()) for found in LONG_INTEGER.finditer(javascript))
    return any(node and node.type == "number" for node in nodes)


def keep_digits(javascript: bytes) -> bytes:
    """No line moves."""
    tree = Tree(javascript)
    values = {node: value for node in _nodes(tree) if (value := _long_value(tree, node))}
    if not values:
        return javascript
    wanted = {node: edits for node in _nodes(tree) if (edits := _edits(tree, node, values.get(node)))}
    edits = [edit for node, edits in wanted.items() if not is_quoted(tree, node) for edit in edits]
    # At one place, what ends there comes before what begins there, and outer expressions open first.
    edits.sort(key=lambda edit: (edit[0], edit[2] != ")"))
    listed = ",".join({f"{value}n": None for node, value in values.items() if not _is_made_bigint(tree, node)})
    pieces, done = [f"const $long = BigInt.$literals([{listed}]);".encode()], 0
    for start, end, text in edits:
        pieces += [tree.text[done:start], text.encode()]
        done = end
    return b"".join([*pieces, tree.text[done:]])


def _nodes(tree: Tree) -> Iterator[Node]:
    """Each before those inside it."""
    waiting = [tree.root]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += node.named_children


def _long_value(tree: Tree, node: Node) -> int | None:
    if node.type != "number" or not LONG_INTEGER.fullmatch((text := tree.text_of(node)).encode()):
        return None
    above = parent(outermost(node))
    if operator_of(above) in SCALING and not any(tree.text_of(part)[-1:] == "n" for part in _numbers_in(above)):
        return None  # It can only be meant as a number.
    value = int(text.replace("_", ""), 0)
    return value if value > MAX_SAFE_INTEGER else None


def _is_made_bigint(tree: Tree, literal: Node) -> bool:
    return tree.text_of(parent(parent(literal)).child_by_field_name("function")) == "BigInt"


def _numbers_in(expression: Node) -> list[Node]:
    return [part for part in expression.named_children if part.type == "number"]


def _edits(tree: Tree, node: Node, long_value: int | None) -> list[Edit]:
    start, end = node.start_byte, node.end_byte
    if long_value:
        return [(start, end, f'"{long_value}"' if has_role(node, "key") else f"{long_value}n")]
    operator = node.child_by_field_name("operator")
    if not operator or node.has_error:
        return []
    sign, at, after = operator.type, operator.start_byte, operator.end_byte
    closing = (end, end, ")")
    if node.type == "binary_expression" and sign in ARITHMETIC | COMPARISONS:
        return [(start, start, f' $long["{sign}"]('), (at, after, ","), closing]
    if node.type == "augmented_assignment_expression" and sign[:-1] in ARITHMETIC:
        target = tree.text_of(node.child_by_field_name("left"))
        # A target is named twice only if that can have no effect.
        call = f'= $long["{sign[:-1]}"]({target},' if PLAIN_TARGET.fullmatch(target) else f"{sign} $long.number("
        return [(at, after, call), closing]
    if node.type == "unary_expression" and sign in ("+", "~"):
        return [(at, after, f"{sign}$long.number("), closing]
    if sign == "typeof" and node.type == "unary_expression":
        operand = node.named_children[-1]
        name = tree.text_of(operand).strip("() ")
        if not name.isidentifier() or None not in tree.uses(name):  # An undeclared name must not be read.
            return [(at, after, "typeof $long.number("), closing]
    return []
