"""What holds for a call on every transport, in both protocol eras."""

import asyncio
import contextlib
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider

from gateway.upstreams.errors import NotSent, OutcomeUnknown, Rejected
from hosting.caller import LOCAL, Caller
from hosting.toolset import Request
from tests.support.upstream_http import quirky_http
from tests.support.upstreams import pool_of, quirky
from tests.support.waiting import until

SECRET = "sk-0123456789abcdef"
BLUE = {"action": "accept", "content": {"colour": "blue"}}
WAYS = ["stdio", "stdio modern", "http", "http modern", "sse"]


@contextlib.asynccontextmanager
async def connected(way, **settings):
    transport, *flags = way.split()
    async with contextlib.AsyncExitStack() as stack:
        if transport == "stdio":
            config = quirky(*flags)
        else:
            site = await stack.enter_async_context(quirky_http(*flags))
            config = site.config("/sse" if transport == "sse" else "/mcp")
        pool = await stack.enter_async_context(pool_of(config | settings))
        pool.masker.add(SECRET)
        assert (await pool.state()).status == "ready"
        yield pool


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


async def seen(pool, condition):
    while not condition(about := await pool.call("about")):
        await asyncio.sleep(0.02)
    return about


async def test_tools_from_every_page_can_be_called_and_resources_read(way):
    async with connected(way) as pool:
        state = await pool.state()
        assert (await pool.tools(), state.instructions) == (["echo", "sleep", "write-file"], "Be kind.")
        sends = []
        arguments = '{\r\n"id": 9007199254740993, "text": "日本\\n"}'.encode()
        assert await pool.call("echo", arguments, on_send=lambda: sends.append(1)) == json.loads(arguments)
        assert sends == [1]
        assert state.has_resources
        read = await pool.upstreams.request("s", "resources/read", {"uri": "note://é"}, Request(LOCAL))
        assert read == {"contents": [{"uri": "note://é", "text": "a note"}]}
        with pytest.raises(Rejected, match=r"^Server s answered with error -32602: bad key ") as refusal:
            await pool.call("refuse", {"words": f"bad key {SECRET}"})
        assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(("way", "calls"), [("stdio", 1000), ("http json", 200), ("http modern", 20), ("sse", 20)])
async def test_calls_overlap_and_each_gets_its_own_answer(way, calls):
    async with connected(way) as pool:
        sent = [{"n": calls, "i": i} for i in range(calls)]
        assert await asyncio.gather(*(pool.call("gather", arguments) for arguments in sent)) == sent


async def test_calls_past_the_cap_wait_their_turn():
    async with connected("stdio", max_concurrent_calls=3) as pool:
        await asyncio.gather(*(pool.call("gather", {"n": 3}) for _ in range(3)))
        await asyncio.gather(*(pool.call("sleep", {"s": 0.02}) for _ in range(12)))
        assert (await pool.call("about"))["most_at_once"] == 3


async def test_cancelling_a_call_or_meeting_its_time_limit_cancels_it_upstream(way):
    async with connected(way) as pool:
        call = asyncio.create_task(pool.call("sleep", {"s": 100}))
        await seen(pool, lambda about: "sleep" in about["calls"])
        call.cancel()
        await seen(pool, lambda about: about["cancelled"] == ["sleep"])

        config = pool.now().config.model_dump(exclude_unset=True)
        await pool.configure(config | {"call_timeout_s": 0.5})
        with pytest.raises(OutcomeUnknown, match=r"Server s gave no answer within 0\.5 s"):
            await pool.call("write-file", {"s": 100})
        await pool.configure(config)
        about = await seen(pool, lambda about: "write-file" in about["cancelled"])
        assert about["calls"].count("write-file") == 1


async def test_progress_arrives_masked_in_order_and_before_the_result(way):
    reports = []

    async def progress(*report):
        await asyncio.sleep(0)
        reports.append(report)

    async with connected(way) as pool:
        await pool.call("progress", {"message": f"using {SECRET}"}, request=Request(LOCAL, progress))
        assert reports == [(step, 3, pool.masker.mask(f"using {SECRET}")) for step in (1, 2, 3)]


async def test_a_question_reaches_the_caller_or_is_declined(way):
    questions = []

    async def answer(question):
        questions.append(question["message"])
        return BLUE

    async def broken(question):
        raise ConnectionError

    async with connected(way) as pool:
        assert await pool.call("ask", {"message": f"Use {SECRET}?"}, request=Request(LOCAL, elicit=answer)) == BLUE
        assert questions == [pool.masker.mask(f"Use {SECRET}?")]
        assert await pool.call("ask") == {"action": "decline"}
        assert await pool.call("ask", request=Request(LOCAL, elicit=broken)) == {"action": "decline"}


@pytest.mark.parametrize("way", ["stdio", "stdio modern"])
async def test_the_time_that_a_person_takes_does_not_count(way, monkeypatch):
    async def slowly(question):
        loop = asyncio.get_running_loop()
        real_time = loop.time
        monkeypatch.setattr(loop, "time", lambda: real_time() + 120)
        await asyncio.sleep(0.01)
        return BLUE

    async with connected(way, call_timeout_s=60) as pool:
        assert await pool.call("ask", request=Request(LOCAL, elicit=slowly)) == BLUE


