"""`codeweir console`."""

import socket
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from codeweir.cli.common import config_option, open_gateway
from codeweir.console import sessions
from codeweir.console.state import LINK_LIFETIME_S, LINK_TERMS, Console, ConsoleLink, served_console
from gateway.config.loading import load_config
from gateway.config.reloading import watch_reloads
from hosting.serving import loop
from hosting.serving.http.sockets import listen
from hosting.storage.database import Database
from memory.tools import MemoryToolset

if TYPE_CHECKING:
    from gateway.app import Gateway

HOST = "127.0.0.1"


@click.command()
@config_option
@click.option("--serve", is_flag=True, help="Serve the console here, even if a running server has one.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Where to serve it.  [default: any free port]")
@click.option("--log-out", is_flag=True, help="End every session and cancel every link instead.")
def console(config_path: Path | None, serve: bool, port: int, log_out: bool) -> None:
    """Print a one-time link that opens the web console.

    If no gateway is serving HTTP, as when clients start their own with --stdio, serve the console until interrupted.
    """
    loaded = load_config(config_path)
    with closing(Database(loaded.config.database)) as database, database.writing() as connection:
        if log_out:
            click.echo(f"Ended {sessions.close_all(connection, LINK_LIFETIME_S)} session(s).")
            return
        link = ConsoleLink()
        sessions.add_link(connection, link.secret, link.expires_at)
    running = served_console(loaded)
    address = loaded.config.public_url or (running and running.address)
    if serve or not address:
        loop.run(_serve(open_gateway(config_path, quiet=True), listen(HOST, port), link))
        return
    _print(link, address)
    if running and running.memory_only:
        click.echo("That is a memory server, with two pages. `codeweir console --serve` has them all.", err=True)


async def _serve(gateway: "Gateway", sockets: Sequence[socket.socket], link: ConsoleLink) -> None:
    from codeweir.console.mount import console_routes
    from hosting.serving.http.server import serve_http

    web = Console.of(gateway, offers_mcp=False)

    def announce(address: str) -> None:
        _print(link, address)
        click.echo(f"Serving the console, with {gateway.loaded.path or 'the bundled servers'}, until Ctrl-C.", err=True)
        gateway.in_background(web.stay_listed(address))

    async with gateway:
        gateway.in_background(gateway.warm())
        gateway.in_background(watch_reloads(gateway.loaded, gateway.reconfigure))
        # With no tools: whoever chose --stdio did not ask for a port that any local program could use them through.
        await serve_http(
            MemoryToolset("console", "", ()),
            gateway.loaded.config,
            gateway.database,
            host=HOST,
            port=0,
            sockets=sockets,
            routes=console_routes(web),
            health=dict,
            on_ready=announce,
        )


def _print(link: ConsoleLink, address: str) -> None:
    click.echo(link.at(address))
    click.echo(LINK_TERMS, err=True)
