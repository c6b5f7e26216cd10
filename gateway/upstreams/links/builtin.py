"""A bundled server, called in this process."""

import logging

import msgspec

from gateway.upstreams.catalog import ServerCatalog
from gateway.upstreams.errors import NotSent, OutcomeUnknown
from gateway.upstreams.protocol.call import UpstreamCall
from gateway.upstreams.protocol.dispatcher import Signals
from hosting.caller import LOCAL
from hosting.toolset import Json, ToolResult, Toolset

log = logging.getLogger(__name__)


class BuiltinConnection:
    """Gives a toolset the methods of a `Session`. An exception in a tool becomes `OutcomeUnknown`."""

    def __init__(self, toolset: Toolset) -> None:
        self.signals = Signals()
        self._toolset = toolset

    async def catalog(self) -> ServerCatalog:
        """A builtin lists the same tools to everyone, and checks a caller's rights on each call."""
        return ServerCatalog(tuple(await self._toolset.list_tools(LOCAL)), self._toolset.instructions)

    async def call_tool(self, name: str, arguments: bytes, call: UpstreamCall) -> ToolResult:
        try:
            parsed = msgspec.json.decode(arguments, type=Json)
        except (ValueError, RecursionError) as error:
            raise NotSent(f"cannot take these arguments: {error}") from None
        call.under_way()  # it takes effect only when it commits, and can be withdrawn until then
        try:
            result = await self._toolset.call_tool(name, parsed, call.request)
        except Exception as error:
            log.exception("%s failed", name)
            raise OutcomeUnknown("failed, and the gateway's log has the cause") from error
        if call.effects.in_doubt and result.is_error:
            raise OutcomeUnknown("lost its database during a write, which may or may not have been saved")
        return result

    async def request(self, method: str, params: Json, call: UpstreamCall) -> Json:
        raise NotSent("offers nothing but tools")

    async def close(self) -> None:
        """The toolset belongs to whoever made it."""
