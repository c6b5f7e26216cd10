"""Turns a request into a checked plan, and saves it as a todo list."""

import asyncio
import hashlib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from sqlalchemy import Connection

from hosting.errors import DatabaseUnavailable, UserError
from hosting.toolset import Json
from memory.graph import edges, nodes
from memory.graph.documents import text_of
from memory.graph.model import ItemError, NewEdge, NewNode, new_id, timestamp
from memory.graph.retrieval import search_hits
from memory.graph.store import Graph
from memory.graph.todos import LIST_DEFAULTS, TODO_DEFAULTS
from memory.planning import prompts
from memory.planning.chat import Chat, TaskError
from memory.planning.prompts import Draft, clipped, one_line
from memory.search.index import SearchIndex

DEFAULT_RETRIES = 2
RELATED_NODES = 5
RELATED_CHARS = 1500
QUERY_CHARS = 1000
# Without todos, or the tasks of one earlier plan would crowd out all else.
RELATED_TYPES = ["memory", "concept", "project", "person", "file", "module", "failure_pattern", "custom"]
PREAMBLE_KEYS = {"workerRole": "workerPreambleId", "qcRole": "qcPreambleId"}

log = logging.getLogger(__name__)


async def make_plan(graph: Graph, chat: Chat, request: str, *, workers_act: bool, save: bool, preambles: bool) -> Json:
    related, caveat = await _related(graph, request)
    draft, raw = await _draft(chat, prompts.planner_opening(request, related, workers_act=workers_act))
    tasks = _tasks(draft)
    summary = draft.summary.strip() or f"{len(tasks)} tasks for: {one_line(request, 200)}"
    if preambles:
        await _give_preambles(graph, chat, tasks)
    return {
        "todo_list_id": await graph.write(_save, request, summary, tasks) if save else None,
        "summary": summary,
        "tasks": tasks,
        "pm_output": (draft.reasoning.strip() or raw) + caveat,
        "created": timestamp(),
    }


async def _related(graph: Graph, request: str) -> tuple[list[Json], str]:
    """What memory holds on the request, or else why the plan is made without it."""
    try:
        found = await search_hits(
            graph, {"query": request[:QUERY_CHARS], "types": RELATED_TYPES, "limit": RELATED_NODES}
        )
    except DatabaseUnavailable:
        raise
    except UserError as error:
        log.warning("Planning without related memory. %s", error)
        return [], f"\n\nThis plan was made without related memory, as the search failed: {error}"

    def text(hit: Json) -> str:
        return hit.get("chunk_text") or text_of(hit["properties"].get("content")) or hit["content_preview"]

    return [{"title": hit["title"], "text": clipped(text(hit), RELATED_CHARS)} for hit in found["results"]], ""


async def _draft(chat: Chat, messages: list[Json]) -> tuple[Draft, str]:
    for _ in range(2):
        reply = await chat.ask("planner", messages, schema=prompts.PLAN_SCHEMA)
        try:
            draft = prompts.read(reply, Draft)
            [(id, count)] = Counter(str(task.id) for task in draft.tasks).most_common(1)
            if count > 1:
                raise ValueError(f"{count} tasks have the id {id}")
            check_order({str(task.id): list(map(str, task.dependencies)) for task in draft.tasks})
            return draft, reply.text
        except ValueError as error:
            problem = one_line(str(error), 300)
        messages += [
            {"role": "assistant", "content": reply.text or "(nothing)"},
            {"role": "user", "content": prompts.CORRECTION.format(problem=problem)},
        ]
    raise TaskError(
        f"The planner gave no valid plan in two tries: {problem}. Nothing was saved.",
        "Reword the request, or name a stronger model in memory.planning.models.planner.",
    )


def _tasks(draft: Draft) -> list[Json]:
    ids = {str(task.id): new_id("todo") for task in draft.tasks}
    return [
        {
            "id": ids[str(task.id)],
            "title": one_line(task.title, 200),
            "description": task.description.strip(),
            "status": "pending",
            "dependencies": list(dict.fromkeys(ids[str(id)] for id in task.dependencies)),
            "workerRole": task.worker_role.strip() or "Engineer",
            "qcRole": task.qc_role.strip() or "Reviewer",
            "verificationCriteria": text_of(task.verification_criteria) or "The output does what the task describes.",
            "maxRetries": DEFAULT_RETRIES,
        }
        for task in draft.tasks
    ]


def _save(connection: Connection, index: SearchIndex, request: str, summary: str, tasks: Sequence[Json]) -> str:
    about = {"title": one_line(request, 100), "description": summary, "request": request}
    drafts = [NewNode("todoList", LIST_DEFAULTS | about)]
    for task in tasks:
        # The edges alone hold the order, so that there is one place to edit it.
        properties = {key: value for key, value in task.items() if key not in ("id", "dependencies")}
        drafts.append(NewNode("todo", TODO_DEFAULTS | properties, task["id"]))
    list_id = nodes.add(connection, index, drafts)[0].id
    links = [NewEdge(list_id, task["id"], "contains") for task in tasks]
    links += (NewEdge(task["id"], needed, "depends_on") for task in tasks for needed in task["dependencies"])
    edges.add(connection, links)
    return list_id


async def _give_preambles(graph: Graph, chat: Chat, tasks: Sequence[Json]) -> None:
    """Has each task name the system prompts of its roles, and writes those that are not cached."""
    roles: dict[str, Json] = {}
    for task in tasks:
        for role_key, id_key in PREAMBLE_KEYS.items():
            duty = "checks others' work" if role_key == "qcRole" else "does the work"
            digest = hashlib.blake2s(f"{role_key} {task[role_key].casefold()}".encode(), digest_size=8).hexdigest()
            task[id_key] = f"preamble-{digest}"
            roles[task[id_key]] = {"role": task[role_key], "duty": duty}
    cached = await graph.database.read(nodes.get_many, roles)

    async def write(id: str, role: Json) -> None:
        reply = await chat.ask("planner", prompts.opening(prompts.PREAMBLE, role))
        try:
            await graph.write(
                nodes.add, [NewNode("preamble", {"title": role["role"], **role, "content": reply.text}, id)]
            )
        except ItemError:
            log.debug("Another plan has just cached %s", id)

    writing = (write(id, role) for id, role in roles.items() if id not in cached)
    for outcome in await asyncio.gather(*writing, return_exceptions=True):
        if outcome:
            raise outcome


def check_order(dependencies: Mapping[str, Sequence[str]]) -> None:
    """Takes what each task depends on. Raises ValueError unless they can be done in some order."""
    for task, needed in dependencies.items():
        if unknown := [id for id in needed if id not in dependencies]:
            raise ValueError(f"task {task} depends on {unknown[0]}, which is neither in the plan nor completed")
    try:
        TopologicalSorter(dependencies).prepare()
    except CycleError as error:
        raise ValueError(f"the dependencies form a cycle: {' needs '.join(reversed(error.args[1]))}") from None
