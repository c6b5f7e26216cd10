"""Builds tool definitions: closed arguments, honest annotations and exact result types."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from hosting.toolset import Json, Request
from memory.tools import Tool, ToolError

# "adds" changes nothing that is there already; "changes" may overwrite or delete.
Effect = Literal["reads", "adds", "changes"]
Run = Callable[[Json], Awaitable[object]]

STRING: Json = {"type": "string"}
BOOLEAN: Json = {"type": "boolean"}
NUMBER: Json = {"type": "number"}
INTEGER: Json = {"type": "integer"}
RECORD: Json = {"type": "object", "additionalProperties": True}


def closed(fields: Mapping[str, Json]) -> Json:
    """An object with these fields and no others. A name that ends in `?` is optional."""
    properties = {name.removesuffix("?"): schema for name, schema in fields.items()}
    required = [name for name in fields if not name.endswith("?")]
    return {"type": "object", "properties": properties, "additionalProperties": False} | (
        {"required": required} if required else {}
    )


def array(items: Json) -> Json:
    return {"type": "array", "items": items}


def one_of(values: Iterable[str]) -> Json:
    return {"type": "string", "enum": list(values)}


def integer(minimum: int, maximum: int, default: int | None = None) -> Json:
    return INTEGER | {"minimum": minimum, "maximum": maximum} | ({} if default is None else {"default": default})


def named(name: str, schema: Json) -> Json:
    """A type that keeps its name in a script's declarations."""
    return {"$ref": f"#/$defs/{name}", "$defs": {name: schema}}


def tool(name: str, description: str, arguments: Mapping[str, Json], effect: Effect, result: Json, run: Run) -> Tool:
    async def call(given: Json, request: Request) -> object:
        return await run(_whole_numbers(given))

    return Tool(definition(name, description, arguments, effect, result), call)


def definition(name: str, description: str, arguments: Mapping[str, Json], effect: Effect, result: Json) -> Json:
    """In wire form, for a `Tool` whose `run` needs the request."""
    return _definition(name, description, closed(arguments), {effect}, {"schema": _standalone(result)})


@dataclass(frozen=True)
class Operation:
    takes: str
    """Its arguments, such as `id, depth?`."""
    effect: Effect
    result: Json
    run: Run
    harmless: tuple[str, ...] = ()
    """Arguments that callers like to add, and that could not change its answer."""

    def used(self, name: str, arguments: Json) -> Json:
        """Any other argument is refused if it says something, since the answer would not be what was asked for."""
        names = self.takes.replace(",", " ").split()
        if missing := [key for key in names if not key.endswith("?") and key not in arguments]:
            raise ToolError(f"The operation {name} needs {' and '.join(missing)}. It is {name}({self.takes}).")
        used = {key: value for key, value in arguments.items() if key in ("operation", *names) or f"{key}?" in names}
        if extra := [key for key, value in arguments.items() if value and key not in (*used, *self.harmless)]:
            raise ToolError(f"The operation {name} does not take {' or '.join(extra)}. It is {name}({self.takes}).")
        return used


def tool_of_operations(
    name: str, description: str, arguments: Mapping[str, Json], operations: Mapping[str, Operation]
) -> Tool:
    async def call(given: Json, request: Request) -> object:
        operation = operations[given["operation"]]
        return await operation.run(_whole_numbers(operation.used(given["operation"], given)))

    usage = " ".join(f"{key}({operation.takes})" for key, operation in operations.items())
    schema = closed({"operation": one_of(operations)} | {f"{key}?": value for key, value in arguments.items()})
    results = {"by": "operation", "schemas": {key: _standalone(each.result) for key, each in operations.items()}}
    effects = {operation.effect for operation in operations.values()}
    reading = [key for key, operation in operations.items() if operation.effect == "reads"]
    defined = _definition(name, f"{description}\n{usage}", schema, effects, results)
    return Tool(defined, call).declaring("reads", {"by": "operation", "values": reading})


def _definition(name: str, description: str, schema: Json, effects: set[Effect], results: Json) -> Json:
    hints = {"readOnlyHint": True} if effects == {"reads"} else {"destructiveHint": "changes" in effects}
    return {
        "name": name,
        "description": description,
        "inputSchema": _standalone(schema),
        "annotations": hints | {"openWorldHint": False},
        "_meta": {"codeweir/results": results},
    }


def _standalone(schema: Json) -> Json:
    """Gathers the definitions that `named` left in place at the root, where references look for them."""
    definitions: Json = {}

    def lift(value: object) -> object:
        if isinstance(value, dict):
            definitions.update({name: lift(each) for name, each in value.get("$defs", {}).items()})
            return {key: lift(member) for key, member in value.items() if key != "$defs"}
        return value

    root = lift(schema)
    assert isinstance(root, dict)
    return root | {"$defs": definitions} if definitions else root


def _whole_numbers(arguments: Json) -> Json:
    """JSON Schema counts 2.0 as an integer, and `range` does not."""
    return {
        key: int(value) if type(value) is float and value.is_integer() else value for key, value in arguments.items()
    }
