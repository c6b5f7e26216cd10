"""Writes schemas as TypeScript types."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from hosting.text import clip, one_line
from stubs.names import type_name, unused
from stubs.schemas.dialect import KINDS, NOTHING, REF_PREFIX, Node, Schema

ANY_OBJECT = "Record<string, any>"

_MAX_ALTERNATIVES = 2_000
"""The compiler multiplies out an intersection of unions, and gives up when it grows large."""
_MAX_TUPLE = 64
_MAX_INLINED = 2_000
"""References are written in place only until a type has this many parts."""
_MIN_SHARED_CHARS = 80
_INHERITED = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString", "valueOf"}
)
_LITERAL_KINDS = {'"': "string", "t": "boolean", "f": "boolean", "n": "null", "[": "any[]", "{": "object"}
"""By a literal's first character."""
_HINTS = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items", "prefixItems"),
}
_LIMITS = {
    "minimum": ">={}",
    "exclusiveMinimum": ">{}",
    "maximum": "<={}",
    "exclusiveMaximum": "<{}",
    "minLength": "min {} chars",
    "maxLength": "max {} chars",
    "minItems": "min {} items",
    "maxItems": "max {} items",
}
_UNSAFE_IN_A_LITERAL = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_PLAIN_KEY = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)


def comment(text: str, limit: int) -> str:
    """A documentation comment that the text cannot close."""
    return "/** " + one_line(text, limit).replace("*/", "*\\/") + " */"


