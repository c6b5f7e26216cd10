"""Keeps the graph in step with one folder, in the process that holds its claim."""

import asyncio
import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import Connection

from hosting.errors import DatabaseUnavailable, UserError
from hosting.tasks import wait_for_event
from memory.folders import files, links, parsing, watches
from memory.folders.parsing import ReadFile
from memory.folders.reading import Skipped
from memory.folders.walk import Files, FolderTree
from memory.folders.watches import Watch
from memory.graph.documents import Embedding
from memory.graph.model import timestamp
from memory.graph.rows import batches
from memory.graph.store import Graph
from memory.search.index import SearchIndex
from memory.settings import FolderSettings

# Small transactions, so that other writers never wait long.
NODES_A_WRITE = 250
REMOVALS_A_WRITE = 20
LINKS_A_WRITE = 1000
RESCAN_IF_WATCH_FAILED_S = 15
LOOK_FOR_MOUNTS_S = 5
STEP_MS = 50

# A path within the folder; its status, or why it is left out; and its stamp.
ToRead = tuple[str, os.stat_result | str, str]

log = logging.getLogger(__name__)


class Outdated(Exception):
    """The watch was removed, or has new options."""


class FolderSync:
    """Scans a folder, then follows its changes. A failure is recorded on the watch, for list_folders, and raised."""

    def __init__(self, graph: Graph, settings: FolderSettings, watch: Watch, root: Path) -> None:
        self._graph = graph
        self._settings = settings
        self._watch = watch
        self._root = root
        self._woken = asyncio.Event()
        self._changed: set[str] = set()
        self._watch_failed = False

    def follow(self, watch: Watch, root: Path) -> None:
        if watch.requested > self._watch.requested:
            self._woken.set()
            self._watch, self._root = watch, root

    async def run(self) -> None:
        """Until the folder vanishes."""
        while await asyncio.to_thread(self._is_indexable):
            watch = self._watch
            try:
                await self._scan_and_watch(watch)
            except Outdated:
                while self._watch is watch:
                    await self._wait_for_change()
            except Exception as error:
                if not isinstance(error, DatabaseUnavailable):
                    problem = str(error) if isinstance(error, UserError) else "The server's log has the cause."
                    await self._graph.database.write(watches.record, watch, problem=problem)
                raise

    async def _scan_and_watch(self, watch: Watch) -> None:
        """Returns when the folder has to be walked anew."""
        self._changed, self._watch_failed = set(), False
        watched = (await asyncio.to_thread(FolderTree, watch, self._root)).folders.keys()
        async with _watching(watched or [str(watch.folder)], self._note_changes):
            # Walked again, as whatever changed before the watching began would go unnoticed.
            tree = await asyncio.to_thread(FolderTree, watch, self._root)
            await self._sync(watch, await asyncio.to_thread(tree.files), whole=True)
            while tree.folders.keys() == watched and self._watch is watch:
                if self._watch_failed:
                    await self._wait_for_change(RESCAN_IF_WATCH_FAILED_S)
                    return
                if not self._changed:
                    await self._wait_for_change(LOOK_FOR_MOUNTS_S)
                    if await asyncio.to_thread(tree.was_mounted_on):
                        return
                    continue
                await self._debounce(watch)
                changed, self._changed = self._changed, set()
                if await asyncio.to_thread(any, map(tree.is_reshaped_by, changed)):
                    return
                await self._sync(watch, await asyncio.to_thread(tree.files, changed), whole=False)

    def _note_changes(self, paths: set[str] | None) -> None:
        self._watch_failed |= paths is None
        self._changed |= paths or set()
        self._woken.set()

    async def _wait_for_change(self, timeout_s: float | None = None) -> None:
        self._woken.clear()
        await wait_for_event(self._woken, timeout_s)

    async def _debounce(self, watch: Watch) -> None:
        """A new request to index cuts it short."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(watch.options.debounce_ms / 1000):
                while self._watch is watch:
                    await self._wait_for_change()

    def _is_indexable(self) -> bool:
        return watches.root_if_indexable(self._watch.folder, [self._root]) is not None

    async def _sync(self, watch: Watch, found: Files, *, whole: bool) -> None:
        if not await asyncio.to_thread(self._is_indexable):
            return  # an unplugged disk is no reason to forget what was on it
        embedding, began = watch.options.embedding(self._settings), time.time()
        known = await self._graph.database.read(files.stamps, watch.id, None if whole else found)
        gone = [relative for relative in known if found.get(relative) is None]
        to_read = await asyncio.to_thread(self._to_read, found, known, embedding)
        left = len(to_read)

        def write(connection: Connection, index: SearchIndex, read: list[ReadFile], drop: list[str]) -> bool:
            watches.take_turn(connection)
            if not watches.record(connection, watch, files_left=left, last_update=timestamp()):
                raise Outdated
            writer = files.FileWriter(connection, index, watch.id, embedding, began)
            names_changed = writer.store(read) if read else bool(writer.forget(drop))
            if not left:
                names_changed |= writer.follow_renames()
            return names_changed

        names_changed = False
        for drop in batches(gone, REMOVALS_A_WRITE):
            names_changed |= await self._graph.write_step(write, [], drop)
        reading = self._read(watch.folder, to_read)
        while read := await asyncio.to_thread(next, reading, None):
            left -= len(read)
            names_changed |= await self._graph.write_step(write, read, [])
        if whole:
            await self._graph.write_step(files.tidy)
        if whole or gone or to_read:
            rewritten = None if whole else [str(watch.folder / relative) for relative, _, _ in to_read]
            relinked = await self._graph.database.read(links.changes, watch.folder, rewritten, names_changed)
            for some in batches(relinked, LINKS_A_WRITE):
                await self._graph.write_step(lambda connection, _, edges: links.apply(connection, edges), some)
        done = {"scanned": watch.requested, "files_left": 0, "problem": None, "active": True}
        if whole and not await self._graph.database.write(watches.record, watch, **done):
            raise Outdated

    def _to_read(self, found: Files, known: dict[str, str], embedding: Embedding) -> list[ToRead]:
        settings = self._settings
        extras = [name for name in ("pypdf", "docx") if find_spec(name)]
        how = f"{settings.chunk_size} {settings.chunk_overlap} {settings.max_file_mb} {embedding} {len(extras)}"

        def stamp_of(status: os.stat_result | str) -> str:
            if isinstance(status, str):
                return status
            return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {how} {parsing.FORMAT}"

        stamped = ((relative, status, stamp_of(status)) for relative, status in found.items() if status)
        return [(relative, status, stamp) for relative, status, stamp in stamped if known.get(relative) != stamp]

    def _read(self, folder: Path, to_read: list[ToRead]) -> Iterator[list[ReadFile]]:
        batch: list[ReadFile] = []
        size = 0
        for relative, status, stamp in to_read:
            batch.append(file := ReadFile(relative, stamp))
            if isinstance(status, str):
                file.skipped = status
            else:
                try:
                    file.parsed = parsing.parse(self._root, folder, relative, status, self._settings)
                except Skipped as reason:
                    file.skipped = str(reason)
            size += 1 + (len(file.parsed.chunks) if file.parsed else 0)
            if size >= NODES_A_WRITE:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


@contextlib.asynccontextmanager
async def _watching(folders: Collection[str], on_change: Callable[[set[str] | None], None]) -> AsyncIterator[None]:
    """Once entered, no change is missed. `on_change` is called on the loop, with None if watching fails."""
    loop = asyncio.get_running_loop()
    started, stopping = asyncio.Event(), threading.Event()

    def listen() -> None:
        import watchfiles

        logging.getLogger("watchfiles").setLevel(logging.WARNING)
        # Linux spends a watch on every folder of a tree, and would follow its links and enter its node_modules.
        each_folder = sys.platform == "linux"
        try:
            for changes in watchfiles.watch(
                *(folders if each_folder else [min(folders, key=len)]),
                recursive=not each_folder,
                watch_filter=None,
                debounce=STEP_MS,
                step=STEP_MS,
                rust_timeout=STEP_MS,
                yield_on_timeout=True,
                stop_event=stopping,
                ignore_permission_denied=True,
            ):
                if changes:
                    loop.call_soon_threadsafe(on_change, {path for _, path in changes})
                if not started.is_set():
                    loop.call_soon_threadsafe(started.set)
        except Exception as error:
            log.warning("Cannot watch for changes, so the folder will be scanned from time to time: %s", error)
            loop.call_soon_threadsafe(on_change, None)
        finally:
            loop.call_soon_threadsafe(started.set)

    thread = threading.Thread(target=listen, name="folder-changes", daemon=True)
    thread.start()
    try:
        await started.wait()
        yield
    finally:
        stopping.set()
        await asyncio.to_thread(thread.join)
