"""How a memory tool is declared, called and answered."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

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
