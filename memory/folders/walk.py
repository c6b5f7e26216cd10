"""Lists the files of a watched folder that may be read, and says why the others are not. Links are never followed."""

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from hosting.paths import configuration_files
from memory.folders import patterns, watches
from memory.folders.patterns import IgnoreRules
from memory.folders.reading import Skipped, read_text
from memory.folders.watches import Watch
from memory.globs import globs

MAX_IGNORE_FILE_BYTES = 2**20
JUNCTION_TAG = 0xA0000003

# The ignore files in force in a folder, nearest first, each with the length of its own folder's path.
Chain = tuple[tuple[int, IgnoreRules], ...]
# By path within the watched folder. A text says why a file or a folder is left out, and None that it is gone.
Files = dict[str, os.stat_result | str | None]


class FolderTree:
    """The folders of a watch as they are at one moment."""

    def __init__(self, watch: Watch, root: Path) -> None:
        self._watch = watch
        self._start, self._root_start = _name_start(watch.folder), _name_start(root)
        self._wanted = globs(watch.options.file_patterns)
        self._unwanted = IgnoreRules(watch.options.ignore_patterns)
        self._own = watches.own_folders()
        self._paths: list[str] = []
        self.folders: dict[str, Chain] = {}
        self._mount_points = {str(watch.folder): _identity(str(watch.folder))}
        inherited = _inherited(watch.folder, root)
        waiting = [] if inherited is None else [(str(watch.folder), inherited)]
        while waiting:
            waiting += self._enter(*waiting.pop())

    def files(self, paths: Iterable[str] | None = None) -> Files:
        """All of them, or what has become of those at `paths`."""
        found: Files = {}
        for path in self._paths if paths is None else paths:
            if (chain := self.folders.get(os.path.dirname(path))) is not None:
                found[_legible(_slashed(path[self._start :]))] = self._examine(path, chain)
        return found

    def is_reshaped_by(self, path: str) -> bool:
        """Whether a change at `path` calls for a new tree."""
        if path in self.folders:
            return True
        folder, name = os.path.split(path)
        return folder in self.folders and (name == ".gitignore" or self._admits_folder(path, self.folders[folder]))

    def was_mounted_on(self) -> bool:
        """Whether the folder, or an empty one in it, is now another. No change is reported when a disk is mounted."""
        return any(_identity(path) != identity for path, identity in self._mount_points.items())

    def _enter(self, folder: str, chain: Chain) -> list[tuple[str, Chain]]:
        try:
            with os.scandir(folder) as listing:
                entries = [(entry.path, entry.is_dir(follow_symlinks=False)) for entry in listing]
        except OSError:
            self._paths.append(folder)
            return []
        if not entries:
            self._mount_points[folder] = _identity(folder)
        chain = self.folders[folder] = _with_rules_of(Path(folder), chain)
        entered = {path for path, is_folder in entries if is_folder and self._admits_folder(path, chain)}
        self._paths += sorted(path for path, _ in entries if path not in entered)
        return [(path, chain) for path in sorted(entered)]

    def _admits_folder(self, path: str, chain: Chain) -> bool:
        status = _status(path)
        return status is not None and _is_folder(status) and not self._why_not_entered(path, status, chain)

    def _examine(self, path: str, chain: Chain) -> os.stat_result | str | None:
        if (status := _status(path)) is None:
            return None
        if _is_folder(status):
            return self._why_not_entered(path, status, chain) or "unreadable"
        if not stat.S_ISREG(status.st_mode):
            return "link or special file"
        if path in configuration_files:
            return "Codeweir's own"
        if self._watch.options.file_patterns and not self._wanted.match_file(_slashed(path[self._start :])):
            return "outside file_patterns"
        if _legible(path) != path:
            return "with a name that is not text"
        return (
            patterns.why_barred(_slashed(path[self._root_start :])) or self._why_ignored(path, False, chain) or status
        )

    def _why_not_entered(self, path: str, status: os.stat_result, chain: Chain) -> str | None:
        if patterns.folder_is_barred(os.path.basename(path)):
            return "always-ignored folder"
        if not self._watch.options.recursive:
            return "folder, as recursive is off"
        if any(os.path.samestat(status, own) for own in self._own):
            return "Codeweir's own"
        return self._why_ignored(path, True, chain)

    def _why_ignored(self, path: str, is_folder: bool, chain: Chain) -> str | None:
        if self._unwanted.verdict(_slashed(path[self._start :]), is_folder):
            return "in ignore_patterns"
        return "ignored by git" if _ignored(path, is_folder, chain) else None


def _inherited(folder: Path, root: Path) -> Chain | None:
    """The rules from above `folder`, up to its repository or its root. None if they ignore it below the root."""
    line = (folder, *folder.parents)
    top = next((above for above in line if os.path.lexists(above / ".git")), root)
    chain: Chain = ()
    for above, below in zip(reversed(line[1:]), reversed(line[:-1]), strict=True):
        if above.is_relative_to(top) or above.is_relative_to(root):
            chain = _with_rules_of(above, chain)
            if _ignored(str(below), True, chain):
                if above.is_relative_to(root):
                    return None
                chain = ()  # the operator chose a folder that its repository ignores
    return chain


def _with_rules_of(folder: Path, chain: Chain) -> Chain:
    for name in (".git/info/exclude", ".gitignore"):
        if os.path.isfile(folder / name):
            with contextlib.suppress(Skipped):
                rules = IgnoreRules(read_text(folder / name, MAX_IGNORE_FILE_BYTES, errors="replace").split("\n"))
                chain = ((_name_start(folder), rules), *chain)
    return chain


def _ignored(path: str, is_folder: bool, chain: Chain) -> bool:
    for start, rules in chain:
        if (verdict := rules.verdict(_slashed(path[start:]), is_folder)) is not None:
            return verdict
    return False


def _status(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _identity(path: str) -> tuple[int, int] | None:
    return (status.st_dev, status.st_ino) if (status := _status(path)) else None


def _is_folder(status: os.stat_result) -> bool:
    """On Windows a junction looks like a folder, but for its tag."""
    return stat.S_ISDIR(status.st_mode) and getattr(status, "st_reparse_tag", 0) != JUNCTION_TAG


def _legible(path: str) -> str:
    """A name that is not valid Unicode can be neither stored nor shown as it is."""
    return path.encode(errors="backslashreplace").decode()


def _name_start(folder: Path) -> int:
    return len(os.path.join(folder, ""))


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")
