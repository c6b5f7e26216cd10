"""A pause, its waiting calls, and what a person decides about them."""

import time
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import msgspec

from hosting.caller import Profile
from hosting.errors import UserError

PAUSE_PREFIX = "p_"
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


class Decision(NamedTuple):
    """A person's answer to a pause."""

    approve: bool
    only: Collection[int] = ()
    """If any, the positions from 1 of the calls to approve. The others are denied."""
    rest: bool = False
    """Also approves the run's later calls to the functions of those approved."""


class Verdict(msgspec.Struct):
    """What was decided about one waiting call. It holds no arguments, and so outlasts them."""

    number: int
    function: str
    is_approved: bool
    by: str
    covers_rest: bool = False

    @property
    def audited_as(self) -> str:
        return f"{self.by}, for the rest of the run" if self.covers_rest else self.by

    @property
    def refusal(self) -> str:
        if self.by.startswith(CLIENT_OF):
            why = "it was denied by the MCP client, which declined to approve it and may not have asked a person"
        else:
            why = "a person denied it"
        return f"{self.function} was not called: {why}."


class Pause(msgspec.Struct):
    """One question to a person, about the calls that need approval. A run may pause many times."""

    id: str
    run_id: str
    caller: str
    created_at: float
    expires_at: float
    calls: list[WaitingCall]
    status: Literal["waiting", "approved", "denied", "resumed", "expired", "cancelled"] = "waiting"
    """It is `approved` if any of its calls is."""
    decided_by: str | None = None
    agent: str | None = None
    decided_at: float | None = None
    verdicts: list[Verdict] = []

    @property
    def asker(self) -> str:
        return f"{self.agent} ({self.caller})" if self.agent and self.agent != self.caller else self.caller

    @property
    def decision(self) -> str | None:
        return in_a_word(self.verdicts) if self.verdicts else None

    @property
    def granted(self) -> list[str]:
        """The functions that this decision approves for the rest of the run."""
        return list(dict.fromkeys(verdict.function for verdict in self.verdicts if verdict.covers_rest))

    @property
    def outcome_in_words(self) -> str:
        """For the person who has just decided."""
        approved = sum(verdict.is_approved for verdict in self.verdicts)
        if 0 < approved < len(self.verdicts):
            text = f"Approved {approved} of the {len(self.verdicts)} calls of {self.id}, and denied the rest."
        else:
            text = f"{'Approved' if approved else 'Denied'} {self.id}."
        return f"{text} Its later calls to {', '.join(self.granted)} will not ask." if self.granted else text

    @property
    def is_spent(self) -> bool:
        return self.status in ("resumed", "cancelled") or self.has_expired

    @property
    def has_expired(self) -> bool:
        return self.status not in ("resumed", "cancelled") and self.expires_at <= time.time()

    def verdicts_for(self, decision: Decision, by: str) -> list[Verdict]:
        only, count = set(decision.only), len(self.calls)
        for position in sorted(only.difference(range(1, count + 1))):
            waits = "1 waiting call" if count == 1 else f"{count} waiting calls"
            raise UserError(f"The run {self.id} has {waits}, so there is no call {position}. Nothing was decided.")
        approved = (decision.approve and (not only or position in only) for position in range(1, count + 1))
        return [
            Verdict(call.number, call.function, is_approved, by, is_approved and decision.rest)
            for call, is_approved in zip(self.calls, approved, strict=True)
        ]


def in_a_word(verdicts: Sequence[Verdict]) -> str:
    approved = sum(verdict.is_approved for verdict in verdicts)
    return "approved" if approved == len(verdicts) else "partly approved" if approved else "denied"
