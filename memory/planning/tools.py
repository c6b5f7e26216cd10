"""The tools that make a plan and run it."""

from typing import get_args

from hosting.toolset import Json, Request
from memory.planning.planner import DEFAULT_RETRIES, PREAMBLE_KEYS
from memory.planning.runs.lifecycle import MOST_RETRIES
from memory.planning.runs.state import RunStatus, TaskStatus
from memory.planning.service import Planning
from memory.tools import BOOLEAN, INTEGER, STRING, Effect, Tool, ToolError, array, closed, definition, integer, one_of

DEFAULT_PARALLEL = 3
MOST_PARALLEL = 32
MOST_REQUEST_CHARS = 200_000
TEXT_OR_NULL: Json = {"type": ["string", "null"]}

PLANNED_TASK = closed(
    dict.fromkeys(("id", "title", "description"), STRING)
    | {"status": {"const": "pending"}, "dependencies": array(STRING)}
    | dict.fromkeys(("workerRole", "qcRole", "verificationCriteria"), STRING)
    | {"maxRetries": INTEGER}
    | {f"{key}?": STRING for key in PREAMBLE_KEYS.values()}
)
PLAN = closed(
    {"todo_list_id": TEXT_OR_NULL, "summary": STRING, "tasks": array(PLANNED_TASK)}
    | {"pm_output": STRING, "created": STRING}
)
RUNNING_TASK = closed(
    {"id": STRING, "title": STRING, "status": one_of(get_args(TaskStatus)), "agent": STRING, "attempts": INTEGER}
    | {"qc_score": {"type": ["integer", "null"]}, "output": TEXT_OR_NULL, "error": TEXT_OR_NULL, "waiting_for?": STRING}
)
RUN = closed(
    {"execution_id": STRING, "todo_list_id": STRING, "status": one_of(get_args(RunStatus)), "progress": INTEGER}
    | {"tasks": array(RUNNING_TASK), "active_agents": closed({"worker": INTEGER, "qc": INTEGER})}
    | dict.fromkeys(("report?", "memory_node_id?", "message?"), STRING)
)


def planning_tools(planning: Planning) -> list[Tool]:
    async def chain(arguments: Json, request: Request) -> Json:
        _refuse_workers(request)
        if not arguments["task"].strip():
            raise ToolError("The task is blank. Say what is to be planned.")
        save, preambles = arguments.get("create_todos", True), arguments.get("generate_preambles", False)
        return await planning.plan(arguments["task"].strip(), save=save, preambles=preambles)

    async def execute(arguments: Json, request: Request) -> Json:
        _refuse_workers(request)
        list_id, wait = arguments["todo_list_id"], arguments.get("wait", False)
        match arguments.get("action"):
            case "status":
                return await planning.status(list_id, request, wait=wait)
            case "cancel":
                return await planning.cancel(list_id)
        parallel = int(arguments.get("max_parallel", DEFAULT_PARALLEL))
        retries = int(arguments["max_retries"]) if "max_retries" in arguments else None
        return await planning.start(list_id, request, wait=wait, max_parallel=parallel, max_retries=retries)

    chaining = _definition(
        "mimir_chain",
        "Have a model break a request into a plan of tasks, saved as a todo list. It can take minutes.",
        {
            "task": STRING | {"maxLength": MOST_REQUEST_CHARS},
            "agent_type?": one_of(["pm"]),
            "create_todos?": BOOLEAN | {"default": True},
            "generate_preambles?": BOOLEAN | {"description": "Also write a system prompt for each role."},
        },
        "adds",
        PLAN,
    )
    executing = _definition(
        "mimir_execute",
        "Have workers carry out a plan's todos, each checked, and save a report. "
        'It answers at once: poll with action "status". Starting again skips completed tasks.',
        {
            "todo_list_id": STRING,
            "action?": one_of(["start", "status", "cancel"]) | {"default": "start"},
            "wait?": BOOLEAN | {"description": "Answer when the run has ended."},
            "max_retries?": integer(0, MOST_RETRIES, DEFAULT_RETRIES),
            "max_parallel?": integer(1, MOST_PARALLEL, DEFAULT_PARALLEL),
        },
        "changes",
        RUN,
    )
    tools = Tool(chaining, chain), Tool(executing, execute).declaring("reads", {"by": "action", "values": ["status"]})
    return [tool.declaring("not-for-workers") for tool in tools]


def _definition(name: str, description: str, arguments: Json, effect: Effect, result: Json) -> Json:
    """Both tools reach a model outside."""
    defined = definition(name, description, arguments, effect, result)
    return defined | {"annotations": defined["annotations"] | {"openWorldHint": True}}


def _refuse_workers(request: Request) -> None:
    if request.caller.on_behalf_of:
        raise ToolError("A plan's worker cannot make or run plans.")
