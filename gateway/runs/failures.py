"""The text of a failed run: what went wrong, where, the likely fix, the logs, and what was already done."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gateway.audit.records import CallOutcome, CallRecord
from gateway.audit.shortening import shortened
from gateway.runs.run import RunState
from gateway.settings.config import Limits
from hosting.text import cut, one_line
from sandbox import Failed
from stubs.checking import quote_line, script_line

NOTHING_RAN = "Nothing ran."
NO_CALL = "No call was made."
COMPUTE_LESS = (
    "timeout_s does not raise the computing limit. If no loop is endless, compute less: use a Map or Set in place of "
    "nested searches, have the tool filter, or split the job over several runs."
)
MOST_MESSAGE_CHARS = 2000
MOST_NOTES = 3
MOST_NOTE_CHARS = 300
MOST_LOG_CHARS = 4000
MOST_LISTED_CALLS = 20
MOST_LISTED_UNSENT = 4
QUOTED_CHARS = 320
COMPLETED = "Calls that completed (do not repeat their writes):"
UNKNOWN = "Calls whose outcome is unknown (check before repeating them):"
FAILED = "Calls that failed:"
UNSENT = "Writes that were not sent, and will not be:"


def failure_text(message: str, trail: RunState, position: tuple[int, int] | None = None, fix: str | None = None) -> str:
    parts = [cut(message, MOST_MESSAGE_CHARS)]
    if position and (line := script_line(trail.line_map, *position)):
        parts.append(f"line {line}: {quote_line(trail.record.script, line)}")
    if fix:
        parts.append(fix)
    if notes := notes_of(trail):
        parts += ["Notes:", *(f"- {note}" for note in notes)]
    if trail.hints:
        parts += ["Type hints, which may bear on it:", *trail.hints]
    if logs := "\n".join(text for _, text in trail.logs):
        parts += ["Logs:", logs if len(logs) <= MOST_LOG_CHARS else "…" + logs[-MOST_LOG_CHARS:]]
    return "\n".join([*parts, calls_text(trail.calls)])


def notes_of(trail: RunState) -> list[str]:
    """What may have made the run's result wrong. A loop's repeats of one note count once."""
    lines = []
    for text, position in trail.notes:
        line = position and script_line(trail.line_map, *position)
        lines.append(f"line {line}: " * bool(line) + one_line(text, MOST_NOTE_CHARS))
    return list(dict.fromkeys(lines))[:MOST_NOTES]


def script_failure_text(failure: Failed, trail: RunState) -> str:
    position = (failure.position.line, failure.position.column) if failure.position else None
    message = f"{failure.name}: {failure.message}" if failure.kind == "error" else failure.message
    return failure_text(message, trail, position, COMPUTE_LESS if failure.kind == "cpu" else None)


def time_limit_text(
    seconds: float, cpu_s: float, waited_for: CallRecord | None, trail: RunState, limits: Limits
) -> str:
    """The advice depends on where the time went, since a longer `timeout_s` gives no more time to compute."""
    longer = f" If it needs longer, pass timeout_s (up to {limits.max_timeout_s:g})." * (seconds < limits.max_timeout_s)
    if cpu_s > seconds / 3:
        more = longer if seconds < limits.cpu_s else ""
        fix = f"Much of that went on computing, of which a run gets {limits.cpu_s:g} s.{more} {COMPUTE_LESS}"
    elif waited_for:
        overlap = "" if waited_for.writes else " Promise.all makes reads overlap."
        fix = f"It was waiting for {waited_for.function}.{overlap}{longer}"
    else:
        fix = f"Check that each of its loops and waits can end.{longer}"
    position = trail.positions.get(waited_for.number) if waited_for else None
    return failure_text(f"The script was stopped at its time limit of {seconds:g} s.", trail, position, fix)


def calls_text(calls: Sequence[CallRecord]) -> str:
    """The one account of what a run did, for every way that it can end."""

    def having(*outcomes: CallOutcome, writes: bool | None = None) -> list[CallRecord]:
        return [call for call in calls if call.outcome in outcomes and writes in (None, call.writes)]

    lines = [*_listed(COMPLETED, having("ok")), *_listed(UNKNOWN, having("unknown", writes=True))]
    if reads := having("unknown", writes=False):
        lines.append(f"Reads that got no answer: {_counted(reads)}")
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
        yield f"- then {_counted(writes[most - 1 : -1])}, and last:"
        yield _call(writes[-1])
    else:
        yield from map(_call, writes)
    if reads := [call for call in calls if not call.writes]:
        yield f"- read-only: {_counted(reads)}"


def _call(call: CallRecord) -> str:
    return f"- {call.function}({shortened(call.arguments.encode(), QUOTED_CHARS)})"


def _counted(calls: Sequence[CallRecord]) -> str:
    counts = Counter(call.function for call in calls)
    text = ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.most_common(10))
    return text + ", …" * (len(counts) > 10)
