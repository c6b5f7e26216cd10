"""The tools for todos, their lists and a task's context."""

from collections.abc import Callable
from typing import Any

from hosting.toolset import Json
from memory.graph import todos
from memory.graph.store import Graph
from memory.graph.tools.schemas import FILTERS, PAGE, SUBGRAPH, SUCCESS
from memory.tools import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    RECORD,
    STRING,
    Effect,
    Operation,
    Tool,
    array,
    closed,
    named,
    one_of,
    tool,
    tool_of_operations,
)

PRIORITY = one_of(["low", "medium", "high"])
STATUS = one_of(["pending", "in_progress", "completed", "blocked", "ready", "failed", "cancelled"])

_COMMON = dict.fromkeys(("id", "title", "description", "priority", "created", "updated"), STRING)
TODO = named("Todo", closed(_COMMON | dict.fromkeys(("status", "list_id?", "started_at?", "completed_at?"), STRING)))
LIST = named("TodoList", closed(_COMMON | {"archived": BOOLEAN, "archived_at?": STRING}))
STATS = named(
    "Stats", closed(dict.fromkeys(("total", "completed", "in_progress", "pending", "completion_percentage"), INTEGER))
)

_SHARED_ARGUMENTS = {
    "todo_id": STRING,
    "list_id": STRING,
    "title": STRING,
    "description": STRING,
    "priority": PRIORITY,
    "properties": RECORD,
    "filters": FILTERS,
    "options": closed(PAGE),
}


def todo(graph: Graph) -> Tool:
    fields, one = "description?, status?, priority?, list_id?, properties?", {"todo": TODO}
    many = {"count": INTEGER, "todos": array(TODO)}
    return tool_of_operations(
        "todo",
        "Create and track todos, which are nodes of type todo.",
        _SHARED_ARGUMENTS | {"status": STATUS},
        {
            "create": _operation(graph, f"title, {fields}", "adds", one, todos.create_todo),
            "get": _operation(graph, "todo_id", "reads", one, todos.get_todo),
            "update": _operation(graph, f"todo_id, title?, {fields}", "changes", one, todos.update_todo),
            "complete": _operation(graph, "todo_id", "changes", one, todos.complete_todo),
            "delete": _operation(graph, "todo_id", "changes", {"deleted": BOOLEAN}, todos.delete_todo),
            "list": _operation(graph, "filters?, list_id?, options?", "reads", many, todos.list_todos),
        },
    )


def todo_list(graph: Graph) -> Tool:
    fields, one = "description?, priority?, properties?", {"list": LIST}
    whole = {"list": LIST, "todos": array(TODO), "stats": STATS}
    pair, many = {"list_id": STRING, "todo_id": STRING}, {"count": INTEGER, "lists": array(LIST)}
    return tool_of_operations(
        "todo_list",
        "Group todos into lists. Deleting a list keeps its todos.",
        _SHARED_ARGUMENTS | {"remove_completed": BOOLEAN | {"description": "Deletes the list's completed todos."}},
        {
            "create": _operation(graph, f"title, {fields}", "adds", one, todos.create_list),
            "get": _operation(graph, "list_id", "reads", whole, todos.get_list),
            "update": _operation(graph, f"list_id, title?, {fields}", "changes", one, todos.update_list),
            "get_stats": _operation(graph, "list_id", "reads", {"list_id": STRING, "stats": STATS}, todos.list_stats),
            "add_todo": _operation(graph, "list_id, todo_id", "adds", pair | {"edge_id": STRING}, todos.add_to_list),
            "remove_todo": _operation(
                graph, "list_id, todo_id", "changes", pair | {"removed": BOOLEAN}, todos.remove_from_list
            ),
            "archive": _operation(graph, "list_id, remove_completed?", "changes", one, todos.archive_list),
            "delete": _operation(graph, "list_id", "changes", {"deleted": BOOLEAN}, todos.delete_list),
            "list": _operation(graph, "filters?, options?", "reads", many, todos.list_lists),
        },
    )


def get_task_context(graph: Graph) -> Tool:
    async def run(arguments: Json) -> Json:
        return await graph.database.read(todos.task_context, arguments["taskId"], arguments["agentType"])

    any_value: Json = {}
    fields = {f"{field}?": any_value for field in (*todos.PM_FIELDS, "originalRequirements")}
    metrics = {"originalSize": INTEGER, "filteredSize": INTEGER, "reductionPercent": NUMBER}
    return tool(
        "get_task_context",
        "Get only the properties of a task that a role needs.",
        {"taskId": STRING, "agentType": one_of(todos.FIELDS)},
        "reads",
        closed(
            {
                "context": closed({"taskId": STRING, **fields, "fullSubgraph?": SUBGRAPH}),
                "metrics": closed(metrics | {"fieldsRemoved": array(STRING), "fieldsRetained": array(STRING)}),
            }
        ),
        run,
    )


def _operation(graph: Graph, takes: str, effect: Effect, result: Json, work: Callable[..., Json]) -> Operation:
    async def run(arguments: Json) -> Json:
        if "filters" in arguments:
            await graph.catch_up()
        transaction: Any = graph.database.read if effect == "reads" else graph.write
        return {"status": "success", "operation": arguments["operation"], **await transaction(work, arguments)}

    return Operation(takes, effect, closed({"status": SUCCESS, "operation": STRING, **result}), run)
