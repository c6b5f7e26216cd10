"""Writes the audit in batches, off the request's path."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn

import msgspec

from gateway.audit.records import CallRecord, RunRecord, shortened
from gateway.secrets.masking import Masker
from gateway.settings.config import Limits
from hosting.credentials.text import blank_credentials
from hosting.effects import current_effects
from hosting.errors import DatabaseUnavailable, UserError
from hosting.lazy import LazyDatabase, import_off_loop
from hosting.tasks import write_behind
from hosting.text import cut
from hosting.toolset import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.audit.presence import Presence

# Takes the rows of runs, the rows of calls, and the id of this process.
SaveBatch = Callable[["Connection", Sequence[Json], Sequence[Json], int], None]

FLUSH_EVERY_S = 0.25
KEPT_CHARS = {"script": 100_000, "logs": 20_000, "notes": 2000, "error": 4000, "arguments": 2000, "function": 200}
# The Nth call of a run keeps an Nth of this many bytes of its arguments, and of its error, or else the least.
CALL_TEXT_BYTES = 250_000
LEAST_CALL_TEXT_BYTES = 200
# While the database is away, new runs are refused before the audit's backlog can exhaust memory.
MOST_UNWRITTEN_BYTES = 32 * 2**20
AWAY_AFTER_S = 2
RECORD_BYTES = 300
PATIENCE_S = 5
ROWS_A_SECOND = 2000
# The audit is brought back within `audit_mb` each time that it has grown by this share of it.
TRIMMED_EVERY = 1 / 20

log = logging.getLogger(__name__)


class AuditLog:
    """Takes note of runs and calls at once, and keeps them in memory until they are committed.

    A batch that cannot be written is kept and tried again. If too much piles up, `require_room` refuses new runs.
    """

    def __init__(self, database: LazyDatabase, masker: Masker, limits: Callable[[], Limits], save: SaveBatch) -> None:
        self._save = save
        self._database = database
        self._masker = masker
        self._limits = limits
        self._runs: dict[str, RunRecord] = {}
        self._calls: dict[tuple[str, int], CallRecord] = {}
        self._unwritten_bytes = 0
        self._unwritten_rows = 0
        """Of the batch that is being written."""
        self._behind_since: float | None = None
        self._has_written = False
        self._running: set[str] = set()
        """The runs that are stored as running."""
        self._presence: Presence | None = None
        # It starts anywhere, so that short-lived processes, which each add little, also take their turns.
        self._growth = random.random() * TRIMMED_EVERY
        self._changed = asyncio.Event()
        self._flushing = asyncio.Lock()

    def note(self, run: RunRecord, call: CallRecord | None = None) -> None:
        """Marks records to be written, as they then stand."""
        if call is not None and (run.id, call.number) in self._calls:  # as it is for most of the steps of a call
            if call.error:
                self._unwritten_bytes += len(call.error)
            return
        if run.id not in self._runs:
            self._runs[run.id] = run
            self._unwritten_bytes += RECORD_BYTES + len(run.script)
        if call is None:
            self._unwritten_bytes += len(run.logs) + len(run.error or "")
        else:
            self._calls[run.id, call.number] = call
            self._unwritten_bytes += RECORD_BYTES + len(call.arguments) + len(call.error or "")
        self._changed.set()

    @property
    def has_unwritten(self) -> bool:
        return bool(self._runs or self._unwritten_rows)

    def require_room(self) -> None:
        if self._unwritten_bytes > MOST_UNWRITTEN_BYTES and self._is_behind:
            raise DatabaseUnavailable("The audit cannot be written at the moment, so no new run is accepted.")

    async def flush(self, patience_s: float | None = PATIENCE_S) -> None:
        """Returns once all that was noted before is committed. If it fails or is cancelled, the rows are kept."""
        rows = len(self._runs) + len(self._calls) + self._unwritten_rows
        effects = current_effects.set(None)  # our own record is no effect of a call that waits for it
        try:
            async with asyncio.timeout(patience_s and patience_s + rows / ROWS_A_SECOND), self._flushing:
                if self._runs:
                    await self._write_batch()
        except TimeoutError:
            raise DatabaseUnavailable("The database is busy or does not answer.") from None
        finally:
            current_effects.reset(effects)

    async def catch_up(self) -> None:
        """For a reader, who would rather see the audit as it is than wait long."""
        with contextlib.suppress(UserError):
            # The first write also imports and prepares the database, which the reader must wait for anyway.
            await self.flush(patience_s=1 if self._has_written else PATIENCE_S)

    async def keep_flushing(self) -> NoReturn:
        await write_behind(self._changed, self._flush_and_trim, after_s=FLUSH_EVERY_S, what="The audit")

    async def close(self) -> None:
        """After the last flush. Any run that is still stored as running then counts as cut off."""
        with contextlib.suppress(UserError, TimeoutError):
            async with asyncio.timeout(1):
                await self._trim()
        if self._presence:
            await asyncio.to_thread(self._presence.close)

    @property
    def _is_behind(self) -> bool:
        return self._behind_since is not None and time.monotonic() - self._behind_since > AWAY_AFTER_S

    async def _flush_and_trim(self) -> None:
        await self.flush(patience_s=None)
        if self._presence and self._running:
            await asyncio.to_thread(self._presence.hold)
            self._changed.set()  # to come back, since the lock is lost if its connection breaks
        await self._trim()

    async def _write_batch(self) -> None:
        self._behind_since = self._behind_since or time.monotonic()
        database = await self._database()
        presence: Presence = self._presence or (await import_off_loop("gateway.audit.presence")).Presence(database)
        self._presence = presence
        runs, calls, self._runs, self._calls = self._runs, self._calls, {}, {}
        size, self._unwritten_rows = self._unwritten_bytes, len(runs) + len(calls)
        try:
            run_rows, call_rows = await asyncio.to_thread(self._rows, runs.values(), calls.items())
            running = {row["id"] for row in run_rows if row["outcome"] == "running"}
            if running and not self._running:
                await asyncio.to_thread(presence.hold)
            await database.write(self._save, run_rows, call_rows, presence.id)
        except BaseException:
            self._runs, self._calls = runs | self._runs, calls | self._calls
            self._changed.set()
            raise
        finally:
            self._unwritten_rows = 0
        self._running = self._running - runs.keys() | running
        self._unwritten_bytes -= size
        self._behind_since, self._has_written = None, True
        self._growth += size / (self._limits().audit_mb * 2**20)

    async def _trim(self) -> None:
        if self._growth >= TRIMMED_EVERY and self._presence:
            audit_rows = await import_off_loop("gateway.audit.store")
            await audit_rows.enforce(await self._database(), self._limits())
            self._growth = 0

    def _rows(
        self, runs: Iterable[RunRecord], calls: Iterable[tuple[tuple[str, int], CallRecord]]
    ) -> tuple[list[Json], list[Json]]:
        call_rows = [_within_share(self._row(call)) | {"run_id": run_id} for (run_id, _), call in calls]
        return [self._row(run) for run in runs], call_rows

    def _row(self, record: RunRecord | CallRecord) -> Json:
        row = msgspec.structs.asdict(record)
        for name, most in KEPT_CHARS.items():
            if text := row.get(name):
                # PostgreSQL cannot hold NUL, and neither database a lone surrogate.
                text = text.encode(errors="replace").decode().replace("\0", "\ufffd")
                text = self._masker.mask(text)[: 2 * most]
                text = text if name == "function" else blank_credentials(text)
                row[name] = text if name == "arguments" or len(text) <= most else cut(text, most - 1)
        return row


def _within_share(call: Json) -> Json:
    """The further a run goes, the less it keeps of each call, so that no run takes more than a few megabytes."""
    share = max(CALL_TEXT_BYTES // call["number"], LEAST_CALL_TEXT_BYTES)
    text, json = call["arguments"], call["arguments"].encode()
    if len(text) > (most := min(KEPT_CHARS["arguments"], share * len(text) // max(len(json), 1))):
        call["arguments"] = shortened(json, most)
    if len(error := (call["error"] or "").encode()) > share:
        call["error"] = error[:share].decode(errors="ignore") + "…"
    return call
