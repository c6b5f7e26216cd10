"""Reads and writes runs, keeping their todos in step. Every function here runs inside a transaction."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from hosting.storage import claims
from hosting.toolset import Json
from memory.graph import nodes, todos
from memory.graph.locks import shared_time
from memory.graph.model import json_text, new_id
from memory.graph.rows import KEYS, rows_for
from memory.planning.runs.state import Ending, PlanRun, RunStatus, Task, Terms, claim_of
from memory.planning.tables import plan_runs, plan_tasks
from memory.run_records import RunRecords
from memory.search.index import SearchIndex

_RUNNING = plan_runs.c.status == "running"
_HAS_LIST = nodes.exists(plan_runs.c.list_id)
# A run that has ended goes with its list.
_KEPT = _RUNNING | _HAS_LIST
_TASK_HISTORY = (
    select(plan_tasks.c.state, plan_runs.c.terms)
    .join(plan_runs)
    .where(plan_tasks.c.task_id.in_(KEYS))
    .order_by(plan_runs.c.started_at)
)


def add(connection: Connection, list_id: str, terms: Terms, tasks: Sequence[Task]) -> None:
    connection.execute(delete(plan_runs).where(~_KEPT))
    last = _latest_row(connection, list_id)
    id = new_id("execution")
    counters = {"number": last.number + 1 if last else 1, "epoch": 0, "steps": 0, "tokens": 0}
    row = {"id": id, "list_id": list_id, "status": "running", "terms": json_text(terms)}
    connection.execute(insert(plan_runs).values(**row, **counters, started_at=shared_time(connection)))
    connection.execute(
        insert(plan_tasks),
        [{"run_id": id, "task_id": task.id, "position": at, "state": json_text(task)} for at, task in enumerate(tasks)],
    )


def latest(connection: Connection, list_id: str) -> PlanRun | None:
    row = _latest_row(connection, list_id)
    return _run(connection, row) if row else None


def stopped_by_deletion(connection: Connection, list_id: str) -> PlanRun | None:
    """The run that was going when its list was deleted. It is kept until any plan is next started."""
    statement = select(plan_runs).where(plan_runs.c.list_id.in_(KEYS)).order_by(plan_runs.c.number.desc())
    runs = (_run(connection, row) for row in rows_for(connection, statement.limit(1), [list_id]))
    return next((run for run in runs if run.ending and run.ending.memory_node_id is None), None)


def get(connection: Connection, run_id: str) -> PlanRun | None:
    row = connection.execute(select(plan_runs).where(plan_runs.c.id == run_id)).first()
    return _run(connection, row) if row else None


def recent(connection: Connection, limit: int) -> list[PlanRun]:
    """Those that are running, then the newest."""
    statement = select(plan_runs).where(_KEPT).order_by(_RUNNING.desc(), plan_runs.c.started_at.desc()).limit(limit)
    return [_run(connection, row) for row in connection.execute(statement).all()]


def unfinished(connection: Connection) -> list[tuple[str, str, Terms]]:
    """The id, list and terms of each."""
    rows = connection.execute(select(plan_runs.c.id, plan_runs.c.list_id, plan_runs.c.terms).where(_RUNNING))
    return [(id, list_id, msgspec.json.decode(terms, type=Terms)) for id, list_id, terms in rows]


def history(connection: Connection, task_id: str) -> list[tuple[Task, Terms]]:
    """The task as each run has left it, oldest first."""
    return [
        (msgspec.json.decode(state, type=Task), msgspec.json.decode(terms, type=Terms))
        for state, terms in rows_for(connection, _TASK_HISTORY, [task_id])
    ]


def is_running(connection: Connection, run_id: str) -> bool:
    return connection.scalar(select(plan_runs.c.id).where(*_current(run_id, None))) is not None


def may_go_on(connection: Connection, run: PlanRun) -> bool:
    return connection.scalar(select(plan_runs.c.id).where(*_current(run.id, run.epoch), _HAS_LIST)) is not None


def is_stopping(connection: Connection, list_id: str) -> bool:
    """Whether the workers of a run that has ended may still be at work."""
    return claims.is_held(connection, claim_of(list_id)) and not any(
        id == list_id for _, id, _ in unfinished(connection)
    )


def was_taken_over(connection: Connection, run: PlanRun) -> bool:
    """Whether another process has begun work on the same list."""
    going = select(plan_runs.c.id, plan_runs.c.epoch).where(plan_runs.c.list_id == run.list_id, _RUNNING)
    return any(epoch > (run.epoch if id == run.id else 0) for id, epoch in connection.execute(going))


def take_up(connection: Connection, run_id: str) -> PlanRun | None:
    """From here on, whoever worked on the run before can write nothing more."""
    statement = update(plan_runs).where(*_current(run_id, None)).values(epoch=plan_runs.c.epoch + 1)
    row = connection.execute(statement.returning(plan_runs)).first()
    return _run(connection, row) if row else None


def hold(connection: Connection, run: PlanRun, *, steps: int = 0, tokens: int = 0) -> bool:
    """Counts what was used, and shuts out other writers. False if the run has ended, moved on or lost its list."""
    used = {"steps": plan_runs.c.steps + steps, "tokens": plan_runs.c.tokens + tokens}
    held = update(plan_runs).where(*_current(run.id, run.epoch), _HAS_LIST)
    return connection.execute(held.values(used)).rowcount > 0


def save_task(
    connection: Connection, index: SearchIndex, records: RunRecords, run_id: str, task: Task, todo: Json
) -> None:
    """`todo` is what changes in the task's node, if that still exists."""
    row = update(plan_tasks).where(plan_tasks.c.run_id == run_id, plan_tasks.c.task_id == task.id)
    connection.execute(row.values(state=json_text(task)))
    if task.status != "in_progress":
        records.withdraw_pauses(connection, task.pause_ids)
    if todo and (node := nodes.hold(connection, [task.id]).get(task.id)) and node.type == "todo":
        todos.update_todo(connection, index, {"todo_id": task.id, "properties": todo})


def end(connection: Connection, run_id: str, status: RunStatus, ending: Ending) -> None:
    connection.execute(
        update(plan_runs).where(plan_runs.c.id == run_id).values(status=status, ending=json_text(ending))
    )


def _current(run_id: str, epoch: int | None) -> list[ColumnElement[bool]]:
    return [plan_runs.c.id == run_id, _RUNNING, *([] if epoch is None else [plan_runs.c.epoch == epoch])]


def _latest_row(connection: Connection, list_id: str) -> Row[Any] | None:
    statement = select(plan_runs).where(plan_runs.c.list_id.in_(KEYS), _KEPT).order_by(plan_runs.c.number.desc())
    return next(iter(rows_for(connection, statement.limit(1), [list_id])), None)


def _run(connection: Connection, row: Row[Any]) -> PlanRun:
    states = select(plan_tasks.c.state).where(plan_tasks.c.run_id == row.id).order_by(plan_tasks.c.position)
    return PlanRun(
        *(row.id, row.list_id, row.status, row.epoch, row.steps, row.tokens, row.started_at),
        terms=msgspec.json.decode(row.terms, type=Terms),
        ending=row.ending and msgspec.json.decode(row.ending, type=Ending),
        tasks=[msgspec.json.decode(state, type=Task) for state in connection.scalars(states)],
        attended=row.status == "running" and claims.is_held(connection, claim_of(row.list_id)),
    )
