"""What a run answers when it succeeds, pauses, fails or is still going."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import msgspec

from gateway.audit.records import CallRecord, RunRecord
from gateway.calls.run_state import RunState, calls_text
from gateway.pauses.asking import Pause
from gateway.runs.preview import excerpt, lift_media, preview, read_start
from gateway.settings.config import Limits
from hosting.errors import DatabaseUnavailable, UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.tasks import by_size
from hosting.text import cut, one_line
from hosting.toolset import Json, ToolResult
from sandbox import Failed

if TYPE_CHECKING:
    from gateway.calls import stored_results
else:
    stored_results = Queries("gateway.calls.stored_results")

NOTHING_RAN = "Nothing ran."
COMPUTE_LESS = (
    "timeout_s does not raise the computing limit. If no loop is endless, compute less: use a Map or Set in place of "
    "nested searches, have the tool filter, or split the job over several runs."
)
MOST_MESSAGE_CHARS = 2000
MOST_NOTES = 3
MOST_NOTE_CHARS = 300
MOST_LOG_CHARS = 4000
# A script can return what Python will not take: an integer of thousands of digits, or hundreds of levels.
UNDECODABLE = (msgspec.DecodeError, RecursionError)
ROOM_FOR_ADVICE = 400
SLOW_DISK_BYTES_A_SECOND = 5 * 2**20


@dataclass(frozen=True, slots=True)
class Answer:
    """What `execute` gives the model."""

    kind: Literal["ok", "failed", "paused", "running"]
    text: str
    media: tuple[Json, ...] = ()
    run_id: str | None = None
    pause_id: str | None = None

    def as_result(self) -> ToolResult:
        return ToolResult([{"type": "text", "text": self.text}, *self.media], is_error=self.kind == "failed")


async def success(json: bytes, state: RunState, limits: Limits, database: LazyDatabase, patience_s: float) -> Answer:
    media: list[Json] = []
    body, reading_on = await by_size(len(json), lambda: _body(json, media, limits))
    if reading_on:
        body |= await _keep(json, state, limits, database, patience_s, reading_on)
    if notes := notes_of(state):
        body["notes"] = notes
    for stream in ("stdout", "stderr"):
        if lines := [text for name, text in state.logs if name == stream]:
            body[stream] = "\n".join(lines)
    return Answer("ok", msgspec.json.encode(body).decode(), tuple(media), state.record.id)


def paused(pause: Pause) -> Answer:
    names = list(dict.fromkeys(call.function for call in pause.calls))
    count = f" ({len(pause.calls)} calls)" if len(pause.calls) > 1 else ""
    body = {
        "paused": pause.id,
        "reason": f"A person must approve {', '.join(names[:5])}{', …' if names[5:] else ''}{count}.",
        "next": f"Ask the user to decide, in the console or with `codeweir approvals approve {pause.id}` (or `deny`). "
        f'Then call execute with only resume: "{pause.id}", or add cancel: true to give it up. '
        "Do not send the script again.",
    }
    return Answer("paused", msgspec.json.encode(body).decode(), run_id=pause.run_id, pause_id=pause.id)


def running(record: RunRecord, calls: Sequence[CallRecord]) -> Answer:
    done = [call for call in calls if call.outcome == "ok"]
    waited_for = next((call.function for call in calls if call.outcome == "unknown"), None)
    body = {
        "running": record.id,
        "seconds": round(time.time() - record.started_at),
        "calls_done": len(done),
        "writes_done": sum(call.writes for call in done),
        **({"waiting_for": waited_for} if waited_for else {}),
        "next": f'It goes on. Call execute with only resume: "{record.id}" to wait for its answer, or add cancel: true '
        "to stop it. Do not send the script again.",
    }
    return Answer("running", msgspec.json.encode(body).decode(), run_id=record.id)


@contextlib.asynccontextmanager
async def storing(size: int, patience_s: float) -> AsyncIterator[None]:
    """Gives up on a database that is locked or stalls, since an answer is waiting."""
    try:
        async with asyncio.timeout(patience_s + size / SLOW_DISK_BYTES_A_SECOND):
            yield
    except TimeoutError:
        raise DatabaseUnavailable("The database is locked or busy, and did not take a write in time.") from None


def _body(json: bytes, media: list[Json], limits: Limits) -> tuple[Json, str | None]:
    """For a result that is too long, also how a script gets at the rest, with RESULT standing for it."""
    shown = json
    if b'"mimeType"' in json:
        with contextlib.suppress(*UNDECODABLE):
            shown = msgspec.json.encode(lift_media(msgspec.json.decode(json), media))
    chars = len(shown) if shown.isascii() else len(shown.decode())
    if chars <= limits.output_chars:
        return {"result": msgspec.Raw(shown)}, None
    try:
        value = read_start(shown)
    except UNDECODABLE:
        value, part = shown.decode(), None
    else:
        part = excerpt(value, chars, limits.output_chars - ROOM_FOR_ADVICE)
    outline = part.shown if part else preview(value, limits.output_chars)
    body = {"truncated": True, "result_id": None, "chars": chars, "preview": outline}
    if part:
        return body, f"read on with (RESULT){part.place}.slice({part.chars}, {2 * part.chars}), or search it"
    return body, "filter RESULT"


async def _keep(
    json: bytes, state: RunState, limits: Limits, database: LazyDatabase, patience_s: float, reading_on: str
) -> Json:
    limit = f"An answer holds at most {limits.output_chars} characters."
    opened = await database()  # opening it is not what the time limit is for
    try:
        async with storing(len(json), patience_s):
            result_id = await opened.write(stored_results.keep, state.record.caller, json, limits, state.record.id)
    except UserError as error:  # the script's calls were made, so this is no failure of the run
        return {"next": f"{limit} The whole result could not be kept. {error}"}
    opened.checkpoint_after(len(json))
    minutes = round(limits.stored_result_s / 60)
    reading_on = reading_on.replace("RESULT", f'await Gateway.result("{result_id}")', 1)
    return {"result_id": result_id, "next": f"{limit} For {minutes} min a script can {reading_on}"}


def failure_text(message: str, state: RunState, position: tuple[int, int] | None = None, fix: str | None = None) -> str:
    parts = [cut(message, MOST_MESSAGE_CHARS)]
    if place := state.place(position):
        parts.append(f"{place.label}: {place.quote}")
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
        place = state.place(position)
        lines.append((f"{place.label}: " if place else "") + one_line(text, MOST_NOTE_CHARS))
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
