"""Makes plans, starts and cancels their runs, and sees that some process carries each run on."""

import asyncio
import logging
from functools import partial

from hosting.errors import DatabaseUnavailable
from hosting.storage.claims import run_claimed
from hosting.tasks import Tasks
from hosting.toolset import Json, Request, Toolset
from memory.graph.model import timestamp
from memory.graph.store import Graph
from memory.planning.chat import Chat
from memory.planning.planner import make_plan
from memory.planning.runs import lifecycle, store
from memory.planning.runs.gateway import GatewayClient
from memory.planning.runs.report import status_of
from memory.planning.runs.run_lease import RunLease
from memory.planning.runs.scheduler import work_on_run
from memory.planning.runs.state import PlanRun, Terms, claim_of
from memory.run_records import RunRecords
from memory.settings import PlanningSettings
from memory.tools import ToolError

# How soon a process notices a run that another has left behind.
LOOK_EVERY_S = 5.0
CLAIM_EVERY_S = 1.0
PROGRESS_EVERY_S = 0.5
STOP_WITHIN_S = 5.0
STOPPED_EVERY_S = 0.05
UNCONFIRMED = (
    "The run is cancelled, but the process that worked on it has not confirmed that its workers have stopped. "
    "If it is alive, a script that they had begun may still make calls."
)

log = logging.getLogger(__name__)


