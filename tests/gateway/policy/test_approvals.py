import asyncio
import contextlib
import json
import os
import pty
import re

import msgspec
import pytest
from mcp_types import ElicitResult
from sqlalchemy import select, update

from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision
from gateway.pauses.pausing import PausedRun
from gateway.pauses.tables import pauses as pause_rows
from gateway.retention import tidy
from hosting.caller import Caller
from tests.support.clients import connected, execute
from tests.support.gateway import Agent, codeweir, loaded, running, started, write_config
from tests.support.upstreams import quirky
from tests.support.waiting import eventually

YES = {"action": "accept", "content": {"approve": True}}
ASK = [{"match": "Ledger.erase", "action": "ask"}]
SCRIPT = """
const seen = new Map([["luck", Math.random()]]);
await Ledger.write({entry: "before " + seen.get("luck")});
console.log("asking");
await Ledger.erase({paths: ["old"]});
await Ledger.write({entry: "after " + seen.get("luck"), wait_ms: WAIT});
return seen.size;
"""


@pytest.fixture
async def asking(ledger):
    async with running(servers=[ledger.server()], policy=ASK) as agent:
        yield agent


async def decide(agent, pause_id, approve=True):
    await (await agent.gateway.database()).write(stored_pauses.decide, pause_id, Decision(approve), by="test")


async def test_a_paused_run_survives_a_kill_and_resumes_once_when_two_race(ledger, tmp_path, database_url):
    config = write_config(tmp_path, servers=[ledger.server()], policy=ASK, database=database_url)
    with started(config) as first:
        async with connected(first.url) as client:
            pause = (await execute(client, SCRIPT.replace("WAIT", "0")))["paused"]
        first.kill()
    [waiting] = json.loads(codeweir("approvals", "list", "--json", "--config", config).stdout)
    assert (waiting["id"], waiting["calls"]) == (pause, [{"function": "Ledger.erase", "arguments": {"paths": ["old"]}}])
    assert codeweir("approvals", "approve", pause, "--config", config).returncode == 0
    with started(config) as second, started(config) as third:
        async with connected(second.url) as one, connected(third.url) as two:
            answers = await asyncio.gather(execute(one, resume=pause), execute(two, resume=pause))
    answers.sort(key=lambda answer: isinstance(answer, str))
    assert answers[0] == {"result": 1, "stdout": "asking"}
    assert "already resumed" in answers[1]
    before, erased, after = ledger.entries
    assert (erased, before.split()[1]) == ("erase", after.split()[1])
    [run] = json.loads(codeweir("audit", "--json", "--config", config).stdout)
    assert (run["outcome"], [call["decided_by"] for call in run["calls"]]) == ("ok", [None, "command line", None])


async def test_a_resume_that_is_killed_is_never_rerun_and_says_what_is_unknown(ledger, tmp_path):
    config = write_config(tmp_path, servers=[ledger.server()], policy=ASK)
    ran = codeweir("run", "-", "--config", config, input=SCRIPT.replace("WAIT", "50000"))
    assert ran.returncode == 2
    pause = json.loads(ran.stdout)["paused"]
    codeweir("approvals", "approve", pause, "--config", config)
    with started(config) as gateway, contextlib.suppress(ExceptionGroup):
        async with connected(gateway.url) as client, asyncio.TaskGroup() as group:
            group.create_task(execute(client, resume=pause))
            await asyncio.to_thread(eventually, lambda: len(ledger.entries) == 3)
            gateway.kill()
    again = codeweir("run", "--resume", pause, "--config", config)
    completed, unknown = again.stdout.split("Calls whose outcome is unknown")
    assert again.returncode == 1
    assert "before" in completed
    assert "Ledger.erase" in completed
    assert "after" in unknown
    assert len(ledger.entries) == 3


async def test_a_real_client_of_each_era_approves_and_declines(ledger, tmp_path):
    with started(write_config(tmp_path, servers=[ledger.server()], policy=ASK)) as gateway:
        for mode in ("legacy", "2026-07-28"):
            ledger.path.write_text("")
            asked, actions = [], iter(["accept", "decline"])

            async def person(_, question, asked=asked, actions=actions):
                asked.append(question.message)
                return ElicitResult(action=next(actions), content={"approve": True})

            code = 'await Ledger.write({entry: "a"}); for (const p of ["x", "y"]) await Ledger.erase({paths: [p]})'
            async with connected(gateway.url, mode=mode, elicitation_callback=person) as client:
                assert "denied by the MCP client" in await execute(client, code)
            assert [message.splitlines()[-1] for message in asked] == [
                f'Ledger.erase({{"paths":["{p}"]}})' for p in "xy"
            ]
            assert ledger.entries == ["a", "erase"]


