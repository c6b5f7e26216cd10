"""`codeweir database`."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from codeweir.cli.common import config_option, open_database
from codeweir.cli.progress import progress_bars
from gateway.upstreams.credentials.vault import KEY_FILE, KEY_VARIABLE
from hosting.backup import backups, moving
from hosting.errors import UserError
from hosting.paths import data_dir
from hosting.storage.database import Database
from hosting.storage.engines.sqlite import file_of


@click.group()
def database() -> None:
    """Back up, restore and move the database."""


@database.command()
@click.argument("url", required=False)
@config_option
def move(url: str | None, config_path: Path | None) -> None:
    """Copy everything from SQLite to an empty PostgreSQL database, and verify it.

    The default URL is the configuration's `database`. The SQLite file is left as it is.
    """
    with (
        open_database(config_path) as configured,
        closing(Database() if configured.is_postgres else configured) as source,
        closing(Database(url) if url else configured) as target,
        _file_errors(),
    ):
        if not target.is_postgres:
            raise UserError('Name the PostgreSQL database, by "database" in the configuration or by a URL here.')
        if not file_of(source.url).stat().st_size:
            raise UserError(f"There is nothing to move in {source.url.database}. Is CODEWEIR_DATA_DIR right?")
        with progress_bars() as bars:

            def track(rows: moving.Rows, step: str, total: int) -> moving.Rows:
                bar = bars.add_task(step, total=total)
                yield from bars.track(rows, total, task_id=bar)
                bars.remove_task(bar)

            counts = moving.move(source, target, track)
    for name, count in sorted(counts.items()):
        if count:
            click.echo(f"{count:>11,}  {name}")
    click.echo(
        f"Moved {sum(counts.values()):,} rows to the PostgreSQL database {target.url.database}, and verified them."
    )
    click.echo(f"{source.url.database} is unchanged: delete it when you no longer need a way back.")
    if url:
        click.echo('Now set "database" in the configuration to that URL.')
    click.echo(f"Every replica needs the same {KEY_VARIABLE}, or it cannot read the others' stored logins.")
    if key := _key_in_use():
        click.echo(f"Set it to the text in {key}, which encrypted those that were moved.")


@database.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@config_option
def backup(folder: Path, config_path: Path | None) -> None:
    """Write the database and its encryption key to the new FOLDER. Gateways may keep running."""
    key = _key_in_use()
    with open_database(config_path) as opened, _file_errors():
        backups.back_up(opened, key, folder.resolve())
    click.echo(f"Backed up to {folder}{', with the encryption key' if key else ''}. Keep it private.")
    if os.environ.get(KEY_VARIABLE):
        click.echo(f"{KEY_VARIABLE} is not in the backup, and its stored logins need it. Keep a copy of that too.")


@database.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@config_option
def restore(folder: Path, config_path: Path | None) -> None:
    """Bring back the backup in FOLDER. Stop every gateway first.

    On PostgreSQL this needs a new database. A SQLite file that is in the way is set aside.
    """
    with open_database(config_path) as opened, _file_errors():
        kept = backups.restore(opened, data_dir() / KEY_FILE, folder)
    for path in kept:
        click.echo(f"What was there before is kept as {path}")
    click.echo(f"Restored {folder}. Tokens and approvals are as they were then: review both before you start.")
    if os.environ.get(KEY_VARIABLE) and (folder / KEY_FILE).exists():
        click.echo(f"{KEY_VARIABLE} overrides the restored key file, so it must hold the same text.")


def _key_in_use() -> Path | None:
    path = data_dir() / KEY_FILE
    return path if path.exists() and not os.environ.get(KEY_VARIABLE) else None


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot use {error.filename or 'a file'}: {error.strerror}") from error
