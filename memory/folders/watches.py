"""The stored list of watched folders."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
from sqlalchemy import Connection, func, select, update

from hosting.storage.database import upsert
from memory.folders.tables import folder_files, folder_watches
from memory.graph.model import json_text, new_id, timestamp
from memory.graph.rows import AnyRow


class Options(msgspec.Struct, frozen=True, kw_only=True):
    recursive: bool = True
    debounce_ms: int = 500
    file_patterns: list[str] = []
    ignore_patterns: list[str] = []
    generate_embeddings: bool | None = None


@dataclass(frozen=True)
class Watch:
    id: str
    folder: Path
    options: Options
    requested: int
    scanned: int
    files_left: int
    problem: str | None
    active: bool
    last_update: str

    @property
    def claim(self) -> str:
        return f"folder:{self.id}"


def request(connection: Connection, folder: Path, options: Options) -> Watch:
    """Makes the folder's one watch, or gives it new options, and asks for a scan."""
    fresh = {"options": json_text(options), "problem": None, "active": True, "files_left": 0}
    statement = (
        upsert(connection, folder_watches)
        .values(id=new_id("watch"), path=str(folder), requested=1, scanned=0, last_update=timestamp(), **fresh)
        .on_conflict_do_update(index_elements=["path"], set_=fresh | {"requested": folder_watches.c.requested + 1})
    )
    return _watch(connection.execute(statement.returning(folder_watches)).one())


def every(connection: Connection) -> list[Watch]:
    return [_watch(row) for row in connection.execute(select(folder_watches).order_by(folder_watches.c.path))]


def take_turn(connection: Connection) -> None:
    """Shuts out every other writer of files until the commit, since two watches may cover one file."""
    connection.execute(select(folder_watches.c.id).order_by(folder_watches.c.id).with_for_update(key_share=True))


def record(connection: Connection, /, watch: Watch, **state: object) -> bool:
    """False if the watch was removed or asked for again since it was read. Else it stays so until the commit."""
    current = (folder_watches.c.id == watch.id, folder_watches.c.requested == watch.requested)
    return bool(connection.execute(update(folder_watches).where(*current).values(state)).rowcount)


def file_counts(connection: Connection, watch: Watch) -> tuple[int, dict[str, int]]:
    """How many files are indexed, and how many were skipped for each reason."""
    statement = select(folder_files.c.skipped, func.count()).where(folder_files.c.watch == watch.id)
    counts = dict(connection.execute(statement.group_by(folder_files.c.skipped)).all())
    return counts.pop(None, 0), counts


def _watch(row: AnyRow) -> Watch:
    id, path, options, *state = row
    return Watch(id, Path(path), msgspec.json.decode(options, type=Options), *state)
