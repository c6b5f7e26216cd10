"""`codeweir start`."""

import asyncio
import contextlib
import logging
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from codeweir.cli.common import config_option, open_gateway
from gateway.config.reloading import watch_reloads
from hosting.caller import LOCAL
from hosting.lazy import import_off_loop
from hosting.serving import loop
from hosting.serving.client import ToolChanges
from hosting.serving.http.sockets import listen

if TYPE_CHECKING:
    from gateway.app import Gateway

WANTED_DESCRIPTORS = 16_384

log = logging.getLogger(__name__)


@click.command()
@config_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs authentication.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option("--stdio", is_flag=True, help="Serve one client on standard input and output instead.")
def start(config_path: Path | None, host: str, port: int, stdio: bool) -> None:
    """Run the gateway, with MCP at /mcp and the console at /."""
    sockets = () if stdio else listen(host, port)  # first, so that a busy port is told at once
    _allow_many_sockets()
    loop.run(_serve(open_gateway(config_path, stdio=stdio), host, port, sockets))


async def _serve(gateway: "Gateway", host: str, port: int, sockets: Sequence[socket.socket]) -> None:
    changes = ToolChanges()
    if sockets:  # begun first, or it would wait its turn behind the database's import
        http_imported = asyncio.create_task(import_off_loop("hosting.serving.http.server"))
    async with gateway:
        gateway.in_background(gateway.warm())
        gateway.in_background(gateway.watch_exposed(changes.announce))
        gateway.in_background(watch_reloads(gateway.loaded, gateway.reconfigure))
        if not sockets:
            from hosting.serving.stdio import serve_stdio

            return await serve_stdio(gateway.tools, LOCAL, changes=changes)
        await http_imported  # the servers and the compiler start meanwhile
        from codeweir.console.mount import console_routes
        from codeweir.console.state import Console
        from hosting.serving.http.server import serve_http

        console = Console.of(gateway)

        def announce(address: str) -> None:
            log.info("MCP at %s/mcp, with %s", address, gateway.loaded.path or "the bundled servers")
            gateway.in_background(console.announce(address))

        return await serve_http(
            gateway.tools,
            gateway.loaded.config,
            gateway.database,
            host=host,
            port=port,
            sockets=sockets,
            routes=[*gateway.builtins.routes(lambda: gateway.loaded.config.servers), *console_routes(console)],
            health=dict,
            changes=changes,
            on_ready=announce,
        )


def _allow_many_sockets() -> None:
    """Each waiting run holds a client's socket and perhaps an upstream's, and the usual allowance is 1,024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, WANTED_DESCRIPTORS)
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):  # macOS has a cap below the hard limit that it reports
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
