"""Deciding each waiting call by itself, and granting the rest of a run."""

import asyncio
import json
import os
import pty

import pytest
from click.testing import CliRunner
from mcp_types import ElicitResult
from sqlalchemy import update

from codeweir.cli.approvals import approvals
from codeweir.cli.audit import audit
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision
from gateway.pauses.tables import pauses as pause_rows
from gateway.retention import tidy
from hosting.caller import Caller
from tests.support.clients import connected, execute
from tests.support.gateway import Agent, codeweir, running, started, write_config

POLICY = [
    {"match": "Ledger.write", "arguments": {"entry": "forbidden"}, "action": "deny"},
    {"read_only": False, "action": "ask"},
]
LOOP = "for (let n = 0; n < 200; n++) await Ledger.write({entry: String(n)}); return 'done'"
THREE = """const all = await Promise.allSettled(["a", "b", "c"].map((entry) => Ledger.write({entry})));
return all.map((each) => each.status)"""
TWO_OF_THREE = ["fulfilled", "rejected", "fulfilled"]
REST = {"approve": True, "scope": "For the rest of this run"}


@pytest.fixture
async def agent(ledger):
    async with running(servers=[ledger.server()], policy=POLICY) as agent:
        yield agent


async def command(group, *arguments):
    ran = await asyncio.to_thread(CliRunner().invoke, group, list(map(str, arguments)))
    return ran.output + str(ran.exception or "")


def answering(agent, content, meanwhile=None):
    async def person(_):
        if meanwhile is not None:
            [pause] = await agent.gateway.database.read(stored_pauses.waiting)
            await command(approvals, meanwhile[0], pause.id, *meanwhile[1:])
        return {"action": "accept", "content": content} if content else {"action": "cancel"}

    return Agent(agent.gateway, elicit=person)


async def test_one_decision_finishes_a_loop_and_ends_with_its_run(agent, ledger):
    pause = (await agent.answer(LOOP))["paused"]
    assert "later calls to Ledger.write will not ask" in await command(approvals, "approve", pause, "--rest")
    assert await agent.value(resume=pause) == "done"
    assert ledger.entries == list(map(str, range(200)))
    await agent.gateway.audit.flush()
    [run] = json.loads(await command(audit, "--json"))
    assert [call["decided_by"] for call in run["calls"]] == ["command line, for the rest of the run"] * 200
    assert "paused" in await agent.answer(LOOP)


async def test_of_three_waiting_writes_two_are_made(agent, ledger):
    pause = (await agent.answer(THREE))["paused"]
    assert '2. Ledger.write({"entry":"b"})' in await command(approvals, "list")
    assert "there is no call 4" in await command(approvals, "approve", pause, "--only", 1, "--only", 4)
    for _ in range(2):
        assert "Approved 2 of the 3" in await command(approvals, "approve", pause, "--only", 1, "--only", 3)
    assert "already partly approved" in await command(approvals, "approve", pause)
    assert (await agent.value(resume=pause), ledger.entries) == (TWO_OF_THREE, ["a", "c"])


async def test_a_grant_outlasts_a_pause_and_a_restart_but_passes_no_deny(ledger, database_url):
    code = """await Ledger.write({entry: "a"});
    await Promise.all([Ledger.erase({}), Ledger.write({entry: "b"})]);
    const refusal = await Ledger.write({entry: "forbidden"}).catch((error) => error.message);
    await Ledger.write({entry: "c"});
    return refusal"""
    config = {"servers": [ledger.server()], "policy": POLICY, "database": database_url}
    async with running(**config) as agent:
        database = agent.gateway.database
        first = (await agent.answer(code))["paused"]
        await database.write(stored_pauses.decide, first, Decision(approve=True, rest=True), by="test")
        second = await agent.answer(resume=first)
        assert second["reason"] == "A person must approve Ledger.erase."
        await database.write(stored_pauses.decide, second["paused"], Decision(approve=True), by="test")
    async with running(**config) as agent:
        assert "denied by the gateway's policy" in await agent.value(resume=second["paused"])
    assert ledger.entries == ["a", "erase", "b", "c"]


async def test_a_grant_covers_neither_a_denied_function_nor_a_second_try_of_a_denied_call(agent, ledger):
    code = """await Promise.allSettled([Ledger.write({entry: "a"}), Ledger.write({entry: "b"}), Ledger.erase({})]);
    await Ledger.write({entry: "c"});
    await Promise.all([Ledger.write({entry: "b"}), Ledger.erase({paths: ["x"]})])"""
    pause = (await agent.answer(code))["paused"]
    await command(approvals, "approve", pause, "--only", 1, "--rest")
    assert "Ledger.write, Ledger.erase (2 calls)" in (await agent.answer(resume=pause))["reason"]
    assert ledger.entries == ["a", "c"]


