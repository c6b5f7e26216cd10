"""What goes over the wire, where a client library would hide it."""

import asyncio
import json
import socket

import pytest

from hosting.access import tokens
from hosting.errors import UserError
from hosting.serving.messages import MAX_MESSAGE_BYTES
from hosting.storage.database import Database
from tests.support.fixture_tools import FixtureTools
from tests.support.serving import bearer, call, connected, http_client, new_call, request, served, text_of

YES = {"action": "accept", "content": {"name": "yes"}}


@pytest.fixture
def tools():
    return FixtureTools()


@pytest.fixture
async def client(tools):
    async with connected(tools) as client:
        yield client


@pytest.fixture
def two_tokens():
    database = Database()
    with database.writing() as connection:
        issued = [tokens.issue(connection, name).secret for name in ("ann", "bob")]
    database.close()
    return issued


async def open_session(client, headers=None):
    opening = request("initialize", protocolVersion="2025-06-18", capabilities={"elicitation": {}})
    response = await client.post("/mcp", json=opening, headers=headers)
    return {"mcp-session-id": response.headers["mcp-session-id"], **(headers or {})}


async def events(response):
    async for line in response.aiter_lines():
        if line.startswith("data: "):
            yield json.loads(line[6:])


async def test_a_reply_is_plain_json_unless_there_is_something_to_stream(client):
    session = await open_session(client)
    tracked = {"_meta": {"progressToken": 1}}
    quiet = await client.post("/mcp", json=request("tools/call", name="echo", **tracked), headers=session)
    assert quiet.headers["content-type"] == "application/json"

    reporting = request("tools/call", name="wait", arguments={"seconds": 0}, **tracked)
    streamed = await client.post("/mcp", json=reporting, headers=session)
    assert [event.get("method") async for event in events(streamed)] == ["notifications/progress", None]
    assert text_of(await client.post("/mcp", json=reporting, headers={"accept": "application/json"})) == "waited"


async def test_a_silent_tool_still_shows_rising_progress(client, tools, monkeypatch):
    monkeypatch.setattr("hosting.serving.progress.SILENCE_S", 0.01)
    waiting = request("tools/call", name="wait", _meta={"progressToken": 1})
    async with client.stream("POST", "/mcp", json=waiting, headers=await open_session(client)) as response:
        stream = events(response)
        first, second, third = [(await anext(stream))["params"]["progress"] for _ in range(3)]
        tools.release.set()
        assert "result" in [event async for event in stream][-1]
    assert first < second < third


async def test_a_url_question_to_an_old_client_has_an_id(client, tools):
    async def tool_visit(request):
        await request.elicit({"mode": "url", "message": "Sign in", "url": "https://example.com"})

    tools.tool_visit = tool_visit
    opening = request("initialize", protocolVersion="2025-11-25", capabilities={"elicitation": {"form": {}, "url": {}}})
    session = {"mcp-session-id": (await client.post("/mcp", json=opening)).headers["mcp-session-id"]}
    async with client.stream("POST", "/mcp", json=request("tools/call", name="visit"), headers=session) as response:
        assert (await anext(events(response)))["params"]["elicitationId"]
        await client.delete("/mcp", headers=session)


async def test_a_long_wait_is_kept_alive(client, tools):
    async with client.stream("POST", "/mcp", json=call("wait")) as response:
        lines = response.aiter_lines()
        assert await anext(lines) == ": keep-alive"
        tools.release.set()
        assert "waited" in "".join([line async for line in lines])


@pytest.mark.parametrize("wanted", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2030-01-01"])
async def test_an_old_client_gets_its_revision_or_the_latest_old_one(client, wanted):
    response = await client.post("/mcp", json=request("initialize", protocolVersion=wanted))
    assert response.json()["result"]["protocolVersion"] == min(wanted, "2025-11-25")


@pytest.mark.parametrize("post", [new_call("wait", {}), {"json": call("wait")}], ids=["new", "old without a session"])
async def test_hanging_up_cancels_a_call(client, tools, post):
    posting = asyncio.create_task(client.post("/mcp", **post))
    await tools.started.wait()
    posting.cancel()
    await tools.cancelled.wait()
    assert tools.calls == {"wait": 1, "cancelled": 1}


async def test_in_a_session_only_its_own_client_cancels_and_only_by_saying_so(client, tools):
    session, other = await open_session(client), await open_session(client)
    posting = asyncio.create_task(client.post("/mcp", json=call("wait", id=5), headers=session))
    await tools.started.wait()
    posting.cancel()
    cancellation = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 5}}
    for headers in (other, None):
        assert (await client.post("/mcp", json=cancellation, headers=headers)).status_code == 202
    assert "cancelled" not in text_of(await client.post("/mcp", json=call("counts")))
    await client.post("/mcp", json=cancellation, headers=session)
    await tools.cancelled.wait()


