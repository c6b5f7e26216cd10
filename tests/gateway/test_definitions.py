"""What every conversation pays for the gateway's tools."""

import json

from benchmarks.tokens import count_tokens
from hosting.caller import LOCAL
from tests.support.gateway import running


async def test_the_tools_tell_of_the_library_and_the_limits_within_450_tokens():
    async with running() as agent:
        listed = json.dumps(await agent.gateway.tools.list_tools(LOCAL))
    assert count_tokens(listed) <= 450
    for name in ("CSV", "YAML", "DOMParser", "Gateway.keep", "Gateway.save", "Gateway.runs", "resume", "10 s", "300 s"):
        assert name in listed
