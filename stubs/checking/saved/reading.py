"""Reads a saved script's doc comment, its argument's type, and what it calls."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from tree_sitter import Node

from hosting.text import one_line
from hosting.toolset import Json
from stubs.checking.api import member_of
from stubs.checking.problems import Problem, Refused
from stubs.checking.saved.argument_schema import ArgumentSchema, comment_before, comment_text
from stubs.checking.script.forms import DEFAULT
from stubs.checking.script.source import Source
from stubs.checking.script.tree import (
    FUNCTION_DECLARATIONS,
    FUNCTION_EXPRESSIONS,
    Tree,
    has_role,
    innermost,
    parent,
    parts,
)
from stubs.names import function_name

SAVED = "Saved"
NAME = re.compile(r"[^\W_][\w .-]{0,63}")
FORM = "Write a doc comment, then: export default async (args: {city: string}) => { ... }"


@dataclass(frozen=True, eq=False)
class SavedScript:
    """A saved script as a function. One that cannot be a function has a `problem`."""

    name: str
    code: str
    is_shared: bool = False
    """Whether it is the operator's, which every caller gets."""
    problem: str | None = None
    description: str = ""
    schema: Json = field(default_factory=dict)
    body: str = ""
    """An ordinary script, with the same lines, whose result is the function."""
    calls: frozenset[str] = frozenset()
    """The other saved scripts that it names."""
    namespaces: frozenset[str] = frozenset()
    has_default: bool = False
    """Whether its parameter has a default value. If not, a call with no argument gives it `{}`."""

    @cached_property
    def member(self) -> str:
        return function_name(self.name)

    @property
    def qualified(self) -> str:
        return f"{SAVED}.{self.member}"

    @cached_property
    def definition(self) -> Json:
        """As a tool's, in wire form."""
        return {"name": self.name.replace(" ", "_"), "description": self.description, "inputSchema": self.schema}


def key_of(name: str) -> str:
    """Names that would be the same function have the same key."""
    return function_name(name).casefold()


def read_saved(name: str, code: str, *, is_shared: bool = False) -> SavedScript:
    try:
        if not NAME.fullmatch(name):
            raise _refusal(f"{one_line(name, 70)!r} is no name for a script.", "Use up to 64 letters, digits, - and _.")
        tree = Source(code).tree
        export, entry, function = _default_export(tree)
        calls = saved_names(tree)
        if calls is None:
            raise _refusal("A saved script must name those that it calls.", "Write Saved.name(args).")
        parameter, schema = _parameter(tree, function)
    except Refused as refusal:
        return SavedScript(name, code, is_shared, problem=str(refusal))
    statement = next(node for node in parts(tree.root) if node.end_byte >= function.end_byte)
    first = next((comment_text(tree, node) for node in tree.root.children if node.type == "comment"), "")
    description = comment_before(tree, export) or comment_before(tree, statement) or first
    return SavedScript(
        name,
        code,
        is_shared,
        description=description,
        schema=schema,
        body=f"{tree.text.decode()}\n;return {entry};",
        calls=calls,
        namespaces=frozenset(free_namespaces(tree)),
        has_default=bool(parameter and parameter.child_by_field_name("value")),
    )


def saved_names(tree: Tree) -> frozenset[str] | None:
    """The members of `Saved` that a script names. None if it also reaches them in another way, as in `Saved[name]`."""
    uses = tree.uses(SAVED).get(None, ()) if SAVED.encode() in tree.words else ()
    members = [member_of(parent(node)) if has_role(node, "object") else None for node in uses]
    return frozenset(map(tree.text_of, members)) if all(members) else None


def free_namespaces(tree: Tree) -> set[str]:
    """The capitalised names that a script uses and does not declare."""
    names = (word.decode() for word in tree.words if not word[:1].islower())
    return {name for name in names if None in tree.uses(name)}


def _default_export(tree: Tree) -> tuple[Node, str, Node]:
    """The statement, the name that the function has once the script is wrapped, and the function."""
    for export in parts(tree.root):
        if export.type != "export_statement" or "default" not in (child.type for child in export.children):
            continue
        value = export.child_by_field_name("declaration") or export.child_by_field_name("value") or export
        if value.type in FUNCTION_DECLARATIONS:
            return export, tree.text_of(value.child_by_field_name("name")), value
        if innermost(value).type in FUNCTION_EXPRESSIONS:
            return export, DEFAULT, innermost(value)
        if value.type == "identifier" and (function := _declared_function(tree, tree.text_of(value))):
            return export, tree.text_of(value), function
    if tree.root.has_error:
        node = tree.root
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        raise Refused([Problem(node.start_point.row + 1, "Its syntax is wrong.", FORM)])
    raise _refusal("Its default export must be a function.", FORM)


def _declared_function(tree: Tree, name: str) -> Node | None:
    for node in tree.uses(name).get(tree.root, ()):
        value = parent(node).child_by_field_name("value") or parent(node)
        if has_role(node, "name") and innermost(value).type in FUNCTION_DECLARATIONS | FUNCTION_EXPRESSIONS:
            return innermost(value)
    return None


def _parameter(tree: Tree, function: Node) -> tuple[Node | None, Json]:
    listed, lone = function.child_by_field_name("parameters"), function.child_by_field_name("parameter")
    parameters = parts(listed) if listed else [lone]
    first = next(iter(parameters), None)
    schema = ArgumentSchema(tree).of_parameter(first)
    if len(parameters) > 1 or schema["type"] != "object" or "enum" in schema:
        raise Refused([Problem(function.start_point.row + 1, "Its function must take one object, or nothing.", FORM)])
    return first, schema


def _refusal(message: str, fix: str) -> Refused:
    return Refused([Problem(None, message, fix)])
