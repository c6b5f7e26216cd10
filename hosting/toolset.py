"""The seam between a set of MCP tools and whatever carries its calls: HTTP, stdio or the same process."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import msgspec

from hosting.caller import Caller

Json = dict[str, Any]


class ToolResult(msgspec.Struct, rename="camel", omit_defaults=True):
    """An MCP tool result in its wire form. Structured content stays unparsed, as it may be large."""

    content: list[Json]
    structured_content: msgspec.Raw = msgspec.Raw()
    is_error: bool = False

    @classmethod
    def text(cls, text: str, *, is_error: bool = False) -> "ToolResult":
        return cls([{"type": "text", "text": text}], is_error=is_error)


@dataclass(eq=False)
class ClientSession:
    """One client's stay. All of its requests bring the same object, as long as anything holds on to that."""

    ended: asyncio.Event = field(default_factory=asyncio.Event)
    roots: Callable[[], Awaitable[tuple[str, ...]]] | None = None
    """Gives the client's folders, if it runs on this machine and offers them."""


class Request(msgspec.Struct, frozen=True):
    """Who is calling, and the ways to reach them before the answer. Each is None if the client lacks it."""

    caller: Caller
    progress: Callable[[float, float | None, str | None], Awaitable[None]] | None = None
    """Takes progress, total and message."""
    elicit: Callable[[Json], Awaitable[Json]] | None = None
    """Takes the wire parameters of `elicitation/create` and gives its wire result, in either protocol era."""
    adopt: Callable[[asyncio.Task[Any]], object] | None = None
    """Takes work that outlasts the answer, for the server to drain and stop as it does a call."""
    session: ClientSession | None = None


class Toolset(Protocol):
    name: str
    instructions: str

    async def list_tools(self, caller: Caller) -> Sequence[Json]:
        """Tool definitions in wire form."""

    async def call_tool(self, name: str, arguments: Json, request: Request) -> ToolResult:
        """Gives `is_error` for anything a model should read. Is cancelled when the client cancels.

        It is also cancelled when the server stops. The client then gets any notes that it adds to the cancellation.
        """


@runtime_checkable
class InstructsEachCaller(Protocol):
    """A toolset whose instructions depend on who asks."""

    async def instructions_for(self, caller: Caller) -> str: ...
