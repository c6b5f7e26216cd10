"""Progress for a client that asked for it: the tool's own, and a sign of life whenever the tool is silent."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator

from hosting.serving.client import Client, Send
from hosting.serving.messages import Message, notification

Progress = Callable[[float, float | None, str | None], Awaitable[None]]

SILENCE_S = 5
# Progress must rise with each notification. So small a step leaves a tool's own count as it is.
LEAST_STEP = 0.001


class _Reporter:
    def __init__(self, token: object, send: Send) -> None:
        self._token = token
        self._send = send
        self._highest: float | None = None
        self._began = self._sent_at = time.monotonic()
        self.is_open = True

    async def report(self, progress: float, total: float | None, text: str | None) -> None:
        if self._highest is not None and progress <= self._highest:
            progress, total = self._highest + LEAST_STEP, None
        self._highest, self._sent_at = progress, time.monotonic()
        if self.is_open:
            params = {"progressToken": self._token, "progress": progress, "total": total, "message": text}
            await self._send(notification("notifications/progress", {k: v for k, v in params.items() if v is not None}))

    async def fill_silences(self) -> None:
        while True:
            sent_at = self._sent_at
            await asyncio.sleep(sent_at + SILENCE_S - time.monotonic())
            if sent_at == self._sent_at:
                await self.report(0, None, f"Still working after {time.monotonic() - self._began:.0f} s.")


@contextlib.contextmanager
def reporting(message: Message, client: Client) -> Iterator[Progress | None]:
    """Nothing is sent after the block, since the request has then been answered."""
    if (token := message.meta.get("progressToken")) is None or client.send is None:
        yield None
        return
    reporter = _Reporter(token, client.send)
    filling = asyncio.create_task(reporter.fill_silences())
    try:
        yield reporter.report
    finally:
        reporter.is_open = False
        filling.cancel()
