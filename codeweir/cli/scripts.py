"""`codeweir scripts`: the saved scripts of the operator's folder, and of each account."""

from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from codeweir.cli.common import config_option, open_database
from gateway.config.loading import load_config
from gateway.saved import saved_rows
from gateway.saved.folder import read_folder
from hosting.errors import UserError
from hosting.legible import spelt_out, visible
from hosting.text import first_sentence, one_line
from stubs.checking.saved.reading import SAVED, SavedScript, key_of, read_saved

caller_option = click.option("--caller", metavar="NAME", help="Only the scripts that this account saved.")


class _Entry(NamedTuple):
    caller: str | None
    """None for a script in the operator's folder."""
    script: SavedScript

    @property
    def whose(self) -> str:
        return visible(self.caller) if self.caller else "(folder)"


@click.group()
def scripts() -> None:
    """List, show and remove saved scripts."""


@scripts.command("list")
@caller_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
@config_option
def list_scripts(caller: str | None, as_json: bool, config_path: Path | None) -> None:
    """Show each script, with whose it is."""
    entries = _entries(config_path, caller)
    if as_json:
        fields = ("name", "description", "problem")
        rows = [
            {key: getattr(script, key) for key in fields} | {"function": script.qualified, "caller": owner}
            for owner, script in entries
        ]
        click.echo(msgspec.json.encode(rows))
        return
    for entry in entries:
        script = entry.script
        about = f"cannot be used: {one_line(script.problem, 200)}" if script.problem else None
        about = about or first_sentence(script.description, 80)
        click.echo(f"{click.style(visible(script.name), bold=True)}  {entry.whose}  {visible(about)}")
    if not entries:
        click.echo("No script is saved.")


@scripts.command()
@click.argument("name")
@caller_option
@config_option
def show(name: str, caller: str | None, config_path: Path | None) -> None:
    """Print a script's code."""
    script = _one(_entries(config_path, caller), name).script
    if script.problem and not script.code:
        raise UserError(f"{name} cannot be shown. {script.problem}")
    lines = script.code.replace("\r\n", "\n").removesuffix("\n").split("\n")
    click.echo(spelt_out("\n".join(lines)))


@scripts.command()
@click.argument("name")
@caller_option
@config_option
def remove(name: str, caller: str | None, config_path: Path | None) -> None:
    """Remove a script that an agent saved."""
    owner, script = _one(_entries(config_path, caller), name)
    if owner is None:
        raise UserError(f"{script.name}.ts is in the scripts folder. Delete the file, then run `codeweir reload`.")
    with open_database(config_path) as database, database.writing() as connection:
        saved_rows.remove(connection, owner, script.name)
    click.echo(f"Removed {script.name}, of {visible(owner)}.")


def _entries(config_path: Path | None, caller: str | None) -> list[_Entry]:
    shared = {} if caller else read_folder(load_config(config_path).config.scripts)
    with open_database(config_path) as database, database.reading() as connection:
        rows = saved_rows.load(connection, caller)
    own = (_Entry(row.caller, read_saved(row.name, row.code)) for row in rows)
    return [*(_Entry(None, script) for script in shared.values()), *own]


def _one(entries: list[_Entry], name: str) -> _Entry:
    key = key_of(name.removeprefix(f"{SAVED}.").removesuffix(".ts"))
    found = [entry for entry in entries if key_of(entry.script.name) == key]
    if not found:
        raise UserError(f"There is no saved script {name}. `codeweir scripts list` shows them.")
    if len(found) > 1 and found[0].caller:
        raise UserError(f"Several accounts have one: {', '.join(e.whose for e in found)}. Choose with --caller.")
    return found[0]
