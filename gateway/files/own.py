"""The gateway's own files, and whether a path reaches one of them."""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from gateway.config.loading import FILE_NAMES, LoadedConfig
from gateway.files.locating import Locator, Reading, folded
from hosting.paths import cache_dir, config_dir, data_dir

DATA = "data folder"
CONFIGURATION = "configuration"
SCRIPTS = "scripts folder"
_CONFIGURATION_FOLDER = "configuration folder"
_SQLITE_ENDINGS = ("", "-wal", "-shm", "-journal")


class Place(NamedTuple):
    what: str
    path: str
    is_folder: bool
    folded: str


class OwnFiles:
    """Where they are at one moment. Looks at the disk, so it belongs on a thread."""

    def __init__(self, loaded: LoadedConfig, running_database: str | None) -> None:
        data = data_dir()
        folders = [(DATA, data), ("cache folder", cache_dir()), (_CONFIGURATION_FOLDER, config_dir().absolute())]
        # What the data folder holds is listed too, for a server whose working folder it is, as is usual on macOS.
        folders += [(DATA, data / name) for name in ("running", "trust")]
        files = [(CONFIGURATION, file) for file in loaded.sources] + [("key", data / "encryption.key")]
        for database in (
            str(data / "codeweir.db"),
            *_sqlite_file(loaded.config.database),
            *_sqlite_file(running_database),
        ):
            files += [("database", Path(database + ending)) for ending in _SQLITE_ENDINGS]
        # Among the files, since no server may call a part of it its own, and a search need not leave it out.
        files += [(SCRIPTS, Path(loaded.config.scripts))] if loaded.config.scripts else []
        self._places = [
            Place(what, spelling, is_folder, folded(spelling))
            for group, is_folder in ((folders, True), (files, False))
            for what, path in group
            for spelling in dict.fromkeys(_spellings(path))
        ]

    def at(self, reading: Reading, locator: Locator, *, writing: bool) -> str | None:
        """What of ours the path is, or lies within."""
        path = folded(reading.path)
        for place in self._places:
            if place.what == SCRIPTS and not writing:
                continue
            if _is_within(path, place.folded):
                if not (_differs_in_case(reading.path, place) or _belongs_to_server(place, reading, locator)):
                    return place.what
            elif place.is_folder and _may_expand_into(path, place) and not _belongs_to_server(place, reading, locator):
                return place.what
        if writing and os.path.basename(path) in FILE_NAMES:  # a start in that folder would read it
            return CONFIGURATION
        return self._by_hard_link(reading.path)

    def below(self, folder: str) -> list[Place]:
        above = folded(folder)
        return [place for place in self._places if place.folded != above and _is_within(place.folded, above)]

    def _by_hard_link(self, path: str) -> str | None:
        if not os.path.isfile(path) or os.stat(path).st_nlink == 1:
            return None
        files = (place for place in self._places if os.path.isfile(place.path))
        return next((place.what for place in files if os.path.samefile(path, place.path)), None)


def _spellings(path: Path) -> Iterator[str]:
    """Also with each of the links on the way followed, since moving any of them changes what the path means."""
    yield os.path.normpath(path)
    for step in (*reversed(path.parents), path):
        if step.is_symlink():
            yield os.path.normpath(os.path.join(os.path.realpath(step), path.relative_to(step)))
            yield os.path.normpath(os.path.join(os.path.realpath(step.parent), step.readlink(), path.relative_to(step)))


def _sqlite_file(url: str | None) -> Iterable[str]:
    if not url or not url.startswith("sqlite"):
        return ()
    from sqlalchemy import make_url

    return [os.path.abspath(name)] if (name := make_url(url).database) else ()


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _differs_in_case(path: str, place: Place) -> bool:
    """Where letter case counts, `Data` can be another folder than `data`."""
    twin = Path(*Path(path).parts[: len(Path(place.path).parts)])
    return str(twin) != place.path and twin.exists() and os.path.exists(place.path) and not twin.samefile(place.path)


def _belongs_to_server(place: Place, reading: Reading, locator: Locator) -> bool:
    """A server's working folder, or one that it is given, may lie in one of ours. What it keeps there is its own."""
    if not place.is_folder:
        return False
    if reading.start == locator.cwd and locator.cwd not in locator.roots and _is_within(locator.cwd, place.path):
        return True
    return any(
        _is_within(reading.path, root) and _is_within(root, place.path)
        for root in locator.roots
        if root != place.path or place.what == _CONFIGURATION_FOLDER
    )


def _may_expand_into(pattern: str, place: Place) -> bool:
    """For a server that expands wildcards."""
    if "*" not in pattern and "?" not in pattern:
        return False
    wanted, names = pattern.split(os.sep), place.folded.split(os.sep)
    if len(wanted) <= len(names) or "**" in wanted[: len(names)]:
        return False
    return all(map(fnmatchcase, names, wanted))
