"""
title: Codeweir Planner
description: Turns a request into a checked plan, and has workers carry it out.
version: 0.1.0
license: MIT
"""

# Paste this file into Open WebUI as a function, or put it in the folder of a Pipelines server.

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import aiohttp
from pydantic import BaseModel, Field

Json = dict[str, Any]
Emitter = Callable[[Json], Awaitable[None]]

NAME = "Codeweir Planner"
TIMEOUT_S = 300
HEALTH_TIMEOUT_S = 10
POLL_S = 1.0
# A run outlasts a restart of the server, and so should the chat that follows it.
MOST_MISSED_POLLS = 60
KEY_OUTPUT_CHARS = 300
ICONS = {"pending": "⏳", "in_progress": "⚙️", "completed": "✅", "failed": "❌", "cancelled": "⏹️"}
# Both are matched against a message's words, without its punctuation and courtesies.
LIST_ID = r"(?: (?:on |for |of |in |from )?(?:the )?(?:todo )?(?:list |plan )?(todoList-[\w-]+))?"
COMMAND = re.compile(
    r"(?:(?:run|call|start|use) (?=mimir))?(?:mimir[-_ ])?(run|execute|start|status|cancel|stop)"
    r"(?: it| (?:of )?(?:the |this |that |my )?(?:last )?(?:plan|run|tasks))?"
    rf"{LIST_ID}(?: to start (?:the )?(?:multi-agent )?execution)?",
    re.IGNORECASE,
)
SHOW_TASKS = re.compile(rf"(show|list)(?: me)?(?: all)?(?: the)? (?:tasks|todos|plan){LIST_ID}", re.IGNORECASE)
COURTESIES = {"please", "now", "ok", "okay", "yes", "thanks"}
ACTIONS = {"status": "status", "cancel": "cancel", "stop": "cancel"}
OWN_TAGS = re.compile(r"<(?=/?(?:details|think|thought|reason|code_interpreter)|\|)", re.IGNORECASE)
LIST_LINE = re.compile(r"^\*\*Todo list:\*\* `([^`]+)`", re.MULTILINE)


class Options(BaseModel):
    MCP_SERVER_URL: str = Field(default="http://mcp-server:3000", description="Where `codeweir memory serve` listens.")
    MCP_SERVER_TOKEN: str = Field(
        default="",
        description="From `codeweir token create NAME`. Any address but loopback needs one.",
        json_schema_extra={"input": {"type": "password"}},
    )
    SHOW_PM_FULL_OUTPUT: bool = Field(default=True, description="Show the planner's reasoning.")
    COLLAPSE_PM_DETAILS: bool = Field(default=True, description="Fold that reasoning away.")
    TEST_CONNECTION_ON_STARTUP: bool = Field(default=True, description="Check the server's health first.")
    AUTO_EXECUTE: bool = Field(default=False, description="Run each plan without waiting to be told.")


class Pipe:
    class Valves(Options):
        pass

    def __init__(self) -> None:
        self.valves = self.Valves()

    async def pipes(self) -> list[Json]:
        return [{"id": "planner", "name": NAME}]

    async def pipe(
        self,
        body: Json,
        __user__: Json | None = None,
        __event_emitter__: Emitter | None = None,
        __task__: str | None = None,
    ) -> str | AsyncIterator[str]:
        if __task__:
            return NO_SUGGESTIONS
        return Turn(self.valves, __event_emitter__).reply(body.get("messages", []))


class Pipeline:
    class Valves(Options):
        pass

    def __init__(self) -> None:
        self.name = NAME
        self.valves = self.Valves()

    async def on_startup(self) -> None:
        if self.valves.TEST_CONNECTION_ON_STARTUP:
            async with aiohttp.ClientSession(trust_env=True) as http:
                try:
                    print(await Server(self.valves, http).health())
                except Problem as problem:
                    print(problem)

    async def on_valves_updated(self) -> None:
        await self.on_startup()

    async def on_shutdown(self) -> None:
        """Nothing stays open between messages."""

    def pipe(self, user_message: str, model_id: str, messages: list[Json], body: Json) -> Iterator[str]:
        # A Pipelines server is not told which requests are for a title or tags, but their prompts are all alike.
        if body.get("title") or re.match(r"### Task:.*<chat_history>", user_message or "", re.DOTALL):
            yield NO_SUGGESTIONS
            return
        reply = Turn(self.valves, None).reply(messages or [{"role": "user", "content": user_message}])
        loop = asyncio.new_event_loop()
        try:
            while (text := loop.run_until_complete(anext(reply, None))) is not None:
                yield text
        finally:
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.close()


# Given no title, Open WebUI names the chat after its first message.
NO_SUGGESTIONS = json.dumps({"title": "", "tags": [], "follow_ups": [], "queries": []})


class Problem(Exception):
    """Shown in the chat."""


class Unreachable(Problem):
    pass


