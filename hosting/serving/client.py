"""The other end of one request, whichever transport carries it, and the clients that listen for changes."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hosting.caller import Caller
from hosting.toolset import Json

Send = Callable[[bytes], Awaitable[None]]


@dataclass(slots=True)
class Client:
    caller: Caller
    send: Send | None
    """Carries a message to the client ahead of the answer. None if it takes only a plain reply."""
    gone: asyncio.Future[None]
    """Done once the client can no longer answer a question."""
    is_new: bool
    """Whether it speaks the new revision."""
    session: str | None = None
    """In the old revisions, the scope of its request ids."""
    modes: tuple[str, ...] = ()
    """In the old revisions, the ways in which it said that it can ask its user."""
    trace: Json | None = None
    """W3C trace context that came beside the message."""


def elicitation_modes(capabilities: Json | None) -> tuple[str, ...]:
    declared = (capabilities or {}).get("elicitation")
    if not isinstance(declared, dict):
        return ()
    return tuple(mode for mode in ("form", "url") if mode in declared) or ("form",)


def bind(text: str, caller: Caller) -> str:
    """Marks a handle as this caller's, in a way that any process can check.

    The mark needs no key. What a handle refers to is found by the whole marked string, so one that a caller marks
    for themselves refers to nothing.
    """
    return f"{text}.{hashlib.blake2s(f'{text} {caller!r}'.encode(), digest_size=12).hexdigest()}"


def unbind(handle: str, caller: Caller) -> str | None:
    text = handle.rpartition(".")[0]
    return text if bind(text, caller) == handle else None


class ToolChanges:
    """Tells connected clients that the tool list has changed."""

    def __init__(self) -> None:
        self._listeners: set[asyncio.Event] = set()

    def announce(self) -> None:
        """Call it on the event loop. Changes that come faster than a client reads are told once."""
        for listener in self._listeners:
            listener.set()

    async def follow(self, begin: Callable[[], Awaitable[None]], tell: Callable[[], Awaitable[None]]) -> None:
        """Runs until cancelled. No change is missed from the moment that `begin` is called."""
        changed = asyncio.Event()
        self._listeners.add(changed)
        try:
            await begin()
            while await changed.wait():
                changed.clear()
                await tell()
        finally:
            self._listeners.discard(changed)
