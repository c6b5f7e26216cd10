import asyncio
import json
import re

import pytest

from gateway.audit.records import RunRecord
from gateway.calls.run_state import RunState
from gateway.runs.answers import time_limit_text
from gateway.settings.config import Limits
from hosting.caller import Caller
from tests.support.gateway import Agent, running

TWO_WRITES = 'await Ledger.write({entry: "a"});\nawait Ledger.write({entry: "b"});\n'
HOARDS_ARGUMENTS = """
const entry = "x".repeat(1e6);
for (let i = 0; i < 20; i++) { Ledger.write({entry, wait_ms: 60000}); await new Promise(r => setTimeout(r)) }
"""


async def test_a_misspelt_function_stops_the_script_before_its_first_write(agent, ledger):
    text = await agent.failure(TWO_WRITES + 'await Ledger.wirte({entry: "c"});')
    assert "line 3" in text
    assert "Ledger.write" in text
    assert text.endswith("Nothing ran.")
    assert ledger.entries == []


async def test_a_throw_gives_its_line_the_logs_and_both_writes(agent, ledger):
    text = await agent.failure(
        f'interface Unused {{\n  a: 1\n}}\n{TWO_WRITES}console.log("halfway");\nthrow new Error("boom");'
    )
    assert text.splitlines() == [
        "Error: boom",
        'line 7: throw new Error("boom");',
        "Logs:",
        "halfway",
        "Calls that completed (do not repeat their writes):",
        '- Ledger.write({"entry":"a"})',
        '- Ledger.write({"entry":"b"})',
    ]
    assert ledger.entries == ["a", "b"]


async def test_success_has_logs_only_when_something_was_logged(agent):
    assert await agent.text("execute", code="return {a: [1]}") == '{"result":{"a":[1]}}'
    logged = await agent.answer('console.log("a"); console.log("b"); console.error("c")')
    assert logged == {"result": None, "stdout": "a\nb", "stderr": "c"}


async def test_parallel_calls_overlap(agent):
    code = "return (await Promise.all(Array.from({length: 20}, () => Ledger.meet({parties: 20})))).length"
    assert await agent.value(code) == 20


async def test_writes_that_nobody_awaits_still_finish(agent, ledger):
    code = '["a", "b"].forEach(async e => { await Ledger.sleep({ms: 20}); await Ledger.write({entry: e}) }); return 1'
    assert await agent.value(code) == 1
    assert sorted(ledger.entries) == ["a", "b"]


async def test_arguments_that_the_checker_cannot_see_are_refused_at_the_call(agent, ledger):
    text = await agent.failure('const args = JSON.parse(\'{"entyr": "a"}\');\nawait Ledger.write(args)')
    assert "entyr" in text
    assert "entry" in text
    assert "line 2" in text
    assert ledger.entries == []


async def test_a_call_whose_server_dies_is_reported_as_unknown_and_not_repeated(agent, ledger):
    text = await agent.failure(TWO_WRITES + "await Ledger.crash()")
    assert "unknown (check before repeating them):\n- Ledger.crash({})" in text
    await agent.value('await Ledger.write({entry: "c"})')
    assert ledger.entries == ["a", "b", "crash", "c"]


async def test_a_failure_waits_for_calls_in_flight_so_that_their_outcome_is_known(agent):
    text = await agent.failure(
        'Ledger.write({entry: "slow", wait_ms: 300}); await Ledger.sleep({ms: 1}); throw new Error("x")'
    )
    assert 'completed (do not repeat their writes):\n- Ledger.write({"entry":"slow"' in text


async def test_the_time_limit_names_the_call_that_was_waited_for(agent):
    await agent.value("await Ledger.sleep({ms: 0})")
    text = await agent.failure('1;\nawait Ledger.write({entry: "a", wait_ms: 60000})', timeout_s=1.5)
    assert "time limit of 1.5 s" in text
    assert "line 2" in text
    assert "outcome is unknown" in text


async def test_the_agent_cannot_raise_the_time_limit_past_its_maximum():
    async with running(limits={"timeout_s": 0.2, "max_timeout_s": 0.5}) as agent:
        text = await agent.failure("await new Promise(done => setTimeout(done, 60000))", timeout_s=100)
    assert "time limit of 0.5 s" in text


async def test_an_endless_loop_ends_at_its_limit_while_others_are_answered():
    async with running(limits={"cpu_s": 1.5}) as agent:
        await agent.value("1")
        spinning = asyncio.create_task(agent.failure("while (true) {}"))
        assert await agent.value("await new Promise(done => setTimeout(done, 50)); return 2") == 2
        assert not spinning.done()
        assert "1.5 s" in await spinning


async def test_a_long_list_of_writes_is_summed_up_with_its_last(agent):
    text = await agent.failure('for (let i = 0; i < 100; i++) await Ledger.write({entry: "e" + i}); null.x')
    assert '- then Ledger.write x80, and last:\n- Ledger.write({"entry":"e99"})' in text


async def test_cancelling_stops_the_script_before_its_next_write(agent, ledger):
    run = asyncio.create_task(
        agent.call("execute", code='await Ledger.write({entry: "a", wait_ms: 500});' + TWO_WRITES)
    )
    while not ledger.entries:
        await asyncio.sleep(0.01)
    run.cancel()
    await agent.value("await Ledger.sleep({ms: 800})")
    assert ledger.entries == ["a"]


async def test_nothing_carries_over_between_runs(agent):
    await agent.value("globalThis.left = 1; Array.prototype.extra = 2; Ledger.write = null")
    assert await agent.value("[typeof globalThis.left, typeof [].extra, typeof Ledger.write]") == [
        "undefined",
        "undefined",
        "function",
    ]


