"""An open connection to an MCP server, the same to its user in both protocol eras."""

import asyncio
import contextlib
import logging
import sys
import time
from collections.abc import Awaitable
from typing import Any

import msgspec

from gateway.upstreams.catalog import ServerCatalog, usable_tools
from gateway.upstreams.errors import ConnectionGone, NotSent, OutcomeUnknown, Rejected, UpstreamError
from gateway.upstreams.protocol.call import UpstreamCall
from gateway.upstreams.protocol.dispatcher import NOTICE_TIMEOUT_S, Answer, Dispatcher, Transport
from gateway.upstreams.protocol.handshake import Greeting, own_capabilities, whole_result
from gateway.upstreams.protocol.messages import Path, Result, argument_headers, mirrored_arguments
from gateway.upstreams.protocol.roots import Roots
from gateway.upstreams.protocol.tasks import ServerTask, needs_task
from hosting.revisions import HEADER_MISMATCH, METHOD_NOT_FOUND, request_meta, routing_headers
from hosting.tasks import Tasks, growing_pauses
from hosting.toolset import Json, ToolResult

MAX_PAGES = 1000
MAX_QUESTION_ROUNDS = 32
# A server may ask to be called again with no question, to wait for something of its own.
CALL_AGAIN_AFTER_S = 0.1
# The SDKs' default `ttlMs` is 0, and one run looks at the tools several times.
SHORTEST_TTL_S = 0.5
LAST_CANCELS_S = 0.5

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
        self._task_tools: set[str] = set()
        self._capabilities = own_capabilities(dispatcher, is_modern=greeting.is_modern)
        self._hears_of_changes = True
        self._tasks = Tasks()
        self._cancels = Tasks()
        dispatcher.cancels_by_notice = not self._uses_headers
        match greeting:
            case Greeting(is_modern=False):
                self._tasks.start(transport.listen(dispatcher.headers))
            case Greeting(capabilities={"tools": {"listChanged": True}}):
                self._tasks.start(self._subscribe())
            case _:
                self._hears_of_changes = False

    async def catalog(self) -> ServerCatalog:
        tools = usable_tools(self._name, await self._list_tools())
        if self._uses_headers:
            tools = [tool for tool in tools if self._learn_headers(tool)]
        if not self._greeting.is_modern:
            self._task_tools = {tool["name"] for tool in tools if needs_task(tool)}
        offers = self._greeting.capabilities
        return ServerCatalog(tuple(tools), self._greeting.instructions, "resources" in offers, "prompts" in offers)

    async def call_tool(self, name: str, arguments: bytes, call: UpstreamCall) -> ToolResult:
        params: Json = {"name": name, "arguments": msgspec.Raw(arguments)}
        if name in self._task_tools:
            params["task"] = {}
        if self._uses_headers:
            answer, headers = await self._call_with_headers(params, arguments, call)
        else:
            answer, headers = await self._send("tools/call", params, call), None
        if answer[0].result_type in (None, "complete") and "task" not in params:
            return answer[0].of_tool()
        result, _ = await self._complete(answer, "tools/call", params, call, headers)
        task_id = result.task.get("taskId") if "task" in params and isinstance(result.task, dict) else None
        if isinstance(task_id := result.task_id if result.result_type == "task" else task_id, str):
            result = await self._result_of_task(task_id, call)
        elif result.result_type == "task":
            raise OutcomeUnknown("answered with a task that has no id")
        return result.of_tool()

    async def request(self, method: str, params: Json, call: UpstreamCall) -> Json:
        return whole_result(await self._complete(await self._send(method, params, call), method, params, call))

    async def announce_roots(self) -> None:
        """A modern server asks for them in each call that needs them."""
        if not self._greeting.is_modern:
            roots = self._dispatcher.roots
            has_asked = roots.expect_question()
            with contextlib.suppress(UpstreamError):  # the call that follows reports it
                await self._dispatcher.notify("notifications/roots/list_changed")
                if has_asked:
                    await roots.await_question()

    async def close(self) -> None:
        try:
            await self._tasks.stop()
            await self._cancels.finish(LAST_CANCELS_S)
        finally:
            await self._dispatcher.close()

    def _send(
        self, method: str, params: Json, call: UpstreamCall | None = None, extra_headers: dict[str, str] | None = None
    ) -> Awaitable[Answer]:
        meta = _trace_context() if call else {}
        if self._greeting.is_modern:
            meta |= request_meta(self._capabilities)
        headers = routing_headers(method, params) | (extra_headers or {}) if self._uses_headers else None
        return self._dispatcher.request(method, {**params, "_meta": meta} if meta else params, call, headers)

    async def _call_with_headers(
        self, params: Json, arguments: bytes, call: UpstreamCall
    ) -> tuple[Answer, dict[str, str]]:
        """A server turns a call away if its headers follow an outdated schema. It is then sent with the right ones."""
        headers = self._headers_for(params["name"], arguments)
        try:
            return await self._send("tools/call", params, call, headers), headers
        except Rejected as error:
            if error.code != HEADER_MISMATCH:
                raise
            self.signals.tools_changed.set()
            with contextlib.suppress(UpstreamError):
                await self.catalog()
            outdated, headers = headers, self._headers_for(params["name"], arguments)
            if headers == outdated or not call.effects.turned_away():
                raise
        return await self._send("tools/call", params, call, headers), headers

    def _headers_for(self, tool: str, arguments: bytes) -> dict[str, str]:
        return argument_headers(mirrored, arguments) if (mirrored := self._mirrored.get(tool)) else {}

    async def _result_of_task(self, task_id: str, call: UpstreamCall) -> Result:
        task = ServerTask(task_id, lambda method, params: self._send(method, params, call))
        try:
            if self._greeting.is_modern:
                return await task.polled(lambda questions: _answers(questions, call, self._dispatcher.roots))
            return await task.awaited()
        except asyncio.CancelledError:
            self._cancels.start(self._cancel_task(task_id))
            raise

    async def _cancel_task(self, task_id: str) -> None:
        with contextlib.suppress(UpstreamError, TimeoutError):
            async with asyncio.timeout(NOTICE_TIMEOUT_S):
                await self._send("tasks/cancel", {"taskId": task_id})

    async def _complete(
        self, answer: Answer, method: str, params: Json, call: UpstreamCall, headers: dict[str, str] | None = None
    ) -> Answer:
        """A modern server asks its questions in a result, and is then called again with the answers."""
        rounds = 0
        while answer[0].result_type == "input_required":
            rounds += bool(answer[0].input_requests)
            if rounds > MAX_QUESTION_ROUNDS:
                raise OutcomeUnknown(f"was still asking questions after {MAX_QUESTION_ROUNDS} rounds")
            replies = await _replies(answer[0], call, self._dispatcher.roots)
            try:
                answer = await self._send(method, params | replies, call, headers)
            except NotSent as error:  # the tool has begun, so the call must not start over
                raise OutcomeUnknown(str(error)) from error
        if answer[0].result_type not in (None, "complete", "task"):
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
            self._note_lifetime(page.get("ttlMs"), is_first_page=not cursors)
            cursor = page.get("nextCursor")
            if cursor is None or cursor in cursors or (cursor == "" and not self._greeting.is_modern):
                return tools
            cursors.append(cursor)
        raise Rejected(f"lists its tools on more than {MAX_PAGES} pages")

    def _note_lifetime(self, ttl_ms: object, *, is_first_page: bool) -> None:
        if not self._hears_of_changes:
            ttl_s = min(ttl_ms, sys.maxsize) / 1000 if isinstance(ttl_ms, int | float) else 0
            expires_at, earlier = time.monotonic() + max(ttl_s, SHORTEST_TTL_S), self.signals.tools_expire_at
            self.signals.tools_expire_at = expires_at if is_first_page else min(expires_at, earlier or expires_at)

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
                self._hears_of_changes = False
                self.signals.tools_expire_at = time.monotonic()
                return None
            except UpstreamError:
                log.debug("Server %s: the subscription to its changes broke", self._name)
            await asyncio.sleep(pause_s)
        return None


async def _replies(result: Result, call: UpstreamCall, roots: Roots) -> Json:
    replies: Json = {} if result.request_state is None else {"requestState": result.request_state}
    if not isinstance(result.input_requests, dict) or not result.input_requests:
        await asyncio.sleep(CALL_AGAIN_AFTER_S)
        return replies
    return replies | {"inputResponses": await _answers(result.input_requests, call, roots)}


async def _answers(questions: Json, call: UpstreamCall, roots: Roots) -> Json:
    answers = {}
    for key, question in questions.items():
        match question:
            case {"method": "elicitation/create", "params": dict(params)}:
                with call.clock_stopped():
                    answers[key] = await call.ask(params)
            case {"method": "roots/list"}:
                answers[key] = roots.listing()
            case _:
                raise OutcomeUnknown("stopped to ask for sampling, which Codeweir does not offer")
    return answers


def _trace_context() -> Json:
    carrier: Json = {}
    if "opentelemetry.trace" in sys.modules:  # otherwise nothing can have begun a trace
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return carrier
