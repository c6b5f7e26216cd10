"""The stored lists of folders: those that may be indexed, which only the operator names, and those watched."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from sqlalchemy import Connection, delete, func, select, update

from hosting.paths import cache_dir, config_dir, data_dir
from hosting.storage.database import upsert
from memory.folders.patterns import folder_is_barred
from memory.folders.tables import folder_files, folder_roots, folder_watches
from memory.graph.documents import Embedding
from memory.graph.model import json_text, new_id, timestamp
from memory.graph.rows import AnyRow
from memory.settings import FolderSettings
from memory.tools import ToolError

ALLOW_COMMAND = "codeweir memory index DIR"


def resolved(path: str) -> Path:
    if not path.strip() or "\0" in path:
        raise ToolError("invalid_path: the path is empty, or holds NUL.")
    return Path(os.path.realpath(os.path.expanduser(path)))


def allow(connection: Connection, folder: Path) -> None:
    check_indexable(folder, [folder])
    connection.execute(upsert(connection, folder_roots).values(path=str(folder)).on_conflict_do_nothing())


def disallow(connection: Connection, folder: Path) -> bool:
    return bool(connection.execute(delete(folder_roots).where(folder_roots.c.path == str(folder))).rowcount)


def stored(connection: Connection) -> list[Path]:
    return [Path(path) for path in connection.scalars(select(folder_roots.c.path))]


def own_folders() -> list[os.stat_result]:
    """Codeweir's tokens and configuration. Known by identity, since a folder can have many spellings."""
    return [folder.stat() for folder in (data_dir(), cache_dir(), config_dir()) if folder.exists()]


def check_indexable(folder: Path, roots: Sequence[Path]) -> Path:
    """Gives the nearest root that holds `folder`."""
    root = max((root for root in roots if folder.is_relative_to(root)), key=lambda root: len(root.parts), default=None)
    if root is None:
        # The same answer whether or not it exists, so that a script learns nothing about the rest of the host.
        raise ToolError(f"path_not_found: no allowed folder holds that path. To allow it, run `{ALLOW_COMMAND}`.")
    if not os.path.lexists(folder):
        raise ToolError(f"path_not_found: {folder} does not exist.")
    if not os.path.isdir(folder) or resolved(str(folder)) != folder:
        raise ToolError(f"invalid_path: {folder} is not a folder.")
    if any(os.path.samestat(above.stat(), own) for own in own_folders() for above in (folder, *folder.parents)):
        raise ToolError(f"invalid_path: {folder} holds Codeweir's own data, which is never indexed.")
    # Where letter case is ignored, `PRIVATE` would reach a folder that a rule keeps out as `private`.
    steps = (folder, *folder.parents)[: len(folder.parts) - len(root.parts)]
    if any(step.name not in os.listdir(step.parent) for step in steps):
        raise ToolError(f"invalid_path: {folder} must be spelled as it is on disk.")
    if any(map(folder_is_barred, folder.relative_to(root).parts)):
        raise ToolError(
            f"invalid_path: {folder} is in a folder that is always ignored. To allow it, run `{ALLOW_COMMAND}`."
        )
    return root


def root_if_indexable(folder: Path, roots: Sequence[Path]) -> Path | None:
    try:
        return check_indexable(folder, roots)
    except (ToolError, OSError):
        return None


class Options(msgspec.Struct, frozen=True, kw_only=True):
    recursive: bool = True
    debounce_ms: int = 500
    file_patterns: list[str] = []
    ignore_patterns: list[str] = []
    generate_embeddings: bool | None = None

    def embedding(self, settings: FolderSettings) -> Embedding:
        wanted = settings.generate_embeddings if self.generate_embeddings is None else self.generate_embeddings
        return "background" if wanted else "none"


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
    return counts.pop(None, 0), dict(sorted(counts.items()))


def skipped_paths(connection: Connection, watch: Watch) -> dict[str, str]:
    """Why each file or folder was left out, by its path within the watch."""
    statement = select(folder_files.c.file, folder_files.c.skipped).where(folder_files.c.watch == watch.id)
    return dict(sorted(map(tuple, connection.execute(statement.where(folder_files.c.skipped.is_not(None))))))


def _watch(row: AnyRow) -> Watch:
    id, path, options, *state = row
    return Watch(id, Path(path), msgspec.json.decode(options, type=Options), *state)
