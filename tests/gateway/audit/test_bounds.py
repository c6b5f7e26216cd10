import asyncio
import contextlib
import json
import sqlite3

import pytest
from sqlalchemy import func, select

from gateway.audit import log, store
from gateway.audit.records import CallRecord, RunRecord
from gateway.audit.tables import runs
from gateway.calls import stored_results
from gateway.calls.tables import stored_results as result_rows
from gateway.retention import tidy
from gateway.settings.config import Limits
from hosting.caller import Caller
from hosting.errors import DatabaseUnavailable, UserError
from tests.support.gateway import running

MB = 2**20


def noted(audit, caller, script="return 1", calls=0):
    run = RunRecord.begin(Caller(caller), script)
    run.outcome = "ok"
    audit.note(run)
    for number in range(1, calls + 1):
        arguments = json.dumps({"content": "é " * 900, "path": f"/notes/{number}.md"}, ensure_ascii=False)
        audit.note(run, CallRecord(number, "Files.write", arguments, run.started_at, outcome="ok"))
    return run.id


@contextlib.contextmanager
def locked(database):
    with contextlib.closing(sqlite3.connect(database.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


async def test_a_long_run_keeps_every_call_and_its_path_in_little_room():
    async with running() as agent:
        run_id = noted(agent.gateway.audit, "ann", calls=2000)
        await agent.gateway.audit.flush(None)
        calls = await (await agent.gateway.database()).read(store.calls_of, run_id)
    assert [json.loads(call.arguments)["path"] for call in calls] == [f"/notes/{n}.md" for n in range(1, 2001)]
    assert json.loads(calls[0].arguments)["content"] == "é " * 900
    assert sum(len(call.arguments.encode()) for call in calls) < 1.1 * MB


async def test_a_full_audit_drops_bulky_runs_and_those_of_whoever_takes_the_most(database, database_url):
    async with running(database=database_url, limits={"audit_mb": 1}) as agent:
        audit = agent.gateway.audit
        small = [noted(audit, caller) for caller in ("ann", "bob")]
        bulky = noted(audit, "ann", calls=300)
        many = [noted(audit, "eve", "// a note\n" * 5000) for _ in range(30)]
        await audit.flush(None)
        await tidy(agent.gateway.database, agent.gateway.limits)
    kept = {run.id for run in await database.read(store.recent_runs, limit=99)}
    assert kept >= {*small, *many[-10:]} and not kept & {bulky, many[0]}
    assert await database.read(lambda connection: connection.scalar(select(func.sum(runs.c.size)))) <= MB


async def test_while_the_database_is_locked_rows_are_kept_and_their_bytes_are_bounded(monkeypatch):
    monkeypatch.setattr(log, "AWAY_AFTER_S", 0)
    async with running() as agent:
        audit, database = agent.gateway.audit, await agent.gateway.database()
        await asyncio.to_thread(database.migrate)
        with locked(database):
            ids = [noted(audit, "ann", " " * MB) for _ in range(33)]
            with pytest.raises(DatabaseUnavailable):
                await audit.flush(patience_s=0.5)
            assert "no new run is accepted" in await agent.failure("return 1")
        await audit.flush(None)
        assert {run.id for run in await database.read(store.recent_runs, limit=99)} == set(ids)
        assert await agent.value("return 1") == 1


async def test_stored_results_are_bounded_in_all_at_the_cost_of_whoever_holds_the_most(database):
    limits = Limits(total_stored_mb=1)
    owners = ["ann", "eve", "eve", "eve", "bob", "cy"]
    ids = [await database.write(stored_results.keep, owner, b"1" * (MB // 4), limits) for owner in owners]
    kept = [bool(await database.read(stored_results.fetch, owner, id)) for owner, id in zip(owners, ids, strict=True)]
    assert kept == [True, False, False, True, True, True]
    with pytest.raises(UserError, match="total_stored_mb"):
        await database.write(stored_results.keep, "ann", b"1" * (MB + 1), limits)


async def test_upkeep_drops_expired_results(database, database_url):
    lasting = await database.write(stored_results.keep, "ann", b"1", Limits())
    await database.write(stored_results.keep, "ann", b"2", Limits(stored_result_s=1e-6))
    async with running(database=database_url) as agent:
        await tidy(agent.gateway.database, Limits())
    assert await database.read(lambda connection: connection.scalars(select(result_rows.c.id)).all()) == [lasting]
