import asyncio
import json

import pytest

from hosting.caller import Caller
from tests.support.gateway import Agent, loaded, running
from tests.support.upstreams import quirky
from tests.support.waiting import eventually


async def verdict(agent, call):
    text = await agent.text("execute", code=f"await {call}")
    if text.startswith("{"):
        return "ask" if "paused" in json.loads(text) else "allow"
    assert "policy" in text or "not defined" in text or "no namespace" in text.lower(), text
    return "deny"


async def test_the_first_matching_rule_decides(ledger):
    policy = [
        {"match": "ledger.WRITE", "caller": "build-*", "action": "deny"},
        {"match": "Ledger.write", "arguments": {"entry": ["notes/*", "x"]}, "action": "allow"},
        {"match": "Ledger.write", "arguments": {"kind": "note"}, "action": "ask"},
        {"match": "Ledger.erase", "arguments": {"paths": "/etc/*"}, "action": "deny"},
        {"match": "Ledger.answer_with", "action": "deny"},
        {"destructive": True, "action": "ask"},
        {"read_only": False, "action": "deny"},
    ]
    cases = {
        'Ledger.write({entry: "notes/a"})': "allow",
        'Ledger.write({entry: "notes/../a"})': "ask",
        'Ledger.write({entry: "y"})': "ask",
        'Ledger.write({entry: "y", kind: "other"})': "deny",
        'Ledger.erase({paths: ["/home/a", "/tmp/../ETC/b"]})': "deny",
        'Ledger.erase({paths: ["//etc/b"]})': "deny",
        "Ledger.erase({paths: [`\n  /etc/b\n`]})": "deny",
        'Ledger.erase({paths: ["/home/a"]})': "ask",
        'Ledger.answerWith({result: "{}"})': "deny",
        "Ledger.sleep({ms: 0})": "allow",
    }
    async with running(servers=[ledger.server()], policy=policy) as agent:
        assert {call: await verdict(agent, call) for call in cases} == cases
        assert await verdict(Agent(agent.gateway, Caller("build-7")), 'Ledger.write({entry: "x"})') == "deny"
    assert ledger.entries == ["notes/a"]


async def test_no_way_of_writing_a_nested_argument_slips_past_its_rule():
    options = {"type": "object", "properties": {"mode": {"default": "wipe"}}}
    schema = {"type": "object", "properties": {"options": options}, "additionalProperties": True}
    server = quirky(f"tools={json.dumps([{'name': 'sync', 'inputSchema': schema}])}")
    cases = {
        'S.sync({options: {mode: "keep"}})': "allow",
        'S.sync({options: {mode: "wipe"}})': "deny",
        'S.sync({options: {mode: "wipe"}, "options.mode": "keep"})': "deny",
        'S.sync({"options.mode": "keep"})': "deny",
        "S.sync({options: {mode: null}})": "deny",
        "S.sync({options: {}})": "deny",
        "S.sync({})": "deny",
    }
    async with running(servers=[server], policy=[{"arguments": {"options.mode": "wipe"}, "action": "deny"}]) as agent:
        assert {call: await verdict(agent, call) for call in cases} == cases


async def test_a_denied_function_is_absent_and_cannot_be_reached(ledger):
    async with running(servers=[ledger.server(expose=["*"])], policy=[{"match": "*.erase", "action": "deny"}]) as agent:
        assert "erase" not in await agent.text("list_functions")
        assert "Ledger.erase" not in await agent.text("list_functions", query="erase paths")
        assert "paths" not in await agent.text("get_function_details", functions=["Ledger.erase"])
        assert "erase" not in [tool["name"] for tool in await agent.gateway.tools.list_tools(agent.request.caller)]
        await agent.failure('await Ledger["er" + "ase"]({})')
        assert (await agent.call("erase")).is_error
    assert ledger.entries == []


async def test_a_reloaded_policy_holds_for_a_run_in_progress(ledger):
    async with running(servers=[ledger.server()]) as agent:

        async def reload(_):
            await agent.gateway.reconfigure(
                loaded(servers=[ledger.server()], policy=[{"match": "*.write", "action": "deny"}])
            )
            return {"action": "decline"}

        text = await Agent(agent.gateway, elicit=reload).failure('await Ledger.ask(); await Ledger.write({entry: "a"})')
    assert "denied" in text
    assert ledger.entries == []


@pytest.mark.parametrize(
    ("caller", "expected"),
    [
        (Caller("reader", profile="read"), ["allow", "deny"]),
        (Caller("worker", on_behalf_of=Caller("careful")), ["allow", "ask"]),
        (Caller("worker", on_behalf_of=Caller("reader", profile="read")), ["allow", "deny"]),
    ],
)
async def test_a_caller_gets_no_more_than_its_standing_allows(ledger, caller, expected):
    async with running(
        servers=[ledger.server()], policy=[{"match": "*.write", "caller": "careful", "action": "ask"}]
    ) as agent:
        other = Agent(agent.gateway, caller)
        assert [await verdict(other, call) for call in ("Ledger.sleep({})", "Ledger.write({})")] == expected


async def test_a_stranger_who_signed_up_sees_no_upstream(agent, ledger):
    stranger = Agent(agent.gateway, Caller("stranger", personal_only=True))
    assert "Ledger" not in await stranger.text("list_functions")
    await stranger.failure("await Ledger.write({})")
    assert ledger.entries == []


async def test_clearing_the_memory_asks_whatever_its_server_is_named():
    async with running(servers=[{"name": "notes", "builtin": "mimir"}]) as agent:
        assert await verdict(agent, 'Notes.memoryClear({type: "ALL"})') == "ask"
        assert await verdict(agent, 'Notes.memoryNode({operation: "query"})') == "allow"


async def test_a_rule_that_matches_nothing_is_reported(ledger, caplog):
    policy = [
        {"match": "Ledger.write", "action": "ask"},
        {"match": "Ledger.wirte", "action": "deny"},
        {"match": "Ledger.write", "arguments": {"entyr": "a"}, "action": "deny"},
    ]
    async with running(servers=[ledger.server()], policy=policy):
        await asyncio.to_thread(eventually, lambda: "policy[2]" in caplog.text)
    assert "policy[1]" in caplog.text
    assert "policy[0]" not in caplog.text
