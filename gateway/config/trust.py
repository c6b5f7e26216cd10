"""Holds back a configuration that changed while a script was writing, until a person says that it may be used.

Before a write goes to a server on this machine, the files' digests are noted in the data folder, and afterwards they
are compared. If the gateway is killed in between, whoever next reads a configuration compares them. All of it blocks.
"""

import contextlib
import hashlib
import itertools
import logging
import os
import secrets
import shlex
import threading
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from gateway.config.document import ConfigError
from gateway.config.instances import lock_beside, private_folder, remove

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger(__name__)


class _Digests(msgspec.Struct):
    """What files held at one time. One that did not exist has None."""

    at: float
    files: dict[str, str | None]
    noticed_at: float = 0
    """In a hold: when the write ended. It is 0 if its gateway did not live to see that."""


def check_trusted(files: Iterable[Path]) -> None:
    """Raises ConfigError."""
    if changed := held(files):
        verb = "changed" if os.path.exists(changed[0]) else "was removed"
        raise ConfigError(
            f"{changed[0]} {verb} while a script's write was under way, so the configuration is not used. "
            f"Put it back as it was or, if it is as you want it, run `codeweir trust {shlex.quote(str(changed[0]))}`."
        )


def held(among: Iterable[Path] | None = None) -> list[Path]:
    """The files that wait for a person."""
    suspects = {os.path.realpath(file): Path(file) for digests in _watches_and_holds() for file in _changed(digests)}
    if among is None:
        return list(suspects.values())
    return [file for file in among if suspects and os.path.realpath(file) in suspects]


def trust(file: Path, content: bytes | None = None) -> None:
    """Takes the file as the person's own: as it is, or with the content that it is about to get."""
    digest = _digest(str(file)) if content is None else hashlib.sha256(content).hexdigest()
    try:
        _write(_record(str(file), "trusted"), _Digests(time.time(), {str(file): digest}))
        remove(_record(str(file), "held"))
        list(_watches_and_holds())  # clears the holds that this ends, or the next edit would bring them back
    except OSError as error:
        raise ConfigError(f"The data folder cannot be written: {error.strerror}.") from None


def trust_fresh_edits(files: Iterable[Path], asked_at: float) -> None:
    """Takes a change as the person's own if they asked for a reload before the write that it fell in had ended."""
    for file in held(files):
        hold = _read(_record(str(file), "held"))
        if hold is None or hold.noticed_at > asked_at:
            trust(file)


class Watcher:
    """One gateway's watches. It holds a lock, by which others know that it is still there to end them."""

    def __init__(self) -> None:
        self.open: set[ConfigWatch] = set()
        self.originals: dict[str, str | None] = {}
        """What each file held before this gateway's first write."""
        self._name = secrets.token_hex(8)
        self._numbers = itertools.count()
        self._locking = threading.Lock()
        self._lock: BaseFileLock | None = None

    def watch(self) -> "ConfigWatch":
        """Does not block."""
        watch = ConfigWatch(self, f"{self._name}.{next(self._numbers)}.watch")
        self.open.add(watch)
        return watch

    def note(self, name: str, digests: _Digests) -> Path:
        with self._locking:
            if self._lock is None:
                self._lock = lock_beside(self._folder / self._name).acquire().lock
        (note := self._folder / name).write_bytes(msgspec.json.encode(digests))
        return note

    def close(self) -> None:
        for watch in list(self.open):
            watch.end()
        if self._lock:
            self._lock.release()
            remove(Path(self._lock.lock_file))

    @cached_property
    def _folder(self) -> Path:
        return private_folder("trust")


