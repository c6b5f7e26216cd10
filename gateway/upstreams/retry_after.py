"""Waits out a server's rate limit, for as long as whoever asked has time."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from gateway.upstreams.errors import RateLimited
from hosting.effects import Effects

T = TypeVar("T")

# The least pause grows by this with each refusal, so that `Retry-After: 0` does not have us hammer a server.
PAUSE_STEP_S = 0.1
# A wait must leave this long for the answer, or for the script to learn of the refusal.
ANSWER_S = 0.25


async def patiently(
    attempt: Callable[[], Awaitable[T]], left_s: Callable[[], float], effects: Effects | None = None
) -> T:
    """Tries again after each RateLimited whose delay fits in the time left. Meanwhile the call can be withdrawn."""
    refusals = 0
    while True:
        try:
            return await attempt()
        except RateLimited as refusal:
            is_wanted = effects is None or effects.turned_away()
            refusals += 1
            pause_s = max(refusal.wait_s, PAUSE_STEP_S * refusals)
            if not is_wanted or pause_s + ANSWER_S > left_s():
                raise
        await asyncio.sleep(pause_s)
