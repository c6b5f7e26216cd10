"""Servers that answer 429, and say when to come back."""

import asyncio
import json

import pytest
from aiohttp import web

from gateway.upstreams.errors import NotSent, OutcomeUnknown
from hosting.effects import Effects, current_effects
from hosting.retry_after import retry_after_s
from tests.support.gateway import running
from tests.support.upstream_http import quirky_http
from tests.support.upstreams import pool_of
from tests.support.waiting import until


@pytest.fixture
async def site():
    async with quirky_http() as site:
        yield site


def refuse(site, retry_after, when=lambda count: True, *, method="tools/call", status=429):
    """Gives the list of the requests that came."""
    came = []

    def intercept(_, message):
        if message.get("method") == method:
            came.append(message)
            if when(len(came)):
                return web.Response(status=status, headers={"Retry-After": retry_after})
        return None

    site.interceptor = intercept
    return came


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": " 12 "}, 12),
        ({"Retry-After": "0.5"}, 0.5),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:30 GMT", "Date": "Wed, 21 Oct 2015 07:28:00 GMT"}, 30),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:30 GMT"}, 0),
        *(({"Retry-After": text}, None) for text in ("", "soon", "-1", "nan", "inf", "21 Oct 99999999999 07:28 GMT")),
    ],
)
def test_the_delay_is_seconds_or_a_date(headers, seconds):
    assert retry_after_s(headers) == seconds


async def test_a_fan_out_waits_and_each_write_runs_once(site):
    came = refuse(site, "0", lambda count: 5 < count <= 15)
    async with running(servers=[site.config(parallel_writes=True, open_arguments=True)]) as agent:
        code = "return await Promise.all(Array.from({length: 12}, (_, n) => S.writeFile({n})))"
        assert await agent.value(code) == [{"n": n} for n in range(12)]
    assert (len(came), site.server.seen["calls"]) == (22, ["write-file"] * 12)


async def test_a_delay_past_the_runs_time_is_shown(site):
    came = refuse(site, "20")
    async with running(servers=[site.config()]) as agent:
        assert "Server s asks for a wait of 20 s" in await agent.failure("await S.writeFile({})", timeout_s=15)
    assert len(came) == 1


async def test_a_run_that_ends_meanwhile_withdraws_the_call(site):
    came = refuse(site, "20")
    async with running(servers=[site.config()]) as agent:
        run = asyncio.create_task(agent.call("execute", code="await S.writeFile({})"))
        await until(lambda: came)
        run.cancel()
        await asyncio.wait([run])
    assert (len(came), site.server.seen["calls"]) == (1, [])


async def test_a_withdrawal_that_came_too_late_holds_once_the_call_is_turned_away(site):
    effects, withdrawals = Effects(), []
    came = refuse(site, "0", lambda _: withdrawals.append(effects.withdraw()) is None)
    async with pool_of(site.config()) as pool:
        current_effects.set(effects)
        with pytest.raises(NotSent, match="HTTP 429"):
            await pool.call("write-file")
    assert (len(came), withdrawals, effects.begun) == (1, [False], False)


async def test_a_503_shows_its_delay_and_is_not_repeated(site):
    came = refuse(site, "1", status=503)
    async with pool_of(site.config()) as pool:
        with pytest.raises(OutcomeUnknown, match="Retry-After: 1 s"):
            await pool.call("write-file")
    assert len(came) == 1


async def test_a_handshake_waits_too(site):
    refuse(site, "0", lambda count: count == 1, method="initialize")
    async with pool_of(site.config()) as pool:
        assert await pool.call("echo", {"a": 1}) == {"a": 1}


async def test_long_and_many_response_headers_are_taken(site):
    headers = {"Content-Security-Policy": "x" * 60_000} | {f"X-{n}": "y" for n in range(200)}
    result = {"content": [{"type": "text", "text": json.dumps("fine")}]}
    async with pool_of(site.config()) as pool:
        await pool.state()
        site.interceptor = lambda _, call: web.json_response({"id": call.get("id"), "result": result}, headers=headers)
        assert await pool.call("echo") == "fine"