async def test_a_session_and_its_questions_belong_to_the_caller_that_opened_it(client, two_tokens):
    ann, bob = map(bearer, two_tokens)
    session, bobs_own = await open_session(client, ann), await open_session(client, bob)
    async with client.stream("POST", "/mcp", json=call("ask"), headers=session) as response:
        stream = events(response)
        answer = {"jsonrpc": "2.0", "id": (await anext(stream))["id"]}
        for method in ("POST", "GET", "DELETE"):
            stolen = await client.request(method, "/mcp", json=answer | {"result": YES}, headers=session | bob)
            assert stolen.status_code == 404
        await client.post("/mcp", json=answer | {"result": YES}, headers=bobs_own)
        await client.post("/mcp", json=answer | {"result": {"action": "decline"}}, headers=session)
        assert (await anext(stream))["result"]["content"][0]["text"] == '["decline"]'


async def test_a_session_works_on_another_server_and_its_client_can_still_be_asked(client):
    session = await open_session(client)
    async with connected(FixtureTools()) as other, other.stream("POST", "/mcp", json=call("ask"), headers=session) as r:
        assert (await anext(events(r)))["method"] == "elicitation/create"


async def test_ending_a_session_cancels_its_calls(client, tools):
    session = await open_session(client)
    posting = asyncio.create_task(client.post("/mcp", json=call("wait"), headers=session))
    await tools.started.wait()
    await client.delete("/mcp", headers=session)
    assert ((await posting).text, tools.calls["cancelled"]) == ("", 1)
    assert (await client.post("/mcp", json=call("echo"), headers=session)).status_code == 404


async def test_a_request_state_works_once_for_its_own_caller_and_never_reruns_the_tool(client, tools, two_tokens):
    ann, bob = two_tokens
    arguments = {"note": "Resume with id 42."}
    asked = (await client.post("/mcp", **new_call("ask", arguments, ann))).json()["result"]
    [(key, question)] = asked["inputRequests"].items()
    assert "42" not in json.dumps(question)

    async def retry(via=client, tool="ask", token=ann, state=asked["requestState"]):
        return await via.post("/mcp", **new_call(tool, arguments, token, requestState=state, inputResponses={key: YES}))

    for misuse in ({"token": bob}, {"tool": "echo"}, {"state": "x" + asked["requestState"]}, {"state": None}):
        assert (await retry(**misuse)).json()["error"]["code"] == -32602
    elsewhere = FixtureTools()
    async with connected(elsewhere) as replica:
        assert text_of(await retry(via=replica)).endswith("the tool was not run again. Resume with id 42.")
    assert sorted([text_of(each)[:8] for each in await asyncio.gather(retry(), retry())]) == ["The call", '["yes"]']
    assert (tools.calls, elsewhere.calls) == ({"ask": 1}, {})


async def test_an_unanswered_question_is_asked_again_and_stopping_cancels_its_handler(tools):
    async with connected(tools) as client:
        first = (await client.post("/mcp", **new_call("ask", {}))).json()["result"]
        again = (await client.post("/mcp", **new_call("ask", {}, requestState=first["requestState"]))).json()["result"]
        assert again["inputRequests"] == first["inputRequests"]
    assert tools.calls == {"ask": 1, "cancelled": 1}


async def test_an_oversized_request_is_refused_before_its_body_is_read(client):
    reader, writer = await asyncio.open_connection(client.base_url.host, client.base_url.port)
    writer.write(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (MAX_MESSAGE_BYTES + 1))
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_an_oversized_request_of_unstated_length_is_refused(client):
    async def body():
        for _ in range(33):
            yield b" " * 2**20

    response = await client.post("/mcp", content=body(), headers={"content-type": "application/json"})
    assert (response.status_code, "32 MiB" in response.json()["error"]["message"]) == (413, True)


async def test_a_form_post_is_refused(client, tools):
    response = await client.post("/mcp", content=json.dumps(call("echo")), headers={"content-type": "text/plain"})
    assert (response.status_code, tools.calls) == (415, {})


async def test_the_clients_trace_is_continued_in_its_own_call_only(client):
    import opentelemetry.sdk.trace  # noqa: F401

    def parent(digit):
        return {"traceparent": f"00-{digit * 32}-{'1' * 16}-01"}

    in_meta = request("tools/call", name="trace", _meta=parent("a"))
    assert text_of(await client.post("/mcp", json=in_meta, headers=parent("b"))) == f'"{"a" * 32}"'
    assert text_of(await client.post("/mcp", json=call("trace"), headers=parent("b"))) == f'"{"b" * 32}"'
    assert text_of(await client.post("/mcp", json=call("trace"))) == '"0"'


async def test_a_busy_port_is_named_with_the_way_out(client, tools):
    with pytest.raises(UserError, match=rf"Port {client.base_url.port} is already in use.*--port"):
        async with served(tools, port=client.base_url.port):
            pass


async def test_localhost_also_answers_on_ipv6(client):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    async with http_client(f"http://[::1]:{client.base_url.port}") as over_ipv6:
        assert json.loads(text_of(await over_ipv6.post("/mcp", json=call("whoami"))))["name"] == "local"
