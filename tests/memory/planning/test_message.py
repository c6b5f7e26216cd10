import json

import pytest

from hosting.access import accounts, tokens
from memory.message_route import message_route
from tests.support.mimir import sqlite_only
from tests.support.serving import bearer, call, connected

pytestmark = sqlite_only


@pytest.fixture
async def client(mimir):
    async with connected(mimir.toolset, routes=[message_route(mimir.toolset)]) as client:
        yield client


async def test_a_bare_call_is_answered_in_plain_json(client):
    body = {"method": "tools/call", "params": {"name": "mimir_chain", "arguments": {"task": "Build the shed"}}}
    response = await client.post("/message", json=body, headers={"mcp-session-id": "made-up"})
    assert response.headers["content-type"] == "application/json"
    answer = response.json()
    assert (answer["jsonrpc"], answer["id"], list(answer["result"])) == ("2.0", None, ["content"])
    assert json.loads(answer["result"]["content"][0]["text"])["summary"] == "The plan."
    listed = (await client.post("/message", json={"id": "x", "method": "tools/list"})).json()
    assert (listed["id"], len(listed["result"]["tools"])) == ("x", 15)
    assert (await client.post("/message", json=call("mimir_chain"))).json()["result"]["isError"] is True


async def test_a_bad_request_gets_its_json_rpc_error(client):
    for body, code in (
        ("{", -32700),
        ("[]", -32600),
        ('{"method": "initialize"}', -32601),
        ('{"method": "tools/call"}', -32602),
        ('{"method": "tools/call", "params": {"name": "todo", "arguments": 3}}', -32602),
    ):
        response = await client.post("/message", content=body, headers={"content-type": "application/json"})
        assert response.json()["error"]["code"] == code, body


async def test_it_refuses_what_the_mcp_endpoint_refuses(client, database):
    await database.write(accounts.ensure, "ada")
    reader = bearer((await database.write(tokens.issue, "ada", profile="read")).secret)
    for headers in (
        bearer("mt_wrong"),
        {"host": "mcp-server:3000"},
        {"origin": "https://example.com"},
        {"x-forwarded-for": "192.0.2.1"},
        {"content-type": "text/plain"},
    ):
        ours, mcp = [
            await client.post(path, json=call("list_folders"), headers=headers) for path in ("/message", "/mcp")
        ]
        assert 400 <= ours.status_code == mcp.status_code, headers
    response = await client.post("/message", json=call("mimir_chain", task="Build"), headers=reader)
    assert "profile `read`" in response.text
