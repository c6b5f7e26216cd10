"""Which folders may be indexed. There are none until the operator names one."""

import os
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection, delete, select

from hosting.paths import cache_dir, config_dir, data_dir
from hosting.storage.database import upsert
from memory.folders.patterns import folder_is_barred
from memory.folders.tables import folder_roots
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
