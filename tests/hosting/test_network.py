"""Every client is tried against a mock proxy. `service.invalid` is a name that only that proxy ever sees."""

import contextlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

from gateway.files.locating import is_local
from gateway.settings.servers import ServerConfig
from gateway.telemetry.otlp import export_session
from hosting.access.issuer import _published_keys
from hosting.embedding.endpoint import EndpointModel
from hosting.embedding.model import ModelUnavailable
from hosting.network import UnusableProxy, proxy_for
from hosting.settings import JwtSettings
from memory.planning.chat import Chat
from memory.settings import PlanningSettings
from tests.support.certificates import server_tls
from tests.support.upstreams import pool_of

PROXY = "http://127.0.0.1:9"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@contextlib.contextmanager
def recording(tls=None):
    """A server, or a proxy that forwards nothing. It refuses every request, and lists them."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def refuse(self):
            seen.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(404)

        do_GET = do_HEAD = do_POST = do_CONNECT = refuse

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


async def upstream(url):
    async with pool_of({"name": "s", "url": url, "transport": "http"}) as pool:
        return (await pool.state()).problem


async def embeddings(url):
    async with contextlib.AsyncExitStack() as stack:
        model = EndpointModel(url, "m", "key")
        stack.push_async_callback(model.close)
        with pytest.raises(ModelUnavailable) as failure:
            await model.embed(["a note"])
    return str(failure.value)


async def chat(url):
    model = Chat(url, PlanningSettings(url=url, model="m", retries=0))
    with pytest.raises(Exception, match="chat endpoint") as failure:
        await model.ask("worker", [])
    await model.close()
    return str(failure.value)


async def issuer(url):
    with pytest.raises(Exception) as failure:
        _published_keys(JwtSettings.model_construct(issuer=url, jwks_url=url))
    return str(failure.value)


async def telemetry(url):
    exporter = OTLPSpanExporter(endpoint=url, timeout=0.5, session=export_session())
    exporter.export([])
    exporter.shutdown()


CLIENTS = [upstream, embeddings, chat, issuer, telemetry]


@pytest.mark.parametrize("client", CLIENTS)
async def test_loopback_goes_directly_and_other_hosts_through_the_proxy(client, monkeypatch):
    with recording() as (proxy, proxied), recording() as (local, direct):
        monkeypatch.setenv("HTTP_PROXY", proxy)
        await client(local.replace("127.0.0.1", "localhost"))
        assert direct
        assert not proxied
        await client("http://service.invalid/v1")
        assert proxied[0].startswith("http://service.invalid/v1")


@pytest.mark.parametrize("client", CLIENTS)
async def test_a_socks_proxy_stops_only_the_requests_that_would_use_it(client, monkeypatch, caplog):
    monkeypatch.setenv("ALL_PROXY", "socks5://ann:hunter2@127.0.0.1:9")
    with recording() as (local, direct):
        await client(local)
    assert direct
    problem = await client("http://service.invalid/v1") or caplog.text
    assert "ALL_PROXY names a SOCKS proxy" in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize("client", CLIENTS)
async def test_every_client_trusts_the_same_certificates(client, tmp_path, monkeypatch):
    tls, pem = server_tls(tmp_path)
    with recording(tls) as (url, seen):
        await client(url)
        assert not seen
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        await client(url)
        assert seen


def test_the_model_is_fetched_from_a_mirror_on_loopback_past_a_socks_proxy(tmp_path):
    code = "import asyncio, hosting.embedding.local as m; asyncio.run(m.LocalModel('a/b', None).fetch())"
    with recording() as (mirror, seen):
        env = {"HF_ENDPOINT": mirror, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0", "ALL_PROXY": "socks5://[::1]:9"}
        env["HF_HUB_CACHE"] = str(tmp_path)
        subprocess.run([sys.executable, "-c", code], env=os.environ | env, capture_output=True, timeout=60)
    assert "/a/b/resolve/main/tokenizer.json" in seen


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST.", "a.localhost", "127.8.9.1", "[::1]", "0.0.0.0"])
def test_this_machine_is_never_reached_through_a_proxy(host, monkeypatch):
    monkeypatch.setenv("all_proxy", PROXY)
    assert proxy_for(f"https://{host}:8/") is None


@pytest.mark.parametrize("variable", ["no_proxy", "NO_PROXY"])
@pytest.mark.parametrize(
    ("entry", "exempt", "other"),
    [
        ("192.0.2.0/25", "192.0.2.7", "192.0.2.200"),
        ("192.0.2.7", "192.0.2.7:81", "192.0.2.70"),
        ("192.0.2.*", "192.0.2.7", "198.51.100.7"),
        ("2001:db8::/48", "[2001:db8::5]", "[2001:db8:1::5]"),
        ("2001:db8::5", "[2001:db8::5]:81", "[2001:db8::6]"),
        ("[2001:db8::5]:81", "[2001:db8::5]:81", "[2001:db8::5]"),
        ("Corp.Test", "API.corp.test", "notcorp.test"),
        (".corp.test", "corp.test.", "corp.test.example"),
        ("*.corp.test", "a.b.corp.test", "other.test"),
        ("corp.test:80", "corp.test", "corp.test:81"),
    ],
)
def test_no_proxy_exempts_what_it_names_and_nothing_else(monkeypatch, variable, entry, exempt, other):
    monkeypatch.setenv("HTTP_PROXY", PROXY.removeprefix("http://"))
    monkeypatch.setenv(variable, f"first.test, {entry},")
    assert proxy_for(f"http://{exempt}/") is None
    assert proxy_for(f"http://{other}/") == PROXY


def test_a_proxy_that_is_no_address_is_named_unless_all_hosts_are_exempt(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test:port")
    with pytest.raises(UnusableProxy, match="HTTPS_PROXY is not an http"):
        proxy_for("https://service.invalid")
    monkeypatch.setenv("NO_PROXY", "*")
    assert proxy_for("https://service.invalid") is None


@pytest.mark.parametrize("host", ["localhost", "files.localhost", "127.0.0.2", "0.0.0.0", "[::]", "[::1]", "a.example"])
def test_a_server_counts_as_on_this_machine_exactly_if_it_takes_no_proxy(host, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    url = f"http://{host}:8000/mcp"
    assert is_local(ServerConfig(name="s", url=url)) == (proxy_for(url) is None) == (host != "a.example")
