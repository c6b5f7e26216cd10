"""The MCP methods of a server that has only tools, in the old revisions and the new."""

import logging
import sys
import weakref
from collections.abc import Awaitable, Callable
from functools import partial

from hosting import revisions
from hosting.errors import UserError
from hosting.serving import messages
from hosting.serving.client import Client, Send, ToolChanges, elicitation_modes
from hosting.serving.messages import Message, ProtocolError, notification
from hosting.serving.parking import AskingCall, Parking
from hosting.serving.progress import Progress, reporting
from hosting.serving.questions import Questions
from hosting.tasks import Tasks
from hosting.toolset import ClientSession, InstructsEachCaller, Json, Request, ToolResult, Toolset

log = logging.getLogger(__name__)

TOOLS_CHANGED = "notifications/tools/list_changed"
TRACE_KEYS = ("traceparent", "tracestate")
# What a caller is offered depends on who they are, and can change at any time.
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


class Protocol:
    """Answers requests from a toolset. A tool's exception becomes an error result, and only a UserError is quoted."""

    def __init__(self, toolset: Toolset, changes: ToolChanges | None) -> None:
        self._toolset = toolset
        self._capabilities = {"tools": {"listChanged": changes is not None}}
        self.changes = changes or ToolChanges()
        self.questions = Questions()
        self.parking = Parking()
        self.working = Tasks()
        """The calls in flight, and the work that they have left behind."""
        self._sessions: weakref.WeakValueDictionary[str, ClientSession] = weakref.WeakValueDictionary()

    def session(self, id: str) -> ClientSession:
        if (session := self._sessions.get(id)) is None:
            session = self._sessions[id] = ClientSession()
        return session

    async def answer(self, message: Message, client: Client) -> bytes:
        """The response to a request. Raises ProtocolError if the request is refused."""
        try:
            if client.is_new:
                result = {"resultType": "complete"} | await self._new_method(message, client)
            else:
                result = await self._old_method(message, client)
            return messages.response(message.id, result)
        except ProtocolError:
            raise
        except Exception as error:
            raise ProtocolError(revisions.INTERNAL_ERROR, _explain(error, message), message.id) from error

    async def _old_method(self, message: Message, client: Client) -> Json:
        match message.method:
            case "tools/call":
                return await self._call_tool(message, client)
            case "tools/list":
                return await self._list_tools(client)
            case "ping":
                return {}
            case "initialize":
                wanted = message.params.protocol_version
                revision = wanted if wanted in revisions.OLD_REVISIONS else revisions.OLD_REVISIONS[-1]
                return {"protocolVersion": revision, "serverInfo": self._identity(), **await self._offer(client)}
        raise _unknown_method(message)

    async def _new_method(self, message: Message, client: Client) -> Json:
        check_envelope(message)
        if (wanted := message.meta[revisions.REVISION_KEY]) != revisions.NEW_REVISION:
            details = {"supported": [revisions.NEW_REVISION], "requested": wanted}
            raise ProtocolError(revisions.UNSUPPORTED_REVISION, "Unsupported protocol version", message.id, details)
        match message.method:
            case "tools/call":
                return await self._call_tool(message, client)
            case "tools/list":
                return await self._list_tools(client) | _UNCACHED
            case "server/discover":
                meta = {"io.modelcontextprotocol/serverInfo": self._identity()}
                offer = await self._offer(client)
                return {"supportedVersions": [revisions.NEW_REVISION], "_meta": meta, **offer, **_UNCACHED}
            case "subscriptions/listen" if client.send:
                await self._listen(message, client.send)
        raise _unknown_method(message)

    def _identity(self) -> Json:
        return {"name": self._toolset.name, "version": revisions.own_version()}

    async def _offer(self, client: Client) -> Json:
        instructions = self._toolset.instructions
        if isinstance(self._toolset, InstructsEachCaller):
            instructions = await self._toolset.instructions_for(client.caller)
        return {"capabilities": self._capabilities, "instructions": instructions}

    async def _list_tools(self, client: Client) -> Json:
        return {"tools": list(await self._toolset.list_tools(client.caller))}

    async def _listen(self, message: Message, send: Send) -> None:
        wanted = (message.params.notifications or {}).get("toolsListChanged") is True
        stamp = subscription_stamp(message)
        granted = {"notifications": {"toolsListChanged": True} if wanted else {}}
        await (self.changes if wanted else ToolChanges()).follow(
            partial(send, notification("notifications/subscriptions/acknowledged", stamp | granted)),
            partial(send, notification(TOOLS_CHANGED, stamp)),
        )

    async def _call_tool(self, message: Message, client: Client) -> Json:
        name = message.params.name
        if name is None:
            raise ProtocolError(revisions.INVALID_PARAMS, "tools/call needs the name of a tool.", message.id)
        if carrier := message.meta if "traceparent" in message.meta else client.trace:
            continue_trace(carrier)
        with reporting(message, client) as progress:
            outcome = await self._outcome(name, message, client, progress)
        return _wire_result(outcome, client) if isinstance(outcome, ToolResult) else outcome

    def _outcome(
        self, name: str, message: Message, client: Client, progress: Progress | None
    ) -> Awaitable[ToolResult | Json]:
        caller = client.caller
        if client.is_new and (state := message.params.request_state) is not None:
            return self.parking.resume(state, message, caller, progress)
        modes = elicitation_modes(message.meta[revisions.CAPABILITIES_KEY]) if client.is_new else client.modes
        run = partial(self._run, name, message)
        session = self.session(client.session) if client.session else None
        request = partial(Request, caller, adopt=self.working.adopt, session=session)
        if "form" in modes and client.is_new:
            self.parking.refuse_retry_without_state(message, caller)
            call = AskingCall(
                name, caller, lambda call: run(request(progress and call.report, _within(modes, call.ask)))
            )
            return self.parking.result_or_questions(call, progress)
        if "form" in modes and client.send:
            ask = partial(self.questions.ask, client.session, client.send, client.gone)
            return run(request(progress, _within(modes, ask)))
        return run(request(progress))

    async def _run(self, name: str, message: Message, request: Request) -> ToolResult:
        try:
            return await self._toolset.call_tool(name, message.params.arguments or {}, request)
        except Exception as error:
            return ToolResult.text(_explain(error, message), is_error=True)


