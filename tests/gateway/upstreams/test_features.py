"""What servers offer beyond plain tools: tasks, prompts, and lists that expire."""

import asyncio

import pytest
from aiohttp import web

from gateway.upstreams.errors import Rejected
from hosting.caller import LOCAL
from hosting.toolset import Request
from tests.support.gateway import NODE_SERVERS, reference_server, running
from tests.support.upstream_http import quirky_http
from tests.support.upstream_quirky import MODERN, QUESTION
from tests.support.upstreams import pool_of
from tests.support.waiting import PATIENCE_S, until

needs_node = pytest.mark.skipif(not NODE_SERVERS.exists(), reason="tests/node is not installed")
DONE = {"content": [{"type": "text", "text": '"done"'}]}


def script(site, answers):
    """Answers each method by a function of its params, or passes it on. Gives the list of those answered."""
    came = []

    def intercept(request, message):
        if (answer := answers.get(message.get("method"))) is None:
            return None
        came.append((message["method"], message.get("params"), request.headers))
        result = answer(message.get("params"))
        if "code" in result:
            return web.json_response({"id": message["id"], "error": result}, status=400)
        return web.json_response({"id": message["id"], "result": result})

    site.interceptor = intercept
    return came


def silent_about_changes(tools, **listing):
    return {
        "server/discover": lambda _: {"supportedVersions": [MODERN], "capabilities": {"tools": {}}},
        "tools/list": lambda _: {"tools": tools} | listing,
    }


@needs_node
async def test_the_reference_servers_prompts_and_required_task_work():
    async with running(servers=[reference_server("everything")]) as agent:
        names, text = await agent.value("""
            const {prompts} = await Everything.listPrompts({});
            const {messages} = await Everything.getPrompt({name: "args-prompt", arguments: {city: "Oslo"}});
            return [prompts.map(prompt => prompt.name), messages[0].content.text]""")
        assert "args-prompt" in names
        assert "Oslo" in text
        assert "Research Report: owls" in await agent.value('return Everything.simulateResearchQuery({topic: "owls"})')


async def test_a_server_without_prompts_has_no_functions_for_them():
    async with quirky_http() as site, running(servers=[site.config()]) as agent:
        assert "listPrompts" in await agent.failure("await S.listPrompts({})")


async def test_a_task_is_cancelled_with_its_call():
    async with quirky_http() as site:
        site.server.tools.append({"name": "job", "execution": {"taskSupport": "required"}})
        came = script(site, {"tools/call": lambda _: {"task": {"taskId": "t"}}, "tasks/cancel": lambda _: {}})
        intercept = site.interceptor

        def busy(request, message):
            if message.get("method") == "tasks/result":
                call.cancel()
                return web.Response(status=429, headers={"Retry-After": "60"})
            return intercept(request, message)

        site.interceptor = busy
        async with pool_of(site.config()) as pool:
            call = asyncio.create_task(pool.call("job"))
            await until(lambda: len(came) == 2)
    assert (came[0][1]["task"], came[1][:2]) == ({}, ("tasks/cancel", {"taskId": "t"}))


@pytest.mark.parametrize("fails", [False, True])
async def test_a_modern_task_is_polled_and_each_question_is_asked_once(fails):
    asking = {"status": "input_required", "inputRequests": {"q": {"method": "elicitation/create", "params": QUESTION}}}
    end = {"status": "failed", "error": {"code": 1, "message": "No ink"}} if fails else {"status": "completed"}
    states = iter([asking, asking | {"pollIntervalMs": 1}, end | {"result": DONE}])

    async def answer(_):
        return {"action": "accept", "content": {"colour": "red"}}

    async with quirky_http("modern") as site, pool_of(site.config()) as pool:
        answers = {"tools/call": lambda _: {"resultType": "task", "taskId": "t"}, "tasks/update": lambda _: {}}
        came = script(site, answers | {"tasks/get": lambda _: next(states)})
        call = pool.call("echo", request=Request(LOCAL, elicit=answer))
        if fails:
            with pytest.raises(Rejected, match="No ink"):
                await call
        else:
            assert await call == "done"
    [(params, headers)] = [(params, headers) for method, params, headers in came if method == "tasks/update"]
    assert (params["inputResponses"]["q"]["content"], headers["Mcp-Name"]) == ({"colour": "red"}, "t")


async def test_tools_are_listed_again_only_once_their_time_has_passed():
    tools = [{"name": "old"}]
    async with quirky_http("modern") as brief, quirky_http("modern") as lasting:
        script(brief, silent_about_changes(tools, ttlMs=1))
        came = script(lasting, silent_about_changes(tools, ttlMs=3_600_000))
        async with running(servers=[brief.config(), lasting.config(name="lasting")]) as agent:
            await agent.value("await S.old({}); await Lasting.old({}); return 1")
            tools.append({"name": "newer"})
            async with asyncio.timeout(PATIENCE_S):
                while "newer" not in await agent.text("list_functions"):
                    await asyncio.sleep(0.1)
            assert await agent.value("return S.newer({})") == {}
    assert [method for method, *_ in came].count("tools/list") == 1


async def test_a_script_alone_finds_a_tool_that_was_added_in_silence():
    tools = [{"name": "old"}]
    async with quirky_http("modern") as site:
        script(site, silent_about_changes(tools, ttlMs=1))
        async with running(servers=[site.config()]) as agent:
            await agent.value("return S.old({})")
            tools.append({"name": "newer"})
            async with asyncio.timeout(PATIENCE_S):
                while (await agent.call("execute", code="return S.newer({})")).is_error:
                    await asyncio.sleep(0.1)


@pytest.mark.parametrize("schema_changes", [True, False])
async def test_a_header_mismatch_lists_again_and_repeats_the_call_only_with_other_headers(schema_changes):
    region = {"type": "string"}
    tools = [{"name": "find", "inputSchema": {"type": "object", "properties": {"region": region}}}]
    results = iter([{"code": -32020, "message": "Header mismatch"}, DONE])
    async with quirky_http("modern") as site:
        came = script(site, silent_about_changes(tools, ttlMs=3_600_000) | {"tools/call": lambda _: next(results)})
        async with pool_of(site.config()) as pool:
            await pool.state()
            if schema_changes:
                region["x-mcp-header"] = "Region"
                assert await pool.call("find", {"region": "eu"}) == "done"
            else:
                with pytest.raises(Rejected, match="Header mismatch"):
                    await pool.call("find", {"region": "eu"})
    sent = [headers.get("Mcp-Param-Region") for method, _, headers in came if method == "tools/call"]
    assert sent == ([None, "eu"] if schema_changes else [None])
