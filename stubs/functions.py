"""One tool, as a script sees it."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from stubs.names import function_name
from stubs.schemas.dialect import Schema
from stubs.schemas.reading import read_schema
from stubs.schemas.validation import Arguments
from stubs.words import name_reads

_MAX_OPERATIONS = 100
_LABEL = re.compile(r"^\s*[\w.-]{1,30} \| ")
_HEADING = re.compile(r"(?<=\S)[ \t\r]*\n\s{0,80}[A-Z]\w+(?: \w+)?:[ \t\r]*\n")
# Not a mere mention, as in "finds deprecated packages".
_DEPRECATED = re.compile(
    r"\bDEPRECATED\b|(?i:^\W*deprecated(?:$|\s*[^\w\s]|\s+(?:use|in favou?r)\b)|[(\[]deprecated[)\]]|\. deprecated[:.]"
    r"|\bthis (?:tool|function|method|endpoint|operation) (?:is|has been) deprecated)"
)
_LIMIT = re.compile(r"limit|per_?page|page_?size|max_?(?:results|count|items|rows|records|entries)", re.IGNORECASE)
_TOLD_DEFAULT = re.compile(r"\bdefault(?:s to| is|:| =)? (\d{1,6})\b", re.IGNORECASE)
_MAX_PROSE_CHARS = 2_000
_Members = dict[str, msgspec.Raw]


@dataclass(frozen=True, eq=False, kw_only=True)
class Function:
    """A tool's name, types and effects, read from its definition on first use. A malformed field counts as absent."""

    server: str
    tool: str
    namespace: str
    name: str
    definition: Mapping[str, Any]
    """In wire form."""
    open_arguments: bool = False

    @cached_property
    def qualified(self) -> str:
        return f"{self.namespace}.{self.name}"

    @cached_property
    def uncontested(self) -> str:
        """What `qualified` would be if no other tool had a like name. A rule may be older than the rival."""
        return f"{self.namespace}.{function_name(self.tool)}"

    @property
    def description(self) -> str:
        texts = (self.definition.get("description"), self.definition.get("title"), self._field("annotations", "title"))
        return next((text for text in texts if isinstance(text, str) and text.strip()), "")

    @cached_property
    def prose(self) -> str:
        """The description's opening, without a label such as "Notion | " or sections such as "Args:"."""
        return _HEADING.split(_LABEL.sub("", self.description[:_MAX_PROSE_CHARS]), maxsplit=1)[0]

    @cached_property
    def deprecated(self) -> bool:
        return _DEPRECATED.search(self.description[:_MAX_PROSE_CHARS]) is not None

    @cached_property
    def fingerprint(self) -> int:
        """Equal for equal definitions, within this process."""
        with contextlib.suppress(RecursionError):
            return hash(repr(self.definition))
        return id(self)

    @cached_property
    def read_only(self) -> bool:
        return self._field("annotations", "readOnlyHint") is True

    def may_write(self, arguments: bytes) -> bool:
        """For keeping calls in order, and for the account of a run. Policy trusts `read_only` alone."""
        if self._always_reads:
            return False
        key, reading = self._field("_meta", "codeweir/reads", "by"), self._field("_meta", "codeweir/reads", "values")
        if isinstance(key, str) and isinstance(reading, list):
            with contextlib.suppress(ValueError, LookupError, RecursionError):
                return msgspec.json.decode(msgspec.json.decode(arguments, type=_Members)[key]) not in reading
        return True

    @cached_property
    def _always_reads(self) -> bool:
        if any(self._field("annotations", hint) is not None for hint in ("readOnlyHint", "destructiveHint")):
            return self.read_only
        return name_reads(self.tool, self.server)

    @cached_property
    def destructive(self) -> bool:
        return not self.read_only and self._field("annotations", "destructiveHint") is not False

    @cached_property
    def unwraps_result(self) -> bool:
        """Whether the script gets the structured content's `result`, which FastMCP wrapped around a bare value."""
        marked = self._field("outputSchema", "x-fastmcp-wrap-result") is True
        return marked and self._field("outputSchema", "properties", "result") is not None

    @cached_property
    def declares_result(self) -> bool:
        """False also for a schema that says no more than "an object", so that its shape is worth learning."""
        return bool(self.results_by_operation) or (self.result is not None and _says_something(self.result))

    @cached_property
    def arguments(self) -> Arguments:
        return Arguments(self.definition.get("inputSchema"), open_arguments=self.open_arguments)

    @cached_property
    def bare_argument(self) -> str | None:
        """The key of a function that takes one string in place of an object, as `Gateway.result(id)` does."""
        key = self._field("_meta", "codeweir/bare")
        return key if isinstance(key, str) and self.namespace == "Gateway" else None

    @cached_property
    def default_limit(self) -> tuple[str, int] | None:
        """The argument that limits how many items come, and its default, from its schema or else its description."""
        properties = self._field("inputSchema", "properties")
        for key in filter(_LIMIT.fullmatch, properties if isinstance(properties, dict) else ()):
            default = self._field("inputSchema", "properties", key, "default")
            if told := _TOLD_DEFAULT.search(str(self._field("inputSchema", "properties", key, "description"))):
                default = default or int(told[1])
            if type(default) is int and default > 1:
                return key, default
        return None

    def argument_error(self, arguments: object) -> str | None:
        """Why these arguments do not fit, as a clause for the model; None if they do."""
        return self.arguments.error(arguments)

    @cached_property
    def result(self) -> Schema | None:
        """The type of what the script receives, where one type covers every call."""
        if self.results_by_operation:
            return None
        if isinstance(declared := self._field("_meta", "codeweir/results", "schema"), dict):
            return read_schema(declared, arguments=False)
        if not isinstance(output := self.definition.get("outputSchema"), dict):
            return None
        return read_schema(
            output, arguments=False, start=output["properties"]["result"] if self.unwraps_result else None
        )

    @property
    def operation_key(self) -> str | None:
        """The argument on which the result's type depends."""
        key = self._field("_meta", "codeweir/results", "by")
        return key if isinstance(key, str) else None

    @cached_property
    def results_by_operation(self) -> Mapping[str, Schema]:
        schemas = self._field("_meta", "codeweir/results", "schemas")
        if self.operation_key is None or not isinstance(schemas, dict) or len(schemas) > _MAX_OPERATIONS:
            return {}
        return {operation: read_schema(schema, arguments=False) for operation, schema in schemas.items()}

    @property
    def default_operation(self) -> object:
        return self._field("inputSchema", "properties", self.operation_key or "", "default")

    def _field(self, *path: str) -> object:
        value: object = self.definition
        for key in path:
            value = value.get(key) if isinstance(value, Mapping) else None
        return value


def _says_something(schema: Schema) -> bool:
    return any(
        any(node.get(key) for key in ("properties", "additionalProperties", "items", "prefixItems", "enum"))
        or not {"object", "array"}.issuperset(node.get("type", ()))
        for node in schema.applied()
    )
