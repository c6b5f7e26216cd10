"""What the sandbox may do on the event loop.

Most steps take less time than handing them to another thread would, so a small one begins on the loop. If it turns out
to be long, it is paused at a tick and a worker carries it on.
"""

import asyncio
import time
from typing import TYPE_CHECKING

from sandbox.steps import Step
from sandbox.workers import TICK_S, Ticker, Workers

if TYPE_CHECKING:
    from sandbox.engine.instance import Movable
    from sandbox.engine.run import GuestRun

MOST_INPUT_BYTES = 2**15
# A step this short costs the loop about what handing it over would. For any more time that steps take, they must then
# stay off the loop a few times as long, beyond a small credit. So many steps together cannot hold it either.
FREE_S = 0.0004
REST_TIMES = 3
CREDIT_S = 0.003
# A run's answer is sent within this many turns of the loop after its last step.
ANSWER_TURNS = 4
MOST_WAITING_RESETS = 4


class LoopSteps:
    """Takes steps on the event loop, for no more than a small share of its time if they are long."""

    def __init__(self, ticker: Ticker) -> None:
        self._ticker = ticker
        self._rests_until = 0.0

    def has_room_for(self, input_bytes: int) -> bool:
        return input_bytes <= MOST_INPUT_BYTES and time.monotonic() >= self._rests_until

    def take(self, run: "GuestRun", step: "Movable[Step]") -> Step | None:
        """None if a worker must finish it."""
        began = time.monotonic()
        self._ticker.step_begins()
        try:
            return run.try_on_loop(step)
        finally:
            self._ticker.step_ended()
            now = time.monotonic()
            if now - began > FREE_S:
                # More than two ticks was no doing of the step's: the process was kept waiting.
                rest_s = REST_TIMES * min(now - began - FREE_S, 2 * TICK_S)
                self._rests_until = max(self._rests_until, now - CREDIT_S) + rest_s


class SpentRuns:
    """Resets the instances of runs that have ended: a small one on the loop, once its run's answer has left."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._waiting: list[GuestRun] = []

    def add(self, run: "GuestRun") -> None:
        run.release_budget()
        if not run.is_small or len(self._waiting) >= MOST_WAITING_RESETS:
            self._workers.submit(run.release_instance)
            return
        self._waiting.append(run)
        if len(self._waiting) == 1:
            self._reset_after(ANSWER_TURNS, asyncio.get_running_loop())

    def reset(self) -> None:
        while self._waiting:
            self._waiting.pop().release_instance()

    def _reset_after(self, turns: int, loop: asyncio.AbstractEventLoop) -> None:
        if turns:
            loop.call_soon(self._reset_after, turns - 1, loop)
        else:
            self.reset()