def check_envelope(message: Message) -> None:
    """A request of the new revision must say which revision it is, and what its client can do."""
    for key, kind in ((revisions.REVISION_KEY, str), (revisions.CAPABILITIES_KEY, dict)):
        if not isinstance(message.meta.get(key), kind):
            raise ProtocolError(revisions.INVALID_PARAMS, f"params._meta needs a valid {key}.", message.id)


def subscription_stamp(message: Message) -> Json:
    return {"_meta": {"io.modelcontextprotocol/subscriptionId": message.id}}


def _within(modes: tuple[str, ...], ask: Callable[[Json], Awaitable[Json]]) -> Callable[[Json], Awaitable[Json]]:
    async def elicit(question: Json) -> Json:
        return await ask(question) if question.get("mode", "form") in modes else {"action": "decline"}

    return elicit


def _wire_result(result: ToolResult, client: Client) -> Json:
    fields: Json = {"content": result.content}
    structured = result.structured_content
    # The old revisions allow only an object here, and their clients fail the whole call on anything else.
    if len(structured) and (client.is_new or memoryview(structured)[0] == ord("{")):
        fields["structuredContent"] = structured
    if result.is_error:
        fields["isError"] = True
    return fields


def _unknown_method(message: Message) -> ProtocolError:
    return ProtocolError(revisions.METHOD_NOT_FOUND, f"Method not found: {message.method!s:.100}", message.id)


def _explain(error: Exception, message: Message) -> str:
    if isinstance(error, UserError):
        return str(error)
    log.error("%s failed", message.method, exc_info=error)
    return "The request failed inside the server, and may have partly run. The server's log has the cause."


def continue_trace(carrier: Json) -> None:
    """Makes W3C trace context current for the rest of this task, if the process has set up OpenTelemetry."""
    if "opentelemetry.sdk.trace" not in sys.modules:
        return
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    fields = {key: carrier[key] for key in TRACE_KEYS if isinstance(carrier.get(key), str)}
    context.attach(TraceContextTextMapPropagator().extract(fields))
