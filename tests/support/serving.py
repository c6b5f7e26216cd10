"""Serves a toolset over HTTP inside a test."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import httpx2

from hosting.lazy import LazyDatabase
from hosting.revisions import CAPABILITIES_KEY, NEW_REVISION, REVISION_KEY
from hosting.serving.http.server import serve_http
from hosting.settings import HostingSettings


@asynccontextmanager
async def served(toolset, *, routes=(), changes=None, host="127.0.0.1", port=0, **settings):
    """Gives the server's address, without a path. `settings` are those of HostingSettings."""
    database = LazyDatabase(settings.get("database"))
    ready = asyncio.get_running_loop().create_future()
    options = {"host": host, "port": port, "routes": routes, "changes": changes, "on_ready": ready.set_result}
    server = asyncio.create_task(serve_http(toolset, HostingSettings(**settings), database, health=dict, **options))
    try:
        await asyncio.wait([server, ready], return_when=asyncio.FIRST_COMPLETED)
        yield (server if server.done() else ready).result()
    finally:
        server.cancel()
        with suppress(asyncio.CancelledError):
            await server
        await database.close()


def request(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(tool, id=1, **arguments):
    return request("tools/call", id, name=tool, arguments=arguments)


def new_call(tool, arguments, token=None, **params):
    """Keyword arguments for a POST in the new revision, from a client that can be asked."""
    meta = {REVISION_KEY: NEW_REVISION, CAPABILITIES_KEY: {"elicitation": {}}}
    headers = {"mcp-protocol-version": NEW_REVISION, "mcp-method": "tools/call", "mcp-name": tool}
    body = request("tools/call", name=tool, arguments=arguments, _meta=meta, **params)
    return {"json": body, "headers": headers | (bearer(token) if token else {})}


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def text_of(response):
    return response.json()["result"]["content"][0]["text"]


def http_client(url="", **options):
    """For loopback only, so it loads no certificates and heeds no proxy."""
    headers = {"accept": "application/json, text/event-stream"}
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=60, verify=False, trust_env=False, **options)


@asynccontextmanager
async def connected(toolset, **options):
    async with served(toolset, **options) as url, http_client(url) as client:
        yield client


async def whoami(client, headers=None):
    """The caller that the server sees, or else the status of its refusal."""
    response = await client.post("/mcp", json=call("whoami"), headers=headers)
    return json.loads(text_of(response)) if response.is_success else response.status_code