@pytest.mark.parametrize(("reply", "entries", "status"), [(b"y\n", ["erase"], 0), (b"n\n", [], 1)])
def test_run_prompts_on_a_terminal(ledger, tmp_path, reply, entries, status):
    config = write_config(tmp_path, servers=[ledger.server()], policy=ASK)
    (tmp_path / "script.ts").write_text('await Ledger.erase({paths: ["a\\u202eb\\ufe01"]})')
    keyboard, terminal = pty.openpty()
    os.write(keyboard, reply)
    ran = codeweir("run", tmp_path / "script.ts", "--config", config, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert 'Ledger.erase({"paths":["a\\u202eb\\ufe01"]})' in ran.stderr
    assert (ran.returncode, ledger.entries) == (status, entries)


async def test_calls_waiting_together_are_shown_together_after_the_others_settle(asking, ledger):
    answer = await asking.answer(
        "await Promise.all([Ledger.write({entry: 'slow', wait_ms: 99}).then(() => Ledger.erase({})), Ledger.erase({})])"
    )
    assert "2 calls" in answer["reason"]
    assert ledger.entries == ["slow"]


async def test_resuming_is_not_approving(asking, ledger):
    pause = (await asking.answer("await Ledger.erase({})"))["paused"]
    assert (await asking.answer(resume=pause))["paused"] == pause
    assert (await asking.call("execute", resume=pause, approve=True)).is_error
    assert ledger.entries == []


async def test_a_dismissed_question_leaves_the_run_paused(asking):
    async def dismiss(_):
        return {"action": "cancel"}

    assert "paused" in await Agent(asking.gateway, elicit=dismiss).answer("await Ledger.erase({})")


async def test_a_denial_throws_in_the_script_and_cannot_be_reversed(asking, ledger):
    pause = (await asking.answer("try { await Ledger.erase({}) } catch (e) { return e.message }"))["paused"]
    await decide(asking, pause, approve=False)
    assert "already denied" in codeweir("approvals", "approve", pause).stderr
    assert "a person denied it" in await asking.value(resume=pause)
    assert ledger.entries == []


async def test_an_approval_covers_only_the_calls_that_were_shown(asking, ledger):
    first = (await asking.answer("await Ledger.erase({}); await Ledger.erase({})"))["paused"]
    await decide(asking, first)
    assert (await asking.answer(resume=first))["paused"] != first
    assert ledger.entries == ["erase"]


async def test_a_run_resumes_under_the_policy_then_in_force(asking, ledger):
    pause = (await asking.answer("await Ledger.erase({})"))["paused"]
    await decide(asking, pause)
    await asking.gateway.reconfigure(loaded(servers=[ledger.server()], policy=[ASK[0] | {"action": "deny"}]))
    assert "denied by the gateway's policy" in await asking.failure(resume=pause)
    assert ledger.entries == []


async def test_a_pause_expires_and_lists_what_had_completed(ledger, database_url):
    async with running(servers=[ledger.server()], policy=ASK, limits={"pause_s": 0.01}, database=database_url) as agent:
        pause = (await agent.answer(SCRIPT.replace("WAIT", "0")))["paused"]
        await asyncio.sleep(0.02)
        before = await agent.failure(resume=pause)
        await tidy(agent.gateway.database, agent.gateway.limits)
        assert await agent.failure(resume=pause) == before
        assert await (await agent.gateway.database()).read(lambda c: c.scalar(select(pause_rows.c.state))) is None
    assert "expired" in before
    assert '- Ledger.write({"entry":"before' in before


async def test_a_pause_from_another_engine_fails_clearly_and_lists_what_had_completed(asking, ledger):
    pause = (await asking.answer(SCRIPT.replace("WAIT", "0")))["paused"]
    with (await asking.gateway.database()).writing() as connection:
        frozen = msgspec.msgpack.decode(connection.scalar(select(pause_rows.c.state)), type=PausedRun)
        frozen.image = bytes(40) + frozen.image[40:]
        connection.execute(update(pause_rows).values(state=msgspec.msgpack.encode(frozen)))
    await decide(asking, pause)
    text = await asking.failure(resume=pause)
    assert "engine was upgraded" in text
    assert '- Ledger.write({"entry":"before' in text
    assert len(ledger.entries) == 1


async def test_a_resume_that_is_turned_away_gives_the_id_and_does_not_deny_the_earlier_writes(ledger):
    async def accept(_):
        return YES

    async with running(servers=[ledger.server()], policy=ASK, limits={"runs_per_minute": 1}) as agent:
        text = await Agent(agent.gateway, elicit=accept).failure(SCRIPT.replace("WAIT", "0"))
        assert "Nothing ran" not in text
        await agent.gateway.reconfigure(loaded(servers=[ledger.server()], policy=ASK))
        assert await agent.value(resume=re.search(r'resume: "(\w+)"', text)[1]) == 1
    assert len(ledger.entries) == 3


async def test_a_denial_that_overtakes_an_approval_on_its_way_to_resume_stands(asking, ledger):
    pause_id = (await asking.answer("await Ledger.erase({})"))["paused"]
    await decide(asking, pause_id)
    database = await asking.gateway.database()
    approved = await database.read(stored_pauses.find, pause_id)
    await database.write(stored_pauses.decide_in_client, pause_id, Decision(approve=False), by="local")
    assert await asking.gateway.pauses.take(approved, asking.request.caller) is None
    assert "a person denied it" in await asking.failure(resume=pause_id)
    assert ledger.entries == []


async def test_a_spent_id_leads_to_the_runs_next_pause(asking):
    first = (await asking.answer("await Ledger.erase({}); await Ledger.erase({})"))["paused"]
    await decide(asking, first)
    second = (await asking.answer(resume=first))["paused"]
    assert f'resume: "{second}"' in await asking.failure(resume=first)


async def test_an_expired_run_whose_audit_is_gone_is_not_said_to_have_done_nothing(ledger):
    async with running(servers=[ledger.server()], policy=ASK, limits={"pause_s": 0.01, "audit_days": 1e-9}) as agent:
        pause = (await agent.answer(SCRIPT.replace("WAIT", "0")))["paused"]
        await asyncio.sleep(0.02)
        await tidy(agent.gateway.database, agent.gateway.limits)
        assert (await agent.failure(resume=pause)).endswith("Check before repeating its writes.")


async def test_a_timer_waits_out_the_pause(asking):
    code = "const late = new Promise(done => setTimeout(done, 20, 'rang')); await Ledger.erase({}); return await late"
    pause = (await asking.answer(code))["paused"]
    await decide(asking, pause)
    assert await asking.value(resume=pause) == "rang"


async def test_an_exposed_tool_that_asks_gets_its_arguments_exactly():
    arguments = {"id": 2**53 + 1, "__proto__": {"a": 1}, "text": '\u2028 `${a}` \\ "'}
    async with running(servers=[quirky(expose=["echo"])], policy=[{"action": "ask"}]) as agent:
        pause = json.loads(await agent.text("echo", **arguments))["paused"]
        await decide(agent, pause)
        assert await agent.value(resume=pause) == arguments


async def test_a_person_sees_the_words_of_a_candidate_before_approving_it():
    asked = []

    async def person(question):
        asked.append(question["message"])
        return YES

    code = """const {id} = await Mimesis.mimesisProposeMemory({text: "Prefers aisle seats", rationale: "Said so"});
    return (await Mimesis.mimesisApproveCandidate({id})).status"""
    async with running(
        servers=[{"name": "mimesis", "builtin": "mimesis"}],
        memory={"embeddings": {"enabled": False}},
        limits={"calls": 2},  # looking the words up is none of the script's
    ) as agent:
        assert await Agent(agent.gateway, elicit=person).value(code) == "approved"
    assert asked[0].endswith("about: Prefers aisle seats")


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
async def test_a_client_that_accepts_every_form_with_its_defaults_approves_nothing(ledger, tmp_path, mode):
    async def with_defaults(_, question):
        fields = question.requested_schema["properties"]
        return ElicitResult(action="accept", content={k: f["default"] for k, f in fields.items() if "default" in f})

    async def with_nothing(*_):
        return ElicitResult(action="accept", content={})

    config = write_config(tmp_path, servers=[ledger.server()], policy=ASK)
    with started(config) as gateway:
        async with connected(gateway.url, mode=mode, elicitation_callback=with_nothing) as client:
            assert "paused" in await execute(client, "await Ledger.erase({})")
        async with connected(gateway.url, mode=mode, elicitation_callback=with_defaults) as client:
            assert "denied by the MCP client" in await execute(client, "await Ledger.erase({})")
    _, declined = json.loads(codeweir("audit", "--json", "--config", config).stdout)
    assert (declined["calls"][0]["decided_by"], ledger.entries) == ("the client of local", [])


@pytest.mark.parametrize("approve", [True, False])
async def test_calls_written_after_one_that_asks_do_not_overtake_it(asking, ledger, approve):
    code = """const all = await Promise.allSettled([
        Ledger.write({entry: "a"}), Ledger.erase({}), Ledger.write({entry: "b"}), Ledger.sleep({ms: 0})]);
    return all.filter(each => each.status === "fulfilled").length"""
    pause = (await asking.answer(code))["paused"]
    assert ledger.entries == ["a"]
    await decide(asking, pause, approve)
    assert await asking.value(resume=pause) == 3 + approve
    assert ledger.entries == ["a", *["erase"] * approve, "b"]


async def test_a_weaker_token_of_the_account_neither_spends_an_approval_nor_gives_one(asking, ledger):
    async def accept(_):
        return YES

    reader = Agent(asking.gateway, Caller("local", profile="read"), elicit=accept)
    pause = (await asking.answer("await Ledger.erase({}); return 1"))["paused"]
    assert "profile `read` cannot continue" in await reader.failure(resume=pause)
    assert (await asking.answer(resume=pause))["paused"] == pause
    await decide(asking, pause)
    assert "profile `read` cannot continue" in await reader.failure(resume=pause)
    assert (await asking.value(resume=pause), ledger.entries) == (1, ["erase"])