async def test_progress_of_several_calls_reaches_the_client_rising(agent):
    seen = []

    async def progress(done, total, message):
        seen.append(done)

    await Agent(agent.gateway, progress=progress).value("await Ledger.sleep({ms: 50}); await Ledger.sleep({ms: 50})")
    assert seen == [1, 2]


async def test_the_time_that_a_person_takes_to_answer_an_upstream_is_free(agent, monkeypatch):
    async def slowly(question):
        loop = asyncio.get_running_loop()
        monkeypatch.setattr(loop, "time", lambda real=loop.time: real() + 11)
        return {"action": "accept", "content": {"colour": "red"}}

    assert await agent.value("await Ledger.ask()") == {"action": "decline"}
    answer = await Agent(agent.gateway, elicit=slowly).value("await Ledger.ask()", timeout_s=10)
    assert answer["content"] == {"colour": "red"}


@pytest.mark.parametrize(
    ("limits", "code", "said"),
    [
        ({"calls": 3}, "for (;;) await Ledger.sleep({ms: 0})", "more than 3 tool calls"),
        ({"script_chars": 10}, "return 1 + 1 + 1", "over the limit of 10"),
        ({"memory_mb": 16}, "const a = []; for (;;) a.push(new Array(1e5).fill(1))", "16 MB"),
        ({"memory_mb": 16}, HOARDS_ARGUMENTS, "arguments pass the memory limit of 16 MB"),
        ({"stored_result_mb": 1}, '"x".repeat(2e6)', "1048576"),
    ],
)
async def test_each_limit_is_named_when_it_is_passed(ledger, limits, code, said):
    async with running(servers=[ledger.server()], limits=limits) as agent:
        assert said in await agent.failure(code)


async def test_runs_past_the_limit_queue_and_past_the_queue_are_refused():
    async with running(limits={"runs": 1, "queue": 1}) as agent:
        code = "await new Promise(done => setTimeout(done, 50)); return 1"
        texts = await asyncio.gather(*(agent.text("execute", code=code) for _ in range(3)))
        assert texts[:2] == ['{"result":1}'] * 2
        assert "busy" in texts[2]

        first, queued = (asyncio.create_task(agent.value(code)) for _ in range(2))
        await asyncio.sleep(0)
        queued.cancel()
        assert await first == await agent.value(code) == 1


@pytest.mark.parametrize(("limit", "said"), [("runs_per_caller", "in progress"), ("runs_per_minute", "Try again in")])
async def test_one_callers_limit_does_not_touch_another(limit, said):
    async with running(limits={limit: 1}) as agent:
        agents = (agent, agent, Agent(agent.gateway, Caller("other")))
        first, second, other = await asyncio.gather(*(one.text("execute", code="1") for one in agents))
    assert first == other == '{"result":1}'
    assert said in second


async def test_a_write_whose_answer_is_lost_says_so_in_the_error_itself(ledger):
    async with running(servers=[ledger.server(expose=["crash"])]) as agent:
        assert "may have run" in await agent.value("try { await Ledger.crash() } catch (e) { return e.message }")
        assert "may have run" in await agent.text("crash")


async def test_a_record_that_is_counted_like_a_list_fails_and_names_its_fields():
    async with running(servers=[{"name": "mimir", "builtin": "mimir"}]) as agent:
        text = await agent.failure("const folders = await Mimir.listFolders();\nreturn folders.length")
    assert "the fields watches, total, which has no .length" in text
    assert "line 2: " in text


async def test_the_advice_for_a_long_computation_is_not_a_longer_time_limit():
    async with running(limits={"timeout_s": 1, "cpu_s": 0.2}) as agent:
        text = await agent.failure("while (true) {}", timeout_s=60)
    assert ("pass timeout_s" in text, "timeout_s does not raise" in text) == (False, True)


@pytest.mark.parametrize(("seconds", "offers_longer"), [(10, False), (2, True)])
def test_a_longer_time_limit_is_offered_to_a_computation_only_where_it_would_help(seconds, offers_longer):
    state = RunState(RunRecord.begin(Caller("a"), ""))
    assert ("pass timeout_s" in time_limit_text(seconds, 0.9 * seconds, None, state, Limits())) == offers_longer


async def test_the_start_of_a_lazy_server_is_not_the_scripts_time(ledger):
    server = ledger.server(lazy=True)
    server |= {"command": "sh", "args": ["-c", 'sleep 2; exec "$@"', "sh", server["command"], *server["args"]]}
    async with running(servers=[server]) as agent:
        await agent.value("await Ledger.sleep({ms: 0})")
    async with running(servers=[server]) as agent:
        assert await agent.value("await Ledger.sleep({ms: 0})", timeout_s=1.5) == {"ms": 0}


@pytest.mark.parametrize("wrapped", ["text", '{name: "a", "the text": text}', "[{content: text}]"])
async def test_a_long_text_is_shown_as_far_as_it_fits_and_can_be_read_on(agent, wrapped):
    text = "".join(f"line {n}\n" for n in range(8400))
    code = f'const text = Array.from({{length: 8400}}, (_, n) => `line ${{n}}\\n`).join(""); return {wrapped}'
    first = await agent.text("execute", code=code)
    advice = json.loads(first)["next"]
    expression, start, end = re.search(r"with (.*slice\((\d+), (\d+)\))", advice).groups()
    assert (19_000 < len(first) <= 20_000, "20000 characters" in advice) == (True, True)
    assert json.dumps(text[: int(start)])[1:-1] in first
    assert await agent.value(f"return {expression}") == text[int(start) : int(end)]
