"""What a run has done so far, and the account of its calls that a model reads."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec

from gateway.audit.records import CallOutcome, CallRecord, RunRecord, shortened
from stubs.checking import ScriptPlace, script_place
from stubs.checking.saved.reading import SAVED

MOST_NOTES = 50
NO_CALL = "No call was made."
MOST_LISTED_CALLS = 20
MOST_LISTED_UNSENT = 4
QUOTED_CHARS = 320
COMPLETED = "Calls that completed (do not repeat their writes):"
UNKNOWN = "Calls whose outcome is unknown (check before repeating them):"
FAILED = "Calls that failed:"
UNSENT = "Writes that were not sent, and will not be:"


class Grant(msgspec.Struct):
    """A person's approval of a run's later calls to one function. It answers an `ask`, and never a `deny`."""

    route: tuple[str, str]
    """The server and tool that the function's name meant then."""
    by: str


class RunState(msgspec.Struct):
    """All that the host knows of a run. With the guest's memory, it is what a pause stores."""

    record: RunRecord
    line_map: str = ""
    hints: list[str] = []
    calls: list[CallRecord] = []
    positions: dict[int, tuple[int, int]] = {}
    """Where in the JavaScript each call was made, by its number."""
    logs: list[tuple[str, str]] = []
    """Each line with its stream."""
    notes: list[tuple[str, tuple[int, int] | None]] = []
    """What may make the result wrong, each with its place in the JavaScript."""
    raw_calls: set[int] = set()
    """The numbers of the calls that were made with `.raw`."""
    grants: dict[str, Grant] = {}
    """By function."""
    denied: set[bytes] = set()
    """The `fingerprint` of each call that a person denied. No grant covers a second try of it."""

    def place(self, position: tuple[int, int] | None) -> ScriptPlace | None:
        """Where a position in the JavaScript is, in the script or in a saved script that it calls."""
        return script_place(self.line_map, self.record.script, *position) if position else None

    def note(self, text: str, position: tuple[int, int] | None) -> None:
        if len(self.notes) < MOST_NOTES and (text, position) not in self.notes:
            self.notes.append((text, position))


def fingerprint(function: str, arguments: bytes) -> bytes:
    return hashlib.sha256(function.encode() + arguments).digest()


def calls_text(calls: Sequence[CallRecord]) -> str:
    """The one account of what a run did, for every way that it can end."""

    # The calls that a saved script made are listed. Its own beginning would pass for a read that completed.
    calls = [call for call in calls if call.writes or not call.function.startswith(f"{SAVED}.")]

    def having(*outcomes: CallOutcome, writes: bool | None = None) -> list[CallRecord]:
        return [call for call in calls if call.outcome in outcomes and writes in (None, call.writes)]

    lines = [*_listed(COMPLETED, having("ok")), *_listed(UNKNOWN, having("unknown", writes=True))]
    if reads := having("unknown", writes=False):
        lines.append(f"Reads that got no answer: {counted(reads)}")
    lines += _listed(FAILED, having("error"))
    unsent = _listed(UNSENT, having("unsent", "waiting", writes=True), MOST_LISTED_UNSENT)
    return "\n".join([*lines, *unsent] if lines else [*unsent, NO_CALL])


def _listed(heading: str, calls: Sequence[CallRecord], most: int = MOST_LISTED_CALLS) -> Iterator[str]:
    """Writes one by one while they are few, and the last too, since it shows how far a loop came."""
    if calls:
        yield heading
    writes = [call for call in calls if call.writes]
    if len(writes) > most:
        yield from map(_call, writes[: most - 1])
        yield f"- then {counted(writes[most - 1 : -1])}, and last:"
        yield _call(writes[-1])
    else:
        yield from map(_call, writes)
    if reads := [call for call in calls if not call.writes]:
        yield f"- read-only: {counted(reads)}"


def _call(call: CallRecord) -> str:
    return f"- {call.function}({shortened(call.arguments.encode(), QUOTED_CHARS)})"


def counted(calls: Sequence[CallRecord]) -> str:
    counts = Counter(call.function for call in calls)
    text = ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.most_common(10))
    return text + ", …" * (len(counts) > 10)
