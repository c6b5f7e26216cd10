"""Tells the sandbox how a script uses its values, so that it can judge a result against the use that is made of it.

The sandbox notices for itself when a field is not there, and looks the place up in a table that follows the script as a
comment. It cannot notice that a text is counted or looped over, so those operands are passed through `$seen`.
Likewise `$number` sees what is made a number, and `$found` or `$parted` whether a pattern matched what `$in` saw.
The sandbox's runtime/watch/uses.js is the other side.
"""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

import msgspec
from tree_sitter import Node

from stubs.checking.script.tree import TRANSPARENT, ancestors, has_role, operator_of, parent
from stubs.checking.script.watching_patterns import (
    assumes_layout,
    captures,
    clues_of_landmark,
    clues_of_prefix,
    clues_of_regex,
    is_only_layout,
)

TABLE = b"\n//$uses "
COMPUTED = "[]"
AROUND = TRANSPARENT | {"await_expression"}
EQUALITY = {"===", "!==", "==", "!="}
ABSENT = {b"undefined", b"null"}
OPERANDS = {"identifier", "member_expression", "subscript_expression", "parenthesized_expression", "await_expression"}
PREDICATES = {b"filter", b"find", b"findIndex", b"findLast", b"some", b"every"}
LISTINGS = {b"Object.keys": "keys", b"Object.values": "keys", b"Object.entries": "keys", b"Array.from": "loop"}
NUMBER_TESTS = {b"Number.isInteger", b"Number.isFinite", b"Number.isSafeInteger"}
CONVERSIONS = {b"Number", b"parseFloat", b"parseInt", b"Number.parseFloat", b"Number.parseInt"}
NO_VALUE = {"spread_element", "comment", "super"}
LOCATING = {"indexOf", "lastIndexOf", "search", "findIndex"}
MATCHING = LOCATING | {"match", "matchAll", "exec", "test", "startsWith", "split"}
MATCH_WATCHERS = {"matchAll": b"foundAll", "split": b"parted"}
ORDER = {"<", "<=", ">", ">="}
LOOPS = {"for_in_statement", "for_statement", "while_statement"}
TEXT_METHODS = {"split", "trim", "match", "matchAll", "replace", "replaceAll", "startsWith", "endsWith", "substring"}
TEXT_METHODS |= {"toLowerCase", "toUpperCase", "charAt", "charCodeAt", "codePointAt", "search", "trimEnd", "trimStart"}
FAILURE = re.compile(r"err|warn|fail", re.I)
LONE_NAME = re.compile(rb"(?:[\w$]|\??\.(?=[\w$])|(?:\?\.)?\[[^\[\]]+\])++")
PROBED_FOR = re.compile(rb"undefined|null|false|['\"](?:error|fail)\w*['\"]")
TEXT_NAME = re.compile(rb"s|str|\w*(?:text|content|source|src|input|line|csv)", re.I)
LITERAL_TYPES = {"string": "string", "number": "number", "true": "boolean", "false": "boolean"}
TAKES_WHAT_FOLLOWS = re.compile(rb"\s*(?:\[[1-9]|\.pop\(|\.at\(|\.slice\(1)")
PARTS_COLUMNS = re.compile(r"(?:\\[ts|]|[ ,;:=|*+\[\]]){1,20}")
EMPTY_DEFAULTS = {b"0": "number", b"[]": "list"}
MOST_GUESSES = 8
MISSING_VALUE = re.compile(rb"undefined|NaN")


def watched(javascript: bytes, root: Node, optional: Collection[str]) -> str:
    """No line moves. `optional` names the fields that the script's results are declared to lack at times."""
    return _Uses(javascript, root).written(optional)


class _Expectation(NamedTuple):
    """What a pattern expects of a text."""

    clues: list[str]
    any_case: bool
    kind: Literal["cut", "landmark", "layout", "search"]
    """The text is cut at the words, or parted by them; any text of the format fits; or it may rightly find nothing."""