class Planning:
    """Plans and their runs. A run outlives the call that started it, and a process that dies leaves it to another."""

    def __init__(self, graph: Graph, settings: PlanningSettings, records: RunRecords, gateway: Toolset | None) -> None:
        self._gateway = gateway
        self._records = records
        self._graph = graph
        self._database = graph.database
        self._settings = settings
        self._chat = Chat(settings.url, settings) if settings.url else None
        self._tasks = Tasks()
        self._working: dict[str, asyncio.Task[None]] = {}
        """By the run's id."""
        self._looking: asyncio.Task[None] | None = None
        self._closed = False

    async def plan(self, request: str, *, save: bool, preambles: bool) -> Json:
        acts = bool(self._settings.worker_tools)
        return await make_plan(self._graph, self._models(), request, workers_act=acts, save=save, preambles=preambles)

    async def start(
        self, list_id: str, request: Request, *, wait: bool, max_parallel: int, max_retries: int | None
    ) -> Json:
        endpoint, acts = self._models().endpoint.address, self._tools() is not None
        order = lifecycle.RunOrder(list_id, request.caller, endpoint, acts, max_parallel, max_retries)
        run = await self._database.write(lifecycle.start, order)
        if self._can_run(run.terms):
            self._start_working(run.id, list_id)
        elif not run.attended:
            raise ToolError(
                "This plan has an unfinished run that began with another chat endpoint or another worker_tools.",
                'End it with action "cancel", then start the plan again.',
            )
        warning = self._too_few_steps(run)
        if warning and request.progress:
            await request.progress(0, len(run.tasks), warning)
        status = status_of(await self._wait_for_end(run, request) if wait else run)
        return status | {"message": warning} if warning else status

    async def status(self, list_id: str, request: Request, *, wait: bool) -> Json:
        run = await self._database.read(lifecycle.last_run, list_id)
        return status_of(await self._wait_for_end(run, request) if wait else run)

    async def cancel(self, list_id: str) -> Json:
        """Answers once the workers have stopped, in whichever process they are."""
        run = await self._graph.write(lifecycle.cancel, self._records, list_id)
        try:
            async with asyncio.timeout(STOP_WITHIN_S):
                while await self._database.read(store.is_stopping, list_id):  # noqa: ASYNC110
                    await asyncio.sleep(STOPPED_EVERY_S)
        except (TimeoutError, DatabaseUnavailable):
            return status_of(run) | {"message": UNCONFIRMED}
        return status_of(run)

    async def recent(self, limit: int = 20) -> list[Json]:
        """Running plans, then the latest: as `mimir_execute` gives them, with `title`, `started_by` and `started`."""
        return [
            status_of(run)
            | {"title": run.terms.title, "started_by": run.terms.starter.name, "started": timestamp(run.started_at)}
            for run in await self._database.read(store.recent, limit)
        ]

    def continue_runs(self) -> None:
        """From now on, takes up the runs that others have left. For a process that is here to stay."""
        if self._chat and not self._closed:
            self._looking = self._looking or self._tasks.start(self._keep_looking())

    async def close(self) -> None:
        """Leaves unfinished runs to another process. Call it before the gateway that workers use is closed."""
        self._closed = True
        await self._tasks.stop()
        if self._chat:
            await self._chat.close()

    def _too_few_steps(self, run: PlanRun) -> str | None:
        # Each task is worked on and then checked.
        needed, allowed = 2 * sum(not task.done_before for task in run.tasks), self._settings.steps_per_run
        if allowed is None or needed <= allowed:
            return None
        return (
            f"This run cannot finish: its tasks take at least {needed} steps, and memory.planning.steps_per_run is "
            f"{allowed}. Raise that, or start the plan again each time that it stops."
        )

    def _models(self) -> Chat:
        if self._chat is None:
            raise ToolError(
                "Planning needs a chat model: set memory.planning.url and memory.planning.model in the configuration.",
                "The url is the base of an OpenAI-compatible API, such as http://localhost:11434/v1.",
            )
        return self._chat

    def _tools(self) -> Toolset | str | None:
        grant = self._settings.worker_tools
        if grant is True and self._gateway is None:
            raise ToolError(
                "memory.planning.worker_tools is true, but this memory server is not inside a gateway.",
                "Set it to the gateway's address, such as http://127.0.0.1:8080/mcp.",
            )
        return self._gateway if grant is True else grant or None

    def _can_run(self, terms: Terms) -> bool:
        """A run never moves to another provider, nor gains or loses its tools, by changing process."""
        grant = self._settings.worker_tools
        has_tools = self._gateway is not None if grant is True else bool(grant)
        return terms.endpoint == self._models().endpoint.address and terms.workers_act == has_tools

    async def _wait_for_end(self, run: PlanRun, request: Request) -> PlanRun:
        told = None
        while run.status == "running":
            done = sum(task.status == "completed" for task in run.tasks)
            if request.progress and done != told:
                await request.progress(told := done, len(run.tasks), f"{done} of {len(run.tasks)} tasks done")
            if working := self._working.get(run.id):
                await asyncio.wait([working], timeout=PROGRESS_EVERY_S)
            else:
                await asyncio.sleep(PROGRESS_EVERY_S)
            if (now := await self._database.read(store.get, run.id)) is None:
                raise ToolError(f"The plan {run.list_id} was deleted.")
            run = now
        return run

    async def _keep_looking(self) -> None:
        while True:
            try:
                for run_id, list_id, terms in await self._database.read(store.unfinished):
                    if self._can_run(terms):
                        self._start_working(run_id, list_id)
            except DatabaseUnavailable as error:
                log.debug("Plans are waiting. %s", error)
            except Exception:
                log.exception("The look for unfinished plans failed, and will be repeated")
            await asyncio.sleep(LOOK_EVERY_S)

    def _start_working(self, run_id: str, list_id: str) -> None:
        if run_id not in self._working and not self._closed:
            task = self._working[run_id] = self._tasks.start(self._work_until_ended(run_id, list_id))
            task.add_done_callback(lambda _: self._working.pop(run_id))

    async def _work_until_ended(self, run_id: str, list_id: str) -> None:
        while True:
            try:
                await run_claimed(self._database, claim_of(list_id), partial(self._work, run_id))
                if not await self._database.read(store.is_running, run_id):
                    return
            except DatabaseUnavailable as error:
                log.warning("The plan %s is waiting. %s", list_id, error)
            except Exception:
                log.exception("The plan %s was interrupted, and will be carried on", list_id)
            await asyncio.sleep(CLAIM_EVERY_S)

    async def _work(self, run_id: str) -> None:
        if run := await self._database.write(store.take_up, run_id):
            tools = self._tools() if run.terms.workers_act else None
            gateway = GatewayClient(tools, self._database, run.terms) if tools else None
            try:
                await work_on_run(RunLease(self._graph, self._records, self._models(), self._settings, run), gateway)
            finally:
                if gateway:
                    await gateway.close()
