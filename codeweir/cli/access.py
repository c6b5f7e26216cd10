"""`codeweir token` and `codeweir account`: who may call, and who may log in."""

import asyncio
import sys
from pathlib import Path

import click
import msgspec
from sqlalchemy import Connection

from codeweir.cli.common import config_option, local_time, open_database, utc_time
from hosting.access import accounts, tokens
from hosting.caller import Profile
from hosting.errors import UserError
from hosting.toolset import Json


@click.group()
def token() -> None:
    """Create, list and revoke callers' tokens."""


@token.command("create")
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
def create_token(name: str, agent: str | None, profile: Profile, days: float | None, config_path: Path | None) -> None:
    """Print a new token for the caller NAME. From then on, every HTTP request needs a token."""
    with open_database(config_path) as database, database.writing() as connection:
        holder = accounts.ensure(connection, name)
        if holder.personal_only:
            raise UserError(
                f"Someone signed up as {holder.name} ({holder.email}), and knows that account's password. "
                f"Choose another name or, if you trust them, run `codeweir account admit {holder.name}` first."
            )
        issued = tokens.issue(connection, holder.name, agent=agent, profile=profile, lifetime_s=days and days * 86400)
        tokens.tell_servers(connection, require_token=True)
    click.echo(issued.secret)
    click.echo(f"Token {issued.token.id} for {holder.name}, shown only now. HTTP requests need a token.", err=True)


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
            holder = accounts.find(connection, which)
            count = tokens.revoke_all(connection, holder.name if holder else which)
    if not count:
        raise UserError("No token has that id, and no caller of that name has one. See `codeweir token list`.")
    click.echo(f"Revoked {count} token{'' if count == 1 else 's'}.")


def _as_json(shown: tokens.Token) -> Json:
    times = {"created_at": utc_time(shown.created_at), "expires_at": shown.expires_at and utc_time(shown.expires_at)}
    return vars(shown) | times


@click.group()
def account() -> None:
    """Create accounts and set their passwords."""


@account.command("create")
@click.argument("name")
@click.option("--email", help="Another name to log in by.")
@config_option
def create_account(name: str, email: str | None, config_path: Path | None) -> None:
    """Let NAME log in. The password is asked for, or read from standard input."""
    password_hash = _read_password()
    with open_database(config_path) as database, database.writing() as connection:
        name = accounts.ensure(connection, name).name
        if accounts.password_hash_of(connection, name):
            raise UserError(f"{name} can already log in. To change the password, use `codeweir account password`.")
        accounts.set_login(connection, name, email, password_hash)
    click.echo(f"{name} can now log in.")


@account.command()
@click.argument("name")
@config_option
def password(name: str, config_path: Path | None) -> None:
    """Change NAME's password, and end its logins."""
    password_hash = _read_password()
    with open_database(config_path) as database, database.writing() as connection:
        name = _existing(connection, name)
        accounts.set_login(connection, name, None, password_hash)
    click.echo(f"Changed, and logged out everywhere. Other tokens stay in force until `codeweir token revoke {name}`.")


@account.command()
@click.argument("name")
@config_option
def admit(name: str, config_path: Path | None) -> None:
    """Let an account that signed itself up use more than its personal memory."""
    with open_database(config_path) as database, database.writing() as connection:
        name = _existing(connection, name)
        accounts.admit(connection, name)
    click.echo(f"{name} may now use every server that the policy allows.")


@account.command()
@click.argument("name")
@config_option
def lock(name: str, config_path: Path | None) -> None:
    """Take away NAME's password and tokens. What the account has stored is kept."""
    with open_database(config_path) as database, database.writing() as connection:
        name = _existing(connection, name)
        accounts.set_login(connection, name, None, None)
        tokens.revoke_all(connection, name)
    click.echo(f"{name} is locked out.")


@account.command("list")
@config_option
def list_accounts(config_path: Path | None) -> None:
    """Show every account."""
    with open_database(config_path) as database, database.reading() as connection:
        found = accounts.every(connection)
    for each in found:
        scope = "personal memory only" if each.personal_only else None
        click.echo("  ".join(filter(None, (each.name, each.email, f"made {local_time(each.created_at)}", scope))))
    if not found:
        click.echo("There are no accounts.")


def _existing(connection: Connection, name: str) -> str:
    if (found := accounts.find(connection, name)) is None:
        raise UserError(f"There is no account {name}. See `codeweir account list`.")
    return found.name


def _read_password() -> str:
    """Gives its hash. It is never an argument, which other users could see."""
    if sys.stdin.isatty():
        text = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        text = sys.stdin.readline().rstrip("\r\n")
    return asyncio.run(accounts.hash_password(text))
