"""`codeweir approvals`: where a person decides paused calls."""

import textwrap
from pathlib import Path

import click
import msgspec

from codeweir.cli.common import config_option, local_time, open_database, utc_time
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision, Pause
from gateway.pauses.layout import Room
from gateway.pauses.wording import ON_A_TERMINAL, WHOLE, calls_in_words
from hosting.legible import visible
from hosting.toolset import Json


@click.group()
def approvals() -> None:
    """Approve or deny the calls that paused runs wait for."""


@approvals.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
@config_option
def list_waiting(as_json: bool, config_path: Path | None) -> None:
    """Show what is waiting. Long arguments are folded, except in JSON."""
    with open_database(config_path) as database, database.reading() as connection:
        waiting = stored_pauses.waiting(connection)
    if as_json:
        click.echo(msgspec.json.encode([_as_json(pause) for pause in waiting]))
        return
    for pause in waiting:
        _print(pause, ON_A_TERMINAL)
    click.echo(
        "\nDecide with `codeweir approvals approve ID [--only N]... [--rest]`, or `deny ID`."
        if waiting
        else "Nothing is waiting."
    )


@approvals.command()
@click.argument("pause_id", metavar="ID")
@config_option
def show(pause_id: str, config_path: Path | None) -> None:
    """Show the calls of one paused run, with nothing folded."""
    with open_database(config_path) as database, database.reading() as connection:
        pause = stored_pauses.find(connection, pause_id)
    if pause is None or pause.is_spent:
        raise stored_pauses.no_such_pause(pause_id)
    _print(pause, WHOLE)
    if pause.verdicts:
        click.echo(pause.outcome_in_words)


@approvals.command()
@click.argument("pause_id", metavar="ID")
@click.option(
    "--only",
    type=click.IntRange(1),
    multiple=True,
    metavar="N",
    help="Approve the Nth waiting call, and deny those not named. May be repeated.",
)
@click.option("--rest", is_flag=True, help="Also approve this run's later calls to the same functions.")
@config_option
def approve(pause_id: str, only: tuple[int, ...], rest: bool, config_path: Path | None) -> None:
    """Allow the calls that the paused run waits for."""
    _decide(pause_id, config_path, Decision(approve=True, only=only, rest=rest))


@approvals.command()
@click.argument("pause_id", metavar="ID")
@config_option
def deny(pause_id: str, config_path: Path | None) -> None:
    """Refuse them. Each throws in the script."""
    _decide(pause_id, config_path, Decision(approve=False))


def _decide(pause_id: str, config_path: Path | None, decision: Decision) -> None:
    with open_database(config_path) as database, database.writing() as connection:
        pause = stored_pauses.decide(connection, pause_id, decision, by="command line")
    click.echo(f"{pause.outcome_in_words} The agent can now resume it.")


def _print(pause: Pause, room: Room) -> None:
    click.echo(f"{click.style(pause.id, bold=True)}  {visible(pause.asker)}  {local_time(pause.created_at)}")
    click.echo(textwrap.indent(calls_in_words(pause, room), "  "))


def _as_json(pause: Pause) -> Json:
    return {
        "id": pause.id,
        "run_id": pause.run_id,
        "caller": pause.caller,
        "agent": pause.agent,
        "created_at": utc_time(pause.created_at),
        "expires_at": utc_time(pause.expires_at),
        "calls": [
            {"function": call.function, "arguments": msgspec.Raw(call.arguments)}
            | ({"about": call.about} if call.about else {})
            for call in pause.calls
        ],
    }
