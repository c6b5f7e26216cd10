"""The HTTP headers in which the modern protocol repeats those arguments of a call that its tool marks."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from hosting.revisions import header_value
from hosting.toolset import Json

ANNOTATION = "x-mcp-header"

Path = tuple[str, ...]

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("default", "examples", "const", "enum")


def mirrored_arguments(schema: Json) -> dict[Path, str]:
    """The header for each argument that asks for one. Raises ValueError, as such a tool must then be left out."""
    mirrored: dict[Path, str] = {}
    for path, annotated in _annotated(schema):
        name = annotated[ANNOTATION]
        if not path or annotated.get("type") not in ("string", "integer", "boolean"):
            raise ValueError(f"{ANNOTATION} is on something other than a string, integer or boolean property")
        if not isinstance(name, str) or not _TOKEN.fullmatch(name):
            raise ValueError(f"{ANNOTATION} is not a header's name")
        header = f"Mcp-Param-{name}"
        if header.lower() in map(str.lower, mirrored.values()):
            raise ValueError(f"{ANNOTATION} names {name} twice")
        mirrored[path] = header
    return mirrored


def argument_headers(mirrored: dict[Path, str], arguments: bytes) -> dict[str, str]:
    headers = {}
    root = msgspec.json.decode(arguments)
    for path, header in mirrored.items():
        value = root
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, str):
            headers[header] = header_value(value)
        elif isinstance(value, int | float):
            headers[header] = msgspec.json.encode(value).decode()
    return headers


def _annotated(schema: Json) -> Iterator[tuple[Path | None, Json]]:
    """Each annotated schema, with its path if `properties` alone lead to it."""
    stack: list[tuple[Path | None, Any]] = [((), schema)]
    while stack:
        path, node = stack.pop()
        if isinstance(node, list):
            stack.extend((None, item) for item in node)
        elif isinstance(node, dict):
            if ANNOTATION in node:
                yield path, node
            for keyword, value in node.items():
                if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
                    parent = path if keyword == "properties" else None
                    stack.extend((None if parent is None else (*parent, key), part) for key, part in value.items())
                elif keyword not in _DATA:
                    stack.append((None, value))
