"""`codeweir memory serve`."""

import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import click

from codeweir.cli.common import config_option
from codeweir.cli.personal.store import named_caller
from codeweir.console.state import Console
from gateway import run_records
from gateway.config.loading import LoadedConfig, load_config
from gateway.secrets.masking import Masker
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.logs import configure_logging
from hosting.revisions import own_version
from hosting.serving.http.sockets import listen
from hosting.serving.loop import run
from hosting.tasks import Tasks
from memory.backend import Backend


@click.command()
@config_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs authentication.")
@click.option("--port", type=click.IntRange(0, 65535), default=9042, show_default=True)
@click.option("--stdio", is_flag=True, help="Serve one client on standard input and output instead.")
@click.option("--user", help="With --stdio: whose personal memory to use.")
@click.option("--agent", help="With --stdio: the author of what is written there.")
def serve(config_path: Path | None, host: str, port: int, stdio: bool, user: str | None, agent: str | None) -> None:
    """Offer the memory's tools to any MCP client, at /mcp, with its console at /."""
    if (user or agent) and not stdio:
        raise UserError("--user and --agent go with --stdio. Over HTTP, the token says who is calling.")
    loaded = load_config(config_path, stdio=stdio)
    run(_on_stdio(loaded, user, agent) if stdio else _on_http(loaded, host, port, listen(host, port)))


@asynccontextmanager
async def open_backend(loaded: LoadedConfig) -> AsyncIterator[tuple[Backend, LazyDatabase]]:
    configure_logging(loaded.config.logger, Masker(loaded.secrets).mask)
    database = LazyDatabase(loaded.config.database)
    try:
        async with Backend(await database(), loaded.config.memory, run_records) as backend:
            yield backend, database
    finally:
        await database.close()


def _builtins(loaded: LoadedConfig) -> set[str]:
    return {server.builtin for server in loaded.config.servers if server.builtin and not server.disabled}


async def _on_stdio(loaded: LoadedConfig, user: str | None, agent: str | None) -> None:
    from hosting.serving.stdio import serve_stdio

    async with open_backend(loaded) as (backend, _):
        backend.planning.continue_runs()
        backend.search.fetch_model()
        await serve_stdio(backend.combined(_builtins(loaded)), await named_caller(backend.database, user, agent))


async def _on_http(loaded: LoadedConfig, host: str, port: int, sockets: Sequence[socket.socket]) -> None:
    from codeweir.console.mount import console_routes
    from hosting.serving.http.server import serve_http

    async with open_backend(loaded) as (backend, database), AsyncExitStack() as stack:
        backend.planning.continue_runs()
        backend.search.fetch_model()
        toolset = backend.combined(_builtins(loaded))
        health = {"status": "healthy", "version": own_version(), "tools": len(toolset.tools)}

        async def opened() -> Backend:
            return backend

        console = Console(loaded, database, Masker(loaded.secrets), opened)
        background = Tasks()
        stack.push_async_callback(background.stop)

        def announce(address: str) -> None:
            click.echo(f"The memory is at {address}/mcp", err=True)
            background.start(console.announce(address))

        await serve_http(
            toolset,
            loaded.config,
            database,
            host=host,
            port=port,
            sockets=sockets,
            routes=[*backend.routes(_builtins(loaded)), *console_routes(console)],
            health=lambda: health,
            on_ready=announce,
        )
