"""An open connection to an MCP server, the same to its user in both protocol eras."""

import asyncio
import logging
import sys
from typing import Any

import msgspec

from gateway.upstreams.catalog import ServerCatalog, usable_tools
from gateway.upstreams.errors import ConnectionGone, NotSent, OutcomeUnknown, Rejected, UpstreamError
from gateway.upstreams.protocol.call import UpstreamCall
from gateway.upstreams.protocol.dispatcher import Answer, Dispatcher, Transport
from gateway.upstreams.protocol.handshake import CAPABILITIES, Greeting, whole_result
from gateway.upstreams.protocol.messages import Path, Result, argument_headers, mirrored_arguments
from hosting.revisions import METHOD_NOT_FOUND, request_meta, routing_headers
from hosting.tasks import Tasks, growing_pauses
from hosting.toolset import Json, ToolResult

MAX_PAGES = 1000
MAX_QUESTION_ROUNDS = 32
# A server may ask to be called again with no question, to wait for something of its own.
CALL_AGAIN_AFTER_S = 0.1

log = logging.getLogger(__name__)


class Session:
    """Lists and calls tools after the handshake. A failure raises `UpstreamError`, and no call is repeated."""

    def __init__(self, name: str, transport: Transport, dispatcher: Dispatcher, greeting: Greeting) -> None:
        self.signals = dispatcher.signals
        self._name = name
        self._dispatcher = dispatcher
        self._greeting = greeting
        self._uses_headers = greeting.is_modern and transport.has_headers
        self._mirrored: dict[str, dict[Path, str]] = {}
        self._tasks = Tasks()
        dispatcher.cancels_by_notice = not self._uses_headers
        match greeting:
            case Greeting(is_modern=False):
                self._tasks.start(transport.listen(dispatcher.headers))
            case Greeting(capabilities={"tools": {"listChanged": True}}):
                self._tasks.start(self._subscribe())

    async def catalog(self) -> ServerCatalog:
        tools = usable_tools(self._name, await self._list_tools())
        if self._uses_headers:
            tools = [tool for tool in tools if self._learn_headers(tool)]
        return ServerCatalog(tuple(tools), self._greeting.instructions, "resources" in self._greeting.capabilities)

    async def call_tool(self, name: str, arguments: bytes, call: UpstreamCall) -> ToolResult:
        headers = argument_headers(mirrored, arguments) if (mirrored := self._mirrored.get(name)) else None
        result, _ = await self._complete(
            "tools/call", {"name": name, "arguments": msgspec.Raw(arguments)}, call, headers
        )
        return result.of_tool()

    async def request(self, method: str, params: Json, call: UpstreamCall) -> Json:
        return whole_result(await self._complete(method, params, call))

    async def close(self) -> None:
        try:
            await self._tasks.stop()
        finally:
            await self._dispatcher.close()

    async def _send(
        self, method: str, params: Json, call: UpstreamCall | None = None, extra_headers: dict[str, str] | None = None
    ) -> Answer:
        meta = (_trace_context() if call else {}) | (request_meta(CAPABILITIES) if self._greeting.is_modern else {})
        headers = routing_headers(method, params) | (extra_headers or {}) if self._uses_headers else None
        return await self._dispatcher.request(method, {**params, "_meta": meta} if meta else params, call, headers)

    async def _complete(
        self, method: str, params: Json, call: UpstreamCall, headers: dict[str, str] | None = None
    ) -> Answer:
        """A modern server asks its questions in a result, and is then called again with the answers."""
        answer = await self._send(method, params, call, headers)
        rounds = 0
        while answer[0].result_type == "input_required":
            rounds += bool(answer[0].input_requests)
            if rounds > MAX_QUESTION_ROUNDS:
                raise OutcomeUnknown(f"was still asking questions after {MAX_QUESTION_ROUNDS} rounds")
            replies = await _replies(answer[0], call)
            try:
                answer = await self._send(method, params | replies, call, headers)
            except NotSent as error:  # the tool has begun, so the call must not start over
                raise OutcomeUnknown(str(error)) from error
        if answer[0].result_type not in (None, "complete"):
            raise OutcomeUnknown(f"answered with a result of the unknown type {answer[0].result_type}")
        return answer

    async def _list_tools(self) -> list[Any]:
        tools: list[Any] = []
        cursors: list[object] = []
        while len(cursors) < MAX_PAGES:
            try:
                page = whole_result(await self._send("tools/list", {"cursor": cursors[-1]} if cursors else {}))
            except Rejected as error:
                if error.code == METHOD_NOT_FOUND and "tools" not in self._greeting.capabilities:
                    return []
                raise
            if not isinstance(listed := page.get("tools") or [], list):
                raise Rejected("sent `tools` that are not a list")
            tools += listed
            cursor = page.get("nextCursor")
            if cursor is None or cursor in cursors or (cursor == "" and not self._greeting.is_modern):
                return tools
            cursors.append(cursor)
        raise Rejected(f"lists its tools on more than {MAX_PAGES} pages")

    def _learn_headers(self, tool: Json) -> bool:
        try:
            self._mirrored[tool["name"]] = mirrored_arguments(tool["inputSchema"])
        except ValueError as error:
            log.warning("Server %s: the tool %s is left out, as its %s", self._name, tool["name"], error)
            return False
        return True

    async def _subscribe(self) -> None:
        for pause_s in growing_pauses():
            try:
                await self._send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
            except ConnectionGone as error:
                return self.signals.lose(str(error))
            except Rejected:
                return None
            except UpstreamError:
                log.debug("Server %s: the subscription to its changes broke", self._name)
            await asyncio.sleep(pause_s)
        return None


async def _replies(result: Result, call: UpstreamCall) -> Json:
    replies: Json = {} if result.request_state is None else {"requestState": result.request_state}
    if not isinstance(result.input_requests, dict) or not result.input_requests:
        await asyncio.sleep(CALL_AGAIN_AFTER_S)
        return replies
    answers = {}
    for key, question in result.input_requests.items():
        match question:
            case {"method": "elicitation/create", "params": dict(params)}:
                with call.clock_stopped():
                    answers[key] = await call.ask(params)
            case _:
                raise OutcomeUnknown("stopped to ask for sampling or roots, which Codeweir does not offer")
    return replies | {"inputResponses": answers}


def _trace_context() -> Json:
    carrier: Json = {}
    if "opentelemetry.trace" in sys.modules:  # otherwise nothing can have begun a trace
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return carrier
