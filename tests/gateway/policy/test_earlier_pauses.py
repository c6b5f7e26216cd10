"""Runs that the first release paused, with that release's own code."""

import json

import pytest

from hosting.caller import Caller
from tests.support.gateway import Agent, codeweir, running, write_config

POLICY = [{"match": "Ledger.erase", "action": "ask"}]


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


async def test_one_cannot_go_on_in_another_engine_and_lists_its_writes(approved, ledger):
    (pause,) = approved(
        'await Ledger.write({entry: "before"}); await Ledger.erase({}); await Ledger.write({entry: "after"})'
    )
    async with running(servers=[ledger.server()], policy=POLICY) as owner:
        reader = Agent(owner.gateway, Caller("local", profile="read"))
        assert "profile `read` cannot continue" in await reader.failure(resume=pause)
        text = await owner.failure(resume=pause)
    assert "engine was upgraded while it was paused" in text
    assert 'Ledger.write({"entry":"before"})' in text.partition("Calls that completed")[2]
    assert ledger.entries == ["before"]
