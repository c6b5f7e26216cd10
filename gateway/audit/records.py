"""What is noted of a run and of each of its calls, and how long arguments are shortened for that."""

import hashlib
import re
import secrets
import time
from bisect import bisect_left
from itertools import islice
from typing import Literal

import msgspec

from hosting.caller import Caller
from hosting.text import cut

# A call is "unknown" from the moment that it may have left until its answer is in.
CallOutcome = Literal["unsent", "unknown", "ok", "error", "refused", "waiting"]
RunOutcome = Literal["running", "ok", "failed", "refused", "paused", "cancelled", "expired", "cut_off"]
CUT_OFF = (
    "The run was cut off: its gateway stopped before it had recorded the end. The last calls may be missing from "
    "the record, and those whose outcome is unknown may have been made. Check before repeating any write."
)
CUT_OFF_WITH_ALL_WRITES = (
    "The run was cut off: its gateway stopped before it had recorded the end. Each write that it sent is on record."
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
    all_writes_recorded: bool | None = None
    """True once its earlier writes are on record, and each later one is before it is sent."""
    decision: str | None = None
    """What a person decided about its pause, until it is resumed."""
    notes: str | None = None
    """What its answer said may make the result wrong, one to a line."""

    @property
    def standing(self) -> str:
        """Its outcome as a person is told it: a run that has been decided waits for nobody but its agent."""
        return self.decision if self.decision and self.outcome == "paused" else self.outcome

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


SHORTEST_KEPT = 8
CHARS_AN_ITEM = 10
_MARK = re.compile(r"…\[(\d{1,12}) more\]…")


def shortened(json: bytes, most_chars: int) -> str:
    """JSON again, with each cut marked. What was shortened before may be shortened further."""
    if len(json) <= most_chars:
        return json.decode(errors="replace")
    try:
        value = msgspec.json.decode(json)
        text = _longest_cut(value, most_chars)
    except (ValueError, RecursionError):
        text = json[: 4 * most_chars].decode(errors="ignore")
    return text if len(text) <= most_chars else cut(text, most_chars - 1)


def _longest_cut(value: object, most_chars: int) -> str:
    """The longest that fits, or else the shortest. Found by halving, as a mild cut of many rows is slow to make."""

    def written(kept: int) -> str:
        return msgspec.json.encode(_cut(value, kept)).decode()

    sizes = [most_chars]
    while sizes[-1] > SHORTEST_KEPT:
        sizes.append(sizes[-1] * 3 // 4)
    return written(sizes[bisect_left(sizes[:-1], True, key=lambda kept: len(written(kept)) <= most_chars)])


def _cut(value: object, kept: int) -> object:
    if isinstance(value, str):
        return _cut_text(value, kept)
    if isinstance(value, list):
        items = [_cut(item, kept) for item in value[: max(1, kept // CHARS_AN_ITEM)]]
        if len(value) == len(items):
            return items
        earlier = _MARK.fullmatch(value[-1]) if isinstance(value[-1], str) else None
        return [*items, _mark(len(value) - len(items) + (int(earlier[1]) - 1 if earlier else 0))]
    if isinstance(value, dict):
        members = {_cut_text(key, 100): _cut(item, kept) for key, item in islice(value.items(), kept)}
        return members if len(value) <= kept else members | {"…": _mark(len(value) - kept)}
    return value


def _cut_text(text: str, kept: int) -> str:
    """Both ends stay, as paths and addresses differ at the end."""
    head = kept // 2
    if len(text) <= kept + len(_mark(len(text))):
        return text
    if earlier := _MARK.search(text):
        start, end = text[: earlier.start()][:head], text[earlier.end() :][-head:]
        return start + _mark(len(text) - len(earlier[0]) + int(earlier[1]) - len(start) - len(end)) + end
    return text[:head] + _mark(len(text) - 2 * head) + text[-head:]


def _mark(count: int) -> str:
    return f"…[{count} more]…"
