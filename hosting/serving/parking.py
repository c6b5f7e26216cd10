"""Elicitation in the new revision, where a question ends the request and the client calls again with the answer.

The handler keeps running in between, parked under the `requestState` of that reply, so a retry never runs a tool twice.
"""

import asyncio
import base64
import secrets
from collections.abc import Callable, Coroutine
from typing import Any

from hosting.caller import Caller
from hosting.revisions import INVALID_PARAMS
from hosting.serving.client import bind, unbind
from hosting.serving.messages import Message, ProtocolError
from hosting.serving.progress import Progress
from hosting.serving.questions import IF_LOST, checked_answer, wire_question
from hosting.tasks import Tasks
from hosting.toolset import Json, ToolResult

PARKED_S = 15 * 60
MAX_PARKED_PER_CALLER = 1000
MAX_NOTE_CHARS = 1000
LOST = (
    "The call that asked this question is no longer waiting here: the server restarted, the question expired or was "
    "already answered, or another replica holds it. This answer was not used, and the tool was not run again."
)


class AskingCall:
    """A running handler whose client can be asked. It may outlast several requests."""

    def __init__(self, tool: str, caller: Caller, run: Callable[["AskingCall"], Coroutine[Any, Any, ToolResult]]):
        self.tool = tool
        self.caller = caller
        self.questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self.sent: list[str] = []
        self._keys: set[str] = set()
        self._progress: Progress | None = None
        self._changed = asyncio.Event()
        self.task = asyncio.create_task(run(self))
        self.task.add_done_callback(lambda _: self._changed.set())

    async def ask(self, question: Json) -> Json:
        """The question goes out under the name of its first field. No key is used twice."""
        fields = (question.get("requestedSchema") or {}).get("properties")
        key = next(iter(fields or ()), "question")
        while key in self._keys:
            key = f"{key}-{len(self._keys)}"
        self._keys.add(key)
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.questions[key] = question, answer
        self._changed.set()
        try:
            return await answer
        finally:
            self.questions.pop(key, None)

    async def report(self, progress: float, total: float | None, message: str | None) -> None:
        if self._progress:
            await self._progress(progress, total, message)

    def take(self, answers: dict[str, Json]) -> None:
        """A question that is left out is asked again."""
        for key in answers.keys() & self.sent & self.questions.keys():
            _, answer = self.questions.pop(key)
            if not answer.done():
                answer.set_result(checked_answer(answers[key]))

    async def until_done_or_asking(self, progress: Progress | None) -> None:
        self._progress = progress
        try:
            while not (self.task.done() or self.questions):
                self._changed.clear()
                await self._changed.wait()
        except asyncio.CancelledError:
            self.task.cancel()
            await asyncio.wait([self.task])
            self.task.result()  # raises its own cancellation, which may say what it had done
            raise
        finally:
            self._progress = None


class Parking:
    """Holds the calls that wait for an answer, in this process only. One that waits too long is cancelled."""

    def __init__(self) -> None:
        self._parked: dict[str, tuple[AskingCall, asyncio.TimerHandle]] = {}
        self._abandoned = Tasks()

    async def result_or_questions(self, call: AskingCall, progress: Progress | None) -> ToolResult | Json:
        """Gives the tool's result, or else the reply that carries its questions."""
        await call.until_done_or_asking(progress)
        if call.task.done():
            return call.task.result()
        call.sent = list(call.questions)
        questions = {key: question for key, (question, _) in call.questions.items()}
        notes = dict.fromkeys(str(question[IF_LOST]) for question in questions.values() if IF_LOST in question)
        return {
            "resultType": "input_required",
            "inputRequests": {key: wire_question(question) for key, question in questions.items()},
            "requestState": self._park(call, " ".join(notes)[:MAX_NOTE_CHARS]),
        }

    async def resume(
        self, state: str, message: Message, caller: Caller, progress: Progress | None
    ) -> ToolResult | Json:
        call, expiry = self._parked.get(state, (None, None))
        note = _note_in(state, caller)
        if note is None or (call and call.tool != message.params.name):
            raise ProtocolError(INVALID_PARAMS, "This requestState was not issued for this call.", message.id)
        if call is None or expiry is None:
            return ToolResult.text(f"{LOST} {note}".strip(), is_error=True)
        del self._parked[state]
        expiry.cancel()
        call.take(message.params.input_responses or {})
        return await self.result_or_questions(call, progress)

    def refuse_retry_without_state(self, message: Message, caller: Caller) -> None:
        """Taken as a new call, it would repeat whatever the tool did before it asked."""
        answered = (message.params.input_responses or {}).keys()
        calls = (call for call, _ in self._parked.values())
        if answered and any(c.caller == caller and c.tool == message.params.name and answered & c.sent for c in calls):
            raise ProtocolError(INVALID_PARAMS, "An answer must come with its requestState.", message.id)

    def abandon_all(self) -> Tasks:
        """Gives the handlers that are still unwinding."""
        for state in list(self._parked):
            self._abandon(state)
        return self._abandoned

    def _park(self, call: AskingCall, note: str) -> str:
        own = [state for state, (other, _) in self._parked.items() if other.caller.name == call.caller.name]
        if len(own) >= MAX_PARKED_PER_CALLER:
            self._abandon(own[0])
        state = bind(f"{secrets.token_urlsafe(24)}.{base64.urlsafe_b64encode(note.encode()).decode()}", call.caller)
        self._parked[state] = call, asyncio.get_running_loop().call_later(PARKED_S, self._abandon, state)
        return state

    def _abandon(self, state: str) -> None:
        call, expiry = self._parked.pop(state)
        expiry.cancel()
        call.task.cancel()
        self._abandoned.adopt(call.task)


def _note_in(state: str, caller: Caller) -> str | None:
    text = unbind(state, caller)
    try:
        return None if text is None else base64.urlsafe_b64decode(text.partition(".")[2]).decode()
    except ValueError:
        return None
