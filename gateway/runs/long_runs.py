"""Runs that outlast a call to `execute`: collecting their answers and stopping them, from any process."""

import asyncio
import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from gateway.audit.log import AuditLog
from gateway.audit.records import RunRecord, owner_of
from gateway.calls.run_state import MOST_LISTED_CALLS, calls_text
from gateway.pauses.asking import Pause
from gateway.runs.answers import Answer, running, storing
from gateway.runs.jobs import CANCELLED, RunJob, Waiter
from gateway.secrets.masking import Masker
from gateway.settings.config import Limits
from hosting.caller import Caller
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.tasks import Tasks

if TYPE_CHECKING:
    from gateway.audit import store as audit_store
    from gateway.calls import stored_results
    from gateway.pauses import stored_pauses
else:
    audit_store, stored_pauses = Queries("gateway.audit.store"), Queries("gateway.pauses.stored_pauses")
    stored_results = Queries("gateway.calls.stored_results")

POLL_S = 0.25
STORING_S = 10
STOPPING_S = 15
CLOSING_S = 3
# A run is on record as paused a little before its pause is stored, and a little after that is taken.
BETWEEN_PAUSES_S = 5

log = logging.getLogger(__name__)


class LongRuns:
    """Holds this process's jobs, and reaches those of other processes through the database.

    A long run stores its answer before its end is on record, so whoever sees the end finds the answer.
    """

    def __init__(self, database: LazyDatabase, audit: AuditLog, masker: Masker, limits: Callable[[], Limits]) -> None:
        self._database = database
        self._audit = audit
        self._masker = masker
        self._limits = limits
        self._jobs: dict[str, RunJob] = {}
        self._watcher = Tasks()

    async def see_through(self, job: RunJob, waiter: Waiter) -> Answer:
        """For the request that began the job. If it is cancelled before it answers, the run stops."""
        self._jobs[job.state.record.id] = job
        job.task.add_done_callback(partial(self._forget, job))
        try:
            await job.attend(waiter, self._watch, POLL_S)
            if not job.task.done():
                job.is_long = True
                self._watch()
                await self._audit.catch_up()  # so that other processes know the id
        except asyncio.CancelledError as stop:
            job.stop()
            await asyncio.wait([job.task])
            stop.add_note(job.task.result().text)  # or this raises the run's own cancellation, which has its note
            raise
        if job.task.done():
            return job.task.result()
        if waiter.request.adopt:
            waiter.request.adopt(asyncio.create_task(_stop_with_the_server(job)))
        return running(job.state.record, job.state.calls)

    async def keep_answer(self, record: RunRecord, answer: Answer) -> None:
        json = msgspec.json.encode(dataclasses.replace(answer, text=self._masker.mask(answer.text)))
        try:
            async with storing(len(json), STORING_S):
                await self._database.write(stored_results.keep_answer, record.caller, record.id, json, self._limits())
        except UserError as error:
            log.warning("The answer of run %s could not be stored. %s", record.id, error)

    async def kept_answer(self, run_id: str, caller: Caller) -> Answer | None:
        json = await self._database.read(stored_results.fetch_answer, owner_of(caller), run_id)
        return msgspec.json.decode(json, type=Answer) if json else None

    async def collect(self, run_id: str, waiter: Waiter) -> Answer | Pause | None:
        """The run's answer, its open pause, or how far it has got. None if the caller has no such run."""
        caller, paused_at = waiter.request.caller, None
        while True:
            if job := self._own_job(run_id, caller):
                job.is_long = True
                await job.attend(waiter, self._watch, POLL_S)
                if not job.task.done():
                    return running(job.state.record, job.state.calls)
                if not job.task.cancelled() and not (answer := job.task.result()).pause_id:
                    return answer
            if (record := await self._record(run_id, caller)) is None:
                return await self.kept_answer(run_id, caller)
            if record.outcome == "paused":
                pause = await self._database.read(stored_pauses.latest_of_run, run_id)
                paused_at = paused_at or time.monotonic()
                if pause and (pause.status != "resumed" or time.monotonic() - paused_at > BETWEEN_PAUSES_S):
                    return pause
            elif record.outcome == "running":
                paused_at = None
            else:
                return await self.kept_answer(run_id, caller) or await self._account(record, _ending(record))
            if waiter.left_s <= 0:
                return running(record, await self._database.read(audit_store.calls_of, run_id))
            await asyncio.sleep(min(POLL_S, waiter.left_s))

    async def cancel(self, run_id: str, caller: Caller) -> Answer | None:
        """Says that the run has stopped only once its own process has. None if the caller has no such run."""
        if job := self._own_job(run_id, caller):
            _cancel(job)
            await asyncio.wait([job.task])
            await self._audit.catch_up()
            if job.state.record.outcome == "cancelled" and not job.task.cancelled():
                with contextlib.suppress(UserError, TimeoutError):  # it may have been storing a pause just then
                    async with asyncio.timeout(1):
                        await self._database.write(stored_pauses.cancel, run_id)
                return job.task.result()
        deadline = time.monotonic() + STOPPING_S
        while record := await self._record(run_id, caller):
            if record.outcome == "cancelled":
                return await self.kept_answer(run_id, caller) or await self._account(record, CANCELLED)
            if record.outcome not in ("running", "paused"):
                return await self._account(record, _ending(record))
            if time.monotonic() > deadline:
                late = "The run was asked to stop, but its gateway has not answered: it may still write. Cancel again."
                return await self._account(record, late)
            if not await self._database.write(stored_pauses.cancel, run_id):
                await asyncio.sleep(POLL_S)
        return None

    async def close(self) -> None:
        if jobs := list(self._jobs.values()):
            for job in jobs:
                job.stop()
            _, late = await asyncio.wait([job.task for job in jobs], timeout=CLOSING_S)
            for task in late:
                task.cancel()
        await self._watcher.stop()

    def _own_job(self, run_id: str, caller: Caller) -> RunJob | None:
        job = self._jobs.get(run_id)
        return job if job and job.state.record.caller == owner_of(caller) else None

    def _forget(self, job: RunJob, _: object) -> None:
        if self._jobs.get(job.state.record.id) is job:
            del self._jobs[job.state.record.id]

    async def _record(self, run_id: str, caller: Caller) -> RunRecord | None:
        await self._audit.catch_up()
        record = await self._database.read(audit_store.find_run, run_id) if run_id.isprintable() else None
        return record if record and record.caller == owner_of(caller) else None

    async def _account(self, record: RunRecord, message: str) -> Answer:
        calls = await self._database.read(audit_store.calls_of, record.id)
        if record.outcome in ("running", "paused"):  # a call that is not yet sent may still be
            calls = [call for call in calls if call.outcome not in ("unsent", "waiting")]
        lines = [message, calls_text(calls)]
        if sum(call.writes for call in calls) > MOST_LISTED_CALLS:
            lines.append(f'In a script, Gateway.runs({{id: "{record.id}"}}) gives every write.')
        return Answer("failed", "\n".join(lines), run_id=record.id)

    def _watch(self) -> None:
        if not self._watcher:
            self._watcher.start(self._heed_other_processes())

    async def _heed_other_processes(self) -> None:
        """One query for all jobs, and none while every run is short."""
        while self._jobs:
            with contextlib.suppress(UserError):
                for run_id in await self._database.read(audit_store.asked_to_stop):
                    if job := self._jobs.get(run_id):
                        _cancel(job)
            await asyncio.sleep(POLL_S)


def _cancel(job: RunJob) -> None:
    job.is_long = True
    job.stop(CANCELLED)


async def _stop_with_the_server(job: RunJob) -> None:
    """Stands for a run that no request waits for, so that a shutdown drains and stops it as it does a call."""
    try:
        await asyncio.wait([job.task])
    except asyncio.CancelledError:
        job.stop()
        await asyncio.wait([job.task])
        raise


def _ending(record: RunRecord) -> str:
    if record.outcome == "cut_off" and record.error:
        return record.error
    return f"The run has already ended. Its outcome was: {record.outcome}."
