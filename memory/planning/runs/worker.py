"""One attempt at a task: a conversation that is stored at each step, and so can go on in another process."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import msgspec

from hosting.toolset import Json, ToolResult
from memory.graph.documents import text_of
from memory.graph.todos import view_of
from memory.planning import prompts
from memory.planning.chat import ChatToolCall
from memory.planning.prompts import clipped
from memory.planning.runs.gateway import TOOLS, AnswerLost, GatewayClient, GatewayUnreachable, ScriptNotSent
from memory.planning.runs.run_lease import RunLease
from memory.planning.runs.state import Task, WorkerScript

T = TypeVar("T")

NOT_OFFERED = ("resume", "cancel")
ASK_AGAIN_S = 1.0
DEPENDENCY_CHARS = 60_000
REQUEST_CHARS = 8000
SCRIPT_CHARS = 2000
UNKNOWN = (
    "The outcome is unknown: this script was cut off, and any of its calls may have been made. "
    "Look at the current state, then do only what is still missing."
)


def context_of(task: Task, role: str, **more: object) -> Json:
    progress = {"status": task.status, "attemptNumber": task.attempts, "maxRetries": task.max_retries}
    order = {"dependencies": task.dependencies} if task.dependencies else {}
    return view_of(task.id, task.properties | progress | order | more, role)


def instructions_for(task: Task, role_key: str, *duties: str) -> str:
    role = text_of(task.properties.get(role_key))
    return "\n".join(filter(None, (task.preambles[role_key] or (role and f"Your role: {role}."), *duties)))


def scripts_of(task: Task) -> list[Json]:
    return [{"code": clipped(each.code, SCRIPT_CHARS), "outcome": each.outcome or UNKNOWN} for each in task.scripts]


class Worker:
    """A model that does one task. A script whose answer is lost is never sent again: the model is told so."""

    def __init__(self, lease: RunLease, gateway: GatewayClient | None, task: Task) -> None:
        self._lease = lease
        self._gateway = gateway
        self._task = task

    async def work(self) -> str:
        """Gives the output."""
        task = self._task
        task.conversation = task.conversation or self._opening()
        tools: list[Json] = []
        while True:
            while self._gateway and task.due_calls:
                answer = await self._answer(self._gateway, task.due_calls[0])
                task.conversation.append({"role": "tool", "tool_call_id": task.due_calls.pop(0).id, "content": answer})
                task.sending, task.waiting_for = False, None
                await self._lease.save(task)
            if self._gateway and not tools:
                tools = [_as_function(tool) for tool in await self._retry_while_away(self._gateway.tools)]
            reply = await self._lease.ask("worker", task.conversation, tools=tools)
            if not (tools and reply.calls):
                return reply.text + "\n\n(Cut off at the model's limit.)" * reply.cut_short
            task.conversation.append(reply.message)
            task.due_calls = reply.calls
            await self._lease.save(task)

    def _opening(self) -> list[Json]:
        task, terms = self._task, self._lease.run.terms
        needed = [self._lease.tasks[id] for id in task.dependencies]
        subject = {
            "partOf": clipped(terms.request or terms.title, REQUEST_CHARS),
            "dependencyOutputs": [
                {"title": each.title, "output": clipped(each.output or "", DEPENDENCY_CHARS // len(needed))}
                for each in needed
            ],
            "earlierScripts": scripts_of(task),
            "yourLastOutput": task.output,
            "task": context_of(task, "worker"),
        }
        abilities = prompts.WITH_TOOLS if self._gateway else prompts.WITHOUT_TOOLS
        instructions = instructions_for(task, "workerRole", prompts.WORKER, abilities)
        return prompts.opening(instructions, {key: value for key, value in subject.items() if value})

    async def _answer(self, gateway: GatewayClient, call: ChatToolCall) -> str:
        name, task = call.function.name, self._task
        if task.sending:
            return await self._outcome(gateway, task.scripts[-1])
        if name not in TOOLS:
            return f"There is no such tool. The tools are {', '.join(TOOLS)}."
        try:
            arguments = msgspec.json.decode(str(call.function.arguments) or "{}", type=Json)
        except (ValueError, RecursionError) as error:
            return f"The arguments are not a JSON object: {error}"
        if name != "execute":
            return _text(await self._retry_while_away(partial(gateway.call, name, arguments)))
        if arguments.get("resume") or not isinstance(code := arguments.get("code"), str):
            return "Give code, a script. One that waits for approval is resumed for you."
        if task.scripts and task.scripts[-1].outcome is None and task.scripts[-1].code == code:
            return f"Not run again. {UNKNOWN}"
        task.scripts.append(script := WorkerScript(code))
        task.sending = True
        await self._lease.save(task)
        try:
            with contextlib.suppress(AnswerLost):
                _record_result(script, result := await self._retry_while_away(partial(gateway.call, name, arguments)))
                if not script.pause_id:
                    return _text(result)
        except ScriptNotSent:
            task.scripts.pop()
            raise
        return await self._outcome(gateway, script)

    async def _outcome(self, gateway: GatewayClient, script: WorkerScript) -> str:
        """Of a script that has left. Asking again is safe, since the gateway resumes a paused run at most once."""
        database = self._lease.graph.database
        while script.pause_id:
            script.pause_id, standing = await database.read(self._lease.records.pause_standing, script.pause_id)
            if standing == "resumed":  # and its answer was lost
                script.pause_id = None
            elif standing == "waiting":
                await self._wait(f"A person's decision: `codeweir approvals approve {script.pause_id}`, or `deny`.")
            elif (answer := await self._resume(gateway, script, script.pause_id)) is not None:
                return answer
        return UNKNOWN

    async def _resume(self, gateway: GatewayClient, script: WorkerScript, pause_id: str) -> str | None:
        """The script's answer, unless it has paused again or the gateway could not take it up."""
        await self._show_waiting(None)
        with contextlib.suppress(AnswerLost):
            result = await self._retry_while_away(partial(gateway.call, "execute", {"resume": pause_id}))
            still = await self._lease.graph.database.read(self._lease.records.pause_standing, pause_id)
            if not (result.is_error and still[1] in ("waiting", "decided")):
                _record_result(script, result)
                if not script.pause_id:
                    return _text(result)
        await asyncio.sleep(ASK_AGAIN_S)
        return None

    async def _retry_while_away(self, request: Callable[[], Awaitable[T]]) -> T:
        """Outlasts a restart of the gateway."""
        deadline = time.monotonic() + self._lease.settings.timeout_s
        while True:
            try:
                answer = await request()
            except GatewayUnreachable as error:
                if time.monotonic() > deadline:
                    raise
                await self._wait(str(error))
            else:
                await self._show_waiting(None)
                return answer

    async def _wait(self, reason: str) -> None:
        await self._show_waiting(reason)
        await asyncio.sleep(ASK_AGAIN_S)

    async def _show_waiting(self, waiting_for: str | None) -> None:
        if self._task.waiting_for != waiting_for:
            self._task.waiting_for = waiting_for
            await self._lease.save(self._task)


def _record_result(script: WorkerScript, result: ToolResult) -> None:
    text = _text(result)
    # A script's own value stands under "result", so it cannot pass for a pause.
    is_paused = not result.is_error and text.startswith('{"paused":')
    script.pause_id = msgspec.json.decode(text)["paused"] if is_paused else None
    script.outcome = None if is_paused else clipped(text, SCRIPT_CHARS)


def _as_function(tool: Json) -> Json:
    schema = tool["inputSchema"]
    offered = schema | {
        "properties": {key: value for key, value in schema["properties"].items() if key not in NOT_OFFERED}
    }
    return {
        "type": "function",
        "function": {"name": tool["name"], "description": tool["description"], "parameters": offered},
    }


def _text(result: ToolResult) -> str:
    return "\n".join(block.get("text") or f"({block['type']} left out)" for block in result.content)
