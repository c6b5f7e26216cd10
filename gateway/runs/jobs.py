"""A run as a task of its own, so that it can outlast the request that began it, and the requests that wait for it."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from gateway.calls.run_state import RunState
from gateway.runs.answers import Answer
from hosting.clock import Clock
from hosting.toolset import Json, Request

STOPPED = "The script was stopped before it finished, as the gateway was told to stop."
CANCELLED = "The run was cancelled before it finished."
NOBODY_TO_ASK = "A server's question was declined, as no call to execute was waiting for the run at the time."
# After a person has answered, the run gets this long to end before the client is told that it is still going.
AFTER_A_QUESTION_S = 2


class Waiter:
    """One call to `execute`, and how long it waits. It never leaves while its client has a question open."""

    def __init__(self, request: Request, seconds: float) -> None:
        self.request = replace(request, elicit=self._ask) if request.elicit else request
        self._elicit = request.elicit
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._questions = 0

    @property
    def left_s(self) -> float:
        left_s = self._deadline - time.monotonic()
        return max(left_s, min(AFTER_A_QUESTION_S, self._seconds)) if self._questions else left_s

    async def _ask(self, question: Json) -> Json:
        assert self._elicit
        self._questions += 1
        try:
            return await self._elicit(question)
        finally:
            self._deadline = time.monotonic() + self.left_s
            self._questions -= 1


class RunJob:
    """One stretch of a run in this process. Its calls' progress and questions go to whoever waits for it just then."""

    def __init__(
        self, state: RunState, work: Callable[["RunJob"], Coroutine[None, None, Answer]], *, is_long: bool
    ) -> None:
        self.state = state
        self.is_long = is_long
        """Whether someone may come for its answer later, which must then be stored."""
        self.stopped_because: str | None = None
        self.is_ending = False
        """From then on it is left to store its answer."""
        self._waiters: dict[Waiter, asyncio.Future[None]] = {}
        """Each with a future that is done once it has left."""
        self.task = asyncio.create_task(work(self))

    async def attend(self, waiter: Waiter, when_slow: Callable[[], None], slow_after_s: float) -> None:
        """Until the run has ended, or the waiter's time is up."""
        self._waiters[waiter] = asyncio.get_running_loop().create_future()
        try:
            await self._wait(min(waiter.left_s, slow_after_s))
            if not self.task.done():
                when_slow()
            while not self.task.done() and (left_s := waiter.left_s) > 0:
                await self._wait(left_s)
        finally:
            self._waiters.pop(waiter).set_result(None)

    async def _wait(self, seconds: float) -> None:
        await asyncio.wait([self.task], timeout=None if seconds == math.inf else seconds)

    def stop(self, because: str = STOPPED) -> None:
        if not self.is_ending and not self.stopped_because:
            self.stopped_because = because
            self.task.cancel()

    def relayed(self, request: Request, clock: Clock) -> Request:
        """One object for all of a run's calls, which is how an upstream's question is tied to the run."""
        highest = -math.inf

        async def progress(done: float, total: float | None, message: str | None) -> None:
            nonlocal highest
            if done <= highest:  # each call counts from its own start, but a request's progress must rise
                done, total = highest + 1, None
            highest = done
            for waiter in list(self._waiters):
                if waiter.request.progress:
                    await waiter.request.progress(done, total, message)

        async def elicit(question: Json) -> Json:
            with clock.stopped():
                return await self._ask(question)

        return replace(request, progress=request.progress and progress, elicit=request.elicit and elicit)

    async def _ask(self, question: Json) -> Json:
        for waiter, left in reversed(self._waiters.items()):
            if waiter.request.elicit:
                answer: asyncio.Future[Any] = asyncio.ensure_future(waiter.request.elicit(question))
                try:
                    await asyncio.wait([answer, left], return_when=asyncio.FIRST_COMPLETED)
                    return answer.result() if answer.done() else {"action": "cancel"}
                finally:
                    answer.cancel()
        self.state.note(NOBODY_TO_ASK, None)
        return {"action": "decline"}
