import asyncio
import json
import time

import pytest
from sqlalchemy import event, make_url, text
from sqlalchemy.engine import Engine
from starlette.responses import JSONResponse
from starlette.routing import Route

from hosting.access import tokens
from hosting.access.callers import address_of, caller_of
from hosting.caller import Caller
from hosting.errors import UserError
from hosting.storage.database import Database
from tests.support.fixture_tools import FixtureTools
from tests.support.serving import bearer, call, connected, whoami

NOTICED_S = 1


async def private(request):
    return JSONResponse((await caller_of(request, token_required=True)).name)


async def address(request):
    return JSONResponse(address_of(request))


def server(**options):
    return connected(FixtureTools(), routes=[Route("/private", private), Route("/address", address)], **options)


@pytest.fixture
async def client(database):
    """SQLite is served as the default database, which is read by a path of its own."""
    async with server(database=database.url.render_as_string(False) if database.is_postgres else None) as client:
        yield client


async def test_loopback_is_open_until_authentication_is_turned_on_and_never_again(client, database):
    assert (await whoami(client))["name"] == "local"
    issued = await database.write(tokens.issue, "ann", agent="editor", profile="read")
    await asyncio.sleep(NOTICED_S)
    assert (await whoami(client))["name"] == "local"
    assert await whoami(client, bearer(issued.secret)) == {
        "name": "ann",
        "agent": "editor",
        "profile": "read",
        "on_behalf_of": None,
        "personal_only": False,
    }

    await database.write(tokens.tell_servers, require_token=True)
    await asyncio.sleep(NOTICED_S)
    assert await whoami(client) == 401
    assert (await client.get("/health")).json() == {"status": "ok"}
    assert (await client.get("/private", headers=bearer(issued.secret))).json() == "ann"

    assert not await database.write(tokens.revoke, issued.token.id, "bob")
    assert await database.write(tokens.revoke, issued.token.id, "ann")
    assert (await client.get("/private", headers=bearer(issued.secret))).status_code == 401
    await asyncio.sleep(NOTICED_S)
    assert [await whoami(client, bearer(issued.secret)), await whoami(client)] == [401, 401]


async def test_a_workers_token_names_its_starter_and_expires(client, database, monkeypatch):
    starter = Caller("https://id.example.com#ann", "editor", "propose")
    issued = await database.write(tokens.issue_for_worker, starter, agent="worker", lifetime_s=600)
    worker = await whoami(client, bearer(issued.secret))
    assert (worker["name"], worker["agent"], worker["profile"]) == (starter.name, "worker", "propose")
    assert worker["on_behalf_of"]["agent"] == "editor"
    assert await database.read(tokens.active) == []

    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert await whoami(client, bearer(issued.secret)) == 401