async def test_a_question_goes_to_one_run_only(way):
    asked = []

    def run_of(name):
        async def answer(question):
            asked.append(name)
            return BLUE

        return Request(Caller(name), elicit=answer)

    ann, bob = run_of("ann"), run_of("bob")
    async with connected(way) as pool:
        waiting = asyncio.create_task(pool.call("sleep", {"s": 100}, request=ann))
        await seen(pool, lambda about: "sleep" in about["calls"])
        assert await pool.call("ask", request=ann) == BLUE
        # On these, nothing says which call a question is about: it might be Ann's, even just after she gave up.
        ambiguous = way in ("stdio", "sse")
        for _ in range(2):
            assert await pool.call("ask", request=bob) == ({"action": "decline"} if ambiguous else BLUE)
            waiting.cancel()
        assert asked == (["ann"] if ambiguous else ["ann", "bob", "bob"])


async def test_a_question_is_withdrawn_when_its_call_is_cancelled(way):
    steps = []

    async def never(question):
        steps.append("asked")
        try:
            await asyncio.Future()
        finally:
            steps.append("withdrawn")

    async with connected(way) as pool:
        call = asyncio.create_task(pool.call("ask", request=Request(LOCAL, elicit=never)))
        await until(lambda: steps)
        call.cancel()
        await until(lambda: steps == ["asked", "withdrawn"])


async def test_a_request_that_the_gateway_does_not_serve_is_refused_at_once():
    async with connected("stdio") as pool:
        assert (await pool.call("ask", {"method": "sampling/createMessage"}))["code"] == -32601


async def test_a_changed_tool_list_is_followed_and_a_failed_listing_keeps_the_last(way):
    async with connected(way) as pool:
        await pool.call("change", {"add": "new"})
        await until(lambda: len(pool.now().tools) == 4)
        listings = (await pool.call("about"))["listings"]
        await pool.call("change", {"add": "newer", "break": True})
        await seen(pool, lambda about: about["listings"] > listings)
        assert (pool.now().status, (await pool.tools())[-1]) == ("ready", "new")


@pytest.mark.parametrize("way", ["stdio", "stdio id-last", "http", "http json", "sse", "sse id-last"])
async def test_a_result_past_the_limit_fails_its_call_and_no_other(way):
    async with connected(way, max_result_mb=1) as pool:
        other = asyncio.create_task(pool.call("gather", {"n": 2}))
        with pytest.raises(OutcomeUnknown, match="larger than 1 MB, its `max_result_mb`"):
            await pool.result("big", {"bytes": 3_000_000})
        assert await pool.call("gather", {"n": 2}) == await other


@pytest.mark.parametrize("way", ["stdio", "http", "http json"])
async def test_a_result_of_25_mb_arrives_unparsed(way):
    async with connected(way) as pool:
        result = await pool.result("big", {"bytes": 25_000_000})
        assert bytes(result.structured_content) == b'{"text":"%s"}' % (b"x" * 25_000_000)


async def test_results_that_bend_the_rules_are_read_and_broken_ones_fail_alone():
    async with connected("stdio") as pool:

        async def raw(text):
            return await pool.result("raw", {"result": text})

        assert (await raw('{"content":[{"text":"cut \\ud83d, \xff"}]}')).content == [{"text": "cut \ufffd, \ufffd"}]
        assert json.loads(bytes((await raw('{"structuredContent":{"a":NaN}}')).structured_content)) == {"a": None}
        empty = await raw('{"content":null,"structuredContent":null,"isError":true}')
        assert (empty.content, bytes(empty.structured_content), empty.is_error) == ([], b"", True)
        for broken in ('{"content":"text"}', "[1]", '{"content":[}', '{"content":%s}' % ("[" * 10**5 + "]" * 10**5)):
            with pytest.raises(OutcomeUnknown, match="Server s"):
                await raw(broken)
        assert await pool.call("echo", {"a": 1}) == {"a": 1}


async def test_a_malformed_tool_costs_no_other():
    tools = [7, {"name": 7}, {"name": "echo"}, {"name": "odd", "inputSchema": [], "description": None, "title": "Odd"}]
    async with pool_of(quirky(f"tools={json.dumps(tools)}")) as pool:
        assert await pool.tools() == ["echo", "sleep", "write-file", "odd"]
        assert pool.now().tools[-1] == {"name": "odd", "title": "Odd", "inputSchema": {"type": "object"}}


@pytest.mark.parametrize(
    ("settings", "offered"),
    [
        ({"include": ["e*", "sleep"], "exclude": ["sleep"]}, ["echo"]),
        ({"exclude": ["write-*"]}, ["echo", "sleep"]),
        ({"exclude": ["writeFile"]}, ["echo", "sleep"]),
        ({"include": []}, []),
    ],
)
async def test_a_tool_that_is_left_out_is_neither_listed_nor_called(settings, offered):
    async with connected("stdio", **settings) as pool:
        assert await pool.tools() == offered
        with pytest.raises(NotSent, match="does not offer write-file"):
            await pool.call("write-file")


async def test_a_call_carries_the_current_trace():
    async with connected("stdio") as pool:
        assert (await pool.call("about"))["meta"] is None
        with TracerProvider().get_tracer("test").start_as_current_span("call") as span:
            parent = (await pool.call("about"))["meta"]["traceparent"]
        assert parent.startswith(f"00-{span.context.trace_id:032x}-{span.context.span_id:016x}")
