"""Runs a plan's tasks in their order, several at once, and then reports. Each is locked, worked on and checked."""

import asyncio
import contextlib
import copy
import logging

import msgspec
from sqlalchemy import Connection

from hosting.errors import DatabaseUnavailable
from memory.graph import locks, nodes
from memory.graph.model import node_from
from memory.planning import prompts
from memory.planning.chat import TaskError
from memory.planning.prompts import PASS_SCORE, Closing, TaskVerdict, clipped
from memory.planning.runs import lifecycle, store
from memory.planning.runs.gateway import GatewayClient
from memory.planning.runs.run_lease import LeaseEnded, RunLease, clean_up, stop, until_first
from memory.planning.runs.state import RunStatus, Task, WorkerScript, claim_of
from memory.planning.runs.worker import REQUEST_CHARS, Worker, context_of, instructions_for, scripts_of
from memory.search.index import SearchIndex
from memory.tools import ToolError

# How soon workers stop after a cancel, or the deletion of their plan. They can start nothing new in the meantime.
CANCEL_NOTICED_S = 0.2
REPORTED_CHARS = 12_000
LOCK_RETRY_S = 1.0
LOCK_RENEWAL_S = locks.DEFAULT_TIMEOUT_MS / 1000 / 3
ANOTHERS_SCRIPT = "(sent for another person, and not shown)"

log = logging.getLogger(__name__)


async def work_on_run(lease: RunLease, gateway: GatewayClient | None) -> None:
    """Until the run ends, or is no longer this process's."""

    async def run_and_report() -> None:
        await _run_tasks(lease, gateway)
        status: RunStatus = "failed" if lease.has_failure else "completed"
        closing = await _closing(lease, status)
        await lease.write(lifecycle.finish, lease.run, status, closing)

    async def watch() -> None:
        while True:
            await asyncio.sleep(CANCEL_NOTICED_S)
            if not await lease.graph.database.read(store.may_go_on, lease.run):
                return

    with contextlib.suppress(LeaseEnded):
        await until_first(run_and_report(), watch())
    await lease.graph.write(lifecycle.cancel_if_deleted, lease.records, lease.run)


async def _run_tasks(lease: RunLease, gateway: GatewayClient | None) -> None:
    running: dict[asyncio.Task[None], str] = {}

    def is_due(task: Task) -> bool:
        is_ready = all(lease.tasks[id].status == "completed" for id in task.dependencies)
        return task.id not in running.values() and task.status == "pending" and is_ready

    def begin(task: Task) -> None:
        running[asyncio.create_task(TaskRunner(lease, gateway, task).carry_out())] = task.id

    try:
        for task in lease.run.tasks:
            if task.status == "in_progress":
                begin(task)
        while True:
            if not lease.has_failure:
                for task in list(filter(is_due, lease.run.tasks))[: lease.run.terms.max_parallel - len(running)]:
                    begin(task)
            if not running:
                return
            for ended in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()
                del running[ended]
    finally:
        await stop(running)


async def _closing(lease: RunLease, status: RunStatus) -> Closing:
    """The report stands without the reporter's words, if they cannot be had."""
    run = lease.run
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
        reply = await lease.ask("reporter", prompts.opening(prompts.REPORTER, record), schema=prompts.CLOSING_SCHEMA)
        return prompts.read(reply, Closing)
    except (TaskError, ValueError) as error:
        log.warning("The report of %s lacks the reporter's summary: %s", run.list_id, error)
        return Closing(f"The reporter gave no summary: {error}")