async def test_a_known_token_is_not_looked_up_again(client, database):
    headers = bearer((await database.write(tokens.issue, "ann")).secret)
    statements = []

    def record(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", record)
    try:
        assert [(await whoami(client, headers))["name"] for _ in range(5)] == ["ann"] * 5
    finally:
        event.remove(Engine, "before_cursor_execute", record)
    assert sum("FROM tokens" in statement for statement in statements) == 1


async def test_what_only_looks_local_is_refused():
    async with server(public_url="https://gateway.example.com") as client:
        for headers in (
            {"x-forwarded-for": "127.0.0.1"},
            {"forwarded": "for=127.0.0.1"},
            {"x-real-ip": "127.0.0.1"},
            {"x-forwarded-proto": "https"},
            {"host": "gateway.example.com"},
            bearer("mt_wrong"),
            bearer("wrong"),
            {"authorization": "Basic YTpi"},
        ):
            assert await whoami(client, headers) == 401, headers
        refused = await client.get("/private")
        assert refused.headers["www-authenticate"].startswith("Bearer ")
        assert "codeweir token create" in refused.json()["error"]


@pytest.mark.parametrize(("version", "status"), [("1.1", b"200"), ("1.0", b"401")])
async def test_a_proxy_that_adds_no_header_is_known_by_its_version_of_http(version, status):
    async with server() as client:
        reader, writer = await asyncio.open_connection(client.base_url.host, client.base_url.port)
        body = json.dumps(call("echo"))
        head = f"Host: 127.0.0.1\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        writer.write(f"POST /mcp HTTP/{version}\r\n{head}\r\n\r\n{body}".encode())
        assert (await reader.read()).split()[1] == status
        writer.close()
        await writer.wait_closed()


async def test_another_address_is_served_only_with_authentication():
    with pytest.raises(UserError, match="codeweir token create"):
        async with server(host="0.0.0.0"):
            pass
    async with server(host="0.0.0.0", auth={"required": True}) as client:
        assert await whoami(client) == 401
        assert (await client.get("/health", headers={"host": "10.1.2.3:8080"})).status_code == 200
        assert (await client.get("/health", headers={"host": "rebound.example"})).status_code == 421


async def test_every_route_checks_host_and_origin():
    expected = {
        ("localhost:1", None): 200,
        ("[::1]:1", "http://localhost:6274"): 200,
        ("MCP-Server:3000", None): 200,
        ("a.team.example", "https://gateway.example.com"): 200,
        ("rebound.example", None): 421,
        ("localhost.rebound.example", None): 421,
        ("127.0.0.1.rebound.example", None): 421,
        ("otherteam.example", None): 421,
        ("localhost@rebound.example", None): 421,
        ("localhost", "https://rebound.example"): 403,
        ("localhost", "http://localhost.rebound.example"): 403,
        ("localhost", "null"): 403,
    }
    hosts = {"allowed_hosts": ["mcp-server:80", "*.team.example"], "public_url": "https://gateway.example.com/mcp"}
    async with server(**hosts) as client:
        for (host, origin), status in expected.items():
            headers = {"host": host} | ({"origin": origin} if origin else {})
            statuses = [(await client.get(path, headers=headers)).status_code for path in ("/health", "/address")]
            statuses.append((await client.post("/mcp", json=call("echo"), headers=headers)).status_code)
            assert statuses == [status] * 3, headers


async def test_an_address_is_read_through_trusted_proxies_only():
    expected = {
        "": "127.0.0.1",
        "203.0.113.7": "203.0.113.7",
        "198.51.100.1, 203.0.113.7:5000, 10.0.0.2": "203.0.113.7",
        "2001:db8::1": "2001:db8::/64",
        "203.0.113.7, nonsense": "127.0.0.1",
    }
    async with server(auth={"trusted_proxies": ["127.0.0.1", "10.0.0.0/8"]}) as client:
        for chain, origin in expected.items():
            assert (await client.get("/address", headers={"x-forwarded-for": chain})).json() == origin
    async with server(auth={"trusted_proxies": []}) as client:
        assert (await client.get("/address", headers={"x-forwarded-for": "203.0.113.7"})).json() == "127.0.0.1"


async def test_one_callers_rate_limit_leaves_others_alone():
    database = Database()
    ann = bearer((await database.write(tokens.issue, "ann")).secret)
    database.close()
    async with server(auth={"requests_per_minute": 2}) as client:
        responses = [await client.post("/mcp", json=call("echo")) for _ in range(3)]
        assert [response.status_code for response in responses] == [200, 200, 429]
        assert 0 < int(responses[-1].headers["retry-after"]) <= 30
        assert (await whoami(client, ann))["name"] == "ann"


async def test_nothing_is_let_through_while_postgres_is_away(postgres_url, postgres_template):
    admin, name = postgres_template[0], make_url(postgres_url).database
    database = Database(postgres_url)
    ann = bearer((await database.write(tokens.issue, "ann")).secret)
    database.close()
    async with server(database=postgres_url) as client:
        assert (await whoami(client, ann))["name"] == "ann"
        admin.execute(text(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false"))
        admin.execute(text(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"))
        await asyncio.sleep(NOTICED_S)
        assert [await whoami(client, ann), await whoami(client)] == [503, 503]
        assert [(await client.get(path)).status_code for path in ("/health", "/ready")] == [200, 503]
        admin.execute(text(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true"))
        while not (await client.get("/ready")).is_success:
            await asyncio.sleep(0.05)
        assert (await whoami(client, ann))["name"] == "ann"


async def test_an_unreadable_database_file_does_not_count_as_authentication_being_off(data_dir):
    (data_dir / "codeweir.db").write_bytes(b"damaged" * 1000)
    async with server() as client:
        assert await whoami(client) == 503
