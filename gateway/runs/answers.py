"""The answers of a run that succeeded or paused."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import msgspec

from gateway.calls.run_state import RunState
from gateway.pauses.asking import Pause
from gateway.runs.failures import notes_of
from gateway.runs.preview import excerpt, lift_media, preview
from gateway.settings.config import Limits
from hosting.errors import DatabaseUnavailable, UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.tasks import by_size
from hosting.toolset import Json, ToolResult

if TYPE_CHECKING:
    from gateway.calls import stored_results
else:
    stored_results = Queries("gateway.calls.stored_results")

# A script can return what Python will not take: an integer of thousands of digits, or hundreds of levels.
UNDECODABLE = (msgspec.DecodeError, RecursionError)
ROOM_FOR_ADVICE = 400
SLOW_DISK_BYTES_A_SECOND = 5 * 2**20


@dataclass(frozen=True, slots=True)
class Answer:
    """What `execute` gives the model."""

    kind: Literal["ok", "failed", "paused"]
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
        f'Then call execute with only resume: "{pause.id}". Do not send the script again.',
    }
    return Answer("paused", msgspec.json.encode(body).decode(), run_id=pause.run_id, pause_id=pause.id)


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
        value = msgspec.json.decode(shown)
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
    minutes = round(limits.stored_result_s / 60)
    reading_on = reading_on.replace("RESULT", f'await Gateway.result("{result_id}")', 1)
    return {"result_id": result_id, "next": f"{limit} For {minutes} min a script can {reading_on}"}
