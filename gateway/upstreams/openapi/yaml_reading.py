"""Reads YAML as JSON's values. PyYAML's own loader would make `no` a boolean and `2024-01-01` a date."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

MAX_DEPTH = 200
# Counted with every alias written out, as a few lines of aliases can stand for gigabytes.
MAX_CHARS = 2**27
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")


@dataclass(slots=True)
class _OpenCollection:
    items: list[Any]
    """For a mapping, keys and values in turn."""
    is_mapping: bool = False
    anchor: str | None = None
    starts_at: int = 0


def read_yaml(data: bytes) -> Any:
    """The first document. Raises ValueError."""
    stack, size = [_OpenCollection([])], 0
    anchors: dict[str | None, tuple[Any, int]] = {}
    try:
        for event in yaml.parse(data, yaml.CBaseLoader):
            top = stack[-1]
            if isinstance(event, yaml.ScalarEvent):
                is_text = event.style or event.tag or (top.is_mapping and len(top.items) % 2 == 0)
                top.items.append(event.value if is_text else _plain_value(event.value))
                size += len(event.value) + 1
                anchors[event.anchor] = top.items[-1], len(event.value) + 1
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append(_OpenCollection([], isinstance(event, yaml.MappingStartEvent), event.anchor, size))
                size += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                value = _mapping(stack.pop().items) if top.is_mapping else stack.pop().items
                stack[-1].items.append(value)
                anchors[top.anchor] = value, size - top.starts_at
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise ValueError(f"the alias *{event.anchor} has no whole anchor before it")
                top.items.append(anchors[event.anchor][0])
                size += anchors[event.anchor][1]
            elif isinstance(event, yaml.DocumentEndEvent):
                break
            if size > MAX_CHARS or len(stack) > MAX_DEPTH:
                raise ValueError(f"it is over {MAX_DEPTH} levels deep, or over {MAX_CHARS >> 20} MB with its aliases")
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).replace('in "<byte string>", ', "at ").split())) from None
    return next(iter(stack[0].items), None)


def _plain_value(text: str) -> Any:
    if len(text) <= len("false") and text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def _mapping(items: list[Any]) -> dict[str, Any]:
    own = dict(zip(map(str, items[::2]), items[1::2], strict=True))
    merged = own.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        own = other | own if isinstance(other, dict) else own
    return own
