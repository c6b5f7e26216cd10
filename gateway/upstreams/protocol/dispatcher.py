"""JSON-RPC over any transport: matches answers to requests, cancels, and serves what the server sends unasked."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable, Mapping
from typing import Protocol

import msgspec

from gateway.upstreams.errors import ConnectionGone, OutcomeUnknown, UpstreamError
from gateway.upstreams.protocol.call import UpstreamCall
from gateway.upstreams.protocol.messages import Result, ServerMessage, answered_id, parse, rejection
from gateway.upstreams.protocol.roots import Roots
from hosting.quick_answers import QuickAnswers
from hosting.revisions import METHOD_NOT_FOUND
from hosting.tasks import Tasks
from hosting.toolset import Json, Request

# For this long a question may still stem from a cancelled call, and so cannot be tied to another run.
CANCELLED_CALL_LINGERS_S = 10.0
NOTICE_TIMEOUT_S = 10.0
LAST_NOTICES_S = 0.5
# The protocol forbids cancelling the first, and a server that ignores the second knows nothing of it.
HANDSHAKE = ("initialize", "server/discover")

log = logging.getLogger(__name__)

Answer = tuple[Result, bytes]
"""A result, and the whole message that it came in."""


class Signals:
    """What a connection tells the link that holds it."""

    def __init__(self) -> None:
        self.tools_changed = asyncio.Event()
        self.tools_expire_at: float | None = None
        """By `time.monotonic`, for a server that does not announce changes but says how long its list holds."""
        self.lost = asyncio.Event()
        """It must get no new calls. Those in flight may still be answered."""
        self.cause: str | None = None

    def lose(self, cause: str | None = None) -> None:
        """Without a cause, it is given up on purpose."""
        if not self.lost.is_set():
            self.cause = cause
            self.lost.set()


class Exchange(msgspec.Struct, eq=False):
    """A request and the wait for its answer."""

    id: int
    method: str
    body: bytes
    headers: Mapping[str, str]
    """For HTTP."""
    call: UpstreamCall | None
    outcome: asyncio.Future[Answer | UpstreamError]
    sent: bool = False
    stream_end: int = 0
    """On a pipe, how many bytes had been written once this was."""
    on_end: list[Callable[[], None]] = []

    def sending(self) -> None:
        """To be called just before the last of it is written."""
        if self.outcome.done() and not self.sent:  # it was given up while it waited
            raise ConnectionGone("was disconnected")
        if self.call:
            self.call.sending()
        self.sent = True

    def settle(self, outcome: Answer | UpstreamError) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)


class Transport(Protocol):
    """Carries a dispatcher's messages. A failure raises an `UpstreamError` that says whether they arrived."""

    has_headers: bool
    """Whether this is streamable HTTP, where the modern protocol uses headers and cancels by hanging up."""

    async def open(self, dispatcher: "Dispatcher") -> None: ...

    async def request(self, exchange: Exchange) -> None:
        """Sends it. Whatever comes back goes to the dispatcher, before or after this returns."""

    async def send(self, body: bytes, headers: Mapping[str, str]) -> None:
        """Sends a message that gets no answer."""

    async def listen(self, headers: Mapping[str, str]) -> None:
        """Receives what a legacy server sends outside any request, if that takes a stream of its own."""

    async def close(self) -> None: ...


