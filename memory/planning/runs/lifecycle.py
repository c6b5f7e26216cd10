"""The transactions that start, end and cancel a run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from hosting.access import tokens
from hosting.caller import Caller
from memory.graph import edges, nodes, todos
from memory.graph.documents import text_of
from memory.graph.locks import shared_time
from memory.graph.model import NewEdge, NewNode, Node
from memory.graph.todos import QC_FIELDS
from memory.planning.planner import DEFAULT_RETRIES, PREAMBLE_KEYS, check_order
from memory.planning.prompts import Closing
from memory.planning.runs import store
from memory.planning.runs.report import report_of
from memory.planning.runs.state import Ending, PlanRun, RunStatus, Task, Terms
from memory.run_records import RunRecords
from memory.search.index import SearchIndex
from memory.tools import ToolError

MOST_TASKS = 1000
MOST_RETRIES = 10


@dataclass(frozen=True)
class RunOrder:
    """What a caller asks to have run, and the settings of the process that they asked."""

    list_id: str
    starter: Caller
    endpoint: str
    workers_act: bool
    max_parallel: int
    max_retries: int | None


def start(connection: Connection, order: RunOrder) -> PlanRun:
    """A new run, or the one that is going already. That one keeps its own starter's rights."""
    nodes.hold(connection, [order.list_id])
    members = todos.members(connection, order.list_id)
    if (run := store.latest(connection, order.list_id)) and run.status == "running":
        return run
    about = nodes.get(connection, order.list_id).properties
    terms = Terms(
        title=text_of(about.get("title")) or order.list_id,
        request=text_of(about.get("request") or about.get("description")),
        starter=order.starter,
        starter_had_token=has_writing_token(connection, order.starter),
        endpoint=order.endpoint,
        workers_act=order.workers_act,
        max_parallel=order.max_parallel,
    )
    store.add(connection, order.list_id, terms, _tasks(connection, members, order))
    return last_run(connection, order.list_id)


def last_run(connection: Connection, list_id: str) -> PlanRun:
    if run := store.latest(connection, list_id) or store.stopped_by_deletion(connection, list_id):
        return run
    todos.members(connection, list_id)
    raise ToolError(f"The plan {list_id} has not been run.", 'Start it with action "start".')


def finish(connection: Connection, index: SearchIndex, run: PlanRun, status: RunStatus, closing: Closing) -> None:
    """Saves the report, unless that would bring back what was deleted. The run must be held."""
    report = report_of(run, status, closing, shared_time(connection) - run.started_at)
    if not nodes.get_many(connection, [run.list_id]):
        store.end(connection, run.id, status, Ending(report, None))
        return
    properties = {"title": f"Report: {run.terms.title}", "content": report, "category": "workflow_report"}
    [node] = nodes.add(connection, index, [NewNode("memory", properties | {"todo_list_id": run.list_id})])
    edges.add(connection, [NewEdge(node.id, run.list_id, "references")])
    store.end(connection, run.id, status, Ending(report, node.id))


def cancel(connection: Connection, index: SearchIndex, records: RunRecords, list_id: str) -> PlanRun:
    """Takes effect at once, whether or not the process that runs the plan is alive."""
    if run := store.take_up(connection, last_run(connection, list_id).id):
        for task in run.tasks:
            if task.status == "in_progress":
                task.stop("cancelled")
                store.save_task(connection, index, records, run.id, task, {"status": "pending"})
            elif task.waiting_for:
                task.stop("pending")
                store.save_task(connection, index, records, run.id, task, {})
        finish(connection, index, run, "cancelled", Closing())
    return last_run(connection, list_id)


def cancel_if_deleted(connection: Connection, index: SearchIndex, records: RunRecords, run: PlanRun) -> None:
    if store.is_running(connection, run.id) and not nodes.get_many(connection, [run.list_id]):
        cancel(connection, index, records, run.list_id)


def has_writing_token(connection: Connection, caller: Caller) -> bool:
    return any(token.profile in ("owner", "agent") for token in tokens.active(connection, caller.name))


def _tasks(connection: Connection, members: Sequence[Node], order: RunOrder) -> list[Task]:
    wanted = [node for node in members if node.properties.get("status") != "cancelled"]
    if not 0 < len(wanted) <= MOST_TASKS:
        raise ToolError(f"A plan needs 1 to {MOST_TASKS} todos, and {order.list_id} has {len(wanted)}.")
    dependencies = _dependencies(connection, wanted)
    try:
        check_order(dependencies)
    except ValueError as error:
        raise ToolError(f"The plan cannot run: {error}.", "Change its depends_on edges with memory_edge.") from None
    named = (text_of(node.properties.get(key)) for node in wanted for key in PREAMBLE_KEYS.values())
    preambles = {id: text_of(node.properties.get("content")) for id, node in nodes.get_many(connection, named).items()}
    return [_task(node, dependencies[node.id], preambles, order.max_retries) for node in wanted]


def _dependencies(connection: Connection, wanted: Sequence[Node]) -> dict[str, list[str]]:
    """By edge or by property. What is no todo, or is outside the plan and completed, holds nothing up."""
    named = defaultdict[str, list[str]](list)
    for edge in edges.touching(connection, [node.id for node in wanted], "out", "depends_on"):
        named[edge.source].append(edge.target)
    for node in wanted:
        if isinstance(listed := node.properties.get("dependencies"), list):
            named[node.id] += map(text_of, listed)
    others = nodes.get_many(connection, (id for ids in named.values() for id in ids)).values()
    binding = {node.id for node in wanted}
    binding |= {node.id for node in others if node.type == "todo" and node.properties.get("status") != "completed"}
    completed = {node.id for node in wanted if node.properties.get("status") == "completed"}
    return {
        node.id: [id for id in dict.fromkeys(named[node.id]) if id in binding and node.id not in completed]
        for node in wanted
    }


def _task(node: Node, dependencies: list[str], preambles: dict[str, str], max_retries: int | None) -> Task:
    properties = node.properties
    if max_retries is None:
        max_retries = properties["maxRetries"] if type(properties.get("maxRetries")) is int else DEFAULT_RETRIES
    task = Task(
        id=node.id,
        title=text_of(properties.get("title")),
        properties={key: properties[key] for key in QC_FIELDS if key in properties and key != "workerOutput"},
        dependencies=dependencies,
        max_retries=min(max_retries, MOST_RETRIES),
        preambles={role: preambles.get(text_of(properties.get(key)), "") for role, key in PREAMBLE_KEYS.items()},
    )
    if properties.get("status") == "completed":
        task.adopt(properties)
    return task
