"""Whose store a caller works in, what they may do there, and the refusals. None repeats what the caller sent."""

from typing import Literal

from hosting.caller import Caller, Profile
from hosting.errors import UserError

Action = Literal["read", "propose", "remember", "decide on candidates", "delete", "export", "manage tokens"]

ALLOWED: dict[Profile, set[Action]] = {
    "read": {"read"},
    "propose": {"read", "propose"},
    "agent": {"read", "propose", "remember", "decide on candidates"},
}


class Refusal(UserError):
    """It has an HTTP status of its own."""

    status: int


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class HoldsCredential(UserError):
    """The text looks as if it has a secret in it."""


def account_for(caller: Caller, action: Action) -> str:
    """A planning worker works in the store of whoever started the plan, with no right that either of them lacks."""
    profile = "agent" if caller.on_behalf_of and caller.profile == "owner" else caller.profile
    if profile != "owner" and action not in ALLOWED[profile]:
        raise Forbidden(f"A token with the profile `{profile}` may not {action}.")
    return account_for(caller.on_behalf_of, action) if caller.on_behalf_of else caller.name


def is_owner_in_person(caller: Caller) -> bool:
    return caller.profile == "owner" and not caller.agent and not caller.on_behalf_of


def actor(caller: Caller) -> str:
    return caller.agent or caller.name
