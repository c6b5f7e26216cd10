"""A tool argument written wrongly in place.

The compiler faults `{ mode: someString }` just as it does `{ mode: "nope" }`, and the first can work. So a call that
it objects to is compiled again with everything but its literals blanked out. What it objects to then is certain.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence

from tree_sitter import Node

from hosting.text import cut, near_miss, nearest_identifier, plain
from stubs.checking.api import Api, WrittenCall
from stubs.checking.compiler import Compiler, Diagnostic
from stubs.checking.rules.findings import Fault, Finding, byte_offsets
from stubs.checking.script.tree import Tree, has_role, innermost, operator_of, parent, parts

UNKNOWN_KEY = {2353, 2561}
MISSING_KEY = {2739, 2740, 2741}
ARGUMENT_COUNT = 2554
MISMATCH = UNKNOWN_KEY | MISSING_KEY | {ARGUMENT_COUNT, 2322, 2345, 2559, 2769, 2820}
LITERALS = {"string", "number", "true", "false", "null"}
MAX_DEPTH = 40
MAX_EXPLAINED = 20
MAX_KEYS_COMPARED = 100
TYPE_CHARS = 200
DETAILS = "get_function_details gives its arguments."
MISSING = re.compile(r"^Property '(.*?)' is missing|properties from type '.*': (.*?)\.?$")
LONG_DIGITS = re.compile(r"""["'`]?(-?\d{16,40})["'`n]?""")
WRONG_TYPE = re.compile(
    r"^(?:Type|Argument of type) '(.*)' is not assignable to (?:parameter of )?type '(.*?)'\.(?: Did|$)"
)


def doubted_calls(calls: Sequence[WrittenCall], findings: Sequence[Finding]) -> list[WrittenCall]:
    offsets = sorted(finding.offset for finding in findings if finding.code in MISMATCH)
    return [
        call for call in calls if bisect_left(offsets, call.node.start_byte) < bisect_left(offsets, call.node.end_byte)
    ]


def doubted_keys(tree: Tree, calls: Sequence[WrittenCall], api: Api) -> dict[Node, WrittenCall]:
    """Nested keys that are much like some declared one. Nested objects take any key, so the compiler lets these by."""
    doubted: dict[Node, WrittenCall] = {}
    seen: set[tuple[str, str]] = set()
    for call in calls:
        for key in _nested_keys(call.argument, tree, 0) if call.argument else ():
            name = _name_of(key, tree)
            if len(seen) == MAX_KEYS_COMPARED:
                return doubted
            if (call.name, name) not in seen:
                seen.add((call.name, name))
                spellings = api.keys.get(plain(name))
                if spellings != {name} and (spellings or near_miss(name, api.keys)):
                    doubted[key] = call
    return doubted


class LiteralArguments:
    """A script of the given calls alone, in which whatever is computed has the type `any`."""

    def __init__(self, tree: Tree, calls: Sequence[WrittenCall]) -> None:
        self._tree = tree
        self._text = bytearray(b"($: any) => {\n")
        self._origins: list[tuple[int, Node, WrittenCall]] = []
        self._incomplete: set[WrittenCall] = set()
        for call in calls:
            self._write(f"{call.name}(", call.node, call)
            if call.argument:
                self._write_value(call.argument, call, 0)
            else:
                self._text += b"{}"
            self._text += b");\n"
        self._text += b"}"

    async def faults(self, compiler: Compiler, keys: Collection[Node]) -> list[Fault]:
        text = bytes(self._text)
        report = await compiler.compile(text.decode())
        # The count can only be wrong for a function that takes nothing, which may be given `{}`.
        diagnostics = [d for d in report.semantic if d.code in MISMATCH and d.code != ARGUMENT_COUNT][:MAX_EXPLAINED]
        offsets = byte_offsets(text, (diagnostic.pos for diagnostic in diagnostics))
        # A shorthand key is there twice, the second time as its value.
        doubted = list({node: (at, call) for at, node, call in self._origins[::-1] if node in keys}.items())
        positions = [len(text[:at].decode().encode("utf-16-le")) // 2 for _, (at, _) in doubted]
        choices = await compiler.choices([at + 1 for at in (*positions, *(d.pos for d in diagnostics))])
        offers = ([choice.name for choice in offered] for offered in choices)
        faults, explained = [], set()
        for (node, (_, call)), offered in zip(doubted, offers, strict=False):
            name = _name_of(node, self._tree)
            if name not in offered and (meant := near_miss(name, offered)):
                explained.add(f"{call.name} needs '{meant}'.")
                faults.append(self._unknown_key(node, call, offered))
        for diagnostic, offered in zip(diagnostics, offers, strict=True):
            index = bisect_right(self._origins, offsets[diagnostic.pos], key=lambda origin: origin[0]) - 1
            _, node, call = self._origins[index]
            cause = diagnostic.chain()[-1]
            if call.argument and innermost(call.argument).type != "object":
                wanted = WRONG_TYPE.search(cause.text)
                fix = (
                    f"Pass {cut(_without_bigint(wanted[2]), TYPE_CHARS)}."
                    if wanted and wanted[2].startswith("{")
                    else DETAILS
                )
                faults.append(Fault(node.start_byte, f"{call.name} takes one object of named arguments.", fix))
            elif "copyWithin" in offered or "': length, pop," in cause.text:
                faults.append(Fault(node.start_byte, f"{call.name} takes an array here, not an object.", DETAILS))
            elif cause.code in UNKNOWN_KEY:
                faults.append(self._unknown_key(node, call, offered))
            elif call not in self._incomplete or all(link.code not in MISSING_KEY for link in diagnostic.chain()):
                faults.append(self._mismatch(cause, node, call))
        return [fault for fault in faults if fault.message not in explained]

    def _unknown_key(self, key: Node, call: WrittenCall, unused_keys: list[str]) -> Fault:
        name = _name_of(key, self._tree)
        fix = f"It also takes: {', '.join(unused_keys)}." if unused_keys else DETAILS
        if meant := nearest_identifier(name, unused_keys):
            fix = f"Did you mean '{meant}'?"
        return Fault(key.start_byte, f"{call.name} has no argument '{name}'.", fix)

    def _mismatch(self, cause: Diagnostic, node: Node, call: WrittenCall) -> Fault:
        is_key = has_role(node, "key") or node.type == "shorthand_property_identifier"
        key = f"'{_name_of(node, self._tree)}'" if is_key else ""
        if cause.code in MISSING_KEY and (missing := MISSING.search(cause.text)):
            names = (missing[1] or missing[2]).replace(", ", "', '")
            return Fault(node.start_byte, f"{call.name} needs '{names}'{key and ' in '}{key}.", DETAILS)
        if wrong := WRONG_TYPE.search(cause.text):
            meant = (
                nearest_identifier(wrong[1].strip('"'), re.findall(r'"([^"]*)"', wrong[2]))
                if wrong[1][0] == '"'
                else None
            )
            wanted = cut(_without_bigint(wrong[2]), TYPE_CHARS)
            message = f"{call.name}: {key or 'this value'} must be {wanted}, not {wrong[1]}."
            written = self._tree.text_of(parent(node).child_by_field_name("value") if is_key else node)
            if digits := LONG_DIGITS.fullmatch(written):
                if written[-1] in "\"'`" and "number" in wanted:
                    return Fault(node.start_byte, message, f"Write {digits[1]} without quotes: its digits are kept.")
                if "string" in wanted:
                    return Fault(node.start_byte, message, f'Write "{digits[1]}".')
            return Fault(node.start_byte, message, f'Did you mean "{meant}"?' if meant else "")
        return Fault(node.start_byte, f"{call.name}: {cause.text}", DETAILS)

    def _write(self, text: str, node: Node, call: WrittenCall) -> None:
        self._origins.append((len(self._text), node, call))
        self._text += text.encode()

    def _write_value(self, value: Node, call: WrittenCall, depth: int) -> None:
        node = innermost(value)
        if node.has_error or depth > MAX_DEPTH:
            self._write("$", node, call)
        elif node.type in ("object", "array"):
            opening, closing = "{}" if node.type == "object" else "[]"
            self._write(opening, node, call)
            for part in parts(node):
                if node.type == "array":
                    self._write_value(part, call, depth + 1)
                elif key := _key_of(part):
                    self._write(f"{self._tree.text_of(key)}: ", key, call)
                    self._write_value(part.child_by_field_name("value") or part, call, depth + 1)
                else:
                    self._incomplete.add(call)  # A spread or a computed key may supply whatever is missing.
                    continue
                self._text += b", "
            self._text += closing.encode()
        elif depth and (item := _mapped_object(node, self._tree)):
            self._write("[", node, call)
            self._write_value(item, call, depth + 1)
            self._text += b"]"
        elif _is_literal(node):
            self._write(self._tree.text_of(node), node, call)
        else:
            self._write("...$" if node.type == "spread_element" and depth else "$", node, call)


def _without_bigint(type_: str) -> str:
    """As `get_function_details` shows it."""
    return type_.replace("(number | bigint)", "number").replace("number | bigint", "number")


def _key_of(member: Node) -> Node | None:
    """The key of an object's member, if it is written out."""
    if member.type == "shorthand_property_identifier":
        return member
    key = member.child_by_field_name("key")
    return key if key and key.type != "computed_property_name" else None


def _name_of(key: Node, tree: Tree) -> str:
    return tree.text_of(key).strip("\"'")


def _mapped_object(node: Node, tree: Tree) -> Node | None:
    """The object in `rows.map(row => ({...}))`, which stands for each item of the array."""
    callee, arguments = node.child_by_field_name("function"), node.child_by_field_name("arguments")
    if not callee or not arguments or tree.text_of(callee.child_by_field_name("property")) != "map":
        return None
    callback = next(iter(parts(arguments)), None)
    if not callback or callback.type != "arrow_function" or not (body := callback.child_by_field_name("body")):
        return None
    return innermost(body) if innermost(body).type == "object" else None


def _nested_keys(value: Node, tree: Tree, depth: int) -> Iterator[Node]:
    if depth and (item := _mapped_object(value, tree)):
        yield from _nested_keys(item, tree, depth + 1)
    elif value.type in ("object", "array") and depth <= MAX_DEPTH:
        for part in value.named_children:
            if depth and value.type == "object" and (key := _key_of(part)):
                yield key
            yield from _nested_keys(part.children[-1] if part.type == "pair" else part, tree, depth + 1)


def _is_literal(node: Node) -> bool:
    if node.type == "template_string":
        return all(part.type != "template_substitution" for part in node.named_children)
    return node.type in LITERALS or (operator_of(node) == "-" and [part.type for part in parts(node)] == ["number"])
