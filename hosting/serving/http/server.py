"""Serves a toolset over HTTP until the process is told to stop."""

import asyncio
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager

import uvicorn
from starlette.routing import BaseRoute

from hosting.access.callers import Callers, HostGuard
from hosting.addresses import is_loopback
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.serving.calls import DRAIN_S, UNWIND_S
from hosting.serving.client import ToolChanges
from hosting.serving.http.app import App
from hosting.serving.http.endpoint import Endpoint
from hosting.serving.http.sockets import BACKLOG, listen
from hosting.serving.loop import stop_signal
from hosting.serving.protocol import Protocol
from hosting.settings import HostingSettings
from hosting.toolset import Json, Toolset

NOTICE_S = 1.5
"""How long a busy server that is stopping still takes requests, while `/ready` tells a balancer to look elsewhere."""
IDLE_CONNECTION_S = 75
"""Longer than proxies and clients keep one, so that no request is sent into a connection as it closes."""


async def serve_http(
    toolset: Toolset,
    settings: HostingSettings,
    database: LazyDatabase,
    *,
    host: str,
    port: int,
    health: Callable[[], Json],
    routes: Sequence[BaseRoute] = (),
    changes: ToolChanges | None = None,
    on_ready: Callable[[str], None] | None = None,
    sockets: Sequence[socket.socket] = (),
) -> None:
    """Runs until SIGTERM or SIGINT, then lets calls finish, briefly. If it is cancelled, it ends them at once.

    `sockets` are those of an earlier `listen(host, port)`. `on_ready` gets the server's address, without a path.
    `health` adds to the answer of `/health`, which anyone may read.
    """
    async with AsyncExitStack() as stack:
        listeners = [stack.enter_context(listener) for listener in sockets or listen(host, port)]
        address, port = listeners[0].getsockname()[:2]
        stop = stack.enter_context(stop_signal())
        callers = await stack.enter_async_context(Callers(settings, database))
        if not is_loopback(address) and not await callers.authentication_is_on():
            raise UserError(
                f"Refusing to listen on {host} with no authentication, since anyone who can reach it could use your "
                "tools. Run `codeweir token create NAME` first, or set auth.jwt in the configuration."
            )
        endpoint = Endpoint(Protocol(toolset, changes))
        app = App(endpoint, HostGuard(settings, host), callers, routes, health)
        server = _Server(app)
        serving = asyncio.create_task(server.serve(listeners))
        try:
            if on_ready:
                on_ready(_url(address, port))
            await _until(stop, serving)
            app.draining = True
            await endpoint.calls.settle(NOTICE_S)
            server.should_exit = True
            await server.closed_to_requests.wait()
            await endpoint.calls.settle(DRAIN_S)
        finally:
            server.should_exit = True
            await endpoint.close()
            server.hurry()
            await serving


class _Server(uvicorn.Server):
    def __init__(self, app: App) -> None:
        config = uvicorn.Config(
            app,
            http="httptools",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=IDLE_CONNECTION_S,
        )
        super().__init__(config)
        self.closed_to_requests = asyncio.Event()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own handlers would raise the signal again at the end, and the exit status would not be 0."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.closed_to_requests.set()
        await super().shutdown(sockets)

    def hurry(self) -> None:
        """Leaves the last responses a moment to go out, then drops whoever is still connected."""

        def drop() -> None:
            self.force_exit = True
            for connection in list(self.server_state.connections):
                connection.transport.abort()

        asyncio.get_running_loop().call_later(UNWIND_S, drop)


async def _until(stop: asyncio.Event, serving: asyncio.Task[None]) -> None:
    serving.add_done_callback(lambda _: stop.set())
    await stop.wait()
    if serving.done():
        serving.result()


def _url(address: str, port: int) -> str:
    host = "127.0.0.1" if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
    return f"http://{host}:{port}"
