"""Writes an `import` statement as calls of the runtime's `require`, since a script is the body of a function."""

from tree_sitter import Node

from stubs.checking.script.tree import Tree, parts

# Through `globalThis`, because the script may have a `require` of its own.
REQUIRE = "globalThis.require"


def is_only_types(statement: Node) -> bool:
    return statement.children[1].type == "type"


def module_of(statement: Node) -> Node | None:
    """The quoted name, also in `import x = require("name")`."""
    sources = (node.child_by_field_name("source") for node in (statement, *parts(statement)))
    return next(filter(None, sources), None)


def as_declaration(statement: Node, tree: Tree) -> str:
    """On one line. Empty if nothing is imported that the script uses as a value."""
    module = tree.text_of(module_of(statement))
    if is_only_types(statement) or not module or "\n" in module:
        return ""
    patterns = []
    for binding in (binding for clause in parts(statement) if clause.type != "string" for binding in parts(clause)):
        if binding.type == "named_imports":
            patterns.append("{" + ", ".join(filter(None, (_property(each, tree) for each in parts(binding)))) + "}")
        elif binding.type in ("identifier", "namespace_import"):
            patterns.append(tree.text_of((parts(binding) or [binding])[-1]))
    return "".join(f"var {pattern} = {REQUIRE}({module});" for pattern in patterns)


def _property(specifier: Node, tree: Tree) -> str:
    name = specifier.child_by_field_name("name")
    local = specifier.child_by_field_name("alias") or name
    uses = (node for node in tree.named(tree.text_of(local)) if node != local and node.type != "type_identifier")
    return f"{tree.text_of(name)}: {tree.text_of(local)}" if any(uses) else ""
