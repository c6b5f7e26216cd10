"""The graph's transactions."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from hosting.errors import UserError
from hosting.storage.database import Database
from memory.graph import outdated
from memory.search.index import SearchIndex

P = ParamSpec("P")
T = TypeVar("T")

GAP_SHARE = 0.25
LONGEST_GAP_S = 0.1


@dataclass
class Graph:
    """The graph's database and search index. A write that fails changes neither.

    The functions of this package take a connection, so any number of them can share one `write`.
    """

    database: Database
    index: SearchIndex
    _is_current: bool = field(default=False, init=False)

    async def catch_up(self) -> None:
        """Returns when the nodes of an earlier release can be filtered and searched as new ones are."""
        if not self._is_current and await self.database.read(outdated.any_left):
            more = True
            while more:
                began = time.monotonic()
                more = await self.database.write_anyway(outdated.index_some, self.index)
                self.index.wake()
                await self._leave_gap(began)
        self._is_current = True

    async def catch_up_early(self) -> None:
        """So that the first search after an upgrade need not wait. If this fails, that search tries again."""
        with suppress(UserError):
            await self.catch_up()

    async def write(
        self, work: Callable[Concatenate[Connection, SearchIndex, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """One transaction that changes nodes, whose embedding starts once it has committed."""
        try:
            return await self.database.write(work, self.index, *args, **kwargs)
        finally:
            self.index.wake()

    async def write_step(
        self, work: Callable[Concatenate[Connection, SearchIndex, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """One of a long series of writes. Other processes poll for SQLite's lock, and would starve without a gap."""
        began = time.monotonic()
        result = await self.write(work, *args, **kwargs)
        await self._leave_gap(began)
        return result

    async def _leave_gap(self, began: float) -> None:
        if not self.database.is_postgres:
            await asyncio.sleep(min((time.monotonic() - began) * GAP_SHARE, LONGEST_GAP_S))
