"""Waits out a server's rate limit, for as long as whoever asked has time."""

import asyncio
import email.utils
import itertools
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from gateway.upstreams.errors import RateLimited
from hosting.effects import Effects

T = TypeVar("T")

# The least pause grows by this with each refusal, so that `Retry-After: 0` does not have us hammer a server.
PAUSE_STEP_S = 0.1
# A wait must leave this long for the answer, or for the script to learn of the refusal.
ANSWER_S = 0.25


def retry_after_s(headers: Mapping[str, str]) -> float | None:
    """The header holds seconds, or a date by the server's own clock."""
    text = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text):
        return float(text)
    until = _timestamp(text)
    return None if until is None else max(0, until - (_timestamp(headers.get("Date", "")) or time.time()))


async def patiently(
    attempt: Callable[[], Awaitable[T]], left_s: Callable[[], float], effects: Effects | None = None
) -> T:
    """Tries again after each RateLimited whose delay fits in the time left. Meanwhile the call can be withdrawn."""
    refusals = itertools.count(1)
    while True:
        try:
            return await attempt()
        except RateLimited as refusal:
            is_wanted = effects is None or effects.turned_away()
            pause_s = max(refusal.wait_s, PAUSE_STEP_S * next(refusals))
            if not is_wanted or pause_s + ANSWER_S > left_s():
                raise
        await asyncio.sleep(pause_s)


def _timestamp(date: str) -> float | None:
    try:
        parts = email.utils.parsedate_tz(date)
        return parts and email.utils.mktime_tz(parts)
    except (ValueError, OverflowError):
        return None
