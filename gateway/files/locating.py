"""Works out which files a server on this machine may take a path to mean."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from gateway.secrets.references import with_variables
from gateway.settings.servers import ServerConfig
from gateway.upstreams.protocol.roots import given_folders
from hosting.addresses import host_name, is_this_machine

_MOUNT = re.compile(r"(?:src|source)=([^,]+),(?:dst|destination|target)=([^,]+)|^(?:--volume=)?(.{2,}?):(/[^:]*)")


class Reading(NamedTuple):
    path: str
    start: str | None
    """The folder that a relative path was taken to start from."""


def is_local(server: ServerConfig) -> bool:
    """Whether it is another process on this machine. An address that cannot be known yet may be."""
    if not (url := server.url or server.openapi_address):
        return not server.builtin
    host = host_name(with_variables(url).partition("://")[2].partition("/")[0].rpartition("@")[2])
    return host is None or is_this_machine(host)


class Locator:
    """Reads paths as one server might. Its methods look at the disk, so they belong on a thread."""

    def __init__(self, server: ServerConfig, client_roots: tuple[str, ...] = ()) -> None:
        self._server = server
        self._client_roots = client_roots

    @cached_property
    def cwd(self) -> str:
        return os.path.realpath(with_variables(self._server.cwd or "."))

    @cached_property
    def roots(self) -> list[str]:
        """The folders that the server is given, in its order."""
        return list(dict.fromkeys([*map(os.path.realpath, self._client_roots), *given_folders(self._server)]))

    def readings(self, text: str) -> list[Reading]:
        """Each file that the text may name, both as it is spelt and with its links followed."""
        # A server that we did not start has folders that we do not know, so the usual ones stand in.
        starts = [*self.roots, self.cwd, *([] if self._server.command else [os.path.expanduser("~")])]
        found = []
        for spelling in dict.fromkeys(self._spellings(text)):
            for start in [None] if os.path.isabs(spelling) else starts:
                path = os.path.join(start or "", spelling)
                tidy = os.path.normpath(path)
                # Servers differ on whether `link/..` is beside the link or beside its target.
                found += [Reading(form, start) for form in (tidy, *map(followed, dict.fromkeys((tidy, path))))]
        return list(dict.fromkeys(found))

    def likely_readings(self, text: str) -> list[Reading]:
        """Without those from the working folder, if the server has roots to start from."""
        return [reading for reading in self.readings(text) if not self.roots or reading.start in (None, *self.roots)]

    def likeliest(self, text: str) -> list[str]:
        """For each spelling, the one file that a server which keeps to its roots would open."""
        return list(dict.fromkeys(map(self._within_roots, dict.fromkeys(self._spellings(text)))))

    def _within_roots(self, spelling: str) -> str:
        paths = [followed(os.path.abspath(os.path.join(start, spelling))) for start in self.roots or [self.cwd]]
        return next((path for path in paths if any(map(Path(path).is_relative_to, self.roots))), paths[0])

    def _spellings(self, text: str) -> Iterator[str]:
        text = text.partition("\0")[0]
        yield text
        text = text.strip().strip("\"'")
        if text[:5].lower() == "file:":
            with contextlib.suppress(ValueError):
                text = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(urlsplit(text).path)).partition("\0")[0]
        yield _expanded(text)
        for outside, inside in self._mounts:
            if (path := Path(os.path.normpath(text))).is_relative_to(inside):
                yield os.path.join(self.cwd, _expanded(outside), path.relative_to(inside))

    @cached_property
    def _mounts(self) -> list[tuple[str, str]]:
        """A container's folders, each by its name here and its name inside."""
        if Path(self._server.command or "").stem not in ("docker", "podman"):
            return []
        found = filter(None, (_MOUNT.search(with_variables(argument)) for argument in self._server.args))
        return [(mount[1] or mount[3], mount[2] or mount[4]) for mount in found]


def followed(path: str) -> str:
    """With links followed. As some servers do, a missing name is taken for one in another Unicode form."""
    if path.isascii() or os.path.exists(path):
        return os.path.realpath(path)
    so_far, *names = Path(path).parts
    for name in names:
        twins = []
        if not os.path.lexists(os.path.join(so_far, name)):
            with contextlib.suppress(OSError):
                twins = [entry for entry in os.listdir(so_far) if _composed(entry) == _composed(name)]
        so_far = os.path.join(so_far, twins[0] if twins else name)
    return os.path.realpath(so_far)


def folded(path: str) -> str:
    """The same for all spellings that some file system takes as one."""
    return _composed(path).casefold()


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _expanded(text: str) -> str:
    return os.path.expanduser(os.path.expandvars(text))
