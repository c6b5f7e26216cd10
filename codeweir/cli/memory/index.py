"""`codeweir memory index`."""

from pathlib import Path

import click

from codeweir.cli.common import config_option
from codeweir.cli.memory.serve import open_backend
from codeweir.cli.progress import follow_embedding, progress_bars
from gateway.config.loading import LoadedConfig, load_config
from hosting.errors import UserError
from hosting.serving.loop import run
from memory.folders import watches
from memory.folders.patterns import expanded
from memory.graph.nodes import SPACE


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--include", metavar="GLOB", multiple=True, help="Index only the files that match. Can be repeated.")
@click.option("--ignore", metavar="GLOB", multiple=True, help="Leave out what matches. Can be repeated.")
@click.option("--no-embeddings", is_flag=True, help="Find its files by keyword alone, which indexes far sooner.")
@click.option("--remove", is_flag=True, help="Withdraw the folder instead, and drop its files from the index.")
@config_option
def index(
    folder: str,
    include: tuple[str, ...],
    ignore: tuple[str, ...],
    no_embeddings: bool,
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
    run(_withdraw(loaded, path) if remove else _index(loaded, path, options))


async def _index(loaded: LoadedConfig, folder: Path, options: watches.Options) -> None:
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
        click.echo(f"{folder}: {_files(done['files_indexed'])}. {done['message']}")
        if loaded.config.memory.folders.generate_embeddings and options.generate_embeddings is not False:
            await follow_embedding(backend.search, SPACE)


async def _withdraw(loaded: LoadedConfig, folder: Path) -> None:
    async with open_backend(loaded) as (backend, _):
        was_allowed = await backend.database.write(watches.disallow, folder)
        watched = await backend.database.read(watches.every)
        inside = [watch.folder for watch in watched if watch.folder.is_relative_to(folder)]
        if not was_allowed and not inside:
            raise UserError(f"{folder} is neither watched nor allowed by `codeweir memory index`.")
        removed = sum([(await backend.folders.remove(str(path)))["files_removed"] for path in inside])
        click.echo(f"{folder}: {_files(removed)} dropped from the index.")
        if root := await backend.database.read(backend.folders.root_of, folder):
            click.echo(f"Scripts may still index it, since {root} is allowed.")


def _files(count: int) -> str:
    return f"{count} file{'' if count == 1 else 's'}"
