from types import SimpleNamespace

import pytest

from gateway.runs import admission
from hosting.caller import Caller
from hosting.errors import UserError
from tests.support.gateway import running


async def test_a_callers_starts_count_for_a_minute_and_are_then_forgotten(monkeypatch):
    now = 0
    monkeypatch.setattr(admission, "time", SimpleNamespace(monotonic=lambda: now))
    async with running(limits={"runs_per_minute": 1}) as agent:

        async def start(name):
            with await agent.gateway.admission.admit(Caller(name)):
                pass

        await start("ann")
        now = 30
        await start("bob")
        now = 61
        await start("cy")
        with pytest.raises(UserError, match="Try again in 29 s"):
            await start("bob")
        assert list(agent.gateway.admission._starts) == ["bob", "cy"]