class TaskRunner:
    """Has one task worked on and checked, under its todo's lock. A failure is stored as the task's error."""

    def __init__(self, lease: RunLease, gateway: GatewayClient | None, task: Task) -> None:
        self._lease = lease
        self._gateway = gateway
        self._task = task
        self._holder = claim_of(lease.run.list_id)

    async def carry_out(self) -> None:
        task = self._task
        try:
            while not await self._begin():
                await asyncio.sleep(LOCK_RETRY_S)
                if task.status == "pending" and self._lease.has_failure:
                    task.waiting_for = None
                    return await self._lease.save(task)
            await until_first(self._keep_lock(), self._attempts())
        except TaskError as error:
            await self._fail(str(error))
        except (LeaseEnded, DatabaseUnavailable):
            raise
        except Exception:
            log.exception("The task %s failed", task.id)
            await self._fail("The task failed inside the memory server, whose log has the cause.")
        finally:
            with contextlib.suppress(ToolError):
                await clean_up(self._lease.graph.database, self._release)

    async def _begin(self) -> bool:
        """False while someone else holds the todo's lock."""
        begun = await self._lease.write(self._lock_and_start)
        for name in begun.__struct_fields__:
            setattr(self._task, name, getattr(begun, name))
        return begun.waiting_for is None

    def _lock_and_start(self, connection: Connection, index: SearchIndex) -> Task:
        """Works on a copy, since the transaction may be rolled back and repeated."""
        task, todo = copy.copy(self._task), {}
        if (row := nodes.hold(connection, [task.id]).get(task.id)) is None:
            raise TaskError("Its todo was deleted.")
        lock = locks.acquire(connection, task.id, self._holder)
        task.waiting_for = None if lock["locked"] else lock["message"]
        properties = node_from(row).properties
        if lock["locked"] and properties.get("status") == "completed" and not task.scripts:
            task.adopt(properties)
        elif lock["locked"] and task.status == "pending":
            task.status, task.phase, task.attempts = "in_progress", "worker", 1
            task.scripts = self._inherited_scripts(connection)
            todo = {"status": "in_progress", "attemptNumber": 1, "error": None}
        store.save_task(connection, index, self._lease.records, self._lease.run.id, task, todo)
        return task

    def _inherited_scripts(self, connection: Connection) -> list[WorkerScript]:
        """What earlier runs did towards this task since it was last completed."""
        scripts: list[WorkerScript] = []
        for earlier, terms in store.history(connection, self._task.id):
            own = [script for script in earlier.scripts if not script.inherited]
            if earlier.status == "completed":
                scripts = []
            elif terms.starter.name == self._lease.run.terms.starter.name:
                scripts += (WorkerScript(script.code, script.outcome, inherited=True) for script in own)
            else:
                scripts += (WorkerScript(ANOTHERS_SCRIPT, inherited=True) for _ in own)
        return scripts

    async def _keep_lock(self) -> None:
        while True:
            await asyncio.sleep(LOCK_RENEWAL_S)
            try:
                lock = await self._lease.write(
                    lambda connection, _: locks.acquire(connection, self._task.id, self._holder)
                )
            except ToolError:
                raise TaskError("Its todo was deleted.") from None
            if not lock["locked"]:
                raise TaskError(f"It lost its lock. {lock['message']}")

    def _release(self, connection: Connection) -> None:
        if not store.is_running(connection, self._lease.run.id):  # a script may have paused since the cancel
            self._lease.records.withdraw_pauses(connection, self._task.pause_ids)
        if not store.was_taken_over(connection, self._lease.run):  # or the lock is now its new process's
            locks.release(connection, self._task.id, self._holder)

    async def _attempts(self) -> None:
        task = self._task
        while task.status == "in_progress":
            if task.draft is None:
                task.draft = await Worker(self._lease, self._gateway, task).work()
                task.phase, task.conversation = "qc", []
                await self._lease.save(task, workerOutput=task.draft)
            await self._decide(await self._check())

    async def _check(self) -> TaskVerdict:
        task = self._task
        subject = context_of(task, "qc", workerOutput=task.draft) | {"scripts": scripts_of(task)}
        messages = prompts.opening(instructions_for(task, "qcRole", prompts.CHECKER), subject)
        reply = await self._lease.ask("checker", messages, schema=prompts.VERDICT_SCHEMA)
        try:
            return prompts.read(reply, TaskVerdict)
        except ValueError as error:
            return TaskVerdict(0, f"The checker's answer could not be read: {error}.")

    async def _decide(self, verdict: TaskVerdict) -> None:
        task = self._task
        improved = task.verdict is None or verdict.score > task.verdict.score
        if improved:
            task.output, task.verdict = task.draft, verdict
        assert task.verdict
        if task.scripts:
            task.changed_files = list(dict.fromkeys(task.changed_files + verdict.changed_files))
        findings = msgspec.to_builtins(verdict) | {"score": int(verdict.score)}
        del findings["changedFiles"]
        task.properties["errorContext"] = findings
        todo = {"workerOutput": task.output, "qcScore": int(task.verdict.score), "errorContext": findings}
        if verdict.score >= PASS_SCORE:
            task.stop("completed")
            await self._lease.save(task, **todo | {"status": "completed", "errorContext": None})
        elif improved and task.attempts <= task.max_retries:
            task.phase, task.draft, task.attempts = "worker", None, task.attempts + 1
            await self._lease.save(task, **todo, attemptNumber=task.attempts)
        else:
            why = "No attempts are left" if improved else "The retry did no better"
            best = f"The best score was {int(task.verdict.score)}, and {PASS_SCORE} is needed"
            await self._fail(f"{why}. {best}. {task.verdict.feedback}".strip(), **todo)

    async def _fail(self, error: str, **todo: object) -> None:
        task = self._task
        task.output = task.output or task.draft
        task.stop("failed", error)
        kept = {"workerOutput": task.output} if task.output else {}
        await self._lease.save(task, **kept | todo, status="failed", error=error)
