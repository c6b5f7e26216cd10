"""A script's syntax tree, and the questions that are asked of it."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeVar, cast

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from stubs.checking.problems import Problem, Refused

MAX_DEPTH = 1000
PARSE_CPU_S = 3.0
CHUNK_BYTES = 2048

LANGUAGE = Language(tree_sitter_typescript.language_typescript())
WORD = re.compile(rb"[\w$\x80-\xff]+")

FUNCTION_DECLARATIONS = {"function_declaration", "generator_function_declaration"}
FUNCTION_EXPRESSIONS = {"arrow_function", "function_expression", "generator_function"}
FUNCTIONS = FUNCTION_DECLARATIONS | FUNCTION_EXPRESSIONS | {"method_definition", "program"}
BLOCKS = FUNCTIONS | {"statement_block", "for_statement", "for_in_statement", "switch_body"}
VARIABLES = {"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"}
PATTERNS = {"array_pattern", "object_pattern", "rest_pattern", "pair_pattern"}
WITH_DEFAULT = {"assignment_pattern", "object_assignment_pattern"}
TRANSPARENT = {"parenthesized_expression", "non_null_expression", "satisfies_expression"}
QUOTABLE = FUNCTION_DECLARATIONS | FUNCTION_EXPRESSIONS | {"class", "class_declaration"}
TEXT_CONVERTERS = ("String", "Function.prototype.toString.call")

# One pass in C finds what JavaScript lacks. Patterns with children would take much longer to compile.
NOTABLE = """
[(type_annotation) (type_arguments) (type_parameters) (as_expression) (satisfies_expression) (non_null_expression)
 (type_alias_declaration) (interface_declaration) (enum_declaration) (internal_module) (module) (implements_clause)
 (accessibility_modifier) (override_modifier) (function_signature) (method_signature)
 (asserts_annotation) (type_predicate_annotation) (decorator) "abstract" "accessor" "declare" "readonly" "using"] @typed
["?" "!"] @mark
[(ambient_declaration) (html_comment)] @inert
"import" @import
"""

T = TypeVar("T")


class _PerThread(threading.local):
    """A parser that is used again keeps its buffers, which matters for a short script."""

    def __init__(self) -> None:
        self.parser = Parser(LANGUAGE)


_this_thread = _PerThread()


@cache
def notable_query() -> Query:
    return Query(LANGUAGE, NOTABLE)


class Tree:
    """A parsed script. Bad syntax gives error nodes; too much depth or parsing time raises `Refused`."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.root = parse(text)
        _limit_depth(self.root)
        self.notable = QueryCursor(notable_query()).captures(self.root)
        self.words: dict[bytes, list[int]] = {}
        """Where each word stands. It only proposes places to look: the tree says which of them are code."""
        for match in WORD.finditer(text):
            self.words.setdefault(match[0], []).append(match.start())
        self._answers: dict[tuple[object, str], object] = {}

    def at(self, start: int, end: int | None = None) -> Node:
        """The smallest node that covers these bytes."""
        return self.root.descendant_for_byte_range(start, end or start + 1) or self.root

    def text_of(self, node: Node | None) -> str:
        return self.text[node.start_byte : node.end_byte].decode(errors="replace") if node else ""

    def named(self, name: str) -> list[Node]:
        """Every variable, property and string that is spelt `name`."""
        return self.once(_named, name)

    def uses(self, name: str) -> dict[Node | None, list[Node]]:
        """The variables of this name, by the block or function that declares them. None if the script does not."""
        return self.once(_uses, name)

    def once(self, question: Callable[["Tree", str], T], name: str) -> T:
        """Remembers an answer about a name, which may stand in the script thousands of times."""
        if (question, name) not in self._answers:
            self._answers[question, name] = question(self, name)
        return cast(T, self._answers[question, name])


def _named(tree: Tree, name: str) -> list[Node]:
    word = name.encode()
    nodes = (tree.at(start, start + len(word)) for start in tree.words.get(word, ()))
    return [node for node in nodes if node.end_byte - node.start_byte == len(word)]


def _uses(tree: Tree, name: str) -> dict[Node | None, list[Node]]:
    scopes = set(filter(None, map(declaring_scope, tree.named(name))))
    uses: dict[Node | None, list[Node]] = {}
    for node in tree.named(name):
        if node.type in VARIABLES:
            scope = next((above for above in ancestors(node) if above in scopes), None) if scopes else None
            uses.setdefault(scope, []).append(node)
    return uses


def parent(node: Node) -> Node:
    """The root is its own parent."""
    return node.parent or node


