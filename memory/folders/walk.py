"""Lists the files of a watched folder that may be read. Links are never followed."""

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from hosting.paths import configuration_files
from memory.folders import patterns, watches
from memory.folders.patterns import IgnoreRules, globs
from memory.folders.reading import Skipped, read_text
from memory.folders.watches import Watch

MAX_IGNORE_FILE_BYTES = 2**20
JUNCTION_TAG = 0xA0000003

# The ignore files in force in a folder, nearest first, each with the length of its own folder's path.
Chain = tuple[tuple[int, IgnoreRules], ...]
# By path within the watched folder. None stands for a file that is gone, or may not be read.
Files = dict[str, os.stat_result | None]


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
        inherited = _inherited(watch.folder, root)
        waiting = [] if inherited is None else [(str(watch.folder), inherited)]
        while waiting:
            waiting += self._enter(*waiting.pop())

    def files(self, paths: Iterable[str] | None = None) -> Files:
        """All of them, or what has become of those at `paths`."""
        found: Files = {}
        for path in self._paths if paths is None else paths:
            if (chain := self.folders.get(os.path.dirname(path))) is not None and _is_text(path):
                found[_slashed(path[self._start :])] = _regular(path) if self._admits_file(path, chain) else None
        return found

    def is_reshaped_by(self, path: str) -> bool:
        """Whether a change at `path` calls for a new tree."""
        if path in self.folders:
            return True
        folder, name = os.path.split(path)
        return folder in self.folders and (name == ".gitignore" or self._admits_folder(path, self.folders[folder]))

    def _enter(self, folder: str, chain: Chain) -> list[tuple[str, Chain]]:
        try:
            with os.scandir(folder) as listing:
                entries = [(entry.path, entry.is_dir(follow_symlinks=False)) for entry in listing]
        except OSError:
            return []
        chain = self.folders[folder] = _with_rules_of(Path(folder), chain)
        self._paths += sorted(path for path, is_folder in entries if not is_folder)
        return [(path, chain) for path, is_folder in entries if is_folder and self._admits_folder(path, chain)]

    def _admits_folder(self, path: str, chain: Chain) -> bool:
        if not self._watch.options.recursive or patterns.folder_is_barred(os.path.basename(path)):
            return False
        status = _status(path)
        # On Windows a junction looks like a folder, but for its tag.
        if status is None or not stat.S_ISDIR(status.st_mode) or getattr(status, "st_reparse_tag", 0) == JUNCTION_TAG:
            return False
        if any(os.path.samestat(status, own) for own in self._own):
            return False
        return not self._unwanted.verdict(_slashed(path[self._start :]), True) and not _ignored(path, True, chain)

    def _admits_file(self, path: str, chain: Chain) -> bool:
        relative = _slashed(path[self._start :])
        return not (
            patterns.file_is_barred(_slashed(path[self._root_start :]))
            or (self._watch.options.file_patterns and not self._wanted.match_file(relative))
            or path in configuration_files
            or self._unwanted.verdict(relative, False)
            or _ignored(path, False, chain)
        )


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
                rules = IgnoreRules(read_text(folder / name, MAX_IGNORE_FILE_BYTES).split("\n"))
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


def _regular(path: str) -> os.stat_result | None:
    return status if (status := _status(path)) and stat.S_ISREG(status.st_mode) else None


def _is_text(path: str) -> bool:
    """A name that is not valid Unicode can be neither stored nor shown."""
    return path.encode(errors="replace").decode() == path


def _name_start(folder: Path) -> int:
    return len(os.path.join(folder, ""))


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/")
