"""`codeweir account`: the accounts that people log in to. None of this turns authentication on."""

import asyncio
import sys
from pathlib import Path

import click
from sqlalchemy import Connection

from codeweir.cli.options import config_option
from codeweir.cli.running import open_database
from codeweir.cli.times import local_time
from hosting.access import accounts, passwords, tokens
from hosting.errors import UserError


@click.group()
def account() -> None:
    """Create accounts and set their passwords."""


@account.command()
@click.argument("name")
@click.option("--email", help="Another name to log in by.")
@config_option
def create(name: str, email: str | None, config_path: Path | None) -> None:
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
    """Change NAME's password."""
    password_hash = _read_password()
    with open_database(config_path) as database, database.writing() as connection:
        name = _existing(connection, name)
        accounts.set_login(connection, name, None, password_hash)
    click.echo(f"Changed. Tokens stay in force until `codeweir token revoke {name}`.")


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
    return asyncio.run(passwords.hash_password(text))