class _Uses:
    """One pass over the JavaScript that will run."""

    def __init__(self, text: bytes, root: Node) -> None:
        self._text = text
        self._reads: list[tuple[str, Node, Node]] = []
        self._operands: list[tuple[Node, str]] = []
        self._copies: set[Node] = set()
        """Object literals such as `{...row, total}`, which are watched like the row."""
        self._conversions: list[tuple[Node, str]] = []
        self._matchings: list[tuple[Node, str, Node, Node]] = []
        """Each call of one of MATCHING, with the method, the pattern and the text."""
        self._regexes: dict[bytes, Node] = {}
        """By the name of the variable that holds it."""
        self._literals: list[str] = []
        self._comparisons: list[tuple[str, str, int, int, str]] = []
        """Each field that is strictly compared with a literal, with the literal's type and spelling."""
        self._joins: list[tuple[str, str, int, int, bool]] = []
        """Each two fields that are strictly compared, and whether that is for their order."""
        self._tested: set[bytes] = set()
        """What the script asks about before it relies on it."""
        self._compared: set[bytes] = set()
        """What is compared with something."""
        self._texts: set[bytes] = set()
        """What it treats as text somewhere."""
        nodes = [] if root.has_error else [root]
        for node in nodes:
            nodes += node.named_children
            if visit := _VISITS.get(node.type):
                visit(self, node)

    def written(self, optional: Collection[str]) -> str:
        reads = [self._row_for(name, node, at) for name, node, at in self._reads]
        places: list[tuple[object, ...]] = []
        edits: list[tuple[int, int, int, bytes]] = []

        def enclose(node: Node, watcher: bytes) -> None:
            # At one byte, brackets close before others open, and the wider node opens first.
            edits.append((node.start_byte, len(self._text) + 1 - node.end_byte, len(places), b' "".$%s(' % watcher))
            edits.append((node.end_byte, -node.start_byte, -len(places), b",/*$*/%d)" % len(places)))

        def wrap(node: Node, watcher: bytes, *place: object) -> None:
            enclose(node, watcher)
            places.append(place)

        for node, use in self._operands:
            if self._is_worth_watching(node, use):
                wrap(node, b"seen", use, self._ending(node), *_position(node))
        for node in self._copies:
            wrap(node, b"copy")
        for node, function in self._conversions:
            wrap(node, b"number", function, "", *_position(node))
        for call, method, given, text in self._matchings:
            pattern = self._regexes.get(self._of(given), given)
            if expectation := self._landmark(call, method, pattern) or self._layout(call, method, pattern):
                enclose(text, b"in")
                watcher = MATCH_WATCHERS.get(method, b"found")
                wrap(call, watcher, method, self._ending(pattern), *_position(given), *expectation)
        pieces, done = [], 0
        for at, *_, inserted in sorted(edits):
            pieces += [self._text[done:at], inserted]
            done = at
        declared = list({name for name, *_ in self._reads if name in optional})
        table = msgspec.json.encode((reads, places, declared, self._literals, self._comparisons, self._joins))
        # To JavaScript these two end a line, and so a comment.
        table = table.replace("\u2028".encode(), rb"\u2028").replace("\u2029".encode(), rb"\u2029")
        return b"".join([*pieces, self._text[done:], TABLE, table]).decode()

    def _of(self, node: Node | None) -> bytes:
        return self._text[node.start_byte : node.end_byte] if node else b""

    def _ending(self, node: Node) -> str:
        return self._of(node)[-60:].decode(errors="ignore")

    def _member(self, node: Node) -> None:
        holder, name = node.child_by_field_name("object"), node.child_by_field_name("property")
        # `Files.read(...)` and `Math.max(...)` are no results, and are most of the reads of a short script.
        if holder and name and not (self._of(holder).istitle() and self._text.startswith(b"(", node.end_byte)):
            self._read(self._of(name).decode(), node, holder, name)

    def _subscript(self, node: Node) -> None:
        holder, index = node.child_by_field_name("object"), node.child_by_field_name("index")
        if holder and index:
            self._read(self._key(index) if index.type in ("string", "number") else COMPUTED, node, holder, index)

    def _read(self, name: str, node: Node, holder: Node, at: Node) -> None:
        self._reads.append((name, node, at))
        if name in TEXT_METHODS:
            self._texts.add(self._of(holder))
        elif name == "length" and not (TEXT_NAME.fullmatch(self._of(holder)) and _is_a_bound(node)):
            self._operands.append((holder, "count"))
        elif name == "0" and not self._text.endswith(b"new ", 0, node.start_byte):
            self._operands.append((holder, "first"))
        if name in MATCHING and (arguments := parent(node).child_by_field_name("arguments")):
            given = arguments.named_child(0)
            pattern, text = (holder, given) if name in ("exec", "test") else (given, holder)
            # A split that is limited to one piece gives one whether or not it matched.
            is_plain = arguments.named_child_count == 1 or (name == "split" and not self._of(arguments).endswith(b"1)"))
            if pattern and text and text.type not in NO_VALUE and is_plain and b"?." not in self._of(node):
                self._matchings.append((parent(node), name, pattern, text))

    def _regex(self, regex: Node) -> None:
        if parent(regex).type == "variable_declarator":
            self._regexes[self._of(parent(regex).child_by_field_name("name"))] = regex

    def _landmark(self, call: Node, method: str, pattern: Node) -> _Expectation | None:
        """The words by which the script cuts a text or counts its records, taking for granted that they are there."""
        source = self._of(pattern.child_by_field_name("pattern")).decode()
        if method in LOCATING:
            variable = parent(call).child_by_field_name("name")
            if self._of(variable or call) in self._compared or operator_of(parent(call)) == "~":
                return None
        elif method != "split":
            is_global = method.startswith("match") and b"g" in self._of(pattern.child_by_field_name("flags"))
            if not (is_global and source.startswith("^")) or captures(source):
                return None
        if pattern.type == "string":
            source = re.sub(r"[^\w\\]", r"\\\g<0>", self._key(pattern))
        if method in LOCATING:
            is_cut = parent(call).type not in ("return_statement", "pair", "array", "arrow_function")
        else:
            is_cut = method == "split" and bool(TAKES_WHAT_FOLLOWS.match(self._text, call.end_byte))
        if method == "findIndex":
            return _Expectation([], True, "cut") if is_cut else None
        clues = clues_of_landmark(source, is_cut=is_cut)
        return _Expectation(clues, True, "cut" if is_cut else "landmark") if clues else None

    def _layout(self, call: Node, method: str, pattern: Node) -> _Expectation | None:
        """What a pattern assumes, if it takes something out of a text or sifts its lines by how they begin."""
        source = self._of(pattern.child_by_field_name("pattern")).decode()
        if method == "split" and PARTS_COLUMNS.fullmatch(self._key(pattern) if pattern.type == "string" else source):
            return _Expectation([], False, "layout") if _may_repeat(call) else None
        if method == "split" or method in LOCATING:
            return None
        extracts = captures(source) and method != "test"
        # A test that is made once, or negated, is a guard, and it is usual for that not to match.
        if not extracts and (operator_of(parent(call)) == "!" or not _may_repeat(call)):
            return None
        if method == "startsWith" and pattern.type == "string":
            return _Expectation(clues_of_prefix(self._key(pattern)), False, "search")
        if not source or not assumes_layout(source):
            return None
        return _Expectation(clues_of_regex(source), extracts, "layout" if is_only_layout(source) else "search")

    def _key(self, key: Node) -> str:
        return self._of(key).decode().strip("\"'")

    def _object_pattern(self, pattern: Node) -> None:
        for part in pattern.named_children:
            key = part.child_by_field_name("key") or part.child_by_field_name("left") or part
            if key.type != "rest_pattern":
                self._reads.append((COMPUTED if key.type == "computed_property_name" else self._key(key), part, key))

    def _array_pattern(self, pattern: Node) -> None:
        if value := parent(pattern).child_by_field_name("value"):
            self._operands.append((value, "loop"))

    def _loop(self, loop: Node) -> None:
        if source := loop.child_by_field_name("right"):
            variable = self._of(loop.child_by_field_name("left"))
            if variable not in (b"c", b"ch", b"char", b"character", b"letter"):
                self._operands.append((source, "items" if operator_of(loop) == "of" else "keys"))

    def _spread(self, spread: Node) -> None:
        operand, literal = spread.named_children[-1], parent(spread)
        self._operands.append((operand, "keys" if literal.type == "object" else "loop"))
        if literal.type == "object" and operand.type == "identifier":
            self._copies.add(literal)

    def _arguments(self, arguments: Node) -> None:
        given = arguments.named_children
        callee = arguments.prev_named_sibling
        if given and callee and callee.end_byte - callee.start_byte <= 20:
            name = self._of(callee)
            if use := LISTINGS.get(name) or (name == b"Set" and "loop") or (name in NUMBER_TESTS and "number"):
                self._operands.append((given[0], use))
            elif name in CONVERSIONS and given[0].type not in NO_VALUE and not _has_another_reading(parent(arguments)):
                self._conversions.append((given[0], name.decode()))
            elif name == b"JSON.parse":
                self._texts.add(self._of(given[0]))
            elif name == b"Array.isArray":
                self._tested.add(self._of(given[0]))
                self._operands.append((given[0], "kind"))

    def _unary(self, node: Node) -> None:
        operator, operand = operator_of(node), node.named_children[-1]
        if operator in ("!", "typeof"):
            self._tested.add(self._of(operand))
        if operator == "typeof":
            self._texts.add(self._of(operand))
            above = parent(node)
            is_switched = parent(above).type == "switch_statement"
            if b"number" in self._of(parent(above) if is_switched else above):
                self._operands.append((operand, "number"))

    def _binary(self, node: Node) -> None:
        operator, (left, *_, right) = operator_of(node), node.named_children
        if operator in ("===", "!==") and right.type in LITERAL_TYPES and left.type == "member_expression":
            field = left.named_children[-1]
            name = self._of(field).decode()
            if name != "length" and not FAILURE.search(name):
                self._comparisons.append((name, LITERAL_TYPES[right.type], *_position(field), self._key(right)[:100]))
        if operator in {"===", "!==", *ORDER} and left.type == right.type == "member_expression":
            one, other = (self._of(side.named_children[-1]).decode() for side in (left, right))
            self._joins.append((one, other, *_position(left), operator in ORDER))
        if operator in EQUALITY or operator in ORDER:
            self._compared.add(self._of(right if self._of(left) in (b"0", b"-1") else left))
        if operator in ("&&", "||", "??") or (operator in EQUALITY and self._of(right) in ABSENT):
            self._tested.add(self._of(left))
            if operator == "&&":
                self._tested.add(self._of(right))

    def _condition(self, node: Node) -> None:
        self._tested.add(self._of(node.child_by_field_name("condition")).strip(b"();"))

    def _optional_chain(self, mark: Node) -> None:
        self._tested.add(self._of(mark.prev_named_sibling))

    def _literal(self, fragment: Node) -> None:
        text = self._of(fragment)
        if MISSING_VALUE.search(text) and operator_of(parent(parent(fragment))) not in EQUALITY:
            self._literals.append(text.decode())

    def _is_worth_watching(self, operand: Node, use: str) -> bool:
        text = self._of(operand)
        if use == "number":
            # A name that stands nowhere else may be undeclared, and then only `typeof` can bear it.
            return b"bigint" not in self._text and (operand.type != "identifier" or self._text.count(text) > 1)
        if operand.type not in OPERANDS or text in self._texts:
            return False
        if use in ("loop", "items", "keys", "kind"):
            return True
        # Brackets would cut an optional chain short.
        return b"?." not in text

    def _row_for(self, name: str, node: Node, at: Node) -> tuple[object, ...]:
        """A probe also has the names tried with it, the kind of its empty default, and whether it may repeat."""
        row = (name, use := self._use_of(node, name), *_position(at))
        if use not in ("test", "default") or node.type != "member_expression" or FAILURE.search(name):
            return row
        tries = _whole_chain(node)
        for _ in range(MOST_GUESSES):
            above = parent(tries)
            if above.type in AROUND or operator_of(above) in EQUALITY or operator_of(above) in ("??", "||"):
                tries = above
        text = self._of(tries)[:1000]
        fallback = text.rstrip(b") ").rpartition(b"??" if b"??" in text else b"||")[2].strip()
        names = [tried.decode() for tried in re.findall(rb"[.\"']([\w$]+)", text)]
        holder = re.findall(r"[\w$]+", self._of(node.child_by_field_name("object"))[-200:].decode(errors="ignore"))
        is_last_guess = operator_of(parent(node)) == "??" and node.end_byte == tries.end_byte and use == "default"
        default = "none" if is_last_guess else EMPTY_DEFAULTS.get(fallback)
        return *row, [tried for tried in names if tried not in holder], default, _may_repeat(node)

    def _use_of(self, node: Node, name: str) -> str:
        """`call`, `value` or `compare` if the script relies on the field. Otherwise `test`, `default` or `try`."""
        if node.type not in ("member_expression", "subscript_expression"):
            target = node.child_by_field_name("value") or node
            return "default" if target.type.endswith("assignment_pattern") else self._use_of_variable(target)
        read, above = node, parent(node)
        while above.type in AROUND:
            node, above = above, parent(above)
        if self._text.startswith(b"?.", node.end_byte):
            return self._use_in_fallback(read, _whole_chain(node))
        kind, operator = above.type, operator_of(above)
        if kind == "call_expression":
            return "call"
        if kind == "variable_declarator" or (kind == "assignment_expression" and has_role(node, "right")):
            return self._use_of_variable(above.named_children[0])
        if kind == "augmented_assignment_expression" and operator in ("??=", "||=", "&&="):
            return "try"
        if operator in ("??", "||") and not _is_predicate(above, self._text):
            return self._use_in_fallback(read, node)
        if _is_predicate(node, self._text):
            return "test" if FAILURE.search(name) else "compare"
        if operator in EQUALITY:
            return "test" if any(PROBED_FOR.fullmatch(self._of(side)) for side in above.named_children) else "compare"
        if operator == "&&" or self._of(read) in self._tested or has_role(node, "condition"):
            return "try" if self._falls_back(read, above) and kind == "ternary_expression" else "test"
        if kind == "spread_element" and parent(above).type == "object":
            return "test"
        if kind == "arguments" and self._of(above.prev_named_sibling).startswith((b"console.", b"Boolean")):
            return "test"
        if kind == "pair" and name == "error":
            return "test"
        return "compare" if operator in ORDER or kind == "switch_statement" else "value"

    def _use_of_variable(self, variable: Node) -> str:
        return "test" if self._of(variable) in self._tested else "value"

    def _use_in_fallback(self, read: Node, node: Node) -> str:
        """`r.items ?? r` can do with any result, where `r.items ?? []` takes a wrong one for an empty one."""
        while parent(node).type in AROUND or operator_of(parent(node)) in ("??", "||"):
            node = parent(node)
        if self._falls_back(read, node):
            return "try"
        return "test" if has_role(node, "condition") else "default"

    def _falls_back(self, read: Node, around: Node) -> bool:
        """Whether the expression also names the field's holder by itself."""
        holder = self._of(read.child_by_field_name("object"))
        return holder in LONE_NAME.findall(self._text, around.start_byte, around.end_byte)


