"""Imports heavy modules and opens the database on first need, so that a start does not wait for them."""

import asyncio
import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hosting.database import Database


async def import_off_loop(module: str) -> ModuleType:
    return await asyncio.to_thread(importlib.import_module, module)


class LazyDatabase:
    def __init__(self, url: str | None = None) -> None:
        self.url = url
        self.opened: Database | None = None
        self._opening = asyncio.Lock()

    async def __call__(self) -> "Database":
        if self.opened is None:
            async with self._opening:
                self.opened = self.opened or await asyncio.to_thread(self._open)
        return self.opened

    async def close(self) -> None:
        if self.opened is not None:
            await asyncio.to_thread(self.opened.close)

    def _open(self) -> "Database":
        from hosting.database import Database

        return Database(self.url)
