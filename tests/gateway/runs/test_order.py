"""Writes to a local server go one at a time, and runs take turns at a server."""

import asyncio
import json

import pytest

from gateway.caller_catalogs import orders_writes
from gateway.settings.servers import ServerConfig
from hosting.caller import Caller
from stubs.words import name_reads
from tests.support.gateway import Agent, reference_server, running
from tests.support.waiting import until
from tests.support.witness import Witness


async def test_the_reference_memory_server_keeps_every_write_of_a_fan_out(tmp_path):
    code = """await Promise.all(Array.from({length: 20}, (_, i) =>
        Memory.createEntities({entities: [{name: "e" + i, entityType: "t", observations: []}]})));
    return (await Memory.readGraph({})).entities.map(entity => entity.name)"""
    async with running(
        servers=[reference_server("memory", env={"MEMORY_FILE_PATH": str(tmp_path / "m.jsonl")})]
    ) as agent:
        assert await agent.value(code) == [f"e{i}" for i in range(20)]


async def test_the_reference_file_server_keeps_every_edit_and_a_read_sees_those_before_it(tmp_path):
    (file := tmp_path / "notes.txt").write_text("a b c")
    code = f"""const path = {json.dumps(str(file))};
    const edit = (old: string) => Filesystem.editFile({{path, edits: [{{oldText: old, newText: old.toUpperCase()}}]}});
    const [, read] = await Promise.all([edit("a"), Filesystem.readTextFile({{path}}), edit("b"), edit("c")]);
    return read.content"""
    async with running(servers=[reference_server("filesystem", tmp_path)]) as agent:
        assert await agent.value(code) == "A b c"
    assert file.read_text() == "A B C"


@pytest.mark.parametrize(("settings", "first"), [({}, "slow"), ({"parallel_writes": True}, "quick")])
async def test_parallel_writes_opts_out(ledger, settings, first):
    code = """return (await Promise.race([
        Ledger.write({entry: "slow", wait_ms: 500}), Ledger.write({entry: "quick"})])).entry"""
    async with running(servers=[ledger.server(**settings)]) as agent:
        assert await agent.value(code) == first


@pytest.mark.parametrize(
    ("url", "ordered"),
    [
        ("http://localhost:3000/mcp", True),
        ("http://[::1]/mcp", True),
        ("${URL}", True),
        ("https://a.example/${K}", False),
    ],
)
def test_only_a_server_that_is_surely_elsewhere_takes_writes_at_once(url, ordered):
    assert orders_writes(ServerConfig(name="s", url=url)) == ordered


def test_a_name_reads_only_if_its_verb_does():
    reading = "get_issue listCommits git_status API-get-user web_search read_query search-code describe_table"
    writing = "create_list mark_as_read get_or_create search_replace list_append refresh_view query star_list run"
    writing += " list_subscribe list_purge view_refresh search_reindex enable_search"
    assert [name for name in f"{reading} {writing}".split() if name_reads(name, "git")] == reading.split()


async def test_a_run_with_thousands_of_slow_calls_does_not_hold_up_another(tmp_path):
    witness = Witness(tmp_path)
    code = 'await Promise.all(Array.from({length: 3500}, () => Wide.put({id: "w", ms: 100000})))'
    async with running(servers=[witness.on_stdio("wide", parallel_writes=True)]) as agent:
        greedy = asyncio.create_task(agent.call("execute", code=code))
        await until(lambda: len(witness.ids) > 900)
        assert await Agent(agent.gateway, Caller("other")).value("await Wide.get({})", timeout_s=20) == "done"
        greedy.cancel()
        await asyncio.wait([greedy])


async def test_a_caller_who_fills_the_gateway_with_runs_does_not_keep_another_out():
    async with running(limits={"runs": 32, "queue": 8}) as agent:
        code = "await new Promise(done => setTimeout(done, 100000))"
        greedy = [asyncio.create_task(agent.text("execute", code=code)) for _ in range(40)]
        assert "busy" in await greedy[-1]
        assert await Agent(agent.gateway, Caller("other")).value("1") == 1
        for run in greedy:
            run.cancel()
        await asyncio.wait(greedy)


async def test_the_reference_memory_server_keeps_the_writes_of_runs_side_by_side(tmp_path):
    code = """for (let i = 0; i < 10; i++)
        await Memory.createEntities({entities: [{name: "WHO" + i, entityType: "t", observations: []}]})"""
    server = reference_server("memory", env={"MEMORY_FILE_PATH": str(tmp_path / "m.jsonl")})
    async with running(servers=[server]) as agent:
        await asyncio.gather(*(agent.value(code.replace("WHO", who)) for who in "abc"))
        assert await agent.value("return (await Memory.readGraph({})).entities.length") == 30


async def test_writes_that_hang_do_not_hold_up_those_of_other_runs(ledger):
    async with running(servers=[ledger.server()]) as agent:
        hanging = asyncio.gather(*(agent.value('await Ledger.write({entry: "held", kind: "held"})') for _ in range(40)))
        await until(lambda: len(ledger.entries) == 40)
        await agent.value("await Ledger.erase({paths: []})")
        ledger.release()
        await hanging
    assert ledger.entries[40:] == ["erase"]
