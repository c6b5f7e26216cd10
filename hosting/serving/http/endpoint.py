"""MCP's streamable HTTP transport: the `/mcp` endpoint."""

import asyncio
import secrets
from functools import lru_cache, partial

from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from hosting import revisions
from hosting.caller import Caller
from hosting.serving import messages
from hosting.serving.calls import Calls, cancel
from hosting.serving.client import Client, bind, elicitation_modes, unbind
from hosting.serving.http.reply import HttpReply
from hosting.serving.messages import Message, ProtocolError
from hosting.serving.protocol import TOOLS_CHANGED, TRACE_KEYS, Protocol, check_envelope

REMEMBERED_ENDINGS = 10_000
MAX_ID_CHARS = 100

Headers = dict[str, str]


class Sessions:
    """Sessions of the old revisions.

    An id holds all that is known of its session: whose it is, and how its client can be asked. So an open session
    takes no memory, and outlives a restart or a move to another replica.
    """

    def __init__(self) -> None:
        self._ended: dict[str, None] = {}

    def open(self, caller: Caller, modes: tuple[str, ...]) -> str:
        return bind(".".join((secrets.token_urlsafe(18), *modes)), caller)

    def modes(self, session: str, caller: Caller) -> tuple[str, ...] | None:
        """None unless this is an open session of this caller."""
        return None if session in self._ended or len(session) > MAX_ID_CHARS else _modes_in(session, caller)

    def end(self, session: str) -> None:
        self._ended[session] = None
        if len(self._ended) > REMEMBERED_ENDINGS:
            del self._ended[next(iter(self._ended))]


@lru_cache(1024)
def _modes_in(session: str, caller: Caller) -> tuple[str, ...] | None:
    text = unbind(session, caller)
    return None if text is None else tuple(text.split(".")[1:])


class Endpoint:
    """Turns HTTP requests into calls. What is not an MCP request raises `HTTPException`."""

    def __init__(self, protocol: Protocol) -> None:
        self.calls = Calls(protocol)
        self._changes = protocol.changes
        self._sessions = Sessions()
        self._notice_streams: dict[HttpReply, str] = {}

    async def handle(self, scope: Scope, receive: Receive, send: Send, headers: Headers, caller: Caller) -> None:
        accept = headers.get("accept", "")
        reply = HttpReply(send, can_stream="text/event-stream" in accept)
        revision = headers.get("mcp-protocol-version")
        is_new = revision is not None and revision not in revisions.OLD_REVISIONS
        session = None if is_new else headers.get("mcp-session-id")
        modes = () if session is None else self._sessions.modes(session, caller)
        if modes is None:
            raise HTTPException(404, "Session not found. Send initialize to open a new one.")
        if scope["method"] == "POST":
            gone = asyncio.get_running_loop().create_future()
            trace = {key: headers.get(key) for key in TRACE_KEYS} if "traceparent" in headers else None
            client = Client(caller, reply.event if reply.can_stream else None, gone, is_new, session, modes, trace)
            await self._post(receive, headers, client, reply)
        elif scope["method"] == "GET" and session and reply.can_stream:
            await self._stream_notices(receive, session, reply)
        elif scope["method"] == "DELETE" and session:
            await self._end_session(session)
            await reply.plain(200)
        else:
            raise HTTPException(405, "This is an MCP endpoint: connect an MCP client to it.", {"Allow": "POST"})

    async def close(self) -> None:
        await self.calls.close()
        for reply in list(self._notice_streams):
            await reply.finish(None)

    async def _post(self, receive: Receive, headers: Headers, client: Client, reply: HttpReply) -> None:
        # A web page can send other types to any address without the browser asking first.
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "The Content-Type must be application/json.")
        if (body := await _read_body(receive)) is None:
            return
        try:
            message = await messages.parse(body)
            if message.method is None or message.id is None:
                if client.session:
                    self.calls.receive(message, client.session)
                await reply.plain(202)
                return
            if client.is_new or message.claims_new_revision:
                _check_routing_headers(message, headers)
        except ProtocolError as error:
            await reply.finish(error)
            return
        if message.method == "subscriptions/listen" and not reply.can_stream:
            raise HTTPException(406, "To listen, accept text/event-stream.")
        if message.method == "initialize" and not client.is_new:
            session = self._sessions.open(client.caller, elicitation_modes(message.params.capabilities))
            reply.headers.append((b"mcp-session-id", session.encode()))
        reply.refuses_by_status = client.is_new
        call = self.calls.start(message, client, reply.finish)
        await reply.until_closed(receive)
        client.gone.set_result(None)
        # Within a session, the specification has a client cancel by notification, never by hanging up.
        if not reply.finished and client.session is None:
            cancel(call)

    async def _stream_notices(self, receive: Receive, session: str, reply: HttpReply) -> None:
        tell = partial(reply.event, messages.notification(TOOLS_CHANGED, {}))
        following = asyncio.create_task(self._changes.follow(reply.keep_alive, tell))
        self._notice_streams[reply] = session
        try:
            await reply.until_closed(receive)
        finally:
            del self._notice_streams[reply]
            following.cancel()

    async def _end_session(self, session: str) -> None:
        self._sessions.end(session)
        self.calls.end_session(session)
        for reply in [reply for reply, owner in self._notice_streams.items() if owner == session]:
            await reply.finish(None)


async def _read_body(receive: Receive) -> bytes | None:
    """None if the client hangs up first."""
    chunks = []
    while (event := await receive())["type"] == "http.request":
        chunks.append(event.get("body", b""))
        if not event.get("more_body"):
            return b"".join(chunks)
    return None


def _check_routing_headers(message: Message, headers: Headers) -> None:
    """A proxy may route or authorize by these headers, so they must say what the body says."""
    check_envelope(message)
    expected = {"mcp-protocol-version": message.meta[revisions.REVISION_KEY], "mcp-method": message.method}
    if message.method == "tools/call" and message.params.name is not None:
        expected["mcp-name"] = message.params.name
    for name, value in expected.items():
        sent = headers.get(name)
        if sent != value and not (name == "mcp-name" and sent == revisions.encoded_header_value(value)):
            raise ProtocolError(revisions.HEADER_MISMATCH, f"The {name} header does not match the body.", message.id)
