"""Waits until a gateway searches by meaning."""

import asyncio

from tests.support.waiting import PATIENCE_S, until


async def knows_meanings(agent, seconds=PATIENCE_S):
    async def is_ready():
        await agent.text("list_functions", query="anything")
        await asyncio.sleep(0.1)
        return await agent.gateway.tools.closeness("anything", agent.request.caller)

    await until(is_ready, seconds)
