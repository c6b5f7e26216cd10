"""Turns each way of writing a script into one: the body of an async function, with everyday types blanked."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

from tree_sitter import Node

from stubs.checking.script.imports import REQUIRE, as_declaration
from stubs.checking.script.source import blank
from stubs.checking.script.tree import (
    FUNCTION_DECLARATIONS,
    FUNCTION_EXPRESSIONS,
    FUNCTIONS,
    Tree,
    declaring_scope,
    has_role,
    innermost,
    operator_of,
    parent,
    parts,
)

OPENING = b"(async () => {"
CLOSING = b"})()"
DEFAULT = "$default"
NEVER_CALLED = "The script only declares functions. Call one, and return its value."
PRINTERS = {"console.log", "console.info", "console.warn", "console.error"}
ENTRY_NAMES = ("run", "main")
VARIABLE_DECLARATIONS = {"lexical_declaration", "variable_declaration"}
EFFECTLESS = FUNCTION_DECLARATIONS | {
    "ambient_declaration",
    "empty_statement",
    "function_signature",
    "import_statement",
    "interface_declaration",
    "type_alias_declaration",
}
DECLARATIONS = EFFECTLESS | VARIABLE_DECLARATIONS | {"class_declaration", "enum_declaration"}
NOT_A_USE = ("type_query", "export_specifier", "export_statement")
SCRIPT = ""
"""Stands for the statements outside every function."""


class Wrapped:
    """The script inside its function. No line moves, and the last one is the wrapper's."""

    def __init__(self, tree: Tree, *, with_result: bool = True) -> None:
        self._tree = tree
        self._body = bytearray(tree.text)
        self._insertions: list[tuple[int, bytes]] = [(0, OPENING)]
        self._default: str | None = None
        self._ending = self._rewrite(with_result).encode()
        for keyword in tree.notable.get("import", ()):
            if has_role(parent(keyword), "function"):
                self._insertions.append((keyword.start_byte, f"{REQUIRE}.".encode()))
        self._insertions.sort(key=lambda insertion: insertion[0])
        self.text = self._assemble()
        self.javascript: bytes | None = None
        """The same without its types, unless only the compiler can remove them."""
        if (types := erasures(tree)) is not None:
            for erasure in types:
                self._overwrite(*erasure)
            self.javascript = self._assemble() if types else self.text

    def tree_offset(self, offset: int) -> int:
        """Where a byte of the wrapped text came from."""
        begins, start, end = self._pieces[max(bisect_right(self._pieces, offset, key=lambda piece: piece[0]) - 1, 0)]
        return min(start + max(offset - begins, 0), end)

    def _assemble(self) -> bytes:
        self._pieces: list[tuple[int, int, int]] = []
        text = bytearray()
        ends = [offset for offset, _ in self._insertions[1:]] + [len(self._body)]
        for (start, inserted), end in zip(self._insertions, ends, strict=True):
            text += inserted
            self._pieces.append((len(text), start, end))
            text += self._body[start:end]
        return bytes(text + b"\n" + self._ending + CLOSING)

    def _rewrite(self, with_result: bool) -> str:
        """Edits the body, and gives the statement to add at its end."""
        for node in self._tree.notable.get("inert", ()):
            self._erase(node)
        statements = [kept for node in parts(self._tree.root) if (kept := self._without_module_syntax(node))]
        if not with_result:
            return ""
        self._functions = TopLevelFunctions(self._tree, statements)
        acting = [statement for statement in statements if statement.type not in EFFECTLESS]
        if entry := self._functions.uncalled_entry(self._default):
            if entry in self._functions.by_name:
                return f";return {entry}()"
            return f';return typeof {entry} === "function" ? {entry}() : {entry}'
        if not acting:
            return f';throw new Error("{NEVER_CALLED}")' if self._functions.by_name else ""
        self._return_value_of(acting[-1])
        return ";return result" if self._declares_result(acting[-1]) else ""

    def _declares_result(self, statement: Node) -> bool:
        names = (declarator.child_by_field_name("name") for declarator in parts(statement))
        is_data = statement.type in VARIABLE_DECLARATIONS and "result" not in self._functions.by_name
        return is_data and "result" in map(self._tree.text_of, names)

    def _without_module_syntax(self, statement: Node) -> Node | None:
        if statement.type == "import_statement":
            self._erase(statement)
            self._import(statement)
        if statement.type != "export_statement":
            return statement
        tokens = {child.type: child for child in statement.children}
        declaration = statement.child_by_field_name("declaration")
        value = statement.child_by_field_name("value")
        if declaration:
            for keyword in filter(None, map(tokens.get, ("export", "default"))):
                self._erase(keyword, b"")
            if "default" in tokens:
                self._default = self._tree.text_of(declaration.child_by_field_name("name")) or None
            return declaration
        if value and value.type != "identifier":
            self._default = DEFAULT
            self._overwrite(statement.start_byte, value.start_byte, b"")
            self._insertions.append((statement.start_byte, f"const {DEFAULT} =".encode()))
            self._insertions.append((value.end_byte, b";"))
            return statement
        if not value and ("export_clause" not in tokens or "from" in tokens):
            return statement
        for specifier in parts(tokens["export_clause"]) if not value else ():
            if self._tree.text_of(specifier.child_by_field_name("alias")) == "default":
                value = specifier.child_by_field_name("name")
        if value:
            self._default = self._tree.text_of(value)
        self._erase(statement)
        return None

    def _import(self, statement: Node) -> None:
        declaration = as_declaration(statement, self._tree).encode()
        self._insertions.append((statement.start_byte, b";" + declaration))
        # An import holds from the script's start. The copy in place gives a fault its line.
        if self._first_code and self._first_code.start_byte < statement.start_byte:
            self._insertions.insert(1, (self._first_code.start_byte, b";" + declaration))

    @cached_property
    def _first_code(self) -> Node | None:
        """The first statement that is neither an import nor a directive, such as "use strict"."""
        for statement in parts(self._tree.root):
            if statement.type != "import_statement" and [part.type for part in parts(statement)] != ["string"]:
                return statement
        return None

    def _return_value_of(self, last: Node) -> None:
        tails = [last]
        while tails:
            statement = tails.pop()
            inside = parts(statement)
            if statement.type == "expression_statement" and inside:
                self._return(inside[0])
            elif statement.type in ("statement_block", "else_clause", "catch_clause"):
                tails += inside[-1:]
            elif statement.type == "if_statement":
                tails += inside[1:]
            elif statement.type == "try_statement":
                tails += inside

    def _return(self, expression: Node) -> None:
        value = innermost(expression)
        if value.type == "internal_module":
            return
        if operator_of(value) == "void":
            self._erase(value.children[0], b"")
        is_function = value.type in FUNCTION_EXPRESSIONS or (
            value.type == "identifier" and self._tree.text_of(value) in self._functions.by_name
        )
        self._insertions.append((expression.start_byte, b"return ("))
        self._pass_through_printers(value)
        self._insertions.append((expression.end_byte, b")()" if is_function else b")"))

    def _pass_through_printers(self, chain: Node) -> None:
        """In `run().then(console.log).catch(console.error)`, the printers would swallow the result and the failure."""
        call: Node | None = next(iter(parts(chain)), None) if chain.type == "await_expression" else chain
        while call and call.type == "call_expression":
            method, arguments = call.child_by_field_name("function"), call.child_by_field_name("arguments")
            if not method or not arguments or method.type != "member_expression":
                return
            step = self._tree.text_of(method.child_by_field_name("property"))
            handlers = parts(arguments)
            if step not in ("then", "catch") or any(self._tree.text_of(node) not in PRINTERS for node in handlers):
                return
            for position, handler in enumerate(handlers):
                if step == "then" and position == 0:
                    self._insertions += [(handler.start_byte, b"$ => ("), (handler.end_byte, b"($), $)")]
                else:
                    self._overwrite(handler.start_byte, handler.end_byte, b"null")
            call = method.child_by_field_name("object")

    def _erase(self, node: Node, leaving: bytes = b";") -> None:
        self._overwrite(node.start_byte, node.end_byte, leaving)

    def _overwrite(self, start: int, end: int, text: bytes) -> None:
        self._body[start:end] = text + blank(self._tree.text[start + len(text) : end])