class Server:
    def __init__(self, valves: Options, http: aiohttp.ClientSession) -> None:
        self._base = re.sub(r"/(mcp|message)$", "", valves.MCP_SERVER_URL.strip().rstrip("/"))
        self._token = valves.MCP_SERVER_TOKEN.strip()
        self._http = http

    async def health(self) -> str:
        health = await self._request("GET", "/health", HEALTH_TIMEOUT_S)
        return f"Connected to the memory server ({health.get('tools', 0)} tools)."

    async def call(self, tool: str, **arguments: object) -> Json:
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        answer = await self._request("POST", "/message", TIMEOUT_S, message)
        if "result" not in answer:
            raise Problem(f"The server refused the request: {answer.get('error', {}).get('message')}")
        value: Json = json.loads(answer["result"]["content"][0]["text"])
        if answer["result"].get("isError"):
            raise Problem(f"{value['error']} {value.get('hint', '')}")
        return value

    async def _request(self, method: str, path: str, timeout_s: float, message: Json | None = None) -> Json:
        if not (self._token.isascii() and self._token.isprintable()):
            raise Problem("The valve MCP_SERVER_TOKEN holds a character that no token has.")
        has_login = re.search(r"//[^/]*@", self._base)  # it takes the place of the token
        headers = {"Authorization": f"Bearer {self._token}"} if self._token and not has_login else {}
        server = f"The memory server at {re.sub(r'//[^/]*@', '//', self._base)}"
        limit = aiohttp.ClientTimeout(connect=timeout_s, sock_read=timeout_s)
        try:
            async with self._http.request(
                method, self._base + path, headers=headers, json=message, timeout=limit, allow_redirects=False
            ) as response:
                body = await response.read()
        except aiohttp.ServerTimeoutError:
            raise Unreachable(f"{server} gave no answer within {timeout_s} s.") from None
        except (aiohttp.ClientError, ValueError):
            advice = "Is `codeweir memory serve` running, and the valve MCP_SERVER_URL right?"
            raise Unreachable(f"{server} cannot be reached. {advice}") from None
        if response.status == 401:
            raise Problem(f"{server} needs a valid token in the valve MCP_SERVER_TOKEN.")
        try:
            answer: Json = json.loads(body)
        except ValueError:
            answer = {}
        if response.status < 300 and answer:
            return answer
        cause = answer.get("error") or "MCP_SERVER_URL must be the address of `codeweir memory serve`."
        raise (Unreachable if response.status >= 500 else Problem)(f"{server} answered {response.status}: {cause}")


class Turn:
    """The reply to one chat message."""

    def __init__(self, valves: Options, emit: Emitter | None) -> None:
        self._valves = valves
        self._emit = emit

    async def reply(self, messages: list[Json]) -> AsyncIterator[str]:
        try:
            async with aiohttp.ClientSession(trust_env=True) as http:
                server = Server(self._valves, http)
                if self._valves.TEST_CONNECTION_ON_STARTUP:
                    yield f"🟢 {await server.health()}\n\n"
                async for text in self._answer(server, messages):
                    yield f"{text}\n\n"
        except Problem as problem:
            yield f"🔴 {inert(str(problem))}\n\n"
        finally:
            await self._status("Done", done=True)

    async def _answer(self, server: Server, messages: list[Json]) -> AsyncIterator[str]:
        request = "".join(texts_of(messages, "user")[-1:]).strip()
        words = " ".join(word for word in re.findall(r"[\w-]+", request) if word.lower() not in COURTESIES)
        if command := COMMAND.fullmatch(words) or SHOW_TASKS.fullmatch(words):
            named = [id for text in texts_of(messages, "assistant") for id in LIST_LINE.findall(text)[:1]]
            verb, list_id = command[1].lower(), command[2] or "".join(named[-1:])
            if not list_id:
                raise Problem("There is no plan in this chat yet. Say what you want done, or give a todo list's id.")
        else:
            await self._status("Planning…")
            plan = await server.call("mimir_chain", task=request, agent_type="pm", create_todos=True)
            yield plan_text(plan, self._valves)
            if not self._valves.AUTO_EXECUTE:
                return
            verb, list_id = "run", plan["todo_list_id"]
        # The line that names a list makes it the chat's last plan, so it waits until the server has found that list.
        if verb in ("show", "list"):
            todos = (await server.call("todo_list", operation="get", list_id=list_id))["todos"]
            yield f"**Todo list:** `{list_id}`\n\n{task_list(todos)}"
            return
        run = await server.call("mimir_execute", todo_list_id=list_id, action=ACTIONS.get(verb, "start"))
        if command:
            yield f"**Todo list:** `{list_id}`"
        if "message" in run:
            yield inline(run["message"])
        async for text in self._follow(server, run):
            yield text

    async def _follow(self, server: Server, run: Json) -> AsyncIterator[str]:
        told: set[str] = set()
        progress, missed = None, 0
        yield "### Progress"
        while True:
            for text in filter(None, map(task_news, run["tasks"])):
                if text not in told:
                    told.add(text)
                    yield text
            if run["status"] != "running":
                break
            if progress != (progress := progress_text(run)):
                await self._status(progress)
                if self._emit is None:
                    yield f"⚙️ {inline(progress)}"
            await asyncio.sleep(POLL_S)
            try:
                run, missed = await server.call("mimir_execute", todo_list_id=run["todo_list_id"], action="status"), 0
            except Unreachable as problem:
                if (missed := missed + 1) > MOST_MISSED_POLLS:
                    raise Problem(f"{problem} The run is stored: send `status` to follow it again.") from None
        yield f"**{run['progress']}% done.**\n\n---"
        yield inert(re.sub(r"^#", "###", run["report"], flags=re.MULTILINE)).strip()
        if "memory_node_id" in run:
            yield f"💾 The report is saved as the memory node `{run['memory_node_id']}`."

    async def _status(self, description: str, *, done: bool = False) -> None:
        if self._emit:
            await self._emit({"type": "status", "data": {"description": description, "done": done, "hidden": done}})


