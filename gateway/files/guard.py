"""Stands between calls and the servers on this machine, so that no script reads or changes the gateway's own files."""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from gateway.config.loading import FILE_NAMES, LoadedConfig
from gateway.config.trust import ConfigWatch, Watcher
from gateway.files.arguments import LONGEST_PATH, NamedPath, ToolUse
from gateway.files.locating import Locator, Reading, is_local
from gateway.files.own import DATA, OwnFiles
from gateway.upstreams.catalog import ServerState
from gateway.upstreams.errors import NotSent, Rejected
from hosting.tasks import Tasks
from hosting.toolset import Json

T = TypeVar("T")
Send = Callable[[bytes], Awaitable[T]]

SEARCHED_INLINE_BYTES = 32 * 1024
PLACES_KEPT_S = 2
MOST_STARTS = 8
LATE_WRITE_S = 10
"""How long a server that gave no answer is taken to be still at work."""

_RESOURCE = ToolUse({"name": "resources", "annotations": {"readOnlyHint": True}})


class _GuardedServer:
    def __init__(self, state: ServerState) -> None:
        self.state = state
        self.is_local = is_local(state.config)
        self.locator = Locator(state.config, state.client_roots)
        self.checking = asyncio.Lock()
        """Writes are checked one by one, so that they leave in the order in which they came."""
        self._uses: dict[str, ToolUse] = {}

    def use_of(self, tool: str) -> ToolUse:
        if tool not in self._uses:
            self._uses[tool] = ToolUse(next((t for t in self.state.tools if t.get("name") == tool), {"name": tool}))
        return self._uses[tool]


class FileGuard:
    """Refuses a call that names one of our files, and notices a configuration that changes under any other write."""

    def __init__(self, loaded: LoadedConfig) -> None:
        self._servers: dict[str, _GuardedServer] = {}
        self._database = loaded.config.database  # a reload does not change it
        self._watcher = Watcher()
        self._late = Tasks()
        self.follow(loaded)

    def follow(self, loaded: LoadedConfig) -> None:
        self._loaded = loaded
        self._own: tuple[float, OwnFiles] | None = None

    async def close(self) -> None:
        """For when the servers have ended."""
        await self._late.stop()
        await asyncio.to_thread(self._watcher.close)

    def call(self, state: ServerState, tool: str, json: bytes, send: Send[T]) -> Awaitable[T]:
        """Raises NotSent. A walk through folders is sent with ours among those to leave out."""
        server = self._server(state)
        if not server.is_local:
            return send(json)
        use = server.use_of(tool)
        if use.writes:
            return self._send_write(server, use, json, send)
        if len(json) > SEARCHED_INLINE_BYTES or _read(use, json)[1]:
            return self._send_read(server, use, json, send)
        return send(json)

    async def check_request(self, state: ServerState, params: Json) -> None:
        """For `resources/read` and the like. Raises NotSent."""
        server = self._server(state)
        if server.is_local and (paths := list(_RESOURCE.paths_in(params))):
            await asyncio.to_thread(self._checked, server, _RESOURCE, params, paths)

    async def _send_read(self, server: _GuardedServer, use: ToolUse, json: bytes, send: Send[T]) -> T:
        changed = await asyncio.to_thread(lambda: self._checked(server, use, *_read(use, json)))
        return await send(changed or json)

    async def _send_write(self, server: _GuardedServer, use: ToolUse, json: bytes, send: Send[T]) -> T:
        watch, sent = self._watcher.watch(), False
        stamps: dict[str, tuple[int, int] | None] = {}

        def prepare() -> bytes:
            arguments, paths = _read(use, json)
            checked = self._checked(server, use, arguments, paths)
            # Another project's configuration is watched too, unless that project is what is being moved.
            named = [path for path in paths if path.is_destination or not use.takes_folders_whole(arguments)]
            folders = filter(os.path.isdir, (found for path in named for found in server.locator.likeliest(path.text)))
            watch.begin([*self._loaded.sources, *(Path(folder, name) for folder in folders for name in FILE_NAMES)])
            if use.writes_one_file and len(paths) == 1:
                stamps.update((file, _stamp(file)) for file in server.locator.likeliest(paths[0].text))
            return checked or json

        def finish() -> None:
            # A write of one file that landed where we expected changed no other, so an edit meanwhile is a person's.
            watch.end(excused=any(_stamp(file) != stamp for file, stamp in stamps.items()))

        try:
            async with server.checking:
                checked = await asyncio.to_thread(prepare)
            sent = True
            result = await send(checked)
        except (NotSent, Rejected):
            await asyncio.to_thread(watch.end)
            raise
        except BaseException:
            self._late.start(_end_later(watch, LATE_WRITE_S if sent else 0))
            raise
        await asyncio.shield(asyncio.to_thread(finish))
        return result

    def _server(self, state: ServerState) -> _GuardedServer:
        server = self._servers.get(state.config.name)
        if server is None or server.state is not state:
            server = self._servers[state.config.name] = _GuardedServer(state)
        return server

    def _own_files(self) -> OwnFiles:
        known = self._own
        if known is None or time.monotonic() - known[0] > PLACES_KEPT_S:
            known = self._own = time.monotonic(), OwnFiles(self._loaded, self._database)
        return known[1]

    def _checked(
        self, server: _GuardedServer, use: ToolUse, arguments: Json, paths: Sequence[NamedPath]
    ) -> bytes | None:
        """Gives the arguments, if they had to change."""
        if not paths:
            return None
        name = server.state.config.name
        try:
            own = self._own_files()
            for path in (*paths, *_joined(paths)):
                if problem := _problem(own, server.locator, use, arguments, path, paths):
                    raise NotSent(f"Server {name} was not called: {problem}")
            if not use.excludes:
                return None
            walked = (folder for path in paths for folder in server.locator.likeliest(path.text))
            hidden = [pattern for folder in walked for pattern in _patterns(own, folder)]
        except (OSError, ValueError) as error:
            raise NotSent(f"Server {name} was not called, as a path could not be checked: {error}") from None
        given = arguments.get(use.excludes) or []
        return msgspec.json.encode(arguments | {use.excludes: [*given, *hidden]}) if hidden else None


