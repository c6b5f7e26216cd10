"""Keeps the graph in step with one folder, in the process that holds its claim."""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import Connection

from hosting.errors import DatabaseUnavailable, UserError
from memory.folders import files, roots, watches
from memory.folders.changes import listening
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
RESCAN_WHEN_DEAF_S = 15


class Outdated(Exception):
    """The watch was removed, or has new options."""


class FolderSync:
    def __init__(self, graph: Graph, settings: FolderSettings, watch: Watch, root: Path) -> None:
        self._graph = graph
        self._settings = settings
        self._watch = watch
        self._root = root
        self._stirred = asyncio.Event()
        self._changed: set[str] = set()
        self._deaf = False

    def follow(self, watch: Watch, root: Path) -> None:
        if watch.requested > self._watch.requested:
            self._stirred.set()
            self._watch, self._root = watch, root

    async def run(self) -> None:
        """Until the folder vanishes."""
        while await asyncio.to_thread(self._is_there):
            watch = self._watch
            try:
                await self._keep(watch)
            except Outdated:
                while self._watch is watch:
                    await self._stir()
            except Exception as error:
                if not isinstance(error, DatabaseUnavailable):
                    problem = str(error) if isinstance(error, UserError) else "The server's log has the cause."
                    await self._graph.database.write(watches.record, watch, problem=problem)
                raise

    async def _keep(self, watch: Watch) -> None:
        """Returns when the folder has to be walked anew."""
        self._changed, self._deaf = set(), False
        heard = (await asyncio.to_thread(FolderTree, watch, self._root)).folders.keys()
        async with listening(heard or [str(watch.folder)], self._hear):
            # Walked again, as whatever changed before the listening began would go unnoticed.
            tree = await asyncio.to_thread(FolderTree, watch, self._root)
            await self._sync(watch, await asyncio.to_thread(tree.files), whole=True)
            while tree.folders.keys() == heard and self._watch is watch:
                if self._deaf:
                    await self._stir(RESCAN_WHEN_DEAF_S)
                    return
                if not self._changed:
                    await self._stir()
                    continue
                await self._wait_out(watch)
                changed, self._changed = self._changed, set()
                if await asyncio.to_thread(any, map(tree.is_reshaped_by, changed)):
                    return
                await self._sync(watch, await asyncio.to_thread(tree.files, changed), whole=False)

    def _hear(self, paths: set[str] | None) -> None:
        self._deaf |= paths is None
        self._changed |= paths or set()
        self._stirred.set()

    async def _stir(self, timeout_s: float | None = None) -> None:
        self._stirred.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._stirred.wait()

    async def _wait_out(self, watch: Watch) -> None:
        """The debounce, which a new request cuts short."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(watch.options.debounce_ms / 1000):
                while self._watch is watch:
                    await self._stir()

    def _is_there(self) -> bool:
        return roots.root_if_indexable(self._watch.folder, [self._root]) is not None

    async def _sync(self, watch: Watch, found: Files, *, whole: bool) -> None:
        if not await asyncio.to_thread(self._is_there):
            return  # an unplugged disk is no reason to forget what was on it
        wanted = watch.options.generate_embeddings
        embeds = self._settings.generate_embeddings if wanted is None else wanted
        embedding: Embedding = "background" if embeds else "none"
        known = await self._graph.database.read(files.stamps, watch.id, None if whole else found)
        gone = [relative for relative in known if found.get(relative) is None]
        due = await asyncio.to_thread(self._due, found, known, embedding)
        left = len(due)

        def write(connection: Connection, index: SearchIndex, read: list[files.ReadFile], drop: list[str]) -> None:
            watches.take_turn(connection)
            if not watches.record(connection, watch, files_left=left, last_update=timestamp()):
                raise Outdated
            files.forget(connection, index, watch.id, drop)
            if read:
                files.store(connection, index, watch.id, read, embedding)

        for drop in batches(gone, REMOVALS_A_WRITE):
            await self._graph.write_step(write, [], drop)
        reading = self._read(watch.folder, due)
        while read := await asyncio.to_thread(next, reading, None):
            left -= len(read)
            await self._graph.write_step(write, read, [])
        done = {"scanned": watch.requested, "files_left": 0, "problem": None, "active": True}
        if whole and not await self._graph.database.write(watches.record, watch, **done):
            raise Outdated

    def _due(self, found: Files, known: dict[str, str], embedding: Embedding) -> list[tuple[str, os.stat_result, str]]:
        settings = self._settings
        extras = [name for name in ("pypdf", "docx") if find_spec(name)]
        how = f"{settings.chunk_size} {settings.chunk_overlap} {settings.max_file_mb} {embedding} {len(extras)}"
        stamped = (
            (relative, status, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {how}")
            for relative, status in found.items()
            if status
        )
        return [(relative, status, stamp) for relative, status, stamp in stamped if known.get(relative) != stamp]

    def _read(self, folder: Path, due: list[tuple[str, os.stat_result, str]]) -> Iterator[list[files.ReadFile]]:
        batch: list[files.ReadFile] = []
        size = 0
        for relative, status, stamp in due:
            batch.append(files.read(folder, relative, status, stamp, self._settings))
            size += 1 + len(batch[-1].chunks)
            if size >= NODES_A_WRITE:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch
