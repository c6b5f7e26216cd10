"""`codeweir token`: the bearer tokens by which callers are known."""

from pathlib import Path

import click
import msgspec

from codeweir.cli.options import config_option
from codeweir.cli.running import open_database
from codeweir.cli.times import local_time, utc_time
from hosting.access import accounts, tokens
from hosting.caller import Profile
from hosting.errors import UserError
from hosting.toolset import Json


@click.group()
def token() -> None:
    """Create, list and revoke callers' tokens."""


@token.command()
@click.argument("name")
@click.option("--agent", help="The program that will use it, recorded as the author of what it writes.")
@click.option(
    "--profile",
    type=click.Choice(tokens.PROFILES),
    default="owner",
    show_default=True,
    help="What it may do with personal memory.",
)
@click.option("--days", type=click.FloatRange(0, 36500, min_open=True), help="Expire after this long.")
@config_option
def create(name: str, agent: str | None, profile: Profile, days: float | None, config_path: Path | None) -> None:
    """Print a new token for the caller NAME. From then on, every HTTP request needs a token."""
    with open_database(config_path) as database, database.writing() as connection:
        account = accounts.ensure(connection, name)
        if account.personal_only:
            raise UserError(
                f"Someone signed up as {account.name} ({account.email}), and knows that account's password. "
                f"Choose another name or, if you trust them, run `codeweir account admit {account.name}` first."
            )
        issued = tokens.issue(connection, account.name, agent=agent, profile=profile, lifetime_s=days and days * 86400)
        tokens.tell_servers(connection, require_token=True)
    click.echo(issued.secret)
    click.echo(f"Token {issued.token.id} for {account.name}, shown only now. HTTP requests need a token.", err=True)


@token.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
@config_option
def list_tokens(as_json: bool, config_path: Path | None) -> None:
    """Show the tokens that are in force, without their secrets."""
    with open_database(config_path) as database, database.reading() as connection:
        found = tokens.active(connection)
    if as_json:
        click.echo(msgspec.json.encode([_as_json(each) for each in found]))
        return
    for each in found:
        expiry = f"expires {local_time(each.expires_at)}" if each.expires_at else "never expires"
        fields = (each.id, each.account, each.profile, each.agent, f"made {local_time(each.created_at)}", expiry)
        click.echo("  ".join(filter(None, fields)))
    if not found:
        click.echo("There are no tokens.")


@token.command()
@click.argument("which", metavar="ID|NAME")
@config_option
def revoke(which: str, config_path: Path | None) -> None:
    """Revoke one token, by its id or its secret, or every token of the caller NAME."""
    with open_database(config_path) as database, database.writing() as connection:
        count = int(tokens.revoke(connection, which) or tokens.revoke_secret(connection, which))
        if not count:
            account = accounts.find(connection, which)
            count = tokens.revoke_all(connection, account.name if account else which)
    if not count:
        raise UserError("No token has that id, and no caller of that name has one. See `codeweir token list`.")
    click.echo(f"Revoked {count} token{'' if count == 1 else 's'}.")


def _as_json(shown: tokens.Token) -> Json:
    times = {"created_at": utc_time(shown.created_at), "expires_at": shown.expires_at and utc_time(shown.expires_at)}
    return vars(shown) | times