def _read(use: ToolUse, json: bytes) -> tuple[Json, list[NamedPath]]:
    arguments = msgspec.json.decode(json)
    paths = dict.fromkeys(use.paths_in(arguments)) if isinstance(arguments, dict) else ()
    # Tidying can make a short path of a long one, but only if it has these.
    return arguments, [path for path in paths if len(path.text) <= LONGEST_PATH or re.search(r"\./|//", path.text)]


def _stamp(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _joined(paths: Sequence[NamedPath]) -> Iterator[NamedPath]:
    """For a tool that takes a folder, and names within it."""
    for folder in [path for path in paths if path.is_start][:MOST_STARTS]:
        for path in paths:
            if not path.is_start and not os.path.isabs(path.text):
                yield NamedPath(os.path.join(folder.text, path.text), path.is_destination)


def _problem(
    own: OwnFiles, locator: Locator, use: ToolUse, arguments: Json, path: NamedPath, others: Sequence[NamedPath]
) -> str | None:
    shown = path.text[:300]
    if len(path.text) > LONGEST_PATH:
        return f"{shown}... is too long for a path."
    whole = use.takes_folders_whole(arguments)
    readings = [reading for reading in locator.readings(path.text) if not (use.is_hosted and reading.start)]
    if whole and path.is_destination:
        # Into a folder that is there already, things arrive under their own names.
        folders = [reading for reading in readings if os.path.isdir(reading.path) and os.listdir(reading.path)]
        names = [Path(other.text).name for other in others if not other.is_destination]
        readings = [reading for reading in readings if reading not in folders]
        readings += [Reading(os.path.join(folder, name), start) for folder, start in folders for name in names]
    for reading in readings:
        if what := own.at(reading, locator, writing=use.writes):
            return f"{shown} leads to Codeweir's own {what}, which only a person may read or change."
        if whole and (below := own.below(reading.path)):
            if there := [place for place in below if path.is_destination or os.path.lexists(place.path)]:
                return f"{shown} holds Codeweir's own {there[0].what}. Name the files in it that you mean."
        elif use.searches_contents and not use.excludes and any(p.what == DATA for p in own.below(reading.path)):
            return f"{shown} holds Codeweir's own {DATA}, which this search cannot leave out. Search a folder in it."
    return None


def _patterns(own: OwnFiles, folder: str) -> list[str]:
    """Globs for what our folders below this one hold. Dialects differ on escapes, so `?` stands for an odd sign."""
    inside = (Path(place.path).parts[len(Path(folder).parts) :] for place in own.below(folder) if place.is_folder)
    return ["/".join([*(re.sub(r"[][*{}()!#+@|\\]", "?", name) for name in names), "**"]) for names in inside]


async def _end_later(watch: ConfigWatch, seconds: float) -> None:
    await asyncio.to_thread(watch.look)
    await asyncio.sleep(seconds)
    await asyncio.to_thread(watch.end)
