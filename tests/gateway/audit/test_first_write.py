"""The audit's first write is slow, since it also prepares the database."""

import time

from gateway.audit import log
from tests.support.gateway import running


async def test_a_reader_learns_of_a_write_though_the_first_batch_is_slow(ledger, monkeypatch):
    monkeypatch.setattr(log, "FLUSH_EVERY_S", 600)
    monkeypatch.setattr(log, "PATIENCE_S", 60)
    async with running(servers=[ledger.server()]) as agent:
        save, delays = agent.gateway.audit._save, [1.5]

        def slow_at_first(*arguments):
            time.sleep(delays.pop() if delays else 0)
            save(*arguments)

        monkeypatch.setattr(agent.gateway.audit, "_save", slow_at_first)
        await agent.value('await Ledger.write({entry: "a"})')
        assert await agent.value("return (await Gateway.runs()).map(r => [r.outcome, r.writeCount])") == [["ok", 1]]
