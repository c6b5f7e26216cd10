"""`codeweir login`: OAuth in a browser, or a caller's key."""

import asyncio
import secrets
import sys
from pathlib import Path

import click

from codeweir.cli.common import config_option
from gateway.config.loading import LoadedConfig, load_config
from gateway.secrets.masking import Masker
from gateway.settings.servers import OAuth, ServerConfig
from gateway.upstreams.credentials.callback import Callback
from gateway.upstreams.credentials.logins import ServerLogin
from hosting.access import accounts
from hosting.caller import LOCAL
from hosting.errors import UserError
from hosting.lazy import LazyDatabase


@click.command()
@click.argument("server")
@click.option("--caller", help="Whose login this is, if the server's credentials are per caller.  [default: local]")
@click.option("--no-browser", is_flag=True, help="Only print the address, to open on another machine.")
@click.option("--remove", is_flag=True, help="Log out instead.")
@config_option
def login(server: str, caller: str | None, no_browser: bool, remove: bool, config_path: Path | None) -> None:
    """Log in to SERVER with OAuth, or store a caller's key for it. Running gateways notice by themselves."""
    loaded = load_config(config_path)
    config = _find(loaded, server)
    if caller and not config.per_caller:
        raise UserError(
            f"All callers share the credentials of {config.name}. For each to have their own, give it "
            '"auth": {"type": "oauth", "per_caller": true} or "auth": {"type": "caller_key"}.'
        )
    click.echo(asyncio.run(_log_in_or_out(loaded, config, caller or LOCAL.name, no_browser=no_browser, remove=remove)))


async def _log_in_or_out(
    loaded: LoadedConfig, server: ServerConfig, caller: str, *, no_browser: bool, remove: bool
) -> str:
    database = LazyDatabase(loaded.config.database)
    try:
        # With an account, no stranger can sign up under that name. An issuer's users, ISSUER#SUBJECT, have none.
        if server.per_caller and "#" not in caller:
            caller = (await database.write(accounts.ensure, caller)).name
        server_login = ServerLogin(server, caller, database, Masker(loaded.secrets))
        place = f"{server.name} as {caller}" if server.per_caller else server.name
        if remove:
            return f"Logged out of {place}." if await server_login.remove() else f"There was no login to {place}."
        if server_login.takes_key:
            await server_login.store_key(_read_key(place))
        else:
            await _authorize(server_login, server, no_browser=no_browser)
        return f"Logged in to {place}."
    finally:
        await database.close()


async def _authorize(server_login: ServerLogin, server: ServerConfig, *, no_browser: bool) -> None:
    session = secrets.token_hex(16)
    with Callback(server.auth if isinstance(server.auth, OAuth) else None) as callback:
        url = await server_login.start(callback.redirect_uri, session)
        click.echo(f"Open this address to log in to {server.name}:\n\n{url}\n")
        click.echo("On another machine the browser ends on a page that does not load. Paste that page's address here.")
        await server_login.finish(await callback.wait(url, open_browser=not no_browser), session)


def _read_key(place: str) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(f"Key for {place}", hide_input=True, err=True))
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace")


def _find(loaded: LoadedConfig, name: str) -> ServerConfig:
    servers = loaded.config.servers
    found = [server for server in servers if server.name == name]
    found = found or [server for server in servers if server.name.casefold() == name.casefold()]
    if not found:
        known = ", ".join(server.name for server in servers if server.takes_login) or "none"
        raise UserError(f"There is no server {name}. Those that take a login: {known}.")
    return found[0]
