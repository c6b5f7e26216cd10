"""`codeweir memory export` and `import` for JSON Lines, and `codeweir memory rdf export` and `import`."""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import click
from rich.console import Console
from rich.progress import Progress

from codeweir.cli.common import config_option, open_database
from gateway import run_records
from gateway.config.loading import load_config
from hosting.errors import UserError
from hosting.storage.database import Database
from memory.backend import Backend
from memory.rdf import files
from memory.rdf.messages import DEFAULT_ID
from memory.transfer import read_import, write_export

EXTENSIONS = {".ttl": "turtle", ".nt": "ntriples", ".jsonld": "jsonld", ".json": "jsonld"}

graph_option = click.option("--graph", "graph_id", metavar="ID", default=DEFAULT_ID, show_default=True)
format_option = click.option(
    "--format",
    "format_name",
    type=click.Choice(list(files.FORMATS), case_sensitive=False),
    help="By default, what FILE's extension says; Turtle for a standard stream.",
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="-")
@config_option
def export(file: str, config_path: Path | None) -> None:
    """Write the shared memory to FILE as JSON Lines. The default is standard output."""
    with _backend(config_path) as backend, _replacing(file) as output:
        counts = write_export(backend.database, backend.record_kinds(), output)
    click.echo(f"Exported {_listed(counts)}.", err=True)


@click.command("import")
@click.argument("file", type=click.File("rb"), default="-")
@config_option
def import_(file: BinaryIO, config_path: Path | None) -> None:
    """Add an export, or the official MCP memory server's memory.jsonl: all or nothing.

    The default FILE is standard input.
    """
    with _backend(config_path) as backend:
        added, present = read_import(backend.database, backend.search, backend.record_kinds(), file)
    click.echo(f"Imported {_listed(added)}." + (f" {present} were there already." if present else ""))


@click.group()
def rdf() -> None:
    """Import and export RDF graphs as Turtle, N-Triples or JSON-LD."""


@rdf.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@graph_option
@format_option
@click.option("--base", metavar="IRI", help="What relative IRIs are resolved against. By default, the file's own.")
@config_option
def import_rdf(file: str, graph_id: str, format_name: str | None, base: str | None, config_path: Path | None) -> None:
    """Add the triples of FILE to a graph, all or none. A new graph is created. FILE can be - for standard input."""
    format_name = format_name or _format_of(file)
    with _database_and_bars(config_path) as (database, bars), click.open_file(file, "rb") as opened:
        source = cast(BinaryIO, opened)
        if Path(file).is_file():
            source = bars.wrap_file(source, Path(file).stat().st_size, description="Reading")
        try:
            done = files.import_file(
                database, source, format_name, graph_id, base or Path(file).resolve().as_uri(), _bar(bars, "Storing")
            )
        except UserError as error:
            raise UserError(f"Nothing was imported from {file}. {error}") from None
    notes = [f"Imported {done.added} triple{'s' * (done.added != 1)} into {graph_id}."]
    if done.read > done.added:
        notes.append(f"{done.read - done.added} were there already.")
    if done.had_named_graphs:
        notes.append("The file's named graphs were merged.")
    click.echo(" ".join(notes))


@rdf.command("export")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), default="-")
@graph_option
@format_option
@config_option
def export_rdf(file: str, graph_id: str, format_name: str | None, config_path: Path | None) -> None:
    """Write a graph to FILE. The default is standard output."""
    format_name = format_name or _format_of(file)
    with _replacing(file) as output, _database_and_bars(config_path, quiet=output.isatty()) as (database, bars):
        count = files.export_file(database, output, format_name, graph_id, _bar(bars, "Writing"))
    click.echo(f"Exported {count} triple{'s' * (count != 1)} from {graph_id}.", err=True)


@contextmanager
def _backend(config_path: Path | None) -> Iterator[Backend]:
    """Its `async with` is skipped, so that it starts no background work."""
    config = load_config(config_path).config
    with closing(Database(config.database)) as database:
        yield Backend(database, config.memory, run_records)


@contextmanager
def _replacing(file: str) -> Iterator[BinaryIO]:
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


def _format_of(file: str) -> str:
    if name := "turtle" if file == "-" else EXTENSIONS.get(Path(file).suffix.lower()):
        return name
    raise UserError(f"{file} does not end in {', '.join(EXTENSIONS)}. Say what it is with --format.")


@contextmanager
def _database_and_bars(config_path: Path | None, *, quiet: bool = False) -> Iterator[tuple[Database, Progress]]:
    console = Console(stderr=True)
    bars = Progress(console=console, transient=True, redirect_stdout=False, disable=quiet or not console.is_terminal)
    with open_database(config_path) as database, bars:
        yield database, bars


def _bar(bars: Progress, description: str) -> files.Progress:
    bar = bars.add_task(description, visible=False)
    return lambda done, total: bars.update(bar, completed=done, total=total, visible=True)
