"""A pause, its waiting calls, and how they are put to a person."""

import time
from typing import Literal

import msgspec

from hosting.caller import Profile
from hosting.legible import visible
from hosting.toolset import Json

PAUSE_PREFIX = "p_"
# A person cannot read more than this in a client's dialog; the command line and the console show any amount.
MOST_ELICITED_CHARS = 20_000
# Some clients accept by themselves any form that has no fields, and some fill in defaults.
APPROVAL_FORM: Json = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Allow it", "default": False}},
    "required": ["approve"],
}
CLIENT_OF = "the client of "
"""Begins `decided_by` where the decision came from an MCP client, as we cannot know that a person was there."""


class WaitingCall(msgspec.Struct):
    """A call that is not sent until its run is resumed."""

    id: int
    """The script's own id for it."""
    number: int
    """Its place in the audit."""
    function: str
    route: tuple[str, str]
    """The server and tool that the name meant when the person was asked."""
    arguments: bytes
    about: str | None = None
    """The tool's preview: what an id among the arguments stands for, where the id alone would tell nothing."""
    profile: Profile | None = None
    """The rights with which the script made it. The first release did not store them."""

    def __str__(self) -> str:
        about = f" about: {visible(self.about)}" if self.about else ""
        return f"{self.function}({visible(self.arguments.decode())}){about}"


class Pause(msgspec.Struct):
    """One question to a person, about the calls that need approval. A run may pause many times."""

    id: str
    run_id: str
    caller: str
    created_at: float
    expires_at: float
    calls: list[WaitingCall]
    status: Literal["waiting", "approved", "denied", "resumed", "expired", "cancelled"] = "waiting"
    decided_by: str | None = None

    @property
    def is_spent(self) -> bool:
        return self.status in ("resumed", "cancelled") or self.has_expired

    @property
    def has_expired(self) -> bool:
        return self.status not in ("resumed", "cancelled") and self.expires_at <= time.time()


def described(pause: Pause) -> str:
    what = "this call" if len(pause.calls) == 1 else f"these {len(pause.calls)} calls"
    return f"A script waits to make {what}. Allow it?\n\n" + "\n".join(map(str, pause.calls))


def question(pause: Pause) -> Json | None:
    """The parameters of an elicitation. None if the calls are too long to show whole."""
    if sum(len(call.arguments) + len(call.about or "") for call in pause.calls) > MOST_ELICITED_CHARS:
        return None
    return {"message": described(pause), "requestedSchema": APPROVAL_FORM}


def verdict(answer: Json) -> bool | None:
    """Only an explicit yes approves. None if the client's answer decides nothing."""
    match answer:
        case {"action": "accept", "content": {"approve": bool(approved)}}:
            return approved
        case {"action": "decline"}:
            return False
    return None


def denial(pause: Pause) -> str:
    if (pause.decided_by or "").startswith(CLIENT_OF):
        return "it was denied by the MCP client, which declined to approve it and may not have asked a person"
    return "a person denied it"
