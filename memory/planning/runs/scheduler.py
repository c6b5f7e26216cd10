"""Runs a plan's tasks in their order, several at once, and then reports."""

import asyncio
import contextlib
import logging

from memory.planning import prompts
from memory.planning.chat import TaskError
from memory.planning.prompts import Closing, clipped
from memory.planning.runs import lifecycle, store
from memory.planning.runs.gateway import GatewayClient
from memory.planning.runs.run_lease import RunLease, ShiftOver, stop, until_first
from memory.planning.runs.state import RunStatus, Task
from memory.planning.runs.tasks import Assignment
from memory.planning.runs.worker import REQUEST_CHARS

# How soon workers stop after a cancel, or the deletion of their plan. They can start nothing new in the meantime.
CANCEL_NOTICED_S = 0.2
REPORTED_CHARS = 12_000

log = logging.getLogger(__name__)


async def work_shift(shift: RunLease, gateway: GatewayClient | None) -> None:
    """Until the run ends, or is no longer this process's."""

    async def run_and_report() -> None:
        await _run_tasks(shift, gateway)
        status: RunStatus = "failed" if shift.has_failure else "completed"
        closing = await _closing(shift, status)
        await shift.write(lambda connection, index: lifecycle.finish(connection, index, shift.run, status, closing))

    async def watch() -> None:
        while True:
            await asyncio.sleep(CANCEL_NOTICED_S)
            if not await shift.graph.database.read(store.may_go_on, shift.run):
                return

    with contextlib.suppress(ShiftOver):
        await until_first(run_and_report(), watch())
    await shift.graph.write(lifecycle.cancel_if_deleted, shift.run)


async def _run_tasks(shift: RunLease, gateway: GatewayClient | None) -> None:
    running: dict[asyncio.Task[None], str] = {}

    def is_due(task: Task) -> bool:
        is_ready = all(shift.tasks[id].status == "completed" for id in task.dependencies)
        return task.id not in running.values() and task.status == "pending" and is_ready

    def begin(task: Task) -> None:
        running[asyncio.create_task(Assignment(shift, gateway, task).carry_out())] = task.id

    try:
        for task in shift.run.tasks:
            if task.status == "in_progress":
                begin(task)
        while True:
            if not shift.has_failure:
                for task in list(filter(is_due, shift.run.tasks))[: shift.run.terms.max_parallel - len(running)]:
                    begin(task)
            if not running:
                return
            for ended in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()
                del running[ended]
    finally:
        await stop(running)


async def _closing(shift: RunLease, status: RunStatus) -> Closing:
    """The report stands without the reporter's words, if they cannot be had."""
    run = shift.run
    record = {
        "request": clipped(run.terms.request or run.terms.title, REQUEST_CHARS),
        "status": status,
        "workersOnlyWroteText": not run.terms.workers_act,
        "tasks": [
            {
                "title": task.title,
                "status": task.status,
                "output": clipped(task.output or "", REPORTED_CHARS // len(run.tasks)),
                "error": task.error,
            }
            for task in run.tasks
        ],
    }
    try:
        reply = await shift.ask("reporter", prompts.opening(prompts.REPORTER, record), schema=prompts.CLOSING_SCHEMA)
        return prompts.read(reply, Closing)
    except (TaskError, ValueError) as error:
        log.warning("The report of %s lacks the reporter's summary: %s", run.list_id, error)
        return Closing(f"The reporter gave no summary: {error}")
