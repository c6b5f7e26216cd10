"""Runs that outlast a call to `execute`."""

import asyncio
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision
from hosting.caller import LOCAL, Caller
from hosting.tasks import Tasks
from tests.support.clients import connected, execute
from tests.support.gateway import Agent, running, started, write_config
from tests.support.node import NODE_PROJECT, modern_node
from tests.support.waiting import until

pytestmark = pytest.mark.anyio

QUICK = {"timeout_s": None, "wait_s": 0.2}
ASK_TO_ERASE = [{"match": "Ledger.erase", "action": "ask"}]
HELD = """await Ledger.write({entry: "a"});
await Ledger.write({entry: "b", kind: "held"});
await Ledger.write({entry: "c"});
"""
JOB = HELD + 'return "done";'


def client_of(agent, caller=LOCAL, **request):
    """As a server calls the gateway for an MCP client."""
    return Agent(agent.gateway, caller, adopt=Tasks().adopt, **request)


async def held_run(client, ledger, code=JOB):
    run_id = (await client.answer(code))["running"]
    await until(lambda: "b" in ledger.entries)
    return run_id


async def test_a_long_run_goes_on_and_any_gateway_gives_its_answer_again_and_again(ledger, database_url):
    config = {"servers": [ledger.server()], "limits": QUICK, "database": database_url}
    async with running(**config) as first, running(**config) as second:
        here, there = client_of(first), client_of(second)
        run_id = await held_run(here, ledger)
        for client in (here, there):
            answer = await client.answer(resume=run_id)
            assert (answer["running"], answer["writes_done"], answer["waiting_for"]) == (run_id, 1, "Ledger.write")
        ledger.release()
        for agent in (second, first, second):
            assert await agent.answer(resume=run_id) == {"result": "done"}
        assert "already ended" in await there.failure(resume=run_id, cancel=True)
    assert ledger.entries == ["a", "b", "c"]


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_cancel_stops_a_run_and_lists_its_writes(ledger, database_url, elsewhere):
    config = {"servers": [ledger.server()], "limits": QUICK, "database": database_url}
    async with running(**config) as first, running(**config) as second:
        run_id = await held_run(client_of(first), ledger)
        text = await (second if elsewhere else first).failure(resume=run_id, cancel=True)
        ledger.release()
        completed, unknown = text.split("outcome is unknown")
        assert "was cancelled" in completed
        assert '"a"' in completed
        assert '"b"' in unknown
        assert await second.failure(resume=run_id) == await first.failure(resume=run_id) == text
        await first.value('await Ledger.write({entry: "later"})')
    assert ledger.entries == ["a", "b", "later"]


async def test_a_run_is_its_callers_alone(ledger):
    async with running(servers=[ledger.server()], limits=QUICK) as agent:
        run_id = await held_run(client_of(agent), ledger)
        other = client_of(agent, Caller("bob"))
        for _ in ("while it runs", "after its end"):
            assert "You have no" in await other.failure(resume=run_id)
            assert "You have no" in await other.failure(resume=run_id, cancel=True)
            assert "You have no" in await other.failure(f'return await Gateway.runs({{id: "{run_id}"}})')
            assert run_id not in await other.value("return (await Gateway.runs()).map(run => run.id)")
            ledger.release()
            assert await agent.value(resume=run_id) == "done"


async def test_a_long_run_pauses_and_keeps_its_id(ledger):
    async with running(servers=[ledger.server()], limits=QUICK, policy=ASK_TO_ERASE) as agent:
        run_id = await held_run(client_of(agent), ledger, HELD + "await Ledger.erase({}); return 1")
        ledger.release()
        pause_id = (await agent.answer(resume=run_id))["paused"]
        await agent.gateway.database.write(stored_pauses.decide, pause_id, Decision(approve=True), by="test")
        for id in (pause_id, run_id, pause_id):
            assert await agent.value(resume=id) == 1
    assert ledger.entries == ["a", "b", "c", "erase"]


async def test_a_paused_run_can_be_cancelled(ledger):
    async with running(servers=[ledger.server()], policy=ASK_TO_ERASE) as agent:
        pause_id = (await agent.answer('await Ledger.write({entry: "a"}); await Ledger.erase({})'))["paused"]
        assert "You have no" in await Agent(agent.gateway, Caller("bob")).failure(resume=pause_id, cancel=True)
        outcome = f'return (await Gateway.runs({{id: "{pause_id}"}}))[0].outcome'
        assert await agent.value(outcome) == "paused"
        assert "You have no" in await Agent(agent.gateway, Caller("bob")).failure(outcome)
        weaker = Agent(agent.gateway, Caller(LOCAL.name, profile="read"))
        assert "Use the token that began it" in await weaker.failure(resume=pause_id, cancel=True)
        for cancel in (True, False):
            made, unsent = (await agent.failure(resume=pause_id, cancel=cancel)).split("were not sent")
            assert "was cancelled" in made
            assert '"a"' in made
            assert "Ledger.erase" in unsent
        assert await agent.gateway.database.read(stored_pauses.waiting) == []
    assert ledger.entries == ["a"]


