"""`codeweir approvals`: where a person decides paused calls."""

from pathlib import Path

import click
import msgspec

from codeweir.cli.common import config_option, local_time, open_database, utc_time
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Pause
from hosting.legible import visible
from hosting.toolset import Json


@click.group()
def approvals() -> None:
    """Approve or deny the calls that paused runs wait for."""


@approvals.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
@config_option
def list_waiting(as_json: bool, config_path: Path | None) -> None:
    """Show what is waiting, with exact arguments."""
    with open_database(config_path) as database, database.reading() as connection:
        waiting = stored_pauses.waiting(connection)
    if as_json:
        click.echo(msgspec.json.encode([_as_json(pause) for pause in waiting]))
        return
    for pause in waiting:
        click.echo(f"{click.style(pause.id, bold=True)}  {visible(pause.caller)}  {local_time(pause.created_at)}")
        for call in pause.calls:
            click.echo(f"  {call}")
    if not waiting:
        click.echo("Nothing is waiting.")


@approvals.command()
@click.argument("pause_id", metavar="ID")
@config_option
def approve(pause_id: str, config_path: Path | None) -> None:
    """Allow every call that the paused run waits for."""
    _decide(pause_id, config_path, approve=True)


@approvals.command()
@click.argument("pause_id", metavar="ID")
@config_option
def deny(pause_id: str, config_path: Path | None) -> None:
    """Refuse them. Each throws in the script."""
    _decide(pause_id, config_path, approve=False)


def _decide(pause_id: str, config_path: Path | None, *, approve: bool) -> None:
    with open_database(config_path) as database, database.writing() as connection:
        stored_pauses.decide(connection, pause_id, approve=approve, by="command line")
    click.echo(f"{'Approved' if approve else 'Denied'} {pause_id}. The agent can now resume it.")


def _as_json(pause: Pause) -> Json:
    return {
        "id": pause.id,
        "run_id": pause.run_id,
        "caller": pause.caller,
        "created_at": utc_time(pause.created_at),
        "expires_at": utc_time(pause.expires_at),
        "calls": [
            {"function": call.function, "arguments": msgspec.Raw(call.arguments)}
            | ({"about": call.about} if call.about else {})
            for call in pause.calls
        ],
    }