def ancestors(node: Node) -> Iterator[Node]:
    above = node.parent
    while above:
        yield above
        above = above.parent


def parts(node: Node) -> list[Node]:
    return [child for child in node.named_children if not child.is_extra or child.is_error]


def has_role(node: Node, role: str) -> bool:
    """Whether the node is its parent's `left`, `condition`, and so on."""
    return parent(node).child_by_field_name(role) == node


def outermost(node: Node) -> Node:
    """The node with whatever surrounds it and leaves its value alone."""
    while parent(node).type in TRANSPARENT:
        node = parent(node)
    return node


def innermost(node: Node) -> Node:
    while node.type in TRANSPARENT and (inside := parts(node)):
        node = inside[0]
    return node


def operator_of(node: Node) -> str:
    operator = node.child_by_field_name("operator")
    return operator.type if operator else ""


def whole_pattern(node: Node) -> Node:
    """The destructuring pattern that gives this node a value, or the node itself."""
    while parent(node).type in PATTERNS or (parent(node).type in WITH_DEFAULT and has_role(node, "left")):
        node = parent(node)
    return node


def declaring_scope(name: Node) -> Node | None:
    """Where a name is in force, if this is its declaration."""
    if name.type not in VARIABLES and name.type != "type_identifier":
        return None
    node = whole_pattern(name)
    owner = parent(node)
    if owner.type in ("required_parameter", "optional_parameter"):
        return parent(parent(owner)) if has_role(node, "pattern") else None
    if has_role(node, "parameter"):
        return owner
    if owner.type == "for_in_statement":
        return owner if has_role(node, "left") and owner.child_by_field_name("kind") else None
    if not has_role(node, "name") or "ambient_declaration" in (parent(owner).type, parent(parent(owner)).type):
        return None
    if owner.type in FUNCTION_EXPRESSIONS or owner.type == "class":
        return owner
    if owner.type in FUNCTION_DECLARATIONS or parent(owner).type == "variable_declaration":
        return next((above for above in ancestors(owner) if above.type in FUNCTIONS), None)
    if owner.type in ("variable_declarator", "class_declaration", "abstract_class_declaration", "enum_declaration"):
        return next((above for above in ancestors(owner) if above.type in BLOCKS), None)
    return None


def parse(text: bytes) -> Node:
    if len(text) <= CHUNK_BYTES:
        return _this_thread.parser.parse(text).root_node
    deadline = time.thread_time() + PARSE_CPU_S

    # Reading in pieces lets other threads run, and lets a parse that has gone astray be ended.
    def read(offset: int, _: object) -> bytes:
        return text[offset : offset + CHUNK_BYTES] if time.thread_time() < deadline else b""

    root = Parser(LANGUAGE).parse(read).root_node
    if time.thread_time() >= deadline:
        raise Refused([Problem(None, "The script takes too long to parse.", "Look for bad syntax, or split it up.")])
    return root


def _limit_depth(root: Node) -> None:
    level = [root]
    for room in range(MAX_DEPTH, 0, -1):
        level = [child for node in level if node.descendant_count > room for child in node.children]
        if not level:
            return
    message = f"The script is nested more than {MAX_DEPTH} levels deep."
    raise Refused([Problem(None, message, "Split long expressions into statements.")])


def is_quoted(tree: Tree, node: Node) -> bool:
    """Whether the node is in a function that the script only turns into text, to be run elsewhere, as in a browser."""
    return any(_is_only_text(tree, above) for above in ancestors(node) if above.type in QUOTABLE)


def _is_only_text(tree: Tree, function: Node) -> bool:
    holder = function if function.type.endswith("_declaration") else parent(outermost(function))
    if holder != function and holder.type != "variable_declarator":
        return _becomes_text(tree, function)
    name = holder.child_by_field_name("name")
    return (
        name is not None
        and name.type != "array_pattern"
        and holder in tree.once(_declared_for_text, tree.text_of(name))
    )


def _declared_for_text(tree: Tree, name: str) -> set[Node]:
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
        tag = parent(parent(above)).child_by_field_name("function") if has_role(parent(above), "arguments") else None
        return tag is None or tree.text_of(tag) == "String.raw"
    if above.type == "arguments":
        return tree.text_of(parent(above).child_by_field_name("function")) in TEXT_CONVERTERS
    is_asked = has_role(value, "object") and tree.text_of(above.child_by_field_name("property")) == "toString"
    return is_asked or (above.type == "binary_expression" and operator_of(above) == "+")
