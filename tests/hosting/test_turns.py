import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hosting.effects import Effects, Withdrawn
from hosting.turns import Turns


async def test_a_long_queue_delays_another_party_by_one_turn():
    turns, order = Turns(1), []

    async def work(party):
        await turns.enter(party)
        order.append(party)
        await asyncio.sleep(0)
        turns.leave(party)

    await asyncio.gather(*map(work, "aaaaab"))
    assert "".join(order) == "aabaaa"


async def test_one_party_cannot_take_the_reserved_places():
    turns = Turns(8)
    greedy = [asyncio.create_task(turns.enter("a")) for _ in range(9)]
    await asyncio.sleep(0)
    assert sum(task.done() for task in greedy) == 7
    assert turns.has_room_for("b")
    for task in greedy:
        task.cancel()


@given(st.integers(1, 9), st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(0, 6)), max_size=30))
def test_no_place_is_lost_or_given_twice_whoever_is_cancelled(places, plans):
    async def check():
        turns, inside = Turns(places), []

        async def work(party):
            await turns.enter(party)
            inside.append(party)
            try:
                assert len(inside) <= places
                await asyncio.sleep(0)
            finally:
                inside.remove(party)
                turns.leave(party)

        tasks = [(asyncio.create_task(work(party)), cancelled_at) for party, cancelled_at in plans]
        for moment in range(4):
            await asyncio.sleep(0)
            for task, cancelled_at in tasks:
                if cancelled_at == moment:
                    task.cancel()
        async with asyncio.timeout(5):
            ends = await asyncio.gather(*(task for task, _ in tasks), return_exceptions=True)
            assert not any(isinstance(end, Exception) for end in ends)
            for party in range(places):
                await turns.enter(party)
        assert not turns.has_room_for("a")

    asyncio.run(check())


def test_a_call_is_either_withdrawn_or_begun():
    withdrawn, begun = Effects(), Effects()
    begun.begin()
    assert (withdrawn.withdraw(), begun.withdraw()) == (True, False)
    begun.begin()
    with pytest.raises(Withdrawn):
        withdrawn.begin()
