"""A small script takes its first step while the compiler checks it."""

import asyncio
import time

from sandbox.guest import MOST_EARLY_S


async def test_a_script_that_only_the_compiler_refuses_sends_and_logs_nothing(agent, ledger):
    text = await agent.failure('console.log("began");\nawait Ledger.write({entry: "a"});\nreturn undeclared;')
    assert "undeclared" in text
    assert "began" not in text
    assert text.endswith("Nothing ran.")
    assert ledger.entries == []


async def test_a_refused_script_that_would_spin_is_stopped(agent):
    assert (await agent.failure("while (true) {}\nreturn undeclared;")).endswith("Nothing ran.")
    assert await agent.value("return 1") == 1


async def test_a_slow_check_is_none_of_the_scripts_own_time(agent, ledger, monkeypatch):
    check, checked_at = agent.gateway.checker.check, []

    async def slow_check(*arguments):
        script = await check(*arguments)
        await asyncio.sleep(10 * MOST_EARLY_S)
        checked_at.append(time.time())
        return script

    monkeypatch.setattr(agent.gateway.checker, "check", slow_check)
    began_ms = await agent.value('const began = Date.now(); await Ledger.write({entry: "a"}); return began')
    assert began_ms >= int(checked_at[0] * 1000)
    assert ledger.entries == ["a"]
