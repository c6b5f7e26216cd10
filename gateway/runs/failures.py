"""The text of a failed run: what went wrong, where, the likely fix, the logs, and what was already done."""

from gateway.audit.records import CallRecord
from gateway.calls.run_state import COMPLETED, FAILED, UNKNOWN, UNSENT, RunState, calls_text  # noqa: F401
from gateway.settings.config import Limits
from hosting.text import cut, one_line
from sandbox import Failed
from stubs.checking import quote_line, script_line

NOTHING_RAN = "Nothing ran."
COMPUTE_LESS = (
    "timeout_s does not raise the computing limit. If no loop is endless, compute less: use a Map or Set in place of "
    "nested searches, have the tool filter, or split the job over several runs."
)
MOST_MESSAGE_CHARS = 2000
MOST_NOTES = 3
MOST_NOTE_CHARS = 300
MOST_LOG_CHARS = 4000


def failure_text(message: str, state: RunState, position: tuple[int, int] | None = None, fix: str | None = None) -> str:
    parts = [cut(message, MOST_MESSAGE_CHARS)]
    if position and (line := script_line(state.line_map, *position)):
        parts.append(f"line {line}: {quote_line(state.record.script, line)}")
    if fix:
        parts.append(fix)
    if notes := notes_of(state):
        parts += ["Notes:", *(f"- {note}" for note in notes)]
    if state.hints:
        parts += ["Type hints, which may bear on it:", *state.hints]
    if logs := "\n".join(text for _, text in state.logs):
        parts += ["Logs:", logs if len(logs) <= MOST_LOG_CHARS else "…" + logs[-MOST_LOG_CHARS:]]
    return "\n".join([*parts, calls_text(state.calls)])


def notes_of(state: RunState) -> list[str]:
    """What may have made the run's result wrong. A loop's repeats of one note count once."""
    lines = []
    for text, position in state.notes:
        line = position and script_line(state.line_map, *position)
        lines.append(f"line {line}: " * bool(line) + one_line(text, MOST_NOTE_CHARS))
    return list(dict.fromkeys(lines))[:MOST_NOTES]


def script_failure_text(failure: Failed, state: RunState) -> str:
    position = (failure.position.line, failure.position.column) if failure.position else None
    message = f"{failure.name}: {failure.message}" if failure.kind == "error" else failure.message
    return failure_text(message, state, position, COMPUTE_LESS if failure.kind == "cpu" else None)


def time_limit_text(
    seconds: float, cpu_s: float, waited_for: CallRecord | None, state: RunState, limits: Limits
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
    position = state.positions.get(waited_for.number) if waited_for else None
    return failure_text(f"The script was stopped at its time limit of {seconds:g} s.", state, position, fix)
