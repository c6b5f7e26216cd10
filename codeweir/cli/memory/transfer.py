"""`codeweir memory export` and `codeweir memory import`."""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from codeweir.cli.common import config_option
from gateway.config.loading import load_config
from hosting.errors import UserError
from hosting.storage.database import Database
from memory.backend import Backend
from memory.transfer import read_export, write_export


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="-")
@config_option
def export(file: str, config_path: Path | None) -> None:
    """Write the shared memory to FILE as JSON Lines. The default is standard output."""
    with _backend(config_path) as backend, replacing(file) as output:
        counts = write_export(backend.database, backend.record_kinds(), output)
    click.echo(f"Exported {_listed(counts)}.", err=True)


@click.command("import")
@click.argument("file", type=click.File("rb"), default="-")
@config_option
def import_(file: BinaryIO, config_path: Path | None) -> None:
    """Add the records of an export, all or none. The default FILE is standard input."""
    with _backend(config_path) as backend:
        added, present = read_export(backend.database, backend.record_kinds(), file)
    click.echo(f"Imported {_listed(added)}." + (f" {present} were there already." if present else ""))


@contextmanager
def _backend(config_path: Path | None) -> Iterator[Backend]:
    """Its `async with` is skipped, so that it starts no background work."""
    config = load_config(config_path).config
    with closing(Database(config.database)) as database:
        yield Backend(database, config.memory)


@contextmanager
def replacing(file: str) -> Iterator[BinaryIO]:
    """An export that fails leaves an earlier one in place."""
    if file == "-":
        yield sys.stdout.buffer
        return
    target = Path(file)
    try:
        if target.exists() and not target.is_file():  # a pipe or a device
            with target.open("wb") as output:
                yield output
            return
        target = target.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as folder:
            partial = Path(folder, target.name)
            partial.touch(0o600)
            with partial.open("wb") as output:
                yield output
            partial.replace(target)
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}") from error


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}{'s' * (count != 1)}" for kind, count in counts.items() if count) or "nothing"
