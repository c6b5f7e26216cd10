"""The JSON Schema of a saved script's argument, read from its TypeScript type."""

import contextlib
import re

import msgspec
from tree_sitter import Node

from hosting.toolset import Json
from stubs.checking.script.tree import Tree, parts

# Past these, a type allows anything. They end recursive types, and those that double at each level.
MOST_DEPTH = 16
MOST_STEPS = 2000
JSON_TYPES = ("string", "number", "boolean", "null")
COMMENT_MARKS = re.compile(r"\A/\*+|\*+/\Z|^[ \t]*(?:\*(?!/)|//+) ?", re.M)


def comment_before(tree: Tree, node: Node) -> str:
    """The text of the comments that stand just above it. One that ends the line before is about that line."""
    texts: list[str] = []
    while (before := node.prev_sibling) and before.type == "comment":
        earlier = before.prev_sibling
        if earlier and earlier.end_point.row == before.start_point.row != node.start_point.row:
            break
        texts.insert(0, comment_text(tree, before))
        if tree.text_of(before).startswith("/*"):
            break
        node = before
    return "\n".join(texts)


def comment_text(tree: Tree, comment: Node) -> str:
    return COMMENT_MARKS.sub("", tree.text_of(comment)).strip()


class ArgumentSchema:
    """Reads the types that JSON can hold. Any other allows anything, so that a good call is never refused."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._steps = 0
        statements = (node.child_by_field_name("declaration") or node for node in parts(tree.root))
        self._declared = {
            tree.text_of(node.child_by_field_name("name")): node
            for node in statements
            if node.type in ("type_alias_declaration", "interface_declaration")
        }

    def of_parameter(self, parameter: Node | None) -> Json:
        if parameter is None:
            return {"type": "object", "properties": {}, "additionalProperties": False}
        schema = self._read(parameter.child_by_field_name("type"), 0)
        pattern = parameter.child_by_field_name("pattern")
        # A key with a default in `{limit = 10}` may be left out, whatever its type says.
        defaults = (part.child_by_field_name("left") for part in (parts(pattern) if pattern else ()))
        given = set(map(self._tree.text_of, defaults))
        if "required" in schema:
            schema["required"] = [key for key in schema["required"] if key not in given]
        if "required" in schema and (parameter.type == "optional_parameter" or parameter.child_by_field_name("value")):
            del schema["required"]
        return {"type": "object"} | (schema or {"additionalProperties": True})

    def _read(self, node: Node | None, depth: int) -> Json:
        self._steps += 1
        if node is None or depth > MOST_DEPTH or self._steps > MOST_STEPS:
            return {}
        text, inside = self._tree.text_of(node), parts(node)
        match node.type:
            case "type_annotation" | "parenthesized_type" | "readonly_type":
                return self._read(next(iter(inside), None), depth)
            case "predefined_type" | "literal_type" if text in JSON_TYPES:
                return {"type": text}
            case "literal_type":
                with contextlib.suppress(msgspec.DecodeError):
                    return {"enum": [msgspec.json.decode(re.sub(r"^'([^\"]*)'$", r'"\1"', text))]}
            case "array_type":
                return {"type": "array", "items": self._read(inside[0], depth + 1)}
            case "tuple_type":
                return {"type": "array"}
            case "union_type":
                choices = (choice for choice in _choices(node) if self._tree.text_of(choice) != "undefined")
                return _any_of([self._read(choice, depth + 1) for choice in choices])
            case "intersection_type":
                return _all_of([self._read(part, depth + 1) for part in inside])
            case "object_type" | "interface_body":
                return self._object(inside, depth + 1)
            case "type_identifier":
                return self._read(self._declared.get(text), depth + 1)
            case "type_alias_declaration":
                return self._read(node.child_by_field_name("value"), depth)
            case "interface_declaration":
                bases = [base for part in inside if part.type == "extends_type_clause" for base in parts(part)]
                return _all_of([self._read(part, depth) for part in (*bases, node.child_by_field_name("body"))])
            case "generic_type":
                return self._generic(self._tree.text_of(inside[0]), self._read(parts(inside[1])[-1], depth + 1))
        return {}

    def _generic(self, name: str, last: Json) -> Json:
        if name in ("Array", "ReadonlyArray"):
            return {"type": "array", "items": last}
        if name == "Record":
            return {"type": "object", "additionalProperties": last or True}
        if name == "Partial":
            return {key: value for key, value in last.items() if key != "required"}
        return last if name == "Readonly" else {}

    def _object(self, members: list[Node], depth: int) -> Json:
        schema: Json = {"type": "object", "properties": {}, "required": []}
        for member in members:
            type_ = member.child_by_field_name("type")
            if member.type != "property_signature":
                schema["additionalProperties"] = self._read(type_, depth) or True
                continue
            key = self._tree.text_of(member.child_by_field_name("name")).strip("\"'")
            about = comment_before(self._tree, member)
            schema["properties"][key] = self._read(type_, depth) | ({"description": about} if about else {})
            choices = map(self._tree.text_of, _choices(parts(type_)[0]) if type_ else ())
            if "undefined" not in choices and "?" not in (child.type for child in member.children):
                schema["required"].append(key)
        return schema


def _choices(type_: Node) -> list[Node]:
    choices, waiting = [], [type_]
    while waiting:
        node = waiting.pop()
        if node.type == "union_type":
            waiting += reversed(parts(node))
        else:
            choices.append(node)
    return choices


def _any_of(choices: list[Json]) -> Json:
    if not all(choices) or not choices:
        return {}
    if all("enum" in choice for choice in choices):
        return {"enum": [value for choice in choices for value in choice["enum"]]}
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _all_of(schemas: list[Json]) -> Json:
    if not all("properties" in schema for schema in schemas):
        return {}
    whole = {key: value for schema in schemas for key, value in schema.items()}
    whole["properties"] = {key: value for schema in schemas for key, value in schema["properties"].items()}
    whole["required"] = list(dict.fromkeys(key for schema in schemas for key in schema.get("required", ())))
    return whole