class Dispatcher:
    """The requests in flight on one connection. When that ends, each fails by whether it had been sent."""

    def __init__(self, transport: Transport, roots: Roots | None = None) -> None:
        self.signals = Signals()
        self.roots = roots or Roots()
        self.headers: Mapping[str, str] = {}
        """For every HTTP request that brings none of its own."""
        self.cancels_by_notice = True
        self._transport = transport
        self._ids = itertools.count(1)
        self._waiting: dict[object, Exchange] = {}
        self._cancelled: dict[object, tuple[Request, float]] = {}
        self._questions: dict[object, asyncio.Task[Json]] = {}
        self._tasks = Tasks()
        self._quick = QuickAnswers()
        self._ended: str | None = None

    async def request(
        self, method: str, params: Json, call: UpstreamCall | None = None, headers: Mapping[str, str] | None = None
    ) -> Answer:
        if self._ended:
            raise ConnectionGone(self._ended)
        request_id = next(self._ids)
        if call and call.request.progress:
            params = {**params, "_meta": {**params.get("_meta", {}), "progressToken": request_id}}
        # The method comes last, so that a request which is half written can still be made a harmless one.
        body = msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, "params": params, "method": method})
        future = asyncio.get_running_loop().create_future()
        exchange = self._waiting[request_id] = Exchange(request_id, method, body, headers or self.headers, call, future)
        try:
            await self._transport.request(exchange)
            asked_at = self._quick.expect(future)
            outcome = await exchange.outcome
            self._quick.answered(asked_at)
        except asyncio.CancelledError:
            self._cancel(exchange)
            raise
        finally:
            del self._waiting[request_id]
            for callback in exchange.on_end:
                callback()
        if isinstance(outcome, UpstreamError):
            raise outcome
        return outcome

    async def notify(self, method: str) -> None:
        await self._transport.send(msgspec.json.encode({"jsonrpc": "2.0", "method": method}), self.headers)

    def receive(self, data: bytes, about: Exchange | None = None) -> bool:
        """Takes one message, with the request whose response carried it. False if it is not a message."""
        try:
            message, data = parse(data)
        except ValueError as error:
            return self.unreadable(data[:200], data[-200:], f"sent an answer that cannot be read: {error}")
        if not (message.jsonrpc or about):  # a log line in JSON, however like an answer it looks
            return False
        if message.method is not None:
            self._serve(message, about)
        elif message.error is None and message.result is msgspec.UNSET:
            return False
        elif exchange := about if message.id is None else self._waiting.get(_as_sent(message.id)):
            exchange.settle(rejection(message.error) if message.error else (message.result or Result(), data))
        else:
            self._cancelled.pop(message.id, None)
        return True

    def unreadable(self, head: bytes, tail: bytes, cause: str, about: Exchange | None = None) -> bool:
        """Fails the request that a message with these two ends answers. False if there is none."""
        if exchange := about or self._waiting.get(answered_id(head, tail)):
            exchange.settle(OutcomeUnknown(cause))
        return exchange is not None

    def end(self, cause: str, may_have_arrived: Callable[[Exchange], bool] = lambda exchange: True) -> None:
        """No answer can come any more. `may_have_arrived` is asked about each request that was sent."""
        if self._ended is None:
            self._ended = cause
            self.signals.lose(cause)
            for exchange in self._waiting.values():
                unknown = exchange.sent and may_have_arrived(exchange)
                exchange.settle(OutcomeUnknown(cause) if unknown else ConnectionGone(cause))

    async def close(self) -> None:
        self.end("was disconnected")
        try:
            await self._tasks.finish(LAST_NOTICES_S)
        finally:
            await self._transport.close()

    def _cancel(self, exchange: Exchange) -> None:
        if not exchange.sent or self._ended or exchange.method in HANDSHAKE:
            return
        if exchange.call:
            self._forget_cancelled()
            self._cancelled[exchange.id] = (exchange.call.request, time.monotonic() + CANCELLED_CALL_LINGERS_S)
        if self.cancels_by_notice:
            self._tasks.start(self._send({"method": "notifications/cancelled", "params": {"requestId": exchange.id}}))

    def _forget_cancelled(self) -> None:
        now = time.monotonic()
        for request_id in list(itertools.takewhile(lambda key: self._cancelled[key][1] < now, self._cancelled)):
            del self._cancelled[request_id]

    def _serve(self, message: ServerMessage, about: Exchange | None) -> None:
        params = message.params or {}
        match message.method, params:
            case "notifications/progress", {"progressToken": int(token) | str(token)}:
                if (exchange := self._waiting.get(_as_sent(token))) and exchange.call:
                    exchange.call.report(params)
            # A change may have come between the last listing and the start of a subscription.
            case "notifications/tools/list_changed" | "notifications/subscriptions/acknowledged", _:
                self.signals.tools_changed.set()
            case "notifications/cancelled", {"requestId": int(request_id) | str(request_id)}:
                if question := self._questions.get(request_id):
                    question.cancel()
            case _ if message.id is None:
                pass
            case "ping", _:
                self._tasks.start(self._send({"id": message.id, "result": {}}))
            case "roots/list", _ if self.roots.folders is not None:
                self._tasks.start(self._send({"id": message.id, "result": self.roots.listing()}))
            case "elicitation/create", _:
                self._relay_question(message.id, params, [about] if about else self._calls_of_the_only_run())
            case _:
                error = {"code": METHOD_NOT_FOUND, "message": "Method not found"}
                self._tasks.start(self._send({"id": message.id, "error": error}))

    def _calls_of_the_only_run(self) -> list[Exchange]:
        """A question on a shared stream does not say which call it is about."""
        self._forget_cancelled()
        exchanges = [exchange for exchange in self._waiting.values() if exchange.call]
        runs = {id(exchange.call.request) for exchange in exchanges if exchange.call}
        runs.update(id(request) for request, _ in self._cancelled.values())
        return exchanges if len(runs) == 1 else []

    def _relay_question(self, question_id: object, params: Json, exchanges: list[Exchange]) -> None:
        calls = [exchange.call for exchange in exchanges if exchange.call]

        async def ask() -> Json:
            with contextlib.ExitStack() as clocks:
                for call in calls:
                    clocks.enter_context(call.clock_stopped())
                return await calls[0].ask(params) if calls else {"action": "decline"}

        def withdraw_once_all_have_ended() -> None:
            if not any(exchange.id in self._waiting for exchange in exchanges):
                question.cancel()

        def reply(_: object) -> None:
            self._questions.pop(question_id, None)
            answer = {"action": "cancel"} if question.cancelled() else question.result()
            self._tasks.start(self._send({"id": question_id, "result": answer}))

        question = self._questions[question_id] = self._tasks.start(ask())
        question.add_done_callback(reply)
        for exchange in exchanges:
            exchange.on_end.append(withdraw_once_all_have_ended)

    async def _send(self, message: Json) -> None:
        try:
            async with asyncio.timeout(NOTICE_TIMEOUT_S):
                await self._transport.send(msgspec.json.encode({"jsonrpc": "2.0", **message}), self.headers)
        except (UpstreamError, TimeoutError):
            log.debug("A message that needs no answer did not reach its server")


def _as_sent(request_id: int | str) -> int | str:
    """Some servers echo a number as a string."""
    is_number = isinstance(request_id, str) and len(request_id) < 19 and request_id.isdecimal()
    return int(request_id) if is_number else request_id
