"""What a script may call, and the places where it does."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from hosting.text import plain
from stubs.checking.script.tree import Tree, has_role, parent, parts

KEY = re.compile(r'(?<![\w$-])([\w$-]++)"?\??:')
OPTIONAL_KEY = re.compile(r'(?<![\w$-])([\w$-]++)"?\?:')
NAMED_TYPE = re.compile(r"^(?:type|interface) ([\w$]+)(.*)", re.M)
WORD = re.compile(r"[\w$]+")


@dataclass(frozen=True, eq=False)
class Api:
    """One caller's functions, as the checker sees them."""

    declarations: str
    functions: Mapping[str, Sequence[str]]
    """The names of each namespace's functions."""
    unavailable: Mapping[str, str]
    """Why a namespace, or a `Namespace.function`, is left out."""
    _optional: dict[str, set[str]] = field(default_factory=dict, init=False)

    def optional_fields(self, function: str) -> set[str]:
        """The fields, at any depth, that the result of `Namespace.function` may be without."""
        if function not in self._optional:
            namespace, _, name = function.partition(".")
            block = self.declarations.partition(f"declare namespace {namespace} {{")[2].partition("\ndeclare ")[0]
            types = dict(NAMED_TYPE.findall(block))
            texts = re.findall(rf"^function {re.escape(name)}\(.*\): Promise<(.*)", block, re.M)
            for text in texts:
                texts += [types.pop(word) for word in WORD.findall(text) if word in types]
            self._optional[function] = set(OPTIONAL_KEY.findall(" ".join(texts)))
        return self._optional[function]

    @cached_property
    def keys(self) -> dict[str, set[str]]:
        """Roughly, every key that some argument or result has, by its plain spelling."""
        keys: dict[str, set[str]] = {}
        for key in set(KEY.findall(self.declarations)):
            keys.setdefault(plain(key), set()).add(key)
        return keys


class WrittenCall(NamedTuple):
    """A call of a tool, as it stands in the script."""

    name: str
    node: Node
    member: Node
    argument: Node | None


def tool_calls(tree: Tree, api: Api) -> tuple[list[WrittenCall], list[WrittenCall]]:
    """The calls of functions that exist, and of those that do not."""
    known: list[WrittenCall] = []
    unknown: list[WrittenCall] = []
    for namespace, functions in api.functions.items():
        if namespace.encode() not in tree.words:
            continue
        for node in tree.uses(namespace).get(None, ()):
            while parent(node).type in ("as_expression", "parenthesized_expression"):
                node = parent(node)
            access = parent(node)
            member = member_of(access)
            if has_role(access, "object") and tree.text_of(member_of(parent(access))) == "raw":
                access = parent(access)
            arguments = parent(access).child_by_field_name("arguments") if has_role(access, "function") else None
            if member and arguments and arguments.type == "arguments":
                name = tree.text_of(member)
                call = WrittenCall(f"{namespace}.{name}", parent(access), member, next(iter(parts(arguments)), None))
                (known if name in functions else unknown).append(call)
    return known, unknown


def member_of(access: Node) -> Node | None:
    """The name in `a.name` or `a["name"]`."""
    index = access.child_by_field_name("index")
    if index and index.type == "string" and [part.type for part in index.named_children] == ["string_fragment"]:
        return index.named_children[0]
    return access.child_by_field_name("property")
