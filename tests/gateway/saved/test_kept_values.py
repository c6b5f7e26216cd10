"""`Gateway.keep` gives a value to its caller's later scripts."""

import json

from gateway.calls import stored_results
from hosting.caller import LOCAL, Caller
from tests.support.gateway import Agent, running
from tests.support.mimir import KEYWORDS_ONLY


async def test_any_json_comes_back_as_it_was_and_the_last_value_stays(database_url):
    async with running(database=database_url) as agent:
        for value in ([{"a": 1}], "text", '{"a": 1}', "", 0, False, None, {"result": 1}, {"error": "no"}):
            await agent.value(f"await Gateway.keep('a %_ \\0 é', {json.dumps(value)})")
            assert await agent.answer("return [await Gateway.result('a %_ \\0 é')]") == {"result": [value]}
        long = "await Gateway.keep('id', {id: 2n ** 70n}); return `${(await Gateway.result('id')).id}`"
        assert await agent.value(long) == str(2**70)
        assert "no stored result or kept value other" in await agent.failure("await Gateway.result('other')")
        assert "value is required" in await agent.failure("await Gateway.keep('a', [][0])")
        assert "keep(name: string, value: any)" in await agent.text("get_function_details", functions="Gateway.keep")


async def test_a_value_that_was_kept_without_await_is_the_one_that_is_read():
    script = """const read = [];
    for (let n = 0; n < 10; n++) {
      Gateway.keep("n", -1);
      Gateway.keep("n", n);
      read.push(Gateway.result("n"));
    }
    return await Promise.all(read);"""
    async with running() as agent:
        assert await agent.value(script) == list(range(10))


async def test_the_limits_of_stored_results_hold(monkeypatch):
    monkeypatch.setattr(stored_results, "MOST_KEPT_PER_CALLER", 3)
    async with running(limits={"stored_result_mb": 1}) as agent:
        await agent.value("await Gateway.keep('a', 1)")
        assert "stored_result_mb" in await agent.failure("await Gateway.keep('a', 'x'.repeat(2 ** 20))")
        assert await agent.value("await Gateway.result('a')") == 1
        await agent.value("for (const name of 'bcd') await Gateway.keep(name, 1)")
        assert "expired" in await agent.failure("await Gateway.result('a')")


async def test_a_reading_token_does_not_change_its_accounts_values():
    async with running() as agent:
        reader = Agent(agent.gateway, Caller(LOCAL.name, profile="read"))
        await agent.value("await Gateway.keep('a', 1)")
        assert await reader.value("await Gateway.result('a')") == 1
        assert await reader.value("await Gateway.keep('a', 2); return await Gateway.result('a')") == 2
        assert await agent.value("await Gateway.result('a')") == 1


async def test_a_deleted_memory_goes_from_values_however_reshaped_and_from_scripts(database_url):
    servers = [{"name": "mimesis", "builtin": "mimesis"}]
    async with running(servers=servers, memory=KEYWORDS_ONLY, database=database_url) as agent:
        await agent.value("await Gateway.keep('other', 1)")
        id = await agent.value("(await Mimesis.mimesisRemember({text: 'I take zolpidem nightly'})).id")
        read = "(await Mimesis.mimesisContext({prompt: 'nightly'})).briefing"
        await agent.value(f"await Gateway.keep('a', [...{read}].reverse())")
        await agent.value("await Gateway.keep('b', (await Gateway.result('a')).join('-'))")
        await agent.value("await Gateway.save({name: 's', code: 'export default () => `I take zolpidem nightly`'})")
        await agent.gateway.audit.flush()
        await (await agent.gateway.builtins.backend()).personal.delete(LOCAL, id)
        for name in "ab":
            assert "no stored result" in await agent.failure(f"await Gateway.result('{name}')")
        assert "no saved script" in await agent.failure("await Saved.s()")
        assert await agent.value("await Gateway.result('other')") == 1
