"""Servers behind a URL."""

import asyncio
import base64
import logging
import sys

import pytest
from aiohttp import web

from gateway.upstreams.errors import NotSent, OutcomeUnknown, Rejected
from tests.support.certificates import server_tls
from tests.support.upstream_http import quirky_http
from tests.support.upstreams import pool_of
from tests.support.waiting import until

SECRET = "sk-0123456789abcdef"


@pytest.fixture
async def site():
    async with quirky_http() as site:
        yield site


def calls_to(site, respond):
    """Answers every call with `respond(request, message)`. Gives the list of those calls."""
    calls = []

    def intercept(request, message):
        if message.get("method") == "tools/call":
            calls.append(message)
            return respond(request, message)
        return None

    site.interceptor = intercept
    return calls


def error(status, code, words):
    return lambda _, call: web.json_response(
        {"id": call["id"], "error": {"code": code, "message": words}}, status=status
    )


async def test_a_lost_session_is_replaced_and_each_call_runs_once(site):
    async with pool_of(site.config()) as pool:
        await pool.call("echo")
        site.sessions.clear()
        assert await asyncio.gather(*(pool.call("sleep", {"s": 0}) for _ in range(5))) == [{"s": 0}] * 5
        assert (site.server.seen["calls"].count("sleep"), len(site.sessions)) == (5, 1)
    assert not site.sessions


@pytest.mark.parametrize("status", [400, 404])
async def test_a_lost_session_is_known_whatever_words_the_server_has_for_it(site, status):
    def intercept(request, _):
        if (session := request.headers.get("Mcp-Session-Id")) and session not in site.sessions:
            return web.Response(status=status, text="Sitzung abgelaufen")
        return None

    site.interceptor = intercept
    async with pool_of(site.config()) as pool:
        await pool.call("echo")
        site.sessions.clear()
        assert await pool.call("sleep", {"s": 0}) == {"s": 0}
    assert site.server.seen["calls"] == ["echo", "sleep"]


@pytest.mark.parametrize(
    ("respond", "kind", "words", "sends"),
    [
        (lambda *_: web.Response(status=404), NotSent, "no longer knows the session", 2),
        (error(400, -32000, "Bad Request: No valid session ID provided"), NotSent, "no longer knows the session", 2),
        (error(400, -32602, "No such colour"), Rejected, "No such colour", 1),
        (error(500, -32603, "The disk is full"), Rejected, "The disk is full", 1),
        (lambda *_: web.Response(status=403, text="Not yours"), NotSent, "HTTP 403 Forbidden: Not yours", 1),
        (lambda *_: web.Response(status=429), NotSent, "HTTP 429", 1),
        (lambda *_: web.Response(status=502), OutcomeUnknown, "HTTP 502", 1),
        (lambda *_: web.Response(status=303, headers={"Location": "/mcp"}), OutcomeUnknown, "HTTP 303", 1),
        (lambda *_: web.Response(status=302, headers={"Location": "/mcp"}), OutcomeUnknown, "HTTP 302", 1),
        (lambda *_: web.Response(status=302, headers={"Location": "/done"}), OutcomeUnknown, "HTTP 302", 1),
        (lambda *_: web.Response(status=307, headers={"Location": "/mcp"}), OutcomeUnknown, "HTTP 307", 1),
        (lambda *_: web.Response(status=400, text="Bad checkout session_id"), OutcomeUnknown, "HTTP 400", 1),
        (lambda *_: web.Response(status=404, text="Checkout session not found"), OutcomeUnknown, "HTTP 404", 1),
        (lambda *_: web.Response(status=404, text="<p>No", content_type="text/html"), OutcomeUnknown, "HTTP 404", 1),
        *(
            (lambda *_, s=s: web.json_response({"error": "Session not found"}, status=s), OutcomeUnknown, "Session", 1)
            for s in (400, 404)
        ),
        (error(400, -32602, "Invalid session id cs_1"), Rejected, "cs_1", 1),
        *((lambda *_, s=s: web.Response(status=s), OutcomeUnknown, f"HTTP {s}", 1) for s in (408, 409, 422, 499)),
        (lambda *_: web.Response(status=202), OutcomeUnknown, "not an MCP result", 1),
        (lambda *_: web.Response(text="<p>Hi", content_type="text/html"), OutcomeUnknown, "text/html", 1),
        (lambda *_: web.Response(content_type="text/event-stream"), OutcomeUnknown, "without an answer", 1),
        (lambda request, _: request.transport.abort() or web.Response(), OutcomeUnknown, "dropped the connection", 1),
    ],
)
async def test_a_failure_says_whether_the_tool_may_have_run(site, respond, kind, words, sends):
    calls = calls_to(site, respond)
    async with pool_of(site.config()) as pool:
        with pytest.raises(kind, match=f"^Server s .*{words}"):
            await pool.call("write-file")
    assert len(calls) == sends


