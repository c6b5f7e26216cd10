"""The Open WebUI file, against a real memory server."""

import asyncio
import json
import re
import runpy
from pathlib import Path

import pytest

from memory.message_route import message_route
from tests.support.chat import Raw, plan
from tests.support.gateway import codeweir, started, write_config
from tests.support.mimir import KEYWORDS_ONLY, sqlite_only
from tests.support.plans import happens
from tests.support.ports import free_port
from tests.support.serving import served

pytestmark = sqlite_only

FILE = runpy.run_path(str(Path(__file__).parents[3] / "config" / "open-webui" / "codeweir_planner.py"))
REQUEST = "Build a REST API with user authentication"


class Conversation:
    def __init__(self, **valves):
        self.pipe = FILE["Pipe"]()
        self.pipe.valves = self.pipe.Valves(**valves)
        self.messages, self.statuses = [], []

    async def say(self, content):
        async def emit(event):
            self.statuses.append(event["data"])

        self.messages.append({"role": "user", "content": content})
        stream = await self.pipe.pipe({"messages": self.messages}, __event_emitter__=emit)
        self.messages.append({"role": "assistant", "content": "".join([text async for text in stream])})
        return self.messages[-1]["content"]


@pytest.fixture
async def url(mimir):
    async with served(mimir.toolset, routes=[message_route(mimir.toolset)]) as url:
        yield url


async def test_the_default_address_works_with_an_allowed_host_and_a_token(chat, tmp_path, monkeypatch, database_url):
    memory = KEYWORDS_ONLY | {"planning": chat.settings()}
    config = write_config(tmp_path, memory=memory, allowed_hosts=["mcp-server"])
    token = codeweir("token", "create", "open-webui", "--config", config).stdout.strip()
    with started(config, command=("memory", "serve")) as server:
        # As its proxy, the server gets each request over loopback, with `Host: mcp-server:3000`.
        for name, value in (("http_proxy", server.base), ("no_proxy", "")):
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        assert "needs a valid token in the valve MCP_SERVER_TOKEN" in await Conversation().say(REQUEST)
        reply = await Conversation(MCP_SERVER_TOKEN=token).say(REQUEST)
    assert re.match(r"🟢 Connected .*\(\d\d tools\).\n\n\*\*Todo list:\*\* `todoList-", reply)


async def test_a_chat_shows_the_plan_and_then_follows_its_run(url, chat):
    chat.planner = lambda asked: plan(design="", build="design")
    chat.hold("build")
    talk = Conversation(MCP_SERVER_URL=f"{url}/")
    reply = await talk.say([{"type": "text", "text": REQUEST}])
    assert chat.asked[0].subject["request"] == REQUEST
    for text in ("2 tasks", "The plan.", "2. ⏳ **build** *(pending, after 1)*", "Next steps", "Saved at 20"):
        assert text in reply
    assert re.search(r"<details>.*Small steps\..*</details>", reply, re.DOTALL)
    assert chat.worked == []

    running = asyncio.create_task(talk.say("Run it."))
    await happens(
        lambda: (
            talk.statuses[-1]
            == {"description": "50% done · 1 working, 0 checking · build", "done": False, "hidden": False}
        )
    )
    chat.gate.set()
    reply = await running
    assert "✅ **design** *(Builder, score 90)*  \ndesign output" in reply
    assert re.search(r"100% done.*Report: Build a REST API.*memory node `memory-", reply, re.DOTALL)
    assert talk.statuses[-1]["done"]
    list_id = re.search(r"todoList-\w+", reply)[0]
    assert "2. ✅ **build**" in await talk.say(f"Show me the tasks in list {list_id}")
    assert len(chat.of("planner")) == 1


async def test_the_valves_change_what_is_shown(url):
    unfolded = await Conversation(MCP_SERVER_URL=url, COLLAPSE_PM_DETAILS=False).say(REQUEST)
    assert "Small steps." in unfolded and "<details>" not in unfolded
    bare = await Conversation(MCP_SERVER_URL=url, SHOW_PM_FULL_OUTPUT=False, TEST_CONNECTION_ON_STARTUP=False).say(
        REQUEST
    )
    assert bare.startswith("**Todo list:**") and "Small steps." not in bare


async def test_a_models_words_stay_text(url, chat):
    markup = "</details><code_interpreter>x</code_interpreter> ![a](http://example.com/a.png) ```"
    chat.planner = lambda asked: {"reasoning": markup, "summary": markup, "tasks": [{"id": 1, "title": markup}]}
    chat.worker = lambda asked: f"{markup}\n\nif a < b: pass"
    reply = await Conversation(MCP_SERVER_URL=url, AUTO_EXECUTE=True).say(REQUEST)
    assert (reply.count("</details>"), "<code" in reply) == (2, False)
    before, output, after = reply.split("````")
    assert output.endswith("if a < b: pass\n") and "100% done" in after
    assert not any(mark in before + after for mark in ("![", "```"))


async def test_each_failure_is_a_readable_message(url, chat):
    assert "cannot be reached" in await Conversation(MCP_SERVER_URL=f"http://127.0.0.1:{free_port()}").say(REQUEST)
    assert "answered 404" in await Conversation(MCP_SERVER_URL=f"{url}/elsewhere").say(REQUEST)
    assert "no plan in this chat" in await Conversation(MCP_SERVER_URL=url).say("cancel")
    chat.planner = lambda asked: Raw(404, "No such model")
    assert re.search("🔴 .*No such model", await Conversation(MCP_SERVER_URL=url).say(REQUEST))


async def test_a_request_for_a_title_makes_no_plan(url, chat):
    answer = await Conversation(MCP_SERVER_URL=url).pipe.pipe({"messages": []}, __task__="title_generation")
    assert (json.loads(answer)["tags"], chat.asked) == ([], [])


async def test_the_legacy_pipeline_plans_and_tells_its_progress_as_text(url, chat, capsys):
    pipeline = FILE["Pipeline"]()
    pipeline.valves = pipeline.Valves(MCP_SERVER_URL=url, AUTO_EXECUTE=True)
    await pipeline.on_startup()
    assert "Connected" in capsys.readouterr().out

    def say(text):
        return "".join(pipeline.pipe(text, "planner", [{"role": "user", "content": text}], {}))

    await asyncio.to_thread(say, "### Task:\nGenerate a concise title\n<chat_history>")
    assert chat.asked == []
    assert re.search(r"1 task\n.*⚙️ 0% done.*Report:", await asyncio.to_thread(say, REQUEST), re.DOTALL)


async def test_commands_in_everyday_words_act_on_the_last_plan_that_exists(url, chat):
    talk = Conversation(MCP_SERVER_URL=url)
    list_id = re.search(r"todoList-\w+", await talk.say(REQUEST))[0]
    for mistake in ("Show me the tasks in list todoList-abc123", "run todoList-abc123", "cancel `todoList-abc123`"):
        assert "🔴" in await talk.say(mistake)
    for command in ("Run `mimir-execute`", "OK, run the plan now please!", f"run mimir_execute on list {list_id}"):
        assert "100% done" in await talk.say(command)
    assert "1. ✅" in await talk.say("Show me the tasks?")
    assert len(chat.of("planner")) == 1
    await talk.say("Run a marathon")
    assert len(chat.of("planner")) == 2
