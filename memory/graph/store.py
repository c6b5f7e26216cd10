"""The graph's transactions."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from hosting.storage.database import Database
from memory.search.index import SearchIndex

P = ParamSpec("P")
T = TypeVar("T")

GAP_SHARE = 0.25
LONGEST_GAP_S = 0.1


@dataclass(frozen=True)
class Graph:
    """The graph's database and search index. A write that fails changes neither.

    The functions of this package take a connection, so any number of them can share one `write`.
    """

    database: Database
    index: SearchIndex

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
        if not self.database.is_postgres:
            await asyncio.sleep(min((time.monotonic() - began) * GAP_SHARE, LONGEST_GAP_S))
        return result
