"""The places where a script calls a tool by name."""

from typing import NamedTuple

from tree_sitter import Node

from stubs.checking.api import Api
from stubs.checking.script.tree import Tree, has_role, parent, parts


class ToolCall(NamedTuple):
    name: str
    node: Node
    member: Node
    argument: Node | None


def tool_calls(tree: Tree, api: Api) -> tuple[list[ToolCall], list[ToolCall]]:
    """The calls of functions that exist, and of those that do not."""
    known: list[ToolCall] = []
    unknown: list[ToolCall] = []
    for namespace, functions in api.functions.items():
        if namespace.encode() not in tree.words:
            continue
        for node in tree.uses(namespace).get(None, ()):
            while parent(node).type in ("as_expression", "parenthesized_expression"):
                node = parent(node)
            access = parent(node)
            member = _member(access)
            if has_role(access, "object") and tree.text_of(_member(parent(access))) == "raw":
                access = parent(access)
            arguments = parent(access).child_by_field_name("arguments") if has_role(access, "function") else None
            if member and arguments and arguments.type == "arguments":
                name = tree.text_of(member)
                call = ToolCall(f"{namespace}.{name}", parent(access), member, next(iter(parts(arguments)), None))
                (known if name in functions else unknown).append(call)
    return known, unknown


def _member(access: Node) -> Node | None:
    """The name in `a.name` or `a["name"]`."""
    index = access.child_by_field_name("index")
    if index and index.type == "string" and [part.type for part in index.named_children] == ["string_fragment"]:
        return index.named_children[0]
    return access.child_by_field_name("property")
