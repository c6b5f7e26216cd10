"""The SSE transport of 2024: one stream brings everything, and its first event says where to POST."""

import asyncio
import contextlib
from collections.abc import Mapping

import aiohttp
from yarl import URL

from gateway.upstreams.errors import HttpRefusal, NotSent, UpstreamError
from gateway.upstreams.protocol.dispatcher import Dispatcher, Exchange
from gateway.upstreams.transports.http import ERROR_BYTES, EVENT_STREAM, HttpClient, chunks, read_body
from gateway.upstreams.transports.lines import Events, too_large
from hosting.tasks import Tasks


class SseTransport:
    """When its one stream ends, so does the connection, with every request in flight."""

    has_headers = False

    def __init__(self, client: HttpClient) -> None:
        self._client = client
        self._tasks = Tasks()

    async def open(self, dispatcher: Dispatcher) -> None:
        response = await self._client.send("GET", self._client.url, {"Accept": EVENT_STREAM})
        if response.content_type != EVENT_STREAM:
            response.close()
            raise HttpRefusal(f"answered with {response.content_type}, not with a stream of events", response.status)
        endpoint: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        reading = self._tasks.start(self._read(response, dispatcher, endpoint))
        await asyncio.wait([reading, endpoint], return_when=asyncio.FIRST_COMPLETED)
        if not endpoint.done():
            raise NotSent("ended its stream of events before it named an endpoint")
        named = endpoint.result().decode(errors="replace").strip()
        self._endpoint: URL = self._client.on_this_origin(response.url, named, "wants its messages sent to")

    async def request(self, exchange: Exchange) -> None:
        await self.send(exchange.body, exchange.headers, exchange)

    async def send(self, body: bytes, headers: Mapping[str, str], exchange: Exchange | None = None) -> None:
        sent = {"Content-Type": "application/json", **headers}
        async with await self._client.send("POST", self._endpoint, sent, body, exchange) as response:
            await read_body(response, ERROR_BYTES)

    async def listen(self, headers: Mapping[str, str]) -> None:
        """Everything comes by the one stream."""

    async def close(self) -> None:
        await self._tasks.stop()
        await self._client.close()

    async def _read(
        self, response: aiohttp.ClientResponse, dispatcher: Dispatcher, endpoint: asyncio.Future[bytes]
    ) -> None:
        def on_event(kind: bytes, data: bytes) -> None:
            if kind == b"message":
                dispatcher.receive(data)
            elif kind == b"endpoint" and not endpoint.done():
                endpoint.set_result(data)

        limit_bytes = self._client.limit_bytes
        events = Events(
            limit_bytes, on_event, lambda head, tail: dispatcher.unreadable(head, tail, too_large(limit_bytes))
        )
        with contextlib.suppress(UpstreamError):
            async with response:
                async for chunk in chunks(response):
                    events.feed(chunk)
        dispatcher.end("ended its stream of events")
