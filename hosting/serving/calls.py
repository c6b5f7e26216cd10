"""The requests in flight: each runs as a task that its client can cancel, and that a shutdown waits for."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from hosting import revisions
from hosting.serving import messages
from hosting.serving.client import Client
from hosting.serving.messages import Id, Message, ProtocolError
from hosting.serving.protocol import Protocol, subscription_stamp
from hosting.tasks import Tasks

Finish = Callable[[bytes | ProtocolError | None], Awaitable[None]]
"""Ends a request with its response, its refusal, or nothing if the client cancelled it."""

DRAIN_S = 6.0
"""How long calls may go on after a request to stop. Container runtimes kill at ten seconds."""
UNWIND_S = 1.0
CUT_SHORT_WAIT_S = 2.0
"""How long a call that is cut short has to find out what it had done."""
CUT_SHORT = "The server stopped this call before it finished. It may have partly run."


class Calls:
    """Runs requests, and ends each with one response, or with none if its client cancelled it."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._working = protocol.working
        self._listening = Tasks()
        self._by_session: dict[str, dict[Id | None, asyncio.Task[None]]] = {}
        self._cut_short = False

    def start(self, message: Message, client: Client, finish: Finish) -> asyncio.Task[None]:
        tasks = self._listening if message.method == "subscriptions/listen" else self._working
        task = tasks.start(self._serve(message, client, finish))
        if (session := client.session) is not None:
            self._by_session.setdefault(session, {})[message.id] = task
            task.add_done_callback(lambda _: self._forget(session, message.id, task))
        return task

    def adopt(self, task: asyncio.Task[Any]) -> None:
        """Has a shutdown wait for other work as it does for a call."""
        self._working.adopt(task)

    def receive(self, message: Message, session: str) -> None:
        """Takes a notification, or the answer to a question."""
        if message.method is None:
            self._protocol.questions.answer(session, message)
        task = self._by_session.get(session, {}).get(message.params.request_id)
        if task and message.method == "notifications/cancelled":
            cancel(task)

    def end_session(self, session: str) -> None:
        self._protocol.session(session).ended.set()
        for task in self._by_session.get(session, {}).values():
            cancel(task)

    async def settle(self, timeout_s: float | None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self._working:  # a call may leave work behind as it ends
                    await self._working.wait()

    async def close(self) -> None:
        """Ends whatever still runs, telling each client so."""
        self._cut_short = True
        tasks = {*self._working, *self._listening}
        for task in tasks:
            cancel(task)
        if tasks := {*tasks, *self._protocol.parking.abandon_all()}:
            await asyncio.wait(tasks, timeout=CUT_SHORT_WAIT_S)

    async def _serve(self, message: Message, client: Client, finish: Finish) -> None:
        outcome: bytes | ProtocolError | None
        try:
            outcome = await self._protocol.answer(message, client)
        except ProtocolError as error:
            outcome = error
        except asyncio.CancelledError as stop:
            task = asyncio.current_task()
            by_client = task is not None and task.cancelling() and not self._cut_short
            outcome = None if by_client else _cut_short_response(message, client, stop)
        await finish(outcome)

    def _forget(self, session: str, id: Id | None, task: asyncio.Task[None]) -> None:
        requests = self._by_session.get(session, {})
        if requests.get(id) is task:
            del requests[id]
            if not requests:
                del self._by_session[session]


def cancel(task: asyncio.Task[None]) -> None:
    """Cancels once, so that a handler's clean-up is left alone, and only after the task has had its first turn."""
    task.get_loop().call_soon(lambda: task.cancelling() or task.cancel())


def _cut_short_response(message: Message, client: Client, stop: asyncio.CancelledError) -> bytes | ProtocolError:
    if message.method == "subscriptions/listen":
        return messages.response(message.id, {"resultType": "complete", **subscription_stamp(message)})
    if notes := getattr(stop, "__notes__", None):
        result = {"content": [{"type": "text", "text": "\n".join(notes)}], "isError": True}
        return messages.response(message.id, {"resultType": "complete"} | result if client.is_new else result)
    return ProtocolError(revisions.INTERNAL_ERROR, CUT_SHORT, message.id)
