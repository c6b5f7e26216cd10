"""Runs that the first release paused, with that release's own code."""

import json

import pytest

from hosting.caller import Caller
from tests.support.gateway import Agent, codeweir, running, write_config

POLICY = [{"match": "Ledger.erase", "action": "ask"}, {"match": "Ledger.sleep", "action": "ask"}]


@pytest.fixture
def approved(ledger, tmp_path, first_release):
    config = write_config(tmp_path, servers=[ledger.server()], policy=POLICY)

    def pause_all(*scripts):
        runs = [codeweir("run", "-", "--config", config, input=script, program=first_release) for script in scripts]
        pauses = [json.loads(run.stdout)["paused"] for run in runs]
        for pause in pauses:
            assert codeweir("approvals", "approve", pause, "--config", config).returncode == 0
        return pauses

    return pause_all


async def test_they_go_on_for_a_token_that_could_have_begun_them(approved, ledger):
    writing, reading, formatting, halfway = approved(
        """const kept = new Map([["a", 1]]);
        await Ledger.write({entry: "before"}); await Ledger.erase({}); await Ledger.write({entry: "after"});
        const error = await Ledger.answerWith({result: '{"isError": true, "content": []}'}).catch(() => "caught");
        return [structuredClone(kept).get("a"), new URL("http://a.b/c").pathname, Date.parse("Jan 2 1970"), error]""",
        "await Ledger.sleep({ms: 0}); return 1",
        """await Ledger.sleep({ms: 0});
        return [(1000).toLocaleString(), "a".localeCompare("B"), Intl.ListFormat().format(["a", "b"])]""",
        """const day = new Intl.DateTimeFormat("en-US", {timeZone: "America/New_York", timeZoneName: "short"});
        await Ledger.sleep({ms: 0});
        return [day.format(0), new Intl.NumberFormat("de").format(1000), "É".toLocaleLowerCase()]""",
    )
    async with running(servers=[ledger.server()], policy=POLICY) as owner:
        reader = Agent(owner.gateway, Caller("local", profile="read"))
        assert "profile `read` cannot continue" in await reader.failure(resume=writing)
        assert await owner.value(resume=writing) == [1, "/c", 86_400_000, "caught"]
        assert await reader.value(resume=reading) == 1
        assert await owner.value(resume=formatting) == ["1,000", -1, "a and b"]
        assert await owner.value(resume=halfway) == ["12/31/1969, EST", "1.000", "é"]
    assert ledger.entries == ["before", "erase", "after"]
