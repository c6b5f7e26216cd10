"""The HTTP response to one MCP request: plain JSON, unless something has to be sent before the answer."""

import asyncio
from collections.abc import Sequence

from starlette.types import Receive, Send

from hosting import revisions
from hosting.serving.messages import ProtocolError

KEEP_ALIVE_S = 10
"""Well inside the time after which proxies and clients drop a silent connection."""

_JSON = (b"content-type", b"application/json")
_STREAM = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)
_STATUS = {revisions.METHOD_NOT_FOUND: 404, revisions.INTERNAL_ERROR: 200}


class HttpReply:
    def __init__(self, send: Send, *, can_stream: bool) -> None:
        self.can_stream = can_stream
        self.headers: list[tuple[bytes, bytes]] = []
        self.refuses_by_status = True
        """Clients of the old revisions read a refusal only from a 200, and take a 404 for a lost session."""
        self.finished = False
        self._send = send
        self._streaming = False

    async def event(self, message: bytes) -> None:
        await self._stream(_event(message))

    async def keep_alive(self) -> None:
        await self._stream(b": keep-alive\n\n")

    async def finish(self, outcome: bytes | ProtocolError | None) -> None:
        body = outcome.response if isinstance(outcome, ProtocolError) else outcome
        if self._streaming or (body is None and self.can_stream):
            await self._stream(_event(body) if body else b"", last=True)
        elif isinstance(outcome, ProtocolError) and self.refuses_by_status:
            await self.plain(_STATUS.get(outcome.code, 400), outcome.response)
        else:
            await self.plain(200 if body else 202, body or b"")

    async def plain(self, status: int, body: bytes = b"") -> None:
        self.finished = True
        await self._start(status, (_JSON, (b"content-length", b"%d" % len(body))))
        await self._send({"type": "http.response.body", "body": body})

    async def until_closed(self, receive: Receive) -> None:
        """Returns when the response is complete or the client has hung up."""
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_S if self.can_stream else None):
                    if (await receive())["type"] == "http.disconnect":
                        return
            except TimeoutError:
                await self.keep_alive()

    async def _stream(self, chunk: bytes, *, last: bool = False) -> None:
        if self.finished:
            return
        self.finished = last
        if not self._streaming:
            self._streaming = True
            await self._start(200, _STREAM)
        await self._send({"type": "http.response.body", "body": chunk, "more_body": not last})

    async def _start(self, status: int, headers: Sequence[tuple[bytes, bytes]]) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": [*headers, *self.headers]})


def _event(message: bytes) -> bytes:
    return b"event: message\ndata: %b\n\n" % revisions.on_one_line(message)
