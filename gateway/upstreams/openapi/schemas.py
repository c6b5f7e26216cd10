"""Turns a description's schemas into JSON Schemas that stand alone."""

from dataclasses import dataclass, field
from typing import Any

from gateway.upstreams.openapi.answers import is_json, is_text
from gateway.upstreams.openapi.description import Description, Unexpressible, mapping, sequence
from hosting.text import clip
from hosting.toolset import Json
from stubs.names import type_name, unused
from stubs.schemas.dialect import BOUNDS, COUNTS, REF_PREFIX

# Every function carries its own copy of the types it needs. Those that do not fit in so many nodes are left open.
ARGUMENT_NODES = 1000
RESULT_NODES = 200
MAX_DEPTH = 32
ARGUMENT_NOTE_CHARS = 1000
RESULT_NOTE_CHARS = 100
FILE = {"description": "A file: text, bytes, or {filename, content, contentType?}."}
_KEPT = frozenset({"type", "enum", "const", "nullable", "format", "deprecated"})
_KEPT_IN_ARGUMENTS = _KEPT | {"default", "pattern", "uniqueItems", *BOUNDS, *COUNTS}


@dataclass(slots=True)
class Converted:
    """A schema, with its size and the references in it."""

    schema: Json = field(default_factory=dict)
    nodes: int = 0
    references: list[str] = field(default_factory=list)


class SchemaConverter:
    """Converts for one direction: arguments or results. Each named schema is converted once, and then shared."""

    def __init__(self, description: Description, *, for_arguments: bool) -> None:
        self._description = description
        self._for_arguments = for_arguments
        self._kept = _KEPT_IN_ARGUMENTS if for_arguments else _KEPT
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._named: dict[str, Converted] = {}

    def standalone(self, raw: object) -> Json:
        """With the nearest of the schemas that it refers to in `$defs`."""
        whole = self._converted(raw)
        room = (ARGUMENT_NODES if self._for_arguments else RESULT_NODES) - whole.nodes
        definitions: Json = {}
        waiting = list(whole.references)
        for reference in waiting:
            if (name := self._names[reference]) in definitions:
                continue
            if reference not in self._named:
                self._named[reference] = self._converted(self._description.at(reference))
            named = self._named[reference]
            if named.nodes <= room or not definitions:
                definitions[name] = named.schema
                room -= named.nodes
                waiting += named.references
        return whole.schema | {"$defs": definitions} if definitions else whole.schema

    def _converted(self, raw: object) -> Converted:
        converted = Converted()
        converted.schema = self._node(raw, converted, 0)
        return converted

    def _node(self, raw: object, whole: Converted, depth: int) -> Json:
        whole.nodes += 1
        if not isinstance(raw, dict) or depth > MAX_DEPTH:
            return {}
        if self._for_arguments and is_file(raw):
            return FILE
        node = {key: value for key, value in raw.items() if key in self._kept}
        if raw.get("type") == "string" and any(isinstance(item, int | float) for item in sequence(raw.get("enum"))):
            del node["enum"]  # such as YAML's unquoted 01, which no string could match
        if isinstance(note := raw.get("description"), str):
            node["description"] = clip(note, ARGUMENT_NOTE_CHARS if self._for_arguments else RESULT_NOTE_CHARS)
        if raw.get("x-nullable") is True:
            node["nullable"] = True
        if isinstance(reference := raw.get("$ref"), str):
            node["$ref"] = REF_PREFIX + self._name(reference)
            whole.references.append(reference)
        properties = mapping(raw.get("properties"))
        if "properties" in raw:
            node["properties"] = {key: self._node(value, whole, depth + 1) for key, value in properties.items()}
        if required := [key for key in sequence(raw.get("required")) if isinstance(key, str)]:
            node["required"] = [key for key in required if not self._is_for_other_direction(properties.get(key))]
        for key in ("items", "additionalProperties"):
            if key in raw:
                node[key] = raw[key] is not False and self._node(raw[key], whole, depth + 1)
        if "patternProperties" in raw:
            node["additionalProperties"] = {}
        # Descriptions often have a `oneOf` whose branches overlap, and their servers take what fits any.
        for key, ours in (("prefixItems", "prefixItems"), ("allOf", "allOf"), ("oneOf", "anyOf"), ("anyOf", "anyOf")):
            if key in raw:
                node[ours] = [self._node(part, whole, depth + 1) for part in sequence(raw[key])]
        return node

    def _is_for_other_direction(self, raw: Any) -> bool:
        try:
            return self._description.followed(raw).get("readOnly" if self._for_arguments else "writeOnly") is True
        except Unexpressible:
            return False

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            self._names[reference] = unused(type_name(reference.rpartition("/")[2]), self._taken)
            self._taken.add(self._names[reference])
        return self._names[reference]


def is_file(schema: Json) -> bool:
    media_type = str(schema.get("contentMediaType") or "text/plain")
    is_encoded = "contentEncoding" in schema or schema.get("format") in ("byte", "base64")
    is_bytes = not (is_encoded or is_text(media_type) or is_json(media_type) or media_type == "application/jwt")
    return is_bytes or schema.get("type") == "file" or schema.get("format") == "binary"
