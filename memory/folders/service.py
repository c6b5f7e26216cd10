"""Adds and removes watches, and sees that some process keeps each one."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

from sqlalchemy import Connection

from hosting.errors import DatabaseUnavailable
from hosting.storage.claims import keep_claimed, run_claimed
from hosting.tasks import Tasks, wait_for_event
from hosting.toolset import Json
from memory.folders import files, watches
from memory.folders.folder_sync import REMOVALS_A_WRITE, FolderSync
from memory.folders.watches import Options, Watch
from memory.graph.store import Graph
from memory.settings import FolderSettings
from memory.tools import ToolError

# How soon a process notices what another has asked for, or left behind.
POLL_S = 1.0
NO_WATCH_POLL_S = 5.0
CLAIM_EVERY_S = 2.0
PROGRESS_EVERY_S = 0.05

log = logging.getLogger(__name__)


def describe_skipped(counts: dict[str, int]) -> str:
    return f"Skipped: {'; '.join(f'{count} {reason}' for reason, count in counts.items())}."


class Folders:
    """The watched folders. They are indexed while `keep_watching` runs in some process, which outlives failures."""

    def __init__(self, graph: Graph, settings: FolderSettings) -> None:
        self._graph = graph
        self._database = graph.database
        self._settings = settings
        # Resolved once, so that a link put in a root's place later allows nothing.
        self._configured = [watches.resolved(path) for path in settings.allowed]
        self._syncs: dict[str, tuple[FolderSync, asyncio.Task[NoReturn]]] = {}
        self._tasks = Tasks()
        self._asked = asyncio.Event()

    async def index(
        self, path: str, options: Options, *, wait: bool, progress: Callable[[int, int], None] | None = None
    ) -> Json:
        """`progress` is told how many files are done and how many are left."""
        began = time.monotonic()
        folder = await asyncio.to_thread(watches.resolved, path)
        await self._database.read(lambda connection: watches.check_indexable(folder, self._roots(connection)))
        asked = await self._database.write(watches.request, folder, options)
        self._asked.set()
        while wait and (left := await self._files_left(asked)) is not None:
            if progress and left:
                progress((await self._database.read(watches.file_counts, asked))[0], left)
            await asyncio.sleep(PROGRESS_EVERY_S)
        indexed, skipped = await self._database.read(watches.file_counts, asked)
        message = "Indexed, and watched for changes." if wait else "Indexing in the background: see list_folders."
        if skipped:
            message += f" {describe_skipped(skipped)} list_folders with skipped: true names them."
        elapsed_ms = round((time.monotonic() - began) * 1000)
        return {"path": str(folder), "files_indexed": indexed, "elapsed_ms": elapsed_ms, "message": message}

    async def remove(self, path: str) -> Json:
        # As it was given comes first: a link may stand where a watched folder once was.
        spellings = (Path(path), await asyncio.to_thread(watches.resolved, path))
        watched = {watch.folder: watch for watch in await self._database.read(watches.every)}
        watch = next((watched[folder] for folder in spellings if folder in watched), None)
        if watch is None:
            raise ToolError(f"Not watched: {path}", "list_folders gives the watched folders.")
        # Shielded, since a removal left half done would be indexed again.
        return await asyncio.shield(self._remove(watch))

    async def listing(self, *, name_skipped: bool = False) -> Json:
        def describe(connection: Connection, watch: Watch) -> Json:
            indexed, skipped = watches.file_counts(connection, watch)
            described: Json = {
                "watch_id": watch.id,
                "folder": str(watch.folder),
                "recursive": watch.options.recursive,
                "files_indexed": indexed,
                "files_skipped": sum(skipped.values()),
                "last_update": watch.last_update,
                "active": watch.active,
                "indexing": watch.active and (watch.scanned < watch.requested or watch.files_left > 0),
            }
            if name_skipped:
                reasons = watches.skipped_paths(connection, watch)
                described["skipped"] = [{"path": path, "reason": reason} for path, reason in reasons.items()]
            return described | ({"error": watch.problem} if watch.problem else {})

        described = await self._database.read(
            lambda connection: [describe(connection, watch) for watch in watches.every(connection)]
        )
        return {"watches": described, "total": len(described)}

    def root_of(self, connection: Connection, folder: Path) -> Path | None:
        """The allowed folder by which `folder` can be indexed now."""
        return watches.root_if_indexable(folder, self._roots(connection))

    async def keep_watching(self) -> NoReturn:
        try:
            while True:
                self._asked.clear()
                pause = POLL_S
                try:
                    pause = POLL_S if await self._review() else NO_WATCH_POLL_S
                except DatabaseUnavailable as error:
                    log.debug("Folder watches are waiting. %s", error)
                except Exception:
                    log.exception("The folder watches could not be reviewed")
                await wait_for_event(self._asked, pause)
        finally:
            await self._tasks.stop()
            self._syncs.clear()

    async def _review(self) -> int:
        """Competes for the watches whose folders this process can see and may read. Gives the count of all."""
        surveyed = await self._database.read(self._survey)
        for id in self._syncs.keys() - {watch.id for watch, root in surveyed if root}:
            _, task = self._syncs.pop(id)
            task.cancel()
            await asyncio.wait([task])
        for watch, root in surveyed:
            if root is None:
                if watch.active:
                    mark = partial(self._database.write, watches.record, watch, active=False)
                    await run_claimed(self._database, watch.claim, mark)
            elif watch.id in self._syncs:
                self._syncs[watch.id][0].follow(watch, root)
            else:
                sync = FolderSync(self._graph, self._settings, watch, root)
                claiming = keep_claimed(self._database, watch.claim, sync.run, every_s=CLAIM_EVERY_S)
                self._syncs[watch.id] = sync, self._tasks.start(claiming)
        return len(surveyed)

    def _survey(self, connection: Connection) -> list[tuple[Watch, Path | None]]:
        return [(watch, self.root_of(connection, watch.folder)) for watch in watches.every(connection)]

    async def _files_left(self, asked: Watch) -> int | None:
        """None once the scan is done."""
        watch = next((watch for watch in await self._database.read(watches.every) if watch.id == asked.id), None)
        if watch is None or watch.scanned >= asked.requested:
            return None
        if watch.problem:
            raise ToolError(f"Indexing failed. {watch.problem}")
        if not watch.active:
            await self._database.read(lambda connection: watches.check_indexable(watch.folder, self._roots(connection)))
        return watch.files_left

    async def _remove(self, watch: Watch) -> Json:
        counts = Counter(files_removed=0, chunks_removed=0, nodes_kept=0)
        embedding, finished = watch.options.embedding(self._settings), False
        while not finished:
            removed, finished = await self._graph.write_step(files.forget_some, watch.id, embedding, REMOVALS_A_WRITE)
            counts.update(removed)
        self._asked.set()
        return {"path": str(watch.folder), **counts}

    def _roots(self, connection: Connection) -> list[Path]:
        return self._configured + watches.stored(connection)
