"""`codeweir audit`."""

from pathlib import Path

import click
import msgspec

from codeweir.cli.common import config_option, local_time, open_database, utc_time
from gateway.audit import store
from gateway.audit.records import CallRecord, RunRecord
from hosting.errors import UserError
from hosting.legible import spelt_out, visible
from hosting.text import cut
from hosting.toolset import Json

CALLS_IN_A_LIST = 10


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--caller", help="Only this caller's runs.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="How many of the latest runs.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array, with scripts and logs.")
@config_option
def audit(run_id: str | None, caller: str | None, limit: int, as_json: bool, config_path: Path | None) -> None:
    """Show the latest runs and their calls, oldest first, or all that is kept of one RUN."""
    with open_database(config_path) as database, database.reading() as connection:
        if run_id is None:
            runs = store.recent_runs(connection, limit=limit, caller=caller)[::-1]
        elif run := store.find_run(connection, run_id):
            runs = [run]
        else:
            raise UserError(f"The audit has no run {run_id}.")
        records = [(run, store.calls_of(connection, run.id)) for run in runs]
    if as_json:
        click.echo(msgspec.json.encode([_dated(run) | {"calls": [*map(_dated, calls)]} for run, calls in records]))
        return
    for run, calls in records:
        _print(run, calls, whole=run_id is not None)
    if not records:
        click.echo("No runs are recorded.")


def _print(run: RunRecord, calls: list[CallRecord], *, whole: bool) -> None:
    heading = f"{local_time(run.started_at)}  {run.id}  {visible(run.caller)}  {run.standing}  {run.duration_ms:.0f} ms"
    click.secho(heading, bold=True)
    if run.outcome == "cut_off" and not whole:
        click.echo(f"  {run.error}")
    shown = calls if whole else calls[:CALLS_IN_A_LIST]
    for call in shown:
        arguments = call.arguments if whole else cut(call.arguments, 69)
        decided = f"  decided by {call.decided_by}" if call.decided_by else ""
        click.echo(visible(f"  {call.outcome:8}{call.duration_ms:6.0f} ms  {call.function}({arguments}){decided}"))
    if len(calls) > len(shown):
        click.echo(f"  and {len(calls) - len(shown)} more: codeweir audit {run.id}")
    for title, text in (("Script", run.script), ("Logs", run.logs), ("Notes", run.notes), ("Error", run.error)):
        if whole and text:
            click.echo("\n  ".join([f"{title}:", *spelt_out(text).expandtabs().splitlines()]))


def _dated(record: RunRecord | CallRecord) -> Json:
    timing = {"started_at": utc_time(record.started_at), "duration_ms": round(record.duration_ms, 2)}
    return msgspec.structs.asdict(record) | timing