def _whole_chain(node: Node) -> Node:
    while has_role(node, "object") or has_role(node, "function"):
        node = parent(node)
    return node


def _position(node: Node) -> tuple[int, int]:
    row, column = node.start_point
    return row + 1, column + 1


def _has_another_reading(conversion: Node) -> bool:
    """`Number(cell) || cell` keeps what is no number, where `Number(cell) || 0` loses it."""
    above = parent(conversion)
    return operator_of(above) == "||" and above.named_children[-1].type not in ("number", "null")


def _may_repeat(node: Node) -> bool:
    """Whether it stands in a loop or a callback."""
    return any(
        above.type in LOOPS or (above.type == "arrow_function" and parent(above).type == "arguments")
        for above in ancestors(node)
    )


def _is_a_bound(length: Node) -> bool:
    """`i < text.length` runs for every character, which is too often to watch it."""
    return operator_of(parent(length)) in ("<", "<=") and has_role(length, "right")


def _is_predicate(node: Node, text: bytes) -> bool:
    """Whether this decides which rows a `filter` or the like picks, so that a wrong name picks all or none."""
    above = parent(node)
    while above.type in AROUND or operator_of(above) in ("!", "&&"):
        above = parent(above)
    if above.type != "arrow_function" or not (callee := parent(above).prev_named_sibling):
        return False
    method = callee.child_by_field_name("property")
    return method is not None and text[method.start_byte : method.end_byte] in PREDICATES


_VISITS = {
    "member_expression": _Uses._member,
    "subscript_expression": _Uses._subscript,
    "object_pattern": _Uses._object_pattern,
    "array_pattern": _Uses._array_pattern,
    "for_in_statement": _Uses._loop,
    "spread_element": _Uses._spread,
    "arguments": _Uses._arguments,
    "unary_expression": _Uses._unary,
    "binary_expression": _Uses._binary,
    "optional_chain": _Uses._optional_chain,
    "regex": _Uses._regex,
    "string_fragment": _Uses._literal,
    **dict.fromkeys(
        ("if_statement", "while_statement", "do_statement", "for_statement", "ternary_expression"), _Uses._condition
    ),
}
