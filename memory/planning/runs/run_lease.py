"""One process's turn at a run. All that it writes or spends passes through here, and stops once the turn is over."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from hosting.errors import DatabaseUnavailable
from hosting.storage.database import Database
from hosting.toolset import Json
from memory.graph.store import Graph
from memory.planning.chat import Chat, ChatReply, TaskError
from memory.planning.runs import store
from memory.planning.runs.state import PlanRun, Task
from memory.run_records import RunRecords
from memory.search.index import SearchIndex
from memory.settings import PlanningSettings, Role

P = ParamSpec("P")
T = TypeVar("T")

CLEAN_UP_S = 1.0
# What a run may spend where the settings do not say.
STEPS_PER_TASK, LEAST_STEPS = 20, 300
TOKENS_PER_TASK, LEAST_TOKENS = 30_000, 1_000_000


class LeaseEnded(Exception):
    """The run was cancelled, its plan was deleted, or another process has taken it up."""


@dataclass
class RunLease:
    """This process's right to work on a run. Each write and each question to a model raises `LeaseEnded` after it."""

    graph: Graph
    records: RunRecords
    chat: Chat
    settings: PlanningSettings
    run: PlanRun

    @cached_property
    def tasks(self) -> dict[str, Task]:
        return {task.id: task for task in self.run.tasks}

    @property
    def has_failure(self) -> bool:
        return any(task.status == "failed" for task in self.run.tasks)

    async def write(
        self, work: Callable[Concatenate[Connection, SearchIndex, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def fenced(connection: Connection, index: SearchIndex) -> T:
            self._hold(connection)
            return work(connection, index, *args, **kwargs)

        return await self.graph.write(fenced)

    async def save(self, task: Task, **todo: object) -> None:
        """The keywords are properties to change in the task's todo."""
        await self.write(store.save_task, self.records, self.run.id, task, todo)

    async def ask(
        self, role: Role, messages: Sequence[Json], *, schema: Json | None = None, tools: Sequence[Json] = ()
    ) -> ChatReply:
        run = self.run
        tasks = sum(not task.done_before for task in run.tasks)
        steps = self.settings.steps_per_run or max(LEAST_STEPS, STEPS_PER_TASK * tasks)
        tokens = self.settings.tokens_per_run or max(LEAST_TOKENS, TOKENS_PER_TASK * tasks)
        if run.steps >= steps:
            raise TaskError(f"The run has taken its {steps} steps (memory.planning.steps_per_run).")
        if run.tokens >= tokens:
            raise TaskError(f"The run has used its {tokens} tokens (memory.planning.tokens_per_run).")
        # Counted first, so that a run which keeps being cut off still comes to an end.
        run.steps += 1
        await self.graph.database.write(self._hold, steps=1)
        reply = await self.chat.ask(role, messages, schema=schema, tools=tools)
        run.tokens += reply.tokens
        await self.graph.database.write(self._hold, tokens=reply.tokens)
        return reply

    def _hold(self, connection: Connection, /, **used: int) -> None:
        if not store.hold(connection, self.run, **used):
            raise LeaseEnded


async def clean_up(database: Database, work: Callable[[Connection], object]) -> None:
    """Gives up something that would expire anyway, so a locked database is not waited for."""
    with contextlib.suppress(DatabaseUnavailable, TimeoutError):
        async with asyncio.timeout(CLEAN_UP_S):
            await database.write_anyway(work)


async def until_first(*works: Coroutine[None, None, object]) -> None:
    """Runs them together, until one of them returns or raises."""
    running = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        await stop(running)


async def stop(running: Collection[asyncio.Task[object]]) -> None:
    for task in running:
        task.cancel()
    await asyncio.gather(*running, return_exceptions=True)
