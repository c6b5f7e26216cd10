import asyncio
import contextlib
import random
import sqlite3
import threading

import pytest
from sqlalchemy import event, insert, select, text

from hosting.effects import Effects, Withdrawn, current_effects
from hosting.errors import DatabaseUnavailable
from hosting.storage import database as module
from hosting.storage.database import THREADS, Database
from hosting.storage.tables import claims

ENDLESS = text("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n")


def add(connection, name):
    connection.execute(insert(claims).values(name=name, owner="", expires_at=0))


def names(connection):
    return sorted(connection.scalars(select(claims.c.name)))


def start(effects, work):
    async def call():
        current_effects.set(effects)
        return await work

    return asyncio.create_task(call())


async def cancel(*tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


@contextlib.contextmanager
def locked(database):
    database.migrate()
    with contextlib.closing(sqlite3.connect(database.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def sqlite(data_dir):
    with contextlib.closing(Database()) as database:
        yield database


async def test_a_withdrawn_call_commits_nothing_but_our_own_records(database):
    def blocking():
        with database.writing() as connection:
            add(connection, "b")

    effects = Effects()
    await start(effects, database.write_anyway(add, "ours"))
    assert effects.withdraw()  # so neither that nor the migration was the call's
    for work in database.write(add, "a"), asyncio.to_thread(blocking):
        with pytest.raises(Withdrawn):
            await start(effects, work)
    assert await database.read(names) == ["ours"]


@pytest.mark.parametrize("way", ["read", "write"])
@pytest.mark.parametrize("statement", [ENDLESS, text("SELECT 1")], ids=["one long", "many short"])
async def test_cancelled_work_stops_and_frees_its_thread(database, way, statement):
    running = threading.Event()

    def for_ever(connection):
        running.set()
        while True:
            connection.execute(statement)

    tasks = [asyncio.create_task(getattr(database, way)(for_ever)) for _ in range(2 * THREADS)]
    await asyncio.to_thread(running.wait)
    await asyncio.sleep(0.05)
    await cancel(*tasks)
    await database.write(add, "a")
    assert await database.read(names) == ["a"]


async def test_a_write_cancelled_behind_a_lock_never_appears(sqlite):
    with locked(sqlite):
        tasks = [asyncio.create_task(sqlite.write(add, str(n))) for n in range(5)]
        await asyncio.sleep(0.05)
        await cancel(*tasks)
        patient = asyncio.create_task(sqlite.write(add, "patient"))
        await asyncio.sleep(0.3)
    await patient
    assert await sqlite.read(names) == ["patient"]


async def test_closing_withdraws_writes_that_wait_for_a_lock(sqlite):
    with locked(sqlite):
        writes = asyncio.gather(*(sqlite.write(add, str(n)) for n in range(5)), return_exceptions=True)
        await asyncio.sleep(0.05)
        await asyncio.to_thread(sqlite.close)
        assert {type(outcome) for outcome in await writes} == {Withdrawn}


async def test_a_lock_that_stays_fails_the_whole_queue(sqlite, monkeypatch):
    monkeypatch.setattr(module, "LOCK_WAIT_S", 0.3)
    with locked(sqlite):
        # So many that the test would run out of time if each waited for itself.
        outcomes = await asyncio.gather(*(sqlite.write(add, str(n)) for n in range(3000)), return_exceptions=True)
    assert all("database is locked" in str(outcome) for outcome in outcomes)


@pytest.mark.parametrize("hangs", [False, True])
async def test_a_commit_that_has_begun_is_waited_for_or_in_doubt(database, monkeypatch, hangs):
    database.migrate()
    monkeypatch.setattr(module, "COMMIT_WAIT_S", 0.05 if hangs else 60)
    committing, go_on, effects = threading.Event(), threading.Event(), Effects()
    event.listen(database.engine, "commit", lambda _: (committing.set(), go_on.wait(60)))
    task = start(effects, database.write(add, "a"))
    await asyncio.to_thread(committing.wait)
    if not hangs:
        asyncio.get_running_loop().call_later(0.05, go_on.set)
    await cancel(task)
    assert (effects.begun, effects.in_doubt, go_on.is_set()) == (True, hangs, not hangs)
    go_on.set()


async def test_a_connection_that_breaks_at_commit_leaves_the_call_in_doubt(relay):
    with contextlib.closing(Database(relay.url)) as database:
        database.migrate()
        relay.cut_after = b"COMMIT"
        with pytest.raises(DatabaseUnavailable):
            await start(effects := Effects(), database.write(add, "a"))
    assert effects.in_doubt


async def test_whenever_writes_are_cancelled_those_that_began_are_those_stored(database):
    database.migrate()
    chance, made = random.Random(1), []
    for turn in range(30):
        calls = {f"{turn} {n}": Effects(n % 3) for n in range(10)}
        tasks = [start(effects, database.write(add, name)) for name, effects in calls.items()]
        await asyncio.sleep(chance.random() * 0.01)
        await cancel(*tasks)
        made += [name for name, effects in calls.items() if effects.begun]
        assert await database.read(names) == sorted(made)


async def test_a_long_queue_delays_only_its_own_run(database):
    flood = [start(Effects("busy"), database.write(add, str(n))) for n in range(1000)]
    await flood[0]
    await start(Effects("other"), database.write(add, "other"))
    assert sum(task.done() for task in flood) < 500
    await cancel(*flood)