class TopLevelFunctions:
    """Finds the function that a script consists of, when the script does not call it."""

    def __init__(self, tree: Tree, statements: Sequence[Node]) -> None:
        self._tree = tree
        self._statements = statements
        self._in_order: list[tuple[str, Node]] = []
        for statement in statements:
            if statement.type in FUNCTION_DECLARATIONS:
                self._in_order.append((tree.text_of(statement.child_by_field_name("name")), statement))
            elif statement.type in VARIABLE_DECLARATIONS:
                for declarator in parts(statement):
                    name, value = declarator.child_by_field_name("name"), declarator.child_by_field_name("value")
                    if name and name.type == "identifier" and value and innermost(value).type in FUNCTION_EXPRESSIONS:
                        self._in_order.append((tree.text_of(name), innermost(value)))
        self.by_name = dict(self._in_order)

    def uncalled_entry(self, default_export: str | None) -> str | None:
        named = [default_export] if default_export else [name for name in ENTRY_NAMES if name in self.by_name]
        if not named and not (self.by_name and self._only_declares()):
            return None
        mentions = self._mentions()
        if not named:
            unused = self.by_name.keys() - set().union(*mentions.values())
            return next((name for name in unused if len(unused) == 1 and _takes_nothing(self.by_name[name])), None)
        if _reached_from(SCRIPT, mentions).intersection(named):
            return None
        return max(named, key=lambda name: len(_reached_from(name, mentions).intersection(named) | {name}))

    def _mentions(self) -> dict[str, set[str]]:
        """The other functions that each function mentions."""
        mentions: dict[str, set[str]] = {}
        for name in self.by_name:
            for node in self._tree.uses(name).get(self._tree.root, ()):
                is_use = not declaring_scope(node) and parent(node).type not in (*NOT_A_USE, "function_signature")
                if is_use and (owner := self._owner(node)) != name:
                    mentions.setdefault(owner, set()).add(name)
        return mentions

    def _owner(self, node: Node) -> str:
        index = bisect_right(self._in_order, node.start_byte, key=lambda function: function[1].start_byte) - 1
        name, function = self._in_order[index]
        return name if function.start_byte <= node.start_byte < function.end_byte else SCRIPT

    def _only_declares(self) -> bool:
        """A script that acts outside its functions does its work there, and may just have a helper to spare."""
        return all(statement.type in DECLARATIONS for statement in self._statements) and all(
            self._owner(node) != SCRIPT for node in self._tree.named("await") if node.type == "await"
        )


def _reached_from(start: str, mentions: dict[str, set[str]]) -> set[str]:
    reached: set[str] = set()
    waiting = [start]
    while waiting:
        new = mentions.get(waiting.pop(), set()) - reached
        reached |= new
        waiting += new
    return reached


def _takes_nothing(function: Node) -> bool:
    parameters = function.child_by_field_name("parameters")
    return parameters is not None and all(
        parameter.type == "optional_parameter" or parameter.child_by_field_name("value")
        for parameter in parts(parameters)
    )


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
