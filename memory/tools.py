"""How a memory tool is declared, called and answered."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import jsonschema_rs
import msgspec

from hosting.caller import Caller
from hosting.errors import UserError
from hosting.toolset import Json, Request, ToolResult

log = logging.getLogger(__name__)


class ToolError(UserError):
    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint


@dataclass(frozen=True)
class Tool:
    definition: Json
    """In wire form, with its result types under `_meta["codeweir/results"]`."""
    run: Callable[[Json, Request], Awaitable[object]]
    """Gets arguments that fit the input schema, and gives anything that msgspec can write as JSON."""

    @property
    def private(self) -> bool:
        """It works on the caller's own store, and applies the caller's profile itself. Any other tool is shared."""
        return bool(self.definition.get("_meta", {}).get("codeweir/private"))

    def declaring(self, name: str, value: object = True) -> Self:
        """With one more entry in `_meta` for a gateway to heed, such as `ask`. See docs/policy.md."""
        meta = self.definition["_meta"] | {f"codeweir/{name}": value}
        return replace(self, definition=self.definition | {"_meta": meta})

    def only_reads(self, arguments: Json) -> bool:
        reads = self.definition.get("_meta", {}).get("codeweir/reads")
        always = self.definition.get("annotations", {}).get("readOnlyHint")
        return bool(always or (reads and arguments.get(reads["by"]) in reads["values"]))

    @cached_property
    def validator(self) -> jsonschema_rs.Validator:
        return jsonschema_rs.validator_for(self.definition["inputSchema"])


class MemoryToolset:
    def __init__(self, name: str, instructions: str, tools: Iterable[Tool]) -> None:
        self.name = name
        self.instructions = instructions
        self.tools = {tool.definition["name"]: tool for tool in tools}

    async def list_tools(self, caller: Caller) -> Sequence[Json]:
        return [tool.definition for tool in self.tools.values() if tool.private or not caller.personal_only]

    async def call_tool(self, name: str, arguments: Json, request: Request) -> ToolResult:
        try:
            value = await self._checked(name, arguments, request.caller).run(arguments, request)
            return ToolResult.text(msgspec.json.encode(value).decode())
        except UserError as error:
            return _failure(str(error), error.hint if isinstance(error, ToolError) else None)
        except UnicodeEncodeError:
            return _failure("The arguments hold text that is not valid Unicode, such as half of an emoji.", None)
        except Exception:
            log.exception("%s failed", name)
            return _failure(f"{name} failed inside the memory server.", "The server's log has the cause.")

    def _checked(self, name: str, arguments: Json, caller: Caller) -> Tool:
        if name not in self.tools:
            raise ToolError(f"Unknown tool: {name}", f"The tools are {', '.join(self.tools)}.")
        tool = self.tools[name]
        for error in tool.validator.iter_errors(arguments):
            place = ".".join(map(str, error.instance_path)) or "arguments"
            if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Enum):
                raise ToolError(f"Invalid {place}: it must be one of {', '.join(map(str, error.kind.options))}.")
            # The message starts with the value, which may be long, and ends with the fault.
            raise ToolError(f"Invalid {place}: {error.message[-300:]}")
        if not tool.private:
            check_shared_access(caller, writes=not tool.only_reads(arguments))
        return tool


def check_shared_access(caller: Caller, *, writes: bool) -> None:
    """The one rule for everything that all callers share: the graph, plans and RDF."""
    if caller.personal_only:
        raise ToolError("This account may use its personal memory only.")
    if writes and caller.profile in ("read", "propose"):
        raise ToolError(f"A token with the profile `{caller.profile}` cannot change the shared memory.")
    if caller.on_behalf_of:
        check_shared_access(caller.on_behalf_of, writes=writes)


def _failure(message: str, hint: str | None) -> ToolResult:
    body = {"error": message, "hint": hint} if hint else {"error": message}
    return ToolResult.text(msgspec.json.format(msgspec.json.encode(body), indent=2).decode(), is_error=True)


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
        if isinstance(value, list):
            return [lift(item) for item in value]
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