@pytest.mark.parametrize(("flags", "path"), [([], "/mcp"), (["modern"], "/mcp"), ([], "/sse")])
async def test_a_restart_fails_the_call_in_flight_and_the_next_call_works(flags, path, caplog):
    caplog.set_level(logging.DEBUG, "gateway")
    async with quirky_http(*flags) as site, pool_of(site.config(f"{path}?key={SECRET}")) as pool:
        call = asyncio.create_task(pool.call("write-file", {"s": 100}))
        await until(lambda: site.server.running)
        await site.stop()
        with pytest.raises(OutcomeUnknown, match="Server s") as broken:
            await call
        with pytest.raises(NotSent, match=f"Server s cannot be reached at {site.base}: Connection refused"):
            await pool.call("echo")
        assert (pool.now().status, len(pool.now().tools)) == ("down", 3)
        await site.start()
        await pool.call("echo")
        assert site.server.seen["calls"] == ["write-file", "echo"]
    assert SECRET not in f"{broken.value} {caplog.text}"


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
async def test_credentials_go_with_every_request(site, path):
    settings = {"auth": {"type": "bearer", "token": f"{SECRET}\n"}, "headers": {"X-Team": "blue"}}
    async with pool_of(site.config(path, **settings)) as pool:
        await pool.call("echo")
    assert {(r.headers["Authorization"], r.headers["X-Team"]) for r in site.requests} == {(f"Bearer {SECRET}", "blue")}


async def test_only_configured_credentials_are_sent(site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password something")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    async with pool_of(site.config(auth={"type": "custom", "headers": {"X-Key": SECRET}})) as pool:
        await pool.call("echo")
    assert {(r.headers.get("Authorization"), r.headers["X-Key"]) for r in site.requests} == {(None, SECRET)}
    async with pool_of({"name": "s", "url": f"http://ann:p%40ss@127.0.0.1:{site.port}/mcp"}) as pool:
        await pool.call("echo")
    assert site.requests[-1].headers["Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"


async def test_a_refused_secret_is_read_again(site, monkeypatch):
    def accept_only(token):
        site.interceptor = lambda r, _: None if token in r.headers["Authorization"] else web.Response(status=401)

    monkeypatch.setenv("TOKEN", "first-token")
    async with pool_of(site.config(auth={"type": "bearer", "token": "${env:TOKEN}"})) as pool:
        await pool.call("echo")
        monkeypatch.setenv("TOKEN", "second-token")
        accept_only("second-token")
        await pool.call("echo")
        accept_only("third-token")
        with pytest.raises(NotSent, match=r"refused its credentials \(HTTP 401\)"):
            await pool.call("echo")
    assert site.server.seen["calls"] == ["echo", "echo"]


async def test_a_redirect_is_followed_within_the_origin_only(site):
    async with quirky_http() as other:
        places = {"/near": "/mcp", "/far": f"{other.base}/mcp", "/round": "/round"}
        endpoint = f"event: endpoint\ndata: {other.base}/post\n\n"

        def intercept(request, _):
            if request.path == "/sse" and request.method == "GET":
                return web.Response(text=endpoint, content_type="text/event-stream")
            return (
                web.Response(status=307, headers={"Location": places[request.path]}) if request.path in places else None
            )

        site.interceptor = intercept
        paths = ("near", "far", "round", "sse")
        async with pool_of(*(site.config(f"/{p}", name=p, headers={"X-Api-Key": SECRET}) for p in paths)) as pool:
            assert await pool.call("echo", {"a": 1}, server="near") == {"a": 1}
            assert "on another origin" in (await pool.state("far")).problem
            assert "on another origin" in (await pool.state("sse")).problem
            assert "HTTP 307" in (await pool.state("round")).problem
        assert other.requests == []


async def test_a_proxy_in_the_environment_is_used(site, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", site.base)
    async with pool_of({"name": "s", "url": "http://upstream.invalid/mcp"}) as pool:
        assert await pool.call("echo", {"a": 1}) == {"a": 1}
    assert site.requests[0].raw_path == "http://upstream.invalid/mcp"


@pytest.mark.parametrize(
    ("path", "settings", "problem"),
    [
        ("/elsewhere", {}, "answered HTTP 404 Not Found"),
        ("/sse", {"transport": "http"}, "answered HTTP 405 Method Not Allowed"),
        ("/mcp", {"headers": {"X-A": "a\r\nX-B: b"}}, "has a line break or a control character in its header 'X-A'"),
        ("x/mcp", {}, "has a `url` that is not valid"),
    ],
)
async def test_a_wrong_setting_is_named(site, path, settings, problem):
    async with pool_of(site.config(path, **settings)) as pool:
        assert (await pool.state()).problem.startswith(problem)


async def test_calls_share_a_connection(site):
    async with pool_of(site.config()) as pool:
        await pool.call("echo")
        site.requests.clear()
        for _ in range(30):
            await pool.call("echo")
        assert len({id(request.protocol) for request in site.requests}) < 10


async def test_a_certificate_is_checked_against_the_systems_trust(tmp_path, monkeypatch):
    tls, pem = server_tls(tmp_path)
    async with (
        quirky_http(tls=tls) as site,
        pool_of({"name": "s", "url": f"https://127.0.0.1:{site.port}/mcp"}) as pool,
    ):
        with pytest.raises(NotSent, match="certificate"):
            await pool.call("echo")
        if sys.platform == "linux":
            monkeypatch.setenv("SSL_CERT_FILE", str(pem))
            for _ in range(2):
                assert await pool.call("echo", {"a": 1}) == {"a": 1}
