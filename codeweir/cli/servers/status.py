"""Connects to servers once, to say how each of them is."""

import asyncio
import logging
import shlex
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from typing import TypedDict

from gateway.config.loading import LoadedConfig
from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from hosting.caller import LOCAL
from hosting.lazy import LazyDatabase
from hosting.text import cut
from stubs.names import namespace_names

_TARGET_CHARS = 70


class ServerStatus(TypedDict):
    name: str
    namespace: str
    status: str
    tools: int
    target: str
    problem: str | None


async def check_servers(loaded: LoadedConfig, servers: Sequence[ServerConfig], timeout_s: float) -> list[ServerStatus]:
    from gateway.builtins import Builtins
    from gateway.upstreams.pool import Upstreams

    logging.getLogger().addHandler(logging.NullHandler())  # causes are in the answer
    masker = Masker(loaded.secrets)
    database = LazyDatabase(loaded.config.database)
    builtins = Builtins(database, loaded.config.memory)
    changed = asyncio.Event()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(database.close)
        stack.push_async_callback(builtins.close)
        upstreams = Upstreams(database, masker, builtins.toolset, on_change=changed.set)
        await stack.enter_async_context(upstreams)
        connected = {"lazy": False, "instances": "shared"}
        await upstreams.configure([server.model_copy(update=connected) for server in servers])
        # `settled` would be content with tools remembered from an earlier connection.
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while any(state.status == "connecting" for state in upstreams.states(LOCAL)):
                    await changed.wait()
                    changed.clear()
        states = upstreams.states(LOCAL)
    namespaces = namespace_names(server.name for server in servers)
    late = f"It did not connect within {timeout_s:g} s."
    return [
        ServerStatus(
            name=state.config.name,
            namespace=namespaces[state.config.name],
            status=state.status,
            tools=len(state.tools) if state.status == "ready" else 0,
            target=masker.mask(_target(server)),
            problem=masker.mask(state.problem or "") or (late if state.status == "connecting" else None),
        )
        for server, state in zip(servers, states, strict=True)
    ]


def status_table(statuses: Sequence[ServerStatus]) -> str:
    if not statuses:
        return "It has no servers. Add one with `codeweir add`."
    width = max(len("NAME"), *(len(status["name"]) for status in statuses))
    lines = [f"{'NAME':{width}}  {'STATUS':11}  TOOLS  SERVER"]
    for status in statuses:
        target = cut(status["target"], _TARGET_CHARS, "...")
        tools = status["tools"] if status["status"] == "ready" else "-"
        lines.append(f"{status['name']:{width}}  {status['status'].replace('_', ' '):11}  {tools:>5}  {target}")
        lines += (f"{'':{width}}  {line}" for line in (status["problem"] or "").splitlines())
    return "\n".join(lines)


def _target(server: ServerConfig) -> str:
    if server.command:
        return shlex.join([server.command, *server.args])
    return server.url or server.openapi or f"builtin {server.builtin}"
