"""What is noted of a run and of each of its calls."""

import hashlib
import secrets
import time
from typing import Literal

import msgspec

from hosting.caller import Caller

# A call is "unknown" from the moment that it may have left until its answer is in.
CallOutcome = Literal["unsent", "unknown", "ok", "error", "refused", "waiting"]
RunOutcome = Literal["running", "ok", "failed", "refused", "paused", "cancelled", "expired", "cut_off"]
CUT_OFF = (
    "The run was cut off: its gateway stopped before it had recorded the end. The last calls may be missing from "
    "the record, and those whose outcome is unknown may have been made. Check before repeating any write."
)


class CallRecord(msgspec.Struct):
    """One call by a script. It is changed in place as the call goes on."""

    number: int
    function: str
    arguments: str
    """The start of their JSON."""
    started_at: float
    writes: bool = True
    duration_ms: float = 0
    outcome: CallOutcome = "unsent"
    error: str | None = None
    decided_by: str | None = None
    received_bytes: int = 0


class RunRecord(msgspec.Struct):
    """One script, from its start to its end, across any pauses."""

    id: str
    caller: str
    agent: str | None
    started_at: float
    script: str
    duration_ms: float = 0
    outcome: RunOutcome = "running"
    logs: str = ""
    error: str | None = None
    call_count: int = 0
    received_bytes: int = 0
    """What tools sent to the script."""
    answer_bytes: int = 0
    """What the model had to read."""

    @classmethod
    def begin(cls, caller: Caller, script: str) -> "RunRecord":
        now = time.time()
        # Ids that rise with time keep the audit's indexes cheap to append to.
        return cls(f"{int(now * 1000):x}{secrets.token_hex(5)}", owner_of(caller), caller.agent, now, script)


def owner_of(caller: Caller) -> str:
    """The key of a caller's private things. One worker may serve many people, and must not mix their things."""
    return f"worker for {owner_of(caller.on_behalf_of)}" if caller.on_behalf_of else caller.name


def result_id_of(run_id: str) -> str:
    """The id that a run's result has, if it is stored."""
    return f"r_{hashlib.blake2b(run_id.encode(), digest_size=6).hexdigest()}"
