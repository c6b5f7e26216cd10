"""`codeweir memory index`."""

from collections import Counter
from pathlib import Path

import click

from codeweir.cli.common import config_option
from codeweir.cli.memory.serve import open_backend
from codeweir.cli.progress import follow_embedding, progress_bars
from gateway.config.loading import LoadedConfig, load_config
from hosting.errors import UserError
from hosting.legible import visible
from hosting.serving.loop import run
from memory.folders import watches
from memory.folders.service import describe_skipped
from memory.globs import expanded
from memory.graph.nodes import SPACE


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--include", metavar="GLOB", multiple=True, help="Index only the files that match. Can be repeated.")
@click.option("--ignore", metavar="GLOB", multiple=True, help="Leave out what matches. Can be repeated.")
@click.option("--no-embeddings", is_flag=True, help="Find its files by keyword alone, which indexes far sooner.")
@click.option("--skipped", is_flag=True, help="Also list what was left out, and why.")
@click.option("--remove", is_flag=True, help="Withdraw the folder instead, and drop its files from the index.")
@config_option
def index(
    folder: str,
    include: tuple[str, ...],
    ignore: tuple[str, ...],
    no_embeddings: bool,
    skipped: bool,
    remove: bool,
    config_path: Path | None,
) -> None:
    """Allow scripts to index DIR and the folders in it, and index it now.

    A running gateway or memory server then keeps the index up to date. Without options, a folder that is
    already watched keeps those that it has.
    """
    loaded, path = load_config(config_path), watches.resolved(folder)
    options = watches.Options(
        file_patterns=expanded(include, "--include"),
        ignore_patterns=expanded(ignore, "--ignore"),
        generate_embeddings=False if no_embeddings else None,
    )
    run(_withdraw(loaded, path) if remove else _index(loaded, path, options, list_skipped=skipped))


async def _index(loaded: LoadedConfig, folder: Path, options: watches.Options, *, list_skipped: bool) -> None:
    async with open_backend(loaded) as (backend, _):
        await backend.database.write(watches.allow, folder)
        if options == watches.Options():
            earlier = await backend.database.read(watches.every)
            options = next((watch.options for watch in earlier if watch.folder == folder), options)
        backend.watch_folders()
        with progress_bars() as bars:
            bar = bars.add_task("Reading files", total=None)
            done = await backend.folders.index(
                str(folder),
                options,
                wait=True,
                progress=lambda read, left: bars.update(bar, completed=read, total=read + left),
            )
        count = _files(done["files_indexed"])
        if backend.search.embeddings_enabled and options.embedding(backend.settings.folders) != "none":
            if done["files_indexed"]:
                click.echo(f"Read {count}. Embedding them, which a server resumes if you stop it.", err=True)
            await follow_embedding(backend.search, SPACE)
        click.echo(f"{folder}: {count}. Indexed. A running gateway or memory server follows changes.")
        watched = (await backend.folders.listing(name_skipped=True))["watches"]
        left_out = [entry for watch in watched if watch["folder"] == str(folder) for entry in watch["skipped"]]
        if left_out:
            counts = describe_skipped(Counter(entry["reason"] for entry in left_out))
            click.echo(counts if list_skipped else f"{counts} --skipped names them.")
        for entry in left_out if list_skipped else ():
            click.echo(f"{visible(entry['path'])}\t{entry['reason']}")


async def _withdraw(loaded: LoadedConfig, folder: Path) -> None:
    async with open_backend(loaded) as (backend, _):
        was_allowed = await backend.database.write(watches.disallow, folder)
        watched = await backend.database.read(watches.every)
        inside = [watch.folder for watch in watched if watch.folder.is_relative_to(folder)]
        if not was_allowed and not inside:
            raise UserError(f"{folder} is neither watched nor allowed by `codeweir memory index`.")
        removals = [await backend.folders.remove(str(path)) for path in inside]
        click.echo(f"{folder}: {_files(sum(done['files_removed'] for done in removals))} dropped from the index.")
        if kept := sum(done["nodes_kept"] for done in removals):
            click.echo(f"The edges and properties that were added to {_files(kept)} are kept, without the text.")
        if root := await backend.database.read(backend.folders.root_of, folder):
            click.echo(f"Scripts may still index it, since {root} is allowed.")


def _files(count: int) -> str:
    return f"{count} file{'' if count == 1 else 's'}"
