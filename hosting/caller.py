"""Who a request is from."""

from typing import Literal

import msgspec

Profile = Literal["owner", "agent", "propose", "read"]
PROFILES_BY_RIGHTS: tuple[Profile, ...] = ("read", "propose", "agent", "owner")


class Caller(msgspec.Struct, frozen=True):
    """Set by the host from a token or the command line, never from an argument."""

    name: str
    """The account. Everything private is keyed by it."""
    agent: str | None = None
    """The program that acts for the account, recorded as the author of what it writes."""
    profile: Profile = "owner"
    on_behalf_of: "Caller | None" = None
    """For a planning worker, whoever started the plan. The worker never has more rights than they do."""
    personal_only: bool = False
    """An account that a stranger made by signing up. It may use its own personal memory, and nothing else."""


LOCAL = Caller("local")