async def test_a_question_with_nobody_waiting_is_declined_and_noted(ledger):
    async def accept(_):
        return {"action": "accept", "content": {}}

    async with running(servers=[ledger.server()], limits=QUICK) as agent:
        run_id = await held_run(client_of(agent, elicit=accept), ledger, HELD + "return await Ledger.ask()")
        ledger.release()
        answer = await agent.answer(resume=run_id)
    assert answer["result"] == {"action": "decline"}
    assert "declined" in answer["notes"][0]


async def test_a_timeout_a_worker_and_an_exposed_tool_wait_for_the_end(ledger):
    slow = "await Ledger.sleep({ms: 400}); return 1"
    async with running(servers=[ledger.server(expose=["sleep"])], limits=QUICK) as agent:
        client = client_of(agent)
        assert await client.value(slow, timeout_s=60) == 1
        assert "time limit of 0.5 s" in await client.failure("await Ledger.sleep({ms: 60000})", timeout_s=0.5)
        assert await client_of(agent, Caller("local", "worker", on_behalf_of=LOCAL)).value(slow) == 1
        exposed = (await agent.gateway.tools.list_tools(LOCAL))[-1]["name"]
        assert json.loads(await client.text(exposed, ms=400, wait_for_previous=True)) == {"ms": 400}
        assert await agent.value("return 1", wait_for_previous=False) == 1


async def test_giving_up_before_the_running_answer_stops_the_run_and_runs_tells_what_it_did(ledger):
    async with running(servers=[ledger.server()], limits={"timeout_s": None}) as agent:
        call = asyncio.create_task(client_of(agent).call("execute", code=JOB))
        await until(lambda: "b" in ledger.entries)
        call.cancel()
        await asyncio.wait([call])
        ledger.release()
        (run,) = await agent.value("return await Gateway.runs()")
    assert run["outcome"] == "cancelled"
    assert [(write["arguments"]["entry"], write["outcome"]) for write in run["writes"]] == [
        ("a", "ok"),
        ("b", "unknown"),
    ]
    assert ledger.entries == ["a", "b"]


async def test_runs_gives_the_last_writes_of_each_and_all_of_one(agent):
    await agent.value("for (let i = 0; i < 30; i++) await Ledger.write({entry: `${i}`})")
    script = """const [run] = await Gateway.runs({limit: 1});
    const [whole] = await Gateway.runs({id: run.id});
    return [run.writeCount, run.writes.length, whole.writes.map(write => Number(write.arguments.entry))]"""
    assert await agent.value(script) == [30, 10, list(range(30))]


@pytest.mark.parametrize(("stop", "said"), [(signal.SIGKILL, "was cut off"), (signal.SIGTERM, "told to stop")])
async def test_a_gateway_that_ends_in_mid_run_leaves_a_true_account(ledger, tmp_path, stop, said):
    script = """await Ledger.sleep({ms: 300});
    await Promise.all(["a", "b", "c"].map(entry => Ledger.write({entry, kind: entry == "b" ? "held" : "note"})))"""
    config = write_config(tmp_path, servers=[ledger.server()], limits=QUICK)
    with started(config) as gateway:
        async with connected(gateway.url) as client:
            run_id = (await execute(client, script))["running"]
        await until(lambda: "b" in ledger.entries)
        gateway.send_signal(stop)
        await asyncio.to_thread(gateway.wait)
    ledger.release()
    async with running() as agent:
        completed, unknown, unsent = re.split("outcome is unknown|were not sent", await agent.failure(resume=run_id))
    assert said in completed
    assert ['"a"' in completed, '"b"' in unknown, '"c"' in unsent] == [True] * 3
    assert ledger.entries == ["a", "b"]


async def test_the_typescript_client_sees_a_long_job_through(ledger, tmp_path):
    script = "for (let i = 0; i < 5; i++) await Ledger.write({entry: `${i}`, wait_ms: 200}); return 5"
    command = [modern_node(), Path(NODE_PROJECT, "execute.mjs")]
    with started(write_config(tmp_path, servers=[ledger.server()], limits=QUICK)) as gateway:
        printed = await asyncio.to_thread(subprocess.check_output, [*command, gateway.url], input=script, text=True)
    first, *_, last = map(json.loads, printed.splitlines())
    assert "running" in first
    assert last == {"result": 5}
    assert ledger.entries == list("01234")


async def test_an_svg_is_given_as_text(agent):
    result = await agent.call("execute", code='return {type: "image", mimeType: "image/svg+xml", data: btoa("<svg/>")}')
    (block,) = result.content
    assert json.loads(block["text"])["result"]["text"] == "<svg/>"
