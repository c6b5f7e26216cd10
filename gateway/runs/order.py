"""Keeps one run's calls to one server in the order written, where they could get in each other's way."""

import asyncio
from typing import Any


class CallOrder:
    """A write waits for every earlier call, and a read for the last earlier write. So only reads overlap."""

    def __init__(self) -> None:
        self._last_write: list[asyncio.Task[Any]] = []
        self._reads: set[asyncio.Task[Any]] = set()
        self._paused_reads = self._paused_writes = False

    def ahead_of(self, *, writes: bool) -> list[asyncio.Task[Any]]:
        """What the next call must wait for."""
        return [task for task in (*self._last_write, *(self._reads if writes else ())) if not task.done()]

    def add(self, task: asyncio.Task[Any], *, writes: bool) -> None:
        if writes:
            self._last_write, self._reads = [task], set()
        else:
            self._reads.add(task)
            task.add_done_callback(self._reads.discard)

    def note_paused(self, *, writes: bool) -> None:
        """A call stays behind until the run is resumed."""
        self._paused_writes |= writes
        self._paused_reads |= not writes

    def is_behind_a_pause(self, *, writes: bool) -> bool:
        return self._paused_writes or (writes and self._paused_reads)