def literal(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _UNSAFE_IN_A_LITERAL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def property_key(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else literal(key)


@dataclass(frozen=True, kw_only=True)
class Style:
    doc_chars: int = 0
    """The length of a property's comment. With 0 there are none, and a type is one line."""
    depth: int = 100
    """Objects nested deeper than this are written as `object`."""
    permissive: bool = False
    """Spell out all that validation lets through, such as unlisted keys. Only the compiler needs that."""
    inline: bool = False
    """Write referenced types in place."""
    enum_chars: float = math.inf
    """Of an enum that is longer than this, only the first values are written."""


@dataclass(frozen=True)
class _Type:
    text: str
    compound: bool = False
    members: tuple["_Type", ...] = ()
    """Of a union."""

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.compound else self.text


_ANY, _NUMBER, _BIGINT = _Type("any"), _Type("number"), _Type("bigint")


@dataclass(frozen=True)
class _Context:
    schema: Schema
    style: Style
    depth: int = 0
    kinds: Sequence[str] | None = None
    """What the enclosing schemas already say of this same value."""
    closed: bool = False
    joined: bool = False
    """Whether other schemas describe this value too."""
    inlining: tuple[str, ...] = ()
    key: str = "item"

    def inside(self, key: str) -> "_Context":
        return _Context(self.schema, self.style, self.depth + 1, inlining=self.inlining, key=key)


class Types:
    """The types of one namespace. A definition that several tools carry is declared once."""

    def __init__(self) -> None:
        self._declared: dict[str, str] = {}
        self._names: dict[tuple[bytes, bool, int], str] = {}
        self._waiting: list[tuple[str, Node, _Context]] = []
        self._alternatives: dict[str, int] = {}
        self._parts = 0
        self._objects: Counter[str] = Counter()
        self._object_keys: dict[str, str] = {}
        self.abridged = False
        """Whether anything was left out for its depth or length."""

    def write(self, schema: Schema, style: Style, *, closed: bool = False, label: str = "item") -> str:
        """With `closed`, the outermost object takes only the keys that it lists. `label` names it if it is shared."""
        self._alternatives, self._parts = {}, 0
        type_ = self._type(schema.root, _Context(schema, style, closed=closed, key=label))
        text = type_.text
        if closed and style.permissive and any("anyOf" in node or "oneOf" in node for node in schema.applied()):
            # The compiler would refuse a key that only another branch lists.
            text = f"{type_.operand} & {{{', '.join(f'{property_key(key)}?: unknown' for key in schema.keys)}}}"
        while self._waiting:
            name, node, place = self._waiting.pop()
            about = _documentation(node, place.style)
            self._declared[name] = f"{about}type {name} = {self._type(node, place).text};"
        return text

    def declare(self, label: str, text: str) -> str:
        name = unused(label, self._declared)
        self._declared[name] = f"type {name} = {text};"
        return name

    def name_repeats(self, texts: Sequence[str]) -> Sequence[str]:
        """Declares each sizeable object type that is spelt out more than once, and gives the texts with its name."""
        for repeated in sorted((text for text, count in self._objects.items() if count > 1), key=len, reverse=True):
            if sum(text.count(repeated) for text in [*texts, *self.declarations]) > 1:
                name = unused(type_name(self._object_keys[repeated]), self._declared)
                texts = [text.replace(repeated, name) for text in texts]
                self._declared = {other: text.replace(repeated, name) for other, text in self._declared.items()}
                self.declare(name, repeated)
        return texts

    @property
    def declarations(self) -> list[str]:
        return list(self._declared.values())

    def _type(self, node: Node, place: _Context) -> _Type:
        self._parts += 1
        if "enum" in node:
            is_long = place.style.permissive and any(type(each) is int and abs(each) >= 2**53 for each in node["enum"])
            options = [_Type(literal(option)) for option in node["enum"]]
            return self._shortened(_union(options + [_BIGINT] * is_long), place.style)
        parts: list[Node] = [{key: node[key]} for key in ("$ref", "anyOf", "oneOf") if key in node]
        parts += node.get("allOf", ())
        if not parts and "then" not in node and "else" not in node:
            return self._own_type(node, place)
        if "type" in node:
            place = replace(place, kinds=node["type"])
        if len(parts) > 1 and self._count_alternatives(node, place.schema) > _MAX_ALTERNATIVES:
            parts, place = [], replace(place, closed=False)
        if "then" in node or "else" in node:
            place = replace(place, closed=False)  # Its keys are left to validation.
        if len(parts) > 1 or _hinted_kinds(node):
            place = replace(place, joined=True)
        types = [self._part(part, place) for part in parts]
        if _hinted_kinds(node) or all(type_ == _ANY for type_ in types):
            types.insert(0, self._own_type(node, place))
        types = list(dict.fromkeys(type_ for type_ in types if type_ != _ANY)) or [_ANY]
        return types[0] if len(types) == 1 else _Type(" & ".join(type_.operand for type_ in types), compound=True)

    def _count_alternatives(self, node: Node, schema: Schema) -> int:
        """An upper bound on the members of a node's type, once multiplied out."""
        count = len(node.get("enum") or node.get("type") or (KINDS if _hinted_kinds(node) else [node]))
        if reference := node.get("$ref"):
            if reference not in self._alternatives:
                self._alternatives[reference] = self._count_alternatives(schema.target(node), schema)
            count *= self._alternatives[reference]
        count *= math.prod(self._count_alternatives(part, schema) for part in node.get("allOf", ()))
        for keyword in ("anyOf", "oneOf"):
            count *= sum(self._count_alternatives(branch, schema) for branch in node.get(keyword, ())) or 1
        return count

    def _part(self, part: Node, place: _Context) -> _Type:
        if part.keys() == {"$ref"}:
            return self._reference(part, place)
        if part.keys() in ({"anyOf"}, {"oneOf"}):
            branches = next(iter(part.values()))
            union = _union([self._type(branch, place) for branch in branches])
            return self._shortened(union, place.style) if all("enum" in branch for branch in branches) else union
        return self._type(part, place)

    def _shortened(self, enum: _Type, style: Style) -> _Type:
        if len(enum.text) <= style.enum_chars or not enum.members:
            return enum
        self.abridged = True
        lengths = accumulate(len(member.text) + len(" | ") for member in enum.members)
        count = sum(length <= style.enum_chars / 3 for length in lengths)
        rest = enum.members[count:]
        kinds = dict.fromkeys(_LITERAL_KINDS.get(member.text[0], "number") for member in rest)
        more = _Type(f"{' | '.join(kinds)} /* {len(rest)} more values; a wrong one is refused */", compound=True)
        return _union([*enum.members[:count], more])

    def _reference(self, node: Node, place: _Context) -> _Type:
        label, target = node["$ref"].removeprefix(REF_PREFIX), place.schema.target(node)
        if place.style.inline:
            if label in place.inlining or len(place.inlining) > 4 or self._parts > _MAX_INLINED:
                self.abridged = True
                return _Type(label)
            return self._type(target, replace(place, inlining=(*place.inlining, label)))
        if place.closed and self._parts <= _MAX_INLINED:
            return self._type(target, place)
        key = (place.schema.fingerprints[label], place.style.permissive, place.style.depth)
        if key not in self._names:
            if place.depth > place.style.depth:
                self.abridged = True
                return _ANY
            self._names[key] = name = unused(label, self._declared)
            self._declared[name] = ""
            depth = place.depth if place.style.depth < Style.depth else 0
            self._waiting.append((name, target, _Context(place.schema, place.style, depth)))
        return _Type(self._names[key])

    def _own_type(self, node: Node, place: _Context) -> _Type:
        kinds = node.get("type")
        if kinds is None:
            hinted = _hinted_kinds(node)
            if not hinted and place.kinds is None:
                return _ANY
            kinds = place.kinds or (KINDS if place.style.permissive else hinted)
        return _union([self._kind(kind, node, place) for kind in kinds])

    def _kind(self, kind: str, node: Node, place: _Context) -> _Type:
        if kind == "object":
            return _Type(self._object(node, place))
        if kind == "array":
            return _Type(self._array(node, place))
        if kind in ("integer", "number"):
            return _union([_NUMBER, _BIGINT]) if place.style.permissive else _NUMBER
        return _Type(kind)

    def _array(self, node: Node, place: _Context) -> str:
        inside = replace(place, kinds=None, closed=False)
        first = node.get("prefixItems", ())
        if len(first) > _MAX_TUPLE:
            return "any[]"
        rest = self._type(node.get("items", {}), inside).operand + "[]"
        if not first:
            return rest
        items = [
            self._type(item, inside).operand + ("?" if index >= node.get("minItems", 0) else "")
            for index, item in enumerate(first)
        ]
        if node.get("items") != NOTHING and node.get("maxItems", math.inf) > len(first):
            items.append(f"...{rest}")
        return f"[{', '.join(items)}]"

    def _object(self, node: Node, place: _Context) -> str:
        required = set(node.get("required", ()))
        properties = node.get("properties", {})
        keys = dict.fromkeys([*properties, *node.get("required", ())])
        others = node.get("additionalProperties")
        if not keys and not others:
            return "Record<string, never>" if others is False else "{}" if place.closed else ANY_OBJECT
        if place.depth > place.style.depth:
            self.abridged = True
            return "object"
        members = [self._member(key, properties.get(key), key in required, place.inside(key)) for key in keys]
        if others and not keys and not place.joined and not place.schema.definitions:
            # With definitions about, it might be recursive, which Record does not allow.
            return f"Record<string, {self._type(others, place.inside(place.key)).text}>"
        if others:
            # An index signature must also fit the keys that are listed, here or in another part of the type.
            values = self._type(others, place.inside(place.key))
            members.append(f"[key: string]: {(_union([values, _ANY]) if keys or place.joined else values).text}")
        elif others is not False and (others is not None or (place.style.permissive and not place.closed)):
            members.append("[key: string]: any")
        documented = any("\n" in member for member in members)
        text = "{\n" + "\n".join(members) + "\n}" if documented else "{" + ", ".join(members) + "}"
        if not place.style.permissive and len(text) >= _MIN_SHARED_CHARS:
            self._objects[text] += 1
            self._object_keys.setdefault(text, place.key)
        return text

    def _member(self, key: str, node: Node | None, required: bool, place: _Context) -> str:
        type_ = _Type("unknown") if node is None else self._type(node, place)
        if key in _INHERITED and not required and place.style.permissive:
            type_ = _ANY  # An object that leaves this key out still inherits it, as a function.
        about = _documentation(node or {}, place.style)
        return f"{about}{property_key(key)}{'' if required else '?'}: {type_.text}"


def _union(types: Sequence[_Type]) -> _Type:
    distinct = list(dict.fromkeys(member for type_ in types for member in type_.members or [type_]))
    if len(distinct) < 2:
        return distinct[0] if distinct else _Type("never")
    return _Type(" | ".join(type_.text for type_ in distinct), compound=True, members=tuple(distinct))


def _hinted_kinds(node: Node) -> list[str]:
    return [kind for kind, keywords in _HINTS.items() if any(keyword in node for keyword in keywords)]


def _documentation(node: Node, style: Style) -> str:
    if not style.doc_chars:
        return ""
    # A nullable value keeps its limits in a branch, and a list often describes its items instead of itself.
    branches = [branch for branch in node.get("anyOf", ()) if branch.get("type") != ["null"]]
    node = {**branches[0], **node} if len(branches) == 1 else node
    description = node.get("description") or node.get("items", {}).get("description", "")
    facts = [form.format(node[key]) for key, form in _LIMITS.items() if key in node and abs(node[key]) < 2**31 - 1]
    if "integer" in node.get("type", ()):
        facts.insert(0, "integer")
    if "format" in node:
        facts.append(clip(node["format"], 30))
    elif len(node.get("x-pattern", "")) in range(1, 80):
        facts.append(f"matches {node['x-pattern']}")
    if "default" in node:
        facts.append(f"default {clip(literal(node['default']), 80)}")
    if "deprecated" in node:
        facts.append("deprecated")
    text = ", ".join(facts)
    if description.strip():
        text = clip(description.strip(), style.doc_chars) + (f" ({text})" if text else "")
    return comment(text, len(text)) + "\n" if text else ""
