"""What a link needs of a connection, be it to a process, a URL or a builtin."""

import asyncio
from typing import Protocol

from gateway.upstreams.catalog import ServerCatalog
from gateway.upstreams.protocol.call import UpstreamCall
from hosting.toolset import Json, ToolResult


class Signals:
    def __init__(self) -> None:
        self.tools_changed = asyncio.Event()
        self.lost = asyncio.Event()
        """It must get no new calls. Those in flight may still be answered."""
        self.cause: str | None = None

    def lose(self, cause: str | None = None) -> None:
        """Without a cause, it is given up on purpose."""
        if not self.lost.is_set():
            self.cause = cause
            self.lost.set()


class Connection(Protocol):
    signals: Signals

    async def catalog(self) -> ServerCatalog: ...

    async def call_tool(self, name: str, arguments: bytes, call: UpstreamCall) -> ToolResult: ...

    async def request(self, method: str, params: Json, call: UpstreamCall) -> Json: ...

    async def close(self) -> None: ...