class ConfigWatch:
    """Lasts for one write."""

    def __init__(self, watcher: Watcher, name: str) -> None:
        self._watcher = watcher
        self._name = name
        self._before = _Digests(0, {})
        self._note: Path | None = None
        self._turn = threading.Lock()  # a call that is cancelled can end while it begins

    def begin(self, files: Iterable[Path]) -> None:
        with self._turn:
            if self in self._watcher.open:
                self._before = _Digests(time.time(), {name: _digest(name) for name in map(str, files)})
                for name, digest in self._before.files.items():
                    self._watcher.originals.setdefault(name, digest)
                # On a full disk the write may be the one that makes room, and `end` still compares.
                with contextlib.suppress(OSError):
                    self._note = self._watcher.note(self._name, self._before)

    def look(self) -> None:
        """Holds what has changed so far, and goes on watching."""
        with self._turn:
            if self in self._watcher.open:
                _settle(self._before, None, self._watcher.originals, time.time())

    def end(self, *, excused: bool = False) -> None:
        """`excused` is for a write that is known to have changed none of the files."""
        with self._turn:
            if self in self._watcher.open:
                self._watcher.open.remove(self)
                _settle(_Digests(0, {}) if excused else self._before, self._note, self._watcher.originals, time.time())


def _settle(before: _Digests, note: Path | None, originals: dict[str, str | None], noticed_at: float) -> None:
    """Turns a watch into a hold on each file that has changed. If that fails, its note stays, to the same effect."""
    try:
        for file in _changed(before):
            hold = _record(file, "held")
            earlier = _read(hold)
            if earlier and file in originals and earlier.files == {file: originals[file]} == {file: _digest(file)}:
                remove(hold)  # such as by a checkout of the first branch again
                continue
            if not (earlier and _changed(earlier)):
                _write(hold, _Digests(before.at, {file: before.files[file]}, noticed_at))
            log.warning("%s changed during a script's write. It is not used until you run `codeweir trust`.", file)
    except OSError as error:
        log.error("A configuration changed during a script's write, and that cannot be recorded: %s", error)
    else:
        if note:
            remove(note)


def _watches_and_holds() -> Iterator[_Digests]:
    """The watches under way, then the holds. Clears away those that are over."""
    try:
        folder = private_folder("trust")
    except OSError:  # then no gateway has kept anything there either
        return
    for note in folder.glob("*.watch"):
        digests = _read(note)
        if _is_abandoned(note):
            _settle(digests or _Digests(0, {}), note, {}, 0)
        if digests and note.exists():
            yield digests
    for hold in folder.glob("*.held"):
        if (digests := _read(hold)) and _changed(digests):
            yield digests
        elif digests:
            remove(hold)


def _changed(before: _Digests) -> list[str]:
    return [
        file
        for file, digest in before.files.items()
        if (now := _digest(file)) != digest and not _is_trusted(file, now, since=before.at)
    ]


def _is_trusted(file: str, digest: str | None, since: float) -> bool:
    """An earlier acceptance does not count, or a script could bring back any version that was once accepted."""
    accepted = _read(_record(file, "trusted"))
    return accepted is not None and accepted.at >= since and digest in accepted.files.values()


def _is_abandoned(note: Path) -> bool:
    lock = lock_beside(note.with_name(note.name.partition(".")[0]))
    try:
        lock.acquire(timeout=0).lock.release()
    except OSError:
        return False
    remove(Path(lock.lock_file))
    return True


def _digest(file: str) -> str | None:
    if not os.path.isfile(file):
        return None
    try:
        with open(file, "rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def _record(file: str, kind: str) -> Path:
    return private_folder("trust") / f"{hashlib.sha256(os.fsencode(os.path.realpath(file))).hexdigest()[:32]}.{kind}"


def _read(record: Path) -> _Digests | None:
    try:
        return msgspec.json.decode(record.read_bytes(), type=_Digests)
    except (OSError, msgspec.DecodeError):
        return None


def _write(record: Path, digests: _Digests) -> None:
    scratch = record.with_suffix(f".{secrets.token_hex(4)}")
    scratch.write_bytes(msgspec.json.encode(digests))
    scratch.replace(record)
