"""A run that succeeds still tells of writes that did not go as its script took them to."""

from tests.support.gateway import reference_server, running


async def test_writes_that_go_on_after_a_caught_failure_are_told(tmp_path):
    code = f"""const write = (name: string) => Filesystem.writeFile({{path: "{tmp_path}/" + name, content: ""}});
    try {{ await Promise.all(["a", "none/b", "c", "d"].map(write)) }} catch {{ return "failed" }}"""
    async with running(servers=[reference_server("filesystem", tmp_path)]) as agent:
        (note,) = (await agent.answer(code))["notes"]
        assert "Do not repeat: Filesystem.writeFile x3." in note
        assert "notes" not in await agent.answer(code.replace("Promise.all", "Promise.allSettled"))


async def test_a_swallowed_write_of_unknown_outcome_is_told(ledger):
    async with running(servers=[ledger.server()]) as agent:
        (note,) = (await agent.answer("await Ledger.crash({}).catch(() => {}); return 1"))["notes"]
        assert note == "line 1: The outcome of Ledger.crash is unknown: check before repeating it."
        assert "notes" not in await agent.answer("return await Ledger.crash({}).catch(error => error.message)")


async def test_a_write_that_the_reference_memory_server_skips_is_told(tmp_path):
    code = 'await Memory.createEntities({entities: [{name: "a", entityType: "t", observations: []}]}); return 1'
    server = reference_server("memory", env={"MEMORY_FILE_PATH": str(tmp_path / "m.jsonl")})
    async with running(servers=[server]) as agent:
        assert await agent.answer(code) == {"result": 1}
        (note,) = (await agent.answer(code))["notes"]
    assert note == 'line 1: Memory.createEntities may have done nothing. It answered: {"entities":[]}'
