"""Streamable HTTP: a POST for each message, answered with JSON or with a stream of events."""

import asyncio
import contextlib
from collections.abc import Mapping
from http import HTTPStatus

import aiohttp

from gateway.upstreams.errors import ConnectionGone, HttpRefusal, OutcomeUnknown, Unreachable, UpstreamError
from gateway.upstreams.protocol.dispatcher import Dispatcher, Exchange
from gateway.upstreams.transports.http import EVENT_STREAM, HttpClient, chunks, read_body
from gateway.upstreams.transports.lines import Events, too_large
from hosting.tasks import Tasks, growing_pauses

SESSION_HEADER = "Mcp-Session-Id"
POST_HEADERS = {"Content-Type": "application/json", "Accept": f"application/json, {EVENT_STREAM}"}
RESUME_AFTER_S = 0.5
CLOSING_WAIT_S = 1.0


class StreamableTransport:
    """Each request has a response of its own, so one that breaks off fails no other."""

    has_headers = True

    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._session: dict[str, str] = {}
        self._tasks = Tasks()

    async def open(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    async def request(self, exchange: Exchange) -> None:
        response = await self._post(exchange.body, exchange.headers, exchange)
        if exchange.method == "initialize" and SESSION_HEADER in response.headers:
            self._session = {SESSION_HEADER: response.headers[SESSION_HEADER]}
        kind = response.headers.get("Content-Type", "nothing").partition(";")[0].strip().lower()
        if kind == EVENT_STREAM:
            return await self._read_answer(response, exchange)
        async with response:
            body = await read_body(response, self._client.limit_bytes)
        if len(body) > self._client.limit_bytes:
            raise OutcomeUnknown(too_large(self._client.limit_bytes))
        self._dispatcher.receive(body, exchange)
        if not exchange.outcome.done():
            raise OutcomeUnknown(f"answered HTTP {response.status} with {kind} that is not an MCP result")
        return None

    async def send(self, body: bytes, headers: Mapping[str, str]) -> None:
        self._release(await self._post(body, headers))

    async def listen(self, headers: Mapping[str, str]) -> None:
        last_id, has_listened = None, False
        for pause_s in growing_pauses():
            events = self._events(None, last_id)
            try:
                async with await self._get(headers, last_id) as response:
                    if response.content_type != EVENT_STREAM:
                        return
                    self._dispatcher.signals.tools_changed.set()  # a notice may have been missed
                    has_listened = True
                    async for chunk in chunks(response):
                        events.feed(chunk)
            except ConnectionGone as error:
                # A server with no such stream may answer 404, and that says nothing of the session.
                if has_listened or isinstance(error, Unreachable):
                    self._dispatcher.signals.lose(str(error))
                return
            except UpstreamError as error:
                if isinstance(error, HttpRefusal) and not has_listened:
                    return
            last_id = events.last_id
            await asyncio.sleep(max(pause_s, events.retry_s or 0))

    async def close(self) -> None:
        try:
            await self._tasks.stop()
            if self._session:
                with contextlib.suppress(UpstreamError, TimeoutError):
                    async with asyncio.timeout(CLOSING_WAIT_S):
                        headers = {**self._dispatcher.headers, **self._session}
                        (await self._client.send("DELETE", self._client.url, headers)).release()
        finally:
            await self._client.close()

    async def _post(
        self, body: bytes, headers: Mapping[str, str], exchange: Exchange | None = None
    ) -> aiohttp.ClientResponse:
        sent = {**POST_HEADERS, **headers, **self._session}
        return await self._client.send("POST", self._client.url, sent, body, exchange)

    async def _get(self, headers: Mapping[str, str], last_id: str | None) -> aiohttp.ClientResponse:
        resuming = {"Last-Event-ID": last_id} if last_id else {}
        return await self._client.send(
            "GET", self._client.url, {"Accept": EVENT_STREAM, **headers, **self._session, **resuming}
        )

    async def _read_answer(self, response: aiohttp.ClientResponse, exchange: Exchange) -> None:
        """A stream that numbers its events may end early, and is then taken up again. The call is not repeated."""
        events = self._events(exchange, None)
        while True:
            try:
                await self._read_events(response, events, exchange)
            except OutcomeUnknown:
                if not events.last_id:
                    raise
            if exchange.outcome.done():
                return
            if not events.last_id:
                raise OutcomeUnknown("ended its response without an answer")
            await asyncio.sleep(RESUME_AFTER_S if events.retry_s is None else events.retry_s)
            try:
                response = await self._get(exchange.headers, events.last_id)
            except UpstreamError as error:
                raise OutcomeUnknown(f"broke off its response, and then {error}") from None
            retry_s, events = events.retry_s, self._events(exchange, events.last_id)
            events.retry_s = retry_s

    async def _read_events(self, response: aiohttp.ClientResponse, events: Events, exchange: Exchange) -> None:
        try:
            async with contextlib.aclosing(chunks(response)) as stream:
                async for chunk in stream:
                    events.feed(chunk)
                    if exchange.outcome.done():
                        break
        except BaseException:
            response.close()
            raise
        self._release(response)

    def _events(self, about: Exchange | None, last_id: str | None) -> Events:
        dispatcher, limit_bytes = self._dispatcher, self._client.limit_bytes

        def on_event(kind: bytes, data: bytes) -> None:
            if kind == b"message":
                dispatcher.receive(data, about)
            elif kind == b"endpoint" and about:  # an SSE server that takes any method for a GET
                about.settle(HttpRefusal("speaks only the `sse` transport", HTTPStatus.METHOD_NOT_ALLOWED))

        return Events(
            limit_bytes,
            on_event,
            lambda head, tail: dispatcher.unreadable(head, tail, too_large(limit_bytes), about),
            last_id,
        )

    def _release(self, response: aiohttp.ClientResponse) -> None:
        """A connection can be used again only once its response has been read to the end."""

        async def finish() -> None:
            with contextlib.suppress(UpstreamError, TimeoutError):
                async with response, asyncio.timeout(CLOSING_WAIT_S):
                    await read_body(response, 2**16)

        if response.content.is_eof():
            response.release()
        else:
            self._tasks.start(finish())
