"""The event loop polls only for an answer that is likely to come at once, and never for long."""

import asyncio
import time

import pytest

from hosting import quick_answers
from hosting.quick_answers import QuickAnswers


@pytest.fixture(autouse=True)
def slow_motion(monkeypatch):
    monkeypatch.setattr(quick_answers, "QUICK_S", 60)
    monkeypatch.setattr(quick_answers, "CORES", 2)


async def turns_while_waiting(answers, monkeypatch):
    """How many callbacks the loop is given while an answer takes 20 ms."""
    loop, turns = asyncio.get_running_loop(), []
    answer, poll = loop.create_future(), answers._poll
    with monkeypatch.context() as patch:
        patch.setattr(answers, "_poll", lambda: (turns.append(None), poll()))
        loop.call_later(0.02, answer.set_result, None)
        asked_at = answers.expect(answer)
        await answer
        answers.answered(asked_at)
        await asyncio.sleep(0)
    return len(turns)


async def test_it_polls_after_a_quick_answer_and_not_after_a_slow_one(monkeypatch):
    answers = QuickAnswers()
    assert await turns_while_waiting(answers, monkeypatch) == 0
    assert await turns_while_waiting(answers, monkeypatch) > 1
    answers.answered(time.monotonic() - 61)
    assert await turns_while_waiting(answers, monkeypatch) == 0


async def test_it_never_polls_on_a_single_core(monkeypatch):
    monkeypatch.setattr(quick_answers, "CORES", 1)
    answers = QuickAnswers()
    assert [await turns_while_waiting(answers, monkeypatch) for _ in range(2)] == [0, 0]


async def test_polling_ends_though_the_answer_never_comes(monkeypatch):
    answers = QuickAnswers()
    answers.answered(time.monotonic())
    monkeypatch.setattr(quick_answers, "QUICK_S", 0)
    assert await turns_while_waiting(answers, monkeypatch) == 1
