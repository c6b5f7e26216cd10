"""The files of one SQLite database."""

import contextlib
import os
from pathlib import Path

from hosting.errors import DatabaseFaulty

RESERVE_BYTES = 4 * 2**20
# A database smaller than this has nothing worth deleting.
RESERVE_FROM_BYTES = 2**20


class Files:
    """Notices when they are no longer the ones that were opened, and keeps a reserve of room beside them.

    SQLite itself would go on writing to a deleted file, and it needs room even to delete rows.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._opened: dict[str, os.stat_result] = {}
        self.reserve = Path(f"{path.resolve()}.reserve")
        self._reserve_tried = False

    def remember(self) -> None:
        real = self.path.resolve()  # SQLite keeps its log beside the target of a link
        with contextlib.suppress(FileNotFoundError):
            self._opened = self._opened or {name: os.stat(name) for name in (str(self.path), f"{real}-wal")}

    def forget(self) -> None:
        """The log is deleted when the last connection closes."""
        self._opened = {}

    def require_in_place(self) -> int:
        """Gives their size in bytes."""
        with contextlib.suppress(OSError):
            pairs = [(os.stat(name), opened) for name, opened in self._opened.items()]
            if all(os.path.samestat(*pair) for pair in pairs):
                return sum(now.st_size for now, _ in pairs)
        raise DatabaseFaulty(
            "The database's files were deleted, moved or replaced while Codeweir was running, so nothing can be "
            "read or saved. Put them back, or restart Codeweir.",
            f"({self.path})",
        )

    def prepare_commit(self) -> None:
        if self.require_in_place() > RESERVE_FROM_BYTES and not self._reserve_tried:
            self.fill_the_reserve()

    def fill_the_reserve(self) -> None:
        """As far as there is room. The bytes are random, since a file system may compress zeros away."""
        self._reserve_tried = True
        with contextlib.suppress(OSError):
            self.reserve.touch(0o600)
            with self.reserve.open("ab", buffering=0) as file:
                file.write(os.urandom(max(RESERVE_BYTES - file.tell(), 0)))

    def release_the_reserve(self) -> None:
        self._reserve_tried = True
        self.reserve.unlink(missing_ok=True)
