"""A promise used as if it were its value."""

import re
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from stubs.checking.api import WrittenCall
from stubs.checking.rules.findings import Fault, Finding
from stubs.checking.rules.uses import LOGICAL, is_assigned, is_provided_for, is_rewritten, is_tested
from stubs.checking.script.tree import Tree, declaring_scope, has_role, operator_of, outermost, parent, parts

PROMISE_MEMBERS = {"then", "catch", "finally", "constructor"}
READERS = {"JSON.stringify", "JSON.parse", "String", "Number", "parseInt", "parseFloat", "Array.from", "Array.isArray"}
READERS |= {"Object.keys", "Object.values", "Object.entries", "Object.fromEntries"}
IDENTITY_OPERATORS = {"instanceof", "typeof", "void", "===", "!==", "==", "!=", *LOGICAL}
LITERALS = {"string", "number", "true", "false"}
ASYNC_FUNCTIONS = {"arrow_function", "function_expression", "function_declaration"}
TESTING_METHODS = {"filter", "find", "findIndex", "findLast", "findLastIndex", "some", "every"}
# No such property, and not iterable.
MISUSE = {2339, 2551, 2461, 2488, 2495, 2504}
PROMISE_TYPE = re.compile(r"(?:^Type|on type) 'Promise<.*>'(?:\.| must| is not)")


def unawaited_calls(tree: Tree, calls: Sequence[WrittenCall]) -> Iterator[Fault]:
    """The compiler is silent on most of these: to it, a promise is as good an object as any."""
    arguments = {call.argument for call in calls}
    for call in calls:
        node = outermost(call.node)
        if parent(node).type == "await_expression":
            continue
        if _is_only_tested(tree, node) or any(
            _is_read(tree, use, arguments) for use in (node, *_later_uses(tree, node))
        ):
            fix = f"Write `(await {call.name}(...))`."
            if (
                parent(node).type == "subscript_expression"
                and node.end_point.row < parent(node).children[1].start_point.row
            ):
                fix = "End the statement with `;`: the `[` on the next line continues it."
            yield Fault(node.start_byte, f"Missing await: {call.name} returns a promise, used here as its value.", fix)


def always_true_tests(tree: Tree) -> Iterator[Fault]:
    """The promise of the script's own async function, taken for yes or no. Nothing at run time could notice that."""
    for keyword in tree.named("async"):
        function = parent(keyword)
        if keyword.type != "async" or function.type not in ASYNC_FUNCTIONS:
            continue
        for use in (outermost(function), *_uses_of_function(tree, function)):
            above = parent(use)
            if use.type == "identifier" and has_role(use, "function") and _is_only_tested(tree, outermost(above)):
                message = "Missing await: an async function returns a promise, which is always true."
                yield Fault(above.start_byte, message, "Await the call.")
            elif above.type == "arguments" and parts(above)[0] == use and (method := _testing_method(tree, above)):
                message = f"{method} does not await: an async callback's promise is always true."
                fix = f"First `const ok = await Promise.all(rows.map(test))`, then `rows.{method}((_, i) => ok[i])`."
                yield Fault(use.start_byte, message, fix)


def promise_misuse(finding: Finding, tree: Tree) -> Fault | None:
    """The same fault with any other promise, where the compiler does see it."""
    if finding.code not in MISUSE or not PROMISE_TYPE.search(finding.diagnostic.text):
        return None
    node = finding.node
    if node.type == "property_identifier" and is_provided_for(tree, tree.text_of(node)):
        return None
    holder = parent(node) if has_role(node, "property") else node
    if parent(node).type in ("object_pattern", "pair_pattern") or node.type == "array_pattern":
        pattern = node if node.type == "array_pattern" else parent(node)
        holder = parent(pattern).child_by_field_name("value") or holder
    if is_rewritten(tree, holder):
        return None
    return Fault(
        finding.offset,
        "Missing await: a promise is used here as its value.",
        "Await it first; for an array, await Promise.all(array).",
    )


def _is_only_tested(tree: Tree, value: Node) -> bool:
    """`if (p) await p` is fine. A promise that is tested and put to no other use is not."""
    uses = _later_uses(tree, value) or [value]
    return all(map(is_tested, uses))


def _uses_of_function(tree: Tree, function: Node) -> list[Node]:
    name = function.child_by_field_name("name")
    if function.type == "function_declaration" and name:
        return _other_uses(tree, name)
    return _later_uses(tree, outermost(function))


def _testing_method(tree: Tree, arguments: Node) -> str | None:
    """The array method that these are passed to, if it wants yes or no and the script has none of its own so named."""
    callee = parent(arguments).child_by_field_name("function")
    name = tree.text_of(callee and callee.child_by_field_name("property"))
    return name if name in TESTING_METHODS and tree.once(_is_only_called, name) else None


def _is_only_called(tree: Tree, name: str) -> bool:
    properties = (node for node in tree.named(name) if node.type.endswith("property_identifier"))
    return all(has_role(node, "property") and not is_assigned(parent(node)) for node in properties)


def _later_uses(tree: Tree, value: Node) -> list[Node]:
    """The uses of the variable that this value is put in, if it never holds another."""
    name = parent(value).child_by_field_name("name")
    if parent(value).type != "variable_declarator" or not name or name.type != "identifier":
        return []
    return _other_uses(tree, name)


def _other_uses(tree: Tree, name: Node) -> list[Node]:
    if is_rewritten(tree, name):
        return []
    uses = [node for node in tree.uses(tree.text_of(name)).get(declaring_scope(name), ()) if node != name]
    return [] if any(map(declaring_scope, uses)) else [outermost(node) for node in uses]


def _is_read(tree: Tree, node: Node, tool_arguments: set[Node | None]) -> bool:
    above = parent(node)
    match above.type:
        case "member_expression":
            name = tree.text_of(above.child_by_field_name("property"))
            return name not in PROMISE_MEMBERS and not is_provided_for(tree, name)
        case "subscript_expression":
            return tree.text_of(above.child_by_field_name("index")).strip("\"'") not in PROMISE_MEMBERS
        case "template_substitution":
            return parent(parent(above)).type != "call_expression"  # A tag may well await it.
        case "spread_element":
            return True
        case "for_in_statement" | "augmented_assignment_expression":
            return has_role(node, "right") and operator_of(above) not in ("??=", "||=", "&&=")
        case "binary_expression" | "unary_expression":
            compared_with_literal = any(child.type in LITERALS for child in above.children)
            operator = operator_of(above)
            return (
                operator not in LOGICAL
                and operator != "!"
                and (operator not in IDENTITY_OPERATORS or compared_with_literal)
            )
        case "variable_declarator" | "assignment_expression":
            return above.children[0].type in ("object_pattern", "array_pattern")
        case "arguments" if tree.text_of(parent(above).child_by_field_name("function")) in READERS:
            return True
    while node not in tool_arguments and parent(node).type in ("pair", "object", "array"):
        node = parent(node)
    return node in tool_arguments