def plan_text(plan: Json, valves: Options) -> str:
    count = len(plan["tasks"])
    parts = [
        f"**Todo list:** `{plan['todo_list_id']}` · {count} task{'s' * (count != 1)}",
        f"### Summary\n\n{inline(plan['summary'])}",
        f"### Tasks\n\n{task_list(plan['tasks'])}",
    ]
    if valves.SHOW_PM_FULL_OUTPUT:
        heading, reasoning = "The planner's reasoning", inert(plan["pm_output"])
        parts.append(folded(heading, reasoning) if valves.COLLAPSE_PM_DETAILS else f"### {heading}\n\n{reasoning}")
    steps = ["Send `status` to follow the run, or `cancel` to stop it."]
    if not valves.AUTO_EXECUTE:
        steps[:0] = "Edit the todos from any MCP client, if you wish.", "Send `run` to have workers carry out the plan."
    parts.append("### Next steps\n\n" + "\n".join(f"- {step}" for step in steps))
    parts.append(f"💾 Saved at {plan['created'][:16].replace('T', ' ')} UTC")
    return "\n\n".join(parts)


def task_list(tasks: list[Json]) -> str:
    numbers = {task.get("id"): str(number) for number, task in enumerate(tasks, 1)}
    lines = []
    for number, task in enumerate(tasks, 1):
        after = ", ".join(numbers[id] for id in task.get("dependencies", []) if id in numbers)
        facts = task["status"].replace("_", " ") + (f", after {after}" if after else "")
        lines.append(f"{number}. {ICONS.get(task['status'], '▫️')} **{inline(task['title'])}** *({facts})*  ")
        lines.append(f"    {inline(task['description'])}")
    return "\n".join(lines)


def task_news(task: Json) -> str | None:
    title = f"**{inline(task['title'])}**"
    if task.get("waiting_for"):
        return f"✋ {title} is waiting. {inert(task['waiting_for'])}"
    if task["status"] in ("pending", "in_progress"):
        return None
    facts = [inline(task["agent"]), *([] if task["qc_score"] is None else [f"score {task['qc_score']}"])]
    output = (task["output"] or "").strip()
    key_output = output.partition("\n\n")[0].replace("**", "")
    detail = task["error"] or key_output[:KEY_OUTPUT_CHARS] + "…" * (len(key_output) > KEY_OUTPUT_CHARS)
    news = f"{ICONS[task['status']]} {title} *({', '.join(facts)})*  \n{inline(detail)}"
    return f"{news}\n\n{folded('Full output', verbatim(output))}" if output and output != detail else news


def progress_text(run: Json) -> str:
    agents = run["active_agents"]
    busy = ", ".join(task["title"] for task in run["tasks"] if task["status"] == "in_progress")
    facts = (
        f"{run['progress']}% done",
        any(agents.values()) and f"{agents['worker']} working, {agents['qc']} checking",
        run.get("message") or busy,
    )
    return " · ".join(filter(None, facts))


def texts_of(messages: list[Json], role: str) -> list[str]:
    """A message with an attachment is a list of parts."""
    contents = (message.get("content") or "" for message in messages if message.get("role") == role)
    return [each if isinstance(each, str) else "\n".join(part.get("text", "") for part in each) for each in contents]


def folded(summary: str, markdown: str) -> str:
    return f"<details>\n<summary>{summary}</summary>\n\n{markdown}\n\n</details>"


def verbatim(text: str) -> str:
    """Open WebUI finds its own tags even inside a fence, so those get a zero-width space."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join((f"{fence}markdown", OWN_TAGS.sub("<\u200b", text), fence))


def inert(markdown: str) -> str:
    """Open WebUI acts on tags even when they are escaped, and a browser fetches images. A fence may never close."""
    return re.sub(r"<(?=[\w/!|])|!(?=\[)|[`~](?=[`~]{2})", "\\g<0>\u200b", markdown)


def inline(text: str) -> str:
    return inert(re.sub(r"[\\`*~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()).lstrip("#> ")))
