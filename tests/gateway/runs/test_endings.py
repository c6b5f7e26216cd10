"""However a run ends, its account of its writes is what the servers saw."""

import asyncio
import signal
import subprocess

import pytest

from tests.support.endings import ENDINGS, try_ending
from tests.support.gateway import CODEWEIR, running, write_config
from tests.support.waiting import until
from tests.support.witness import Witness, piped

THREE_THEN_MORE = """for (let i = 0; i < 30; i++) {
  await Pipe.put({id: "w" + i});
  if (i === 2) await new Promise(done => setTimeout(done, WAIT));
}"""


@pytest.fixture
def witness(tmp_path):
    return Witness(tmp_path)


@pytest.mark.parametrize("ending", ENDINGS)
async def test_generated_scripts_are_accounted_for_truly(ending, tmp_path):
    tally = await try_ending(ending, 0, 40, tmp_path)
    assert tally["writes ok"]
    assert tally["runs failed"] + tally["runs cancelled"]


async def test_a_throw_withdraws_the_calls_that_wait_for_their_turn(witness):
    code = """for (let i = 0; i < 30; i++) Wide.put({id: "w" + i, ms: 2000});
    while (!(await Other.exists({}))) {}
    await Other.get({ms: 200}); throw new Error("x")"""
    wide = witness.on_stdio("wide", parallel_writes=True, max_concurrent_calls=2)
    async with running(servers=[wide, witness.on_stdio("other")]) as agent:
        await agent.value("await Wide.get({}); await Other.get({})")
        text = await agent.failure(code)
        await agent.value("await Wide.get({ms: 100})")
    assert sorted(witness.ids) == ["w0", "w1"]
    assert text.partition("not sent")[2].count("Wide.put(") == 4
    assert "then Wide.put x24" in text


@pytest.mark.parametrize(("transport", "size"), [("stdio", 1e6), ("http", 8e6)])
async def test_what_a_slow_server_has_not_read_is_withdrawn_and_it_stays_usable(witness, transport, size):
    code = f"""const pad = "p".repeat({size});
    Slow.put({{id: "first", ms: 6000, blocks: true}});
    while (!(await Other.exists({{}}))) {{}}
    Slow.put({{pad, id: "second"}});
    await Other.get({{ms: 500}}); throw new Error("x")"""
    with witness.on_http("slow", parallel_writes=True) as web:
        slow = web if transport == "http" else witness.on_stdio("slow", parallel_writes=True)
        async with running(servers=[slow, witness.on_stdio("other")]) as agent:
            text = await agent.failure(code)
            assert await agent.value("await Slow.get({ms: 500})") == "done"
    assert witness.ids == ["first"]
    assert '"id":"second"' in text.partition("not sent")[2]


async def test_a_client_that_closes_its_pipes_stops_its_run(witness, tmp_path):
    async with piped(write_config(tmp_path, servers=[witness.on_stdio("pipe")])) as client:
        client.execute(THREE_THEN_MORE.replace("WAIT", "2000"))
        await until(lambda: len(witness.ids) == 3)
        client.hang_up()
        await client.process.wait()
    assert len(witness.ids) == 3


async def test_a_client_that_only_ends_its_input_still_gets_its_answer(witness, tmp_path):
    async with piped(write_config(tmp_path, servers=[witness.on_stdio("pipe")])) as client:
        _, answer = client.execute(THREE_THEN_MORE.replace("WAIT", "100"))
        client.process.stdin.close()
        assert not (await answer).get("isError")
    assert len(witness.ids) == 30


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_the_run_command_lists_the_writes_when_it_is_stopped(witness, tmp_path, number):
    config = write_config(tmp_path, servers=[witness.on_stdio("pipe")])
    (tmp_path / "script.ts").write_text(THREE_THEN_MORE.replace("WAIT", "50000"))
    process = await asyncio.create_subprocess_exec(
        CODEWEIR, "run", tmp_path / "script.ts", "--config", config, stdout=subprocess.PIPE
    )
    await until(lambda: len(witness.ids) == 3)
    process.send_signal(number)
    printed, _ = await process.communicate()
    assert (process.returncode, printed.decode().splitlines()[-1]) == (1, '- Pipe.put({"id":"w2"})')


async def test_a_throw_before_any_call_does_not_say_that_nothing_ran(agent):
    assert (await agent.failure('console.log("ran"); throw new Error("x")')).endswith("ran\nNo call was made.")


async def test_writes_with_long_arguments_can_be_told_apart(witness):
    code = 'for (const id of ["a.txt", "b.txt"]) await Pipe.put({pad: "p".repeat(5000), id}); null.x'
    async with running(servers=[witness.on_stdio("pipe")]) as agent:
        first, second = (await agent.failure(code)).splitlines()[-2:]
    assert (first.endswith('"id":"a.txt"})'), second.endswith('"id":"b.txt"})')) == (True, True)
    assert " more]…" in first


async def test_reads_of_a_tool_that_can_also_write_are_not_listed_as_writes():
    code = """const {id} = await Mimir.memoryNode({operation: "add", properties: {content: "a"}});
    for (let i = 0; i < 25; i++) await Mimir.memoryNode({operation: "get", id});
    await Mimir.memoryNode({operation: "update", id, properties: {content: "b"}});
    await Mimir.memoryNode({operation: "get", id}); null.x"""
    async with running(
        servers=[{"name": "mimir", "builtin": "mimir"}], memory={"embeddings": {"enabled": False}}
    ) as agent:
        added, updated, reads = (await agent.failure(code)).splitlines()[-3:]
    assert ('"add"' in added, '"update"' in updated, reads) == (True, True, "- read-only: Mimir.memoryNode x26")