async def test_a_real_client_of_each_era_picks_calls_and_grants_the_rest(ledger, tmp_path):
    with started(write_config(tmp_path, servers=[ledger.server()], policy=POLICY)) as gateway:
        for mode in ("legacy", "2026-07-28"):
            ledger.path.write_text("")
            answers = [{"approve": True, "call_1": True, "call_2": False, "call_3": True}, REST]

            async def person(*_, answers=answers):
                return ElicitResult(action="accept", content=answers.pop(0))

            async with connected(gateway.url, mode=mode, elicitation_callback=person) as client:
                assert await execute(client, THREE) == {"result": TWO_OF_THREE}
                assert await execute(client, LOOP) == {"result": "done"}
            assert ledger.entries == ["a", "c", *map(str, range(200))]


async def test_a_client_that_says_yes_to_everything_gains_no_grant(agent):
    asked = []

    async def eager(question):
        asked.append(fields := question["requestedSchema"]["properties"])
        content = {name: field["type"] == "boolean" or field["default"] for name, field in fields.items()}
        return {"action": "accept", "content": content}

    await Agent(agent.gateway, elicit=eager).answer(LOOP.replace("200", "3"))
    assert len(asked) == 3


async def test_a_box_that_a_client_leaves_out_beside_ticked_ones_is_unticked(agent, ledger):
    for boxes in ({"call_1": True, "call_3": True}, {"call_2": False}):
        assert await answering(agent, {"approve": True} | boxes).value(THREE) == TWO_OF_THREE
    assert ledger.entries == ["a", "c"] * 2


async def test_many_calls_are_picked_by_number_and_a_slip_decides_nothing(agent, ledger):
    code = "await Promise.allSettled([...Array(12).keys()].map((n) => Ledger.write({entry: String(n + 1)})))"
    pause = (await agent.answer(code))["paused"]
    for slip in ("13", "0", "all but 2", "3-1", ",", 0, []):
        assert (await answering(agent, {"approve": True, "only": slip}).answer(resume=pause))["paused"] == pause
    await answering(agent, {"approve": True, "only": "1, 10-12"}).answer(resume=pause)
    assert ledger.entries == ["1", "10", "11", "12"]


async def test_when_a_dialog_races_another_decision_each_refusal_stands(agent, ledger):
    for meanwhile, content, made in (
        (["deny"], REST, []),
        (["approve"], {"approve": False}, []),
        (["approve"], None, ["a", "b", "c"]),
        (["approve", "--only", 1, "--only", 2], {"approve": True, "call_1": False}, ["b"]),
    ):
        ledger.path.write_text("")
        assert "result" in await answering(agent, content, meanwhile).answer(THREE)
        assert ledger.entries == made


def test_a_terminal_takes_numbers_and_a_grant(ledger, tmp_path):
    config = write_config(tmp_path, servers=[ledger.server()], policy=POLICY)
    (tmp_path / "script.ts").write_text(THREE.replace("return", 'await Ledger.write({entry: "d"}); return'))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"7\n1,3 r\n")
    ran = codeweir("run", tmp_path / "script.ts", "--config", config, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert (json.loads(ran.stdout)["result"], ledger.entries) == (TWO_OF_THREE, ["a", "c", "d"])


async def test_a_decision_is_on_record_though_the_run_is_never_resumed(agent):
    bot = Agent(agent.gateway, Caller("carol", "night-bot"))
    denied, approved = [(await bot.answer("await Ledger.erase({})"))["paused"] for _ in range(2)]
    assert "night-bot (carol)" in await command(approvals, "list")
    await command(approvals, "deny", denied)
    await command(approvals, "approve", approved)
    first, call, second, _ = (await command(audit)).splitlines()
    assert ("  denied  " in first, "  approved  " in second) == (True, True)
    assert call.split()[0] == "refused" and call.endswith("decided by command line")

    await agent.gateway.database.write(
        lambda c: c.execute(update(pause_rows).values(expires_at=pause_rows.c.created_at))
    )
    for _ in range(2):
        assert "was approved, but expired before it was resumed" in await bot.failure(resume=approved)
        await tidy(agent.gateway.database, agent.gateway.limits)


async def test_a_decision_stored_without_verdicts_covers_every_call(agent, ledger):
    """The first release stored no more than this."""
    for status, made in (("denied", []), ("approved", ["a", "b", "c"])):
        pause = (await agent.answer(THREE))["paused"]
        earlier = update(pause_rows).where(pause_rows.c.id == pause).values(status=status, decided_by="console")
        await agent.gateway.database.write(lambda connection, earlier=earlier: connection.execute(earlier))
        await agent.value(resume=pause)
        assert ledger.entries == made
