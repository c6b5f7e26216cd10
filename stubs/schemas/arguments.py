"""What a tool accepts."""

from functools import cached_property
from itertools import islice

from hosting.text import clip
from stubs.schemas.dialect import Schema
from stubs.schemas.reading import read_schema
from stubs.schemas.validation import Validation, shown, unknown_keys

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
