"""Decides whether a value fits a schema, and says why not in words that lead to the fix.

jsonschema-rs gives every verdict. The reasons are found here, along one path, because its own list of errors holds
every branch and item: that doubles with each level of a recursive choice.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, repeat
from typing import TYPE_CHECKING, Any

from hosting.text import clip, similar_names
from stubs.schemas.dialect import LIMITS, Node, Schema
from stubs.schemas.reading import read_schema
from stubs.schemas.typescript import literal, property_key

if TYPE_CHECKING:
    from jsonschema_rs import Validator, ValidatorMap

_MAX_STEPS = 100
_MAX_CHOICES = 20
_MAX_NAMED = 3


class Validation:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._document = {**schema.root, "$defs": schema.definitions}

    def fits(self, node: Node, value: object) -> bool:
        validator = self._whole if node is self._schema.root else self._by_pointer[self._pointers[id(node)]]
        return validator.is_valid(value)

    def problems(self, node: Node, value: object, path: str = "", steps: int = 0) -> Iterator[str]:
        """At least one if the value does not fit. Each is found only when asked for."""
        if self.fits(node, value):
            return
        found = self._reasons(node, value, path, steps + 1) if steps < _MAX_STEPS else iter(())
        yield next(found, f"{_subject(path)} does not fit the schema")
        yield from found

    @cached_property
    def _whole(self) -> "Validator":
        return _compile(self._document)

    @cached_property
    def _by_pointer(self) -> "ValidatorMap":
        from jsonschema_rs import validator_map_for

        return validator_map_for(self._document, validate_formats=False, offline=True)

    @cached_property
    def _pointers(self) -> dict[int, str]:
        places: list[tuple[Any, str]] = [(self._document, "#")]
        for outer, pointer in places:
            for key, inner in outer.items() if isinstance(outer, dict) else enumerate(outer):
                if isinstance(inner, dict | list):
                    places.append((inner, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"))
        return {id(part): pointer for part, pointer in places}

    def _reasons(self, node: Node, value: object, path: str, steps: int) -> Iterator[str]:
        if mismatch := _mismatch([node], value, path):
            yield mismatch
            return
        yield from _key_problems(node, value, path)
        for error in _compile({key: node[key] for key in LIMITS if key in node}).iter_errors(value):
            yield f"{_subject(path)}: {clip(error.message, 200)}"
        for step, part, item in _parts(node, value):
            if not self.fits(part, item):
                yield from self.problems(part, item, _inside(path, step), steps)
        applied = [*node.get("allOf", ()), *([self._schema.target(node)] if "$ref" in node else [])]
        if "if" in node and (outcome := "then" if self.fits(node["if"], value) else "else") in node:
            applied.append(node[outcome])
        for part in applied:
            yield from self.problems(part, value, path, steps)
        for keyword in filter(node.get, ("anyOf", "oneOf")):
            fitting = sum(self.fits(branch, value) for branch in node[keyword])
            if not fitting:
                yield from self._choice_problems(node[keyword], value, path, steps)
            elif fitting > 1 and keyword == "oneOf":
                yield f"{_subject(path)} must fit exactly one of the choices, not {fitting}"

    def _choice_problems(self, branches: Sequence[Node], value: object, path: str, steps: int) -> Iterator[str]:
        """Follows the branch that the value was most likely meant for."""
        nodes = [self._schema.target(branch) if "$ref" in branch else branch for branch in branches]
        if mismatch := _mismatch(nodes, value, path):
            yield mismatch
            return

        def wrong_tags(node: Node) -> list[tuple[Any, Node, object]]:
            tags = (part for part in _parts(node, value) if "enum" in part[1]) if isinstance(value, dict) else ()
            return [(key, part, item) for key, part, item in tags if not self.fits(part, item)]

        def distance(node: Node) -> tuple[bool, int, int]:
            return (
                bool(_mismatch([node], value, path)),
                len(wrong_tags(node)),
                len(list(_key_problems(node, value, path))),
            )

        distances = list(map(distance, nodes))
        least = min(distances)
        closest = [index for index, found in enumerate(distances) if found == least]
        if least[1]:
            key, _, item = wrong_tags(nodes[closest[0]])[0]
            tags = [part for node in nodes for other, part, _ in wrong_tags(node) if other == key]
            yield _mismatch(tags, item, _inside(path, key))
        elif least[2] and len(closest) > 1:
            firsts = (next(_key_problems(nodes[index], value, path)) for index in closest[:_MAX_NAMED])
            yield ", or ".join(dict.fromkeys(firsts))
        else:
            yield from self.problems(branches[closest[0]], value, path, steps)


def unknown_keys(path: str, value: Collection[str], known: Collection[str]) -> str:
    unknown = islice((key for key in value if key not in known), _MAX_NAMED)
    fixes = {key: similar_names(key, known) for key in unknown}
    problems = [
        f"{_inside(path, key)} is not a known key" + "".join(f" (did you mean {clip(fix, 60)}?)" for fix in near)
        for key, near in fixes.items()
    ]
    if not all(fixes.values()):
        problems.append(f"the keys are {_choices(list(known))}" if known else "it takes no keys")
    return "; ".join(problems)


def shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    if isinstance(value, str) and len(value) > 40:
        return f"a string of {len(value)} characters"
    return clip(literal(value), 60)


def _compile(node: Node) -> "Validator":
    from jsonschema_rs import Draft202012Validator

    return Draft202012Validator(node, validate_formats=False, offline=True, mask="it")


def _mismatch(choices: Sequence[Node], value: object, path: str) -> str:
    """What to say if the value is of the wrong type, or not a listed option, for all of these. Empty otherwise."""
    outlines = [{key: node[key] for key in ("type", "enum") if key in node} for node in choices]
    if _compile({"anyOf": outlines}).is_valid(value):
        return ""
    options = [option for node in choices for option in node.get("enum", ())]
    kinds = [kind for node in choices if not node.get("enum") for kind in node.get("type", ())]
    wanted = list(dict.fromkeys(kinds))
    if options:
        wanted.insert(0, f"one of {_choices(list(dict.fromkeys(map(literal, options))))}")
    if not wanted:
        return f"{_subject(path)} must be left out"
    near = (
        similar_names(value, [option for option in options if isinstance(option, str)])
        if isinstance(value, str)
        else []
    )
    fix = "".join(f" (did you mean {shown(option)}?)" for option in near)
    if isinstance(value, str) and len(value) > 15 and value.lstrip("-").isdigit() and {"integer", "number"} & {*kinds}:
        fix = " (BigInt(text) is sent as a number with all its digits)"
    if value is None and path:
        fix = " (undefined leaves a key out)"
    return f"{_subject(path)} must be {' or '.join(wanted)}, not {shown(value)}{fix}"


def _key_problems(node: Node, value: object, path: str) -> Iterator[str]:
    if not isinstance(value, dict):
        return
    listed = node.get("properties", {})
    unlisted = [key for key in value if key not in listed]
    if unlisted and node.get("additionalProperties") is False:
        yield unknown_keys(path, unlisted, listed)
    for key in node.get("required", ()):
        if key not in value:
            near = similar_names(key, unlisted[:100]) if listed else []
            yield f"{_inside(path, key)} is required" + "".join(
                f" (is {clip(other, 60)} a misspelling?)" for other in near
            )


def _parts(node: Node, value: object) -> Iterator[tuple[str | int, Node, object]]:
    """Each member of the value that the node says something about: its key or index, its schema, and itself."""
    if isinstance(value, dict):
        listed, others = node.get("properties", {}), node.get("additionalProperties")
        yield from ((key, part, item) for key, item in value.items() if (part := listed.get(key, others)))
    elif isinstance(value, list):
        parts = chain(node.get("prefixItems", ()), repeat(node.get("items")))
        yield from ((index, part, item) for index, (part, item) in enumerate(zip(parts, value, strict=False)) if part)


def _choices(choices: Sequence[str]) -> str:
    more = f" and {len(choices) - _MAX_CHOICES} more" if len(choices) > _MAX_CHOICES else ""
    return ", ".join(clip(choice, 60) for choice in choices[:_MAX_CHOICES]) + more


def _inside(path: str, step: str | int) -> str:
    longer = f"{path}[{step}]" if isinstance(step, int) else f"{path}.{property_key(clip(step, 60))}"
    return clip(longer.removeprefix("."), 200)


def _subject(path: str) -> str:
    return path or "the argument"


_MAX_PROBLEMS = 3
_MAX_NESTING = 200


class Arguments:
    """A tool's input schema, and the check of a call against it. What cannot be read of a schema allows anything."""

    def __init__(self, input_schema: object, *, open_arguments: bool) -> None:
        read = read_schema(input_schema, arguments=True)
        self.schema = Schema({**read.root, "type": ["object"]}, read.definitions)
        nodes = list(self.schema.applied())
        self.closed = (
            not open_arguments
            and any(node.get("properties") for node in nodes)
            and not any("x-open" in node or node.get("additionalProperties", False) is not False for node in nodes)
        )
        """Whether a key that the schema does not list is refused even where the schema is silent on it."""
        self.required = {key for node in self.schema.applied(always=True) for key in node.get("required", ())}
        self._may_require = any(node.get("required") for node in nodes)
        self._validation = Validation(self.schema)

    @cached_property
    def optional(self) -> bool:
        """Whether a call may leave its arguments out."""
        return not self._may_require or (not self.required and self._validation.fits(self.schema.root, {}))

    def error(self, arguments: object) -> str | None:
        keys = self.schema.keys
        if not isinstance(arguments, dict):
            example = ", ".join(clip(key, 40) for key in islice(keys, 5))
            return f"the arguments must be one object, {{{example}}}, not {shown(arguments)}"
        if self.closed and not arguments.keys() <= keys.keys():
            return unknown_keys("", arguments, keys)
        if self._follows_any_depth and _nested_beyond(arguments, _MAX_NESTING):
            return f"the arguments are nested more than {_MAX_NESTING} levels deep"
        if self._validation.fits(self.schema.root, arguments):
            return None
        return "; ".join(dict.fromkeys(islice(self._validation.problems(self.schema.root, arguments), _MAX_PROBLEMS)))

    @cached_property
    def _follows_any_depth(self) -> bool:
        # The validator recurses on the native stack, so a value deep enough would end the process.
        return bool(self.schema.definitions) or "uniqueItems" in repr(self.schema.root)


def _nested_beyond(value: object, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        inner = (
            outer.values() if isinstance(outer, dict) else outer for outer in level if isinstance(outer, dict | list)
        )
        level = [item for items in inner for item in items if type(item) in (dict, list)]
        if not level:
            return False
    return True
