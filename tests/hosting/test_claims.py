import asyncio
import contextlib
import time

import pytest

from hosting.storage import claims
from hosting.storage.claims import _take, keep_claimed, run_claimed
from hosting.storage.database import Database

HOUR_S = 3600


class Clock:
    """Moves the database's time on, and lets an hour's lease be renewed every few milliseconds."""

    def __init__(self, monkeypatch):
        self.ahead_s = 0
        now = claims.now
        monkeypatch.setattr(claims, "now", lambda connection: now(connection) + self.ahead_s)
        monkeypatch.setattr(claims, "RENEWALS_A_LEASE", HOUR_S * 100)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


async def next_write(database):
    """Whether the next write to begin succeeds."""
    outcome, write = asyncio.get_running_loop().create_future(), database.write

    async def watched(*args):
        del database.write
        writing = asyncio.create_task(write(*args))
        writing.add_done_callback(lambda _: outcome.set_result(writing.exception() is None))
        return await writing

    database.write = watched
    return await outcome


async def test_racing_claims_run_the_work_once(database):
    ran, may_end = [], asyncio.Event()

    async def work():
        ran.append(1)
        await may_end.wait()

    outcomes = []
    for claim in asyncio.as_completed([run_claimed(database, "job", work) for _ in range(4)]):
        outcomes.append(await claim)
        if len(outcomes) == 3:
            may_end.set()
    assert outcomes == [False, False, False, True]
    assert ran == [1]


async def test_a_finished_claim_is_free_again(database):
    assert await run_claimed(database, "job", lambda: asyncio.sleep(0))
    assert await run_claimed(database, "job", lambda: asyncio.sleep(0))


async def test_a_dead_owners_claim_is_taken_over_when_its_lease_ends(database, clock):
    await database.write(_take, "job", "dead", HOUR_S)
    assert not await run_claimed(database, "job", lambda: asyncio.sleep(0))
    clock.ahead_s = HOUR_S + 1
    assert await run_claimed(database, "job", lambda: asyncio.sleep(0))


async def test_a_claim_is_renewed_for_as_long_as_its_work_takes(database, clock):
    async def work():
        clock.ahead_s = 0.6 * HOUR_S
        assert await next_write(database)
        clock.ahead_s = 1.2 * HOUR_S
        assert not await run_claimed(database, "job", lambda: asyncio.sleep(0))

    assert await run_claimed(database, "job", work, lease_s=HOUR_S)


async def test_work_that_fails_frees_its_claim_and_is_tried_again(database):
    tries = asyncio.Queue()

    async def work():
        tries.put_nowait(1)
        raise RuntimeError

    keeping = asyncio.create_task(keep_claimed(database, "job", work, every_s=0, lease_s=3600))
    assert [await tries.get(), await tries.get()] == [1, 1]
    keeping.cancel()
    await asyncio.wait([keeping])


@pytest.mark.parametrize("outage", ["cut", "freeze"])
async def test_an_owner_that_is_cut_off_has_stopped_when_another_takes_over(relay, postgres_url, outage):
    events = []

    async def first():
        getattr(relay, outage)()
        events.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("stopped")

    async def second():
        events.append("taken over")

    with contextlib.closing(Database(relay.url)) as cut_off, contextlib.closing(Database(postgres_url)) as other:
        owning = asyncio.create_task(run_claimed(cut_off, "job", first, lease_s=1))
        while not (events and await run_claimed(other, "job", second)):
            await asyncio.sleep(0.1)
        relay.cut()
        assert not await owning
    assert events == ["began", "stopped", "taken over"]


async def test_work_outlasts_an_outage_that_is_shorter_than_its_lease(relay, clock):
    async def work():
        relay.cut()
        assert not await next_write(database)
        relay.mend()
        assert await next_write(database)

    with contextlib.closing(Database(relay.url)) as database:
        assert await run_claimed(database, "job", work, lease_s=HOUR_S)


async def test_a_cancellation_is_never_lost_whenever_it_comes(database):
    for turns in range(1, 200):
        claiming = asyncio.create_task(run_claimed(database, f"job {turns}", lambda: asyncio.sleep(0)))
        for _ in range(turns % 40):
            if claiming.done():
                break
            time.sleep(0.0005)  # lets the database's thread finish between two turns of the loop
            await asyncio.sleep(0)
        asked = claiming.cancel()
        await asyncio.wait([claiming])
        assert claiming.cancelled() == asked
