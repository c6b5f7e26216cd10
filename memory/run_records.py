"""What the memory needs from the records that a gateway keeps of runs. Whoever builds the memory hands it in."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from sqlalchemy import Connection


class PersonalFunctions:
    """How a call to personal memory is told from other calls, whatever its server is named."""

    mark: str = ".mimesis"
    adding: tuple[str, ...] = (".mimesisRemember", ".mimesisProposeMemory")


PERSONAL_FUNCTIONS = PersonalFunctions()


class RunRecords(Protocol):
    """Each method works in its caller's transaction, so a failure undoes the caller's change too."""

    def erase(
        self, connection: "Connection", account: str, text: str, created_at: float, functions: PersonalFunctions
    ) -> None:
        """Takes a deleted personal memory out of its owner's runs, stored results and pauses."""

    def pause_standing(
        self, connection: "Connection", pause_id: str
    ) -> tuple[str, Literal["waiting", "decided", "expired", "resumed"]]:
        """The id and standing of a script's last pause, which is another one if it has resumed and paused again."""

    def withdraw_pauses(self, connection: "Connection", pause_ids: Sequence[str]) -> None:
        """Has them expire, so that nobody is asked about a script that will never be resumed."""
