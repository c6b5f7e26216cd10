"""`codeweir personal import-...`."""

import os
from pathlib import Path

import click

from codeweir.cli.personal.store import StoreChoice, pass_store
from hosting.caller import Caller
from memory.personal.importers import hermes, honcho
from memory.personal.importers.running import run_import
from memory.personal.importers.sources import ImportSource
from memory.personal.store import PersonalMemory


def _expanded(text: str) -> Path:
    """A shell leaves a quoted `~` alone."""
    return Path(os.path.expanduser(text))


@click.command()
@click.option("--vault", type=_expanded, required=True, metavar="DIR")
@pass_store
def import_obsidian(store: StoreChoice, vault: Path) -> None:
    """Make a candidate of each heading in a vault's notes."""
    from memory.personal.importers.obsidian import read_vault  # YAML is slow to import

    source = read_vault(vault)
    store.answer(lambda personal, caller: _imported(personal, caller, source))


@click.command()
@click.argument("file", type=_expanded)
@click.option("--peer", help="Which peer is you. The default is the --user name, or else `user`.")
@pass_store
def import_honcho_json(store: StoreChoice, file: Path, peer: str | None) -> None:
    """Make candidates of Honcho's messages and conclusions."""
    source = honcho.read_export(file, [peer] if peer else list(dict.fromkeys((store.user or "user", "user"))))
    store.answer(lambda personal, caller: _imported(personal, caller, source))


@click.command()
@click.option("--path", type=_expanded, metavar="PATH", help="Hermes' home, a state.db, or an export in JSON Lines.")
@click.option("--since-last-run", is_flag=True, help="Read only the messages that a database has gained since.")
@pass_store
def import_hermes_sessions(store: StoreChoice, path: Path | None, since_last_run: bool) -> None:
    """Make candidates of what you told Hermes about yourself."""
    place = path or hermes.default_home()

    async def work(personal: PersonalMemory, caller: Caller) -> object:
        last = await personal.read(caller, "read", lambda rows: rows.bookmark(hermes.bookmark_of(place)))
        return await _imported(personal, caller, hermes.read_sessions(place, last if since_last_run else 0))

    store.answer(work)


@click.command()
@click.option("--path", type=_expanded, metavar="PATH", help="Hermes' home, or one memory file.")
@pass_store
def import_hermes_memory(store: StoreChoice, path: Path | None) -> None:
    """Make a candidate of each entry in Hermes' USER.md and MEMORY.md."""
    source = hermes.read_memory(path or hermes.default_home())
    store.answer(lambda personal, caller: _imported(personal, caller, source))


async def _imported(personal: PersonalMemory, caller: Caller, source: ImportSource) -> object:
    from codeweir.cli.progress import progress_bars  # slow, and other `personal` commands do without

    with progress_bars() as bars:
        bar = bars.add_task(f"Importing from {source.type.title()}", total=source.total)
        return await run_import(personal, caller, source, lambda scanned: bars.update(bar, completed=scanned))


IMPORTS = (import_obsidian, import_honcho_json, import_hermes_sessions, import_hermes_memory)
