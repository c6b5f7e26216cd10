"""Small steps are taken on the event loop, and nothing that could hold it is."""

import asyncio
import threading

import pytest

from sandbox import GuestLimits, questions
from sandbox.library import requests
from sandbox.messages import LongIntegers
from tests.support.guests import FUNCTIONS, as_script


@pytest.fixture
async def warm(run):
    """The first step of all waits for the engine, on a worker."""
    await run("return 1")
    return run


async def turns_during(work):
    """How often another task got the loop meanwhile, and what the work gave."""
    turns = 0

    async def count():
        nonlocal turns
        while True:
            turns += 1
            await asyncio.sleep(0)

    counting = asyncio.create_task(count())
    try:
        result = await work
    finally:
        counting.cancel()
    return turns, result


async def test_a_small_step_needs_no_other_thread(warm, sandbox):
    async def turns_for_a_step():
        await asyncio.sleep(0.04)  # a busy machine may have made the last one seem long
        guest = sandbox.guest(GuestLimits())
        turns, step = await turns_during(guest.start(as_script("return 1"), FUNCTIONS))
        assert step.outcome.json == b"1"
        return turns

    assert min([await turns_for_a_step() for _ in range(10)]) == 0


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("let sum = 0; for (let i = 0; i < 3e6; i++) sum += i % 2; return sum", 1_500_000),
        ("return 'x'.repeat(5e7).length", 50_000_000),
        ("let sum = 0; for (let i = 0; i < 2000; i++) sum += (await S.echo({ i })).i % 2; return sum", 1000),
    ],
)
async def test_long_work_lets_others_have_the_loop_and_loses_nothing(warm, script, expected):
    turns, transcript = await turns_during(warm(f"console.log('began'); {script}"))
    assert turns > 0
    assert (transcript.result, transcript.logged()) == (expected, ["began"])


async def test_the_hosts_work_for_a_guest_is_done_off_the_loop(warm, monkeypatch):
    threads = []

    def noting(answer):
        return lambda *given: threads.append(threading.current_thread()) or answer(*given)

    for module in (questions, requests):
        monkeypatch.setattr(module, "answer", noting(module.answer))
    script = "return [(1234.5).toLocaleString(), require('crypto').createHash('md5').update('a').digest('hex')]"
    assert (await warm(script)).result == ["1,234.5", "0cc175b9c0f1b6a831c399e269772661"]
    assert threads
    assert threading.current_thread() not in threads


async def test_many_long_ids_are_sorted_off_the_loop(warm, monkeypatch):
    threads, sort = [], LongIntegers._sort_unread

    def noting(integers):
        threads.append(threading.current_thread())
        sort(integers)

    monkeypatch.setattr(LongIntegers, "_sort_unread", noting)
    script = """const ids = await S.echo(Array.from({ length: 500 }, (_, i) => "9007199254740" + (10001 + 2 * i)));
    await sleep(50);
    await S.echo({ id: Number(ids[1]) })"""
    assert "rounded copy of 9007199254740100" in (await warm(script)).failure.message
    assert threading.current_thread() not in threads
