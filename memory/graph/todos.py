"""Todos and their lists. Both are ordinary nodes, and a list `contains` its todos."""

from collections import Counter
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, func, select

from hosting.toolset import Json
from memory.graph import edges, nodes, queries
from memory.graph.filters import Condition, choices_and_bounds
from memory.graph.model import Change, Edge, NewEdge, NewNode, Node, node_from, timestamp
from memory.graph.rows import KEYS, rows_for
from memory.graph.tables import graph_edges, graph_nodes, graph_terms
from memory.graph.terms import SHOWN_DEFAULTS, term
from memory.search.index import SearchIndex
from memory.tools import ToolError

TODO_DEFAULTS = {"title": "", "description": "", **SHOWN_DEFAULTS["todo"]}
LIST_DEFAULTS = {"title": "", "description": "", **SHOWN_DEFAULTS["todoList"]}

_LISTS_OF = (
    select(graph_edges.c.target, graph_edges.c.source)
    .join(graph_nodes, graph_nodes.c.id == graph_edges.c.source)
    .where(graph_edges.c.target.in_(KEYS), graph_edges.c.type == "contains", graph_nodes.c.type == "todoList")
    .order_by(graph_edges.c.seq)
)


def create_todo(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    properties = TODO_DEFAULTS | _given(arguments)
    [todo] = nodes.add(connection, index, [NewNode("todo", _times(properties, None) | properties)])
    if "list_id" in arguments:
        add_to_list(connection, index, {**arguments, "todo_id": todo.id})
    return _one_todo(connection, todo)


def get_todo(connection: Connection, arguments: Json) -> Json:
    return _one_todo(connection, _get(connection, arguments["todo_id"], "todo"))


def update_todo(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    """A `list_id` moves the todo to that list."""
    old = _get(connection, arguments["todo_id"], "todo", to_change=True)
    given = _given(arguments)
    [todo] = nodes.update(connection, index, [Change(old.id, _times(given, old) | given)])
    if "list_id" in arguments:
        add_to_list(connection, index, arguments)
        for _, list_id in rows_for(connection, _LISTS_OF, [todo.id]):
            if list_id != arguments["list_id"]:
                edges.remove(connection, (edge.id for edge in _memberships(connection, list_id, todo.id)))
    return _one_todo(connection, todo)


def complete_todo(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    return update_todo(connection, index, {**arguments, "status": "completed"})


def delete_todo(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    return _delete(connection, index, arguments["todo_id"], "todo")


def list_todos(connection: Connection, arguments: Json) -> Json:
    filters = dict(arguments.get("filters", {}))
    among = []
    if (list_id := arguments.get("list_id", filters.pop("list_id", None))) is not None:
        choices, bounds = choices_and_bounds("list_id", list_id)
        if choices is None or bounds:
            raise ToolError("filters.list_id takes a value or $in, not a range.")
        among = [_in_list(*(_get(connection, str(id), "todoList").id for id in choices))]
    found = queries.find(
        connection, "todo", filters, among=among, defaults=SHOWN_DEFAULTS["todo"], **arguments.get("options", {})
    )
    return {"count": len(found), "todos": _todo_views(connection, found)}


def create_list(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    [made] = nodes.add(connection, index, [NewNode("todoList", LIST_DEFAULTS | _given(arguments))])
    return {"list": _list_view(made)}


def update_list(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    id = _get(connection, arguments["list_id"], "todoList").id
    return {"list": _list_view(nodes.update(connection, index, [Change(id, _given(arguments))])[0])}


def get_list(connection: Connection, arguments: Json) -> Json:
    found = _get(connection, arguments["list_id"], "todoList")
    todos = members(connection, found.id)
    views = [view | {"list_id": found.id} for view in _todo_views(connection, todos)]
    return {"list": _list_view(found), "todos": views, "stats": _stats(todos)}


def list_stats(connection: Connection, arguments: Json) -> Json:
    return {"list_id": arguments["list_id"], "stats": _stats(members(connection, arguments["list_id"]))}


def add_to_list(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    list_id = _get(connection, arguments["list_id"], "todoList").id
    todo_id = _get(connection, arguments["todo_id"], "todo", to_change=True).id
    found = _memberships(connection, list_id, todo_id) or edges.add(connection, [NewEdge(list_id, todo_id, "contains")])
    return {"list_id": list_id, "todo_id": todo_id, "edge_id": found[0].id}


def remove_from_list(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    list_id, todo_id = _get(connection, arguments["list_id"], "todoList").id, arguments["todo_id"]
    removed = edges.remove(connection, (edge.id for edge in _memberships(connection, list_id, todo_id)))
    return {"list_id": list_id, "todo_id": todo_id, "removed": bool(removed)}


def archive_list(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    if arguments.get("remove_completed"):
        # Held first, so that a todo which someone reopens at this moment is not deleted.
        nodes.hold(connection, (todo.id for todo in members(connection, arguments["list_id"])))
        todos = members(connection, arguments["list_id"])
        nodes.remove(connection, index, (todo.id for todo in todos if todo.properties.get("status") == "completed"))
    return update_list(connection, index, {**arguments, "properties": {"archived": True, "archived_at": timestamp()}})


def delete_list(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    return _delete(connection, index, arguments["list_id"], "todoList")


def list_lists(connection: Connection, arguments: Json) -> Json:
    filters, defaults = arguments.get("filters"), SHOWN_DEFAULTS["todoList"]
    found = queries.find(connection, "todoList", filters, defaults=defaults, **arguments.get("options", {}))
    return {"count": len(found), "lists": [_list_view(node) for node in found]}


def members(connection: Connection, list_id: str) -> list[Node]:
    """A list's todos, in the order that they joined it."""
    return edges.neighbors(connection, _get(connection, list_id, "todoList").id, "contains", direction="out")


def list_page(connection: Connection, todo_list: Node, offset: int, limit: int) -> Json:
    """One page of a list's todos, with counts of them all. A list may be too long to read whole."""
    todos = select(graph_nodes).where(_in_list(todo_list.id))
    is_done = select(graph_terms).where(
        graph_terms.c.term == term("status", "completed"), graph_terms.c.node == graph_nodes.c.seq
    )
    total, done = connection.execute(
        todos.with_only_columns(func.count(), func.count().filter(is_done.exists()), maintain_column_froms=True)
    ).one()
    rows = connection.execute(todos.order_by(graph_nodes.c.seq).offset(offset).limit(limit))
    return {"node": todo_list, "total": total, "done": done, "todos": [node_from(row) for row in rows]}


def _in_list(*list_ids: str) -> Condition:
    targets = select(graph_edges.c.target).where(graph_edges.c.source.in_(list_ids), graph_edges.c.type == "contains")
    return graph_nodes.c.id.in_(targets)


def _get(connection: Connection, id: str, node_type: str, *, to_change: bool = False) -> Node:
    if to_change:
        nodes.hold(connection, [id])
    node = nodes.get_many(connection, [id]).get(id)
    if node is None or node.type != node_type:
        noun = "Todo" if node_type == "todo" else "Todo list"
        raise ToolError(f"{noun} not found: {id}", f"That id is a {node.type}." if node else None)
    return node


def _delete(connection: Connection, index: SearchIndex, id: str, node_type: str) -> Json:
    """Needs no confirmation, so it must never reach a node of another type."""
    found = nodes.get_many(connection, [id]) and _get(connection, id, node_type, to_change=True)
    return {"deleted": bool(found and nodes.remove(connection, index, [id]))}


def _memberships(connection: Connection, list_id: str, todo_id: str) -> list[Edge]:
    return [edge for edge in edges.touching(connection, [todo_id], "in", "contains") if edge.source == list_id]


def _given(arguments: Json) -> Json:
    return {**arguments.get("properties", {}), **{key: arguments[key] for key in TODO_DEFAULTS if key in arguments}}


def _times(given: Json, old: Node | None) -> Json:
    """What a change of status does to `started_at` and `completed_at`."""
    status, had = given.get("status"), old.properties if old else {}
    times: Json = {}
    if status == "in_progress" and "started_at" not in had:
        times["started_at"] = timestamp()
    if status == "completed" and not (had.get("status") == status and "completed_at" in had):
        times["completed_at"] = timestamp()
    if status not in (None, "completed") and "completed_at" in had:
        times["completed_at"] = None
    return times


def _one_todo(connection: Connection, todo: Node) -> Json:
    return {"todo": _todo_views(connection, [todo])[0]}


def _todo_views(connection: Connection, todos: Sequence[Node]) -> list[Json]:
    lists = {id: {"list_id": list_id} for id, list_id in rows_for(connection, _LISTS_OF, (todo.id for todo in todos))}
    return [_view(todo, TODO_DEFAULTS, "started_at", "completed_at") | lists.get(todo.id, {}) for todo in todos]


def _list_view(node: Node) -> Json:
    return _view(node, LIST_DEFAULTS, "archived_at")


def _view(node: Node, defaults: Json, *optional: str) -> Json:
    stored = {key: node.properties[key] for key in (*defaults, *optional) if node.properties.get(key) is not None}
    return {"id": node.id, **defaults, "created": node.created, "updated": node.updated, **stored}


def _stats(todos: Sequence[Node]) -> Json:
    counts = Counter(str(todo.properties.get("status") or "pending") for todo in todos)
    return {
        "total": len(todos),
        **{status: counts[status] for status in ("completed", "in_progress", "pending")},
        "completion_percentage": int(100 * counts["completed"] / len(todos) + 0.5) if todos else 0,
    }


WORKER_FIELDS = (
    "title", "requirements", "description", "status", "priority", "workerRole", "attemptNumber", "maxRetries",
    "errorContext", "files", "dependencies",
)  # fmt: skip
QC_FIELDS = (*WORKER_FIELDS, "workerOutput", "verificationCriteria", "qcRole")
PM_FIELDS = (*QC_FIELDS, "research", "planningNotes", "architectureDecisions", "allFiles")
FIELDS = {"worker": WORKER_FIELDS, "qc": QC_FIELDS, "pm": PM_FIELDS}
KEPT_ITEMS = {"files": 10, "dependencies": 5}


def task_context(connection: Connection, task_id: str, role: str) -> Json:
    task = nodes.get_many(connection, [task_id]).get(task_id)
    if task is None:
        raise ToolError(f"Task not found: {task_id}")
    whole = view_of(task_id, task.properties, "pm") | {"fullSubgraph": edges.subgraph(connection, task_id)}
    context = whole if role == "pm" else view_of(task_id, task.properties, role)
    original, filtered = (len(msgspec.json.encode(view)) for view in (whole, context))
    metrics = {
        "originalSize": original,
        "filteredSize": filtered,
        "reductionPercent": round(100 * (1 - filtered / original), 1),
        "fieldsRemoved": [field for field in whole if field not in context],
        "fieldsRetained": list(context),
    }
    return {"context": context, "metrics": metrics}


def view_of(task_id: str, properties: Json, role: str) -> Json:
    view = {"taskId": task_id} | {field: properties[field] for field in FIELDS[role] if field in properties}
    if role != "pm":
        view |= {field: view[field][:kept] for field, kept in KEPT_ITEMS.items() if isinstance(view.get(field), list)}
    if role == "qc" and "requirements" in view:
        view["originalRequirements"] = view["requirements"]
    return view
