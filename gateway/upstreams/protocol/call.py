"""One call in flight, and its ways back to whoever made it."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import msgspec

from gateway.secrets.masking import Masker
from hosting.clock import Clock
from hosting.effects import Effects, current_effects
from hosting.toolset import Json, Request

# A client that reads slowly misses the oldest reports.
PROGRESS_BACKLOG = 100
PROGRESS_FLUSH_S = 1.0

log = logging.getLogger(__name__)


class UpstreamCall:
    """Relays progress and questions to the caller, masked. If that fails, the call goes on."""

    def __init__(self, request: Request, masker: Masker, on_send: Callable[[], None] | None) -> None:
        self.request = request
        self.effects = current_effects.get() or Effects()
        self.clock: Clock | None = None
        self.lone_write: str | None = None
        """Its tool, if it must not overlap the writes of other runs."""
        self._masker = masker
        self._on_send = on_send
        self._reports: list[tuple[float, float | None, str | None]] = []
        self._reporting: asyncio.Task[None] | None = None

    def sending(self) -> None:
        """The last of it is about to leave. Raises Withdrawn."""
        self.effects.begin()
        self.under_way()

    def under_way(self) -> None:
        """From here on, the gateway's death would leave its outcome unknown."""
        if on_send := self._on_send:
            self._on_send = None
            on_send()

    def report(self, params: Json) -> None:
        progress, total, message = params.get("progress"), params.get("total"), params.get("message")
        if not isinstance(progress, int | float):
            return
        text = self._masker.mask(message) if isinstance(message, str) else None
        self._reports.append((progress, total if isinstance(total, int | float) else None, text))
        del self._reports[:-PROGRESS_BACKLOG]
        if self._reporting is None:
            self._reporting = asyncio.create_task(self._relay_reports())

    async def flush_reports(self) -> None:
        if self._reporting:
            await asyncio.wait([self._reporting], timeout=PROGRESS_FLUSH_S)

    def end(self) -> None:
        if self._reporting:
            self._reporting.cancel()

    async def ask(self, params: Json) -> Json:
        """Puts a server's question to the caller, or declines it."""
        if self.request.elicit is None:
            return {"action": "decline"}
        question = {key: value for key, value in params.items() if key != "_meta"}
        try:
            masked = msgspec.json.decode(self._masker.mask_json(msgspec.json.encode(question)))
            answer = await self.request.elicit(masked)
        except Exception as error:
            log.warning("A server's question was declined, as the client could not be asked: %s", error)
            return {"action": "decline"}
        if answer.get("action") == "accept" and (defaults := _defaults(params)):
            return {**answer, "content": defaults | (answer.get("content") or {})}
        return answer

    def clock_stopped(self) -> AbstractContextManager[None]:
        return self.clock.stopped() if self.clock else nullcontext()

    async def _relay_reports(self) -> None:
        try:
            while self._reports and self.request.progress:
                await self.request.progress(*self._reports.pop(0))
        except Exception as error:
            log.debug("Progress did not reach the client: %s", error)
        finally:
            self._reporting = None


def _defaults(params: Json) -> Json:
    match params:
        case {"requestedSchema": {"properties": dict(fields)}}:
            return {name: f["default"] for name, f in fields.items() if isinstance(f, dict) and "default" in f}
    return {}
