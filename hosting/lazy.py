"""The one place where storage is imported late. SQLAlchemy takes longer to import than all the rest of a start."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from hosting.imports import LateFunction, import_giving_way, import_in_turn
from hosting.paths import DATABASE_FILE, data_dir

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from hosting.storage.database import Database

P = ParamSpec("P")
T = TypeVar("T")


async def import_off_loop(module: str) -> ModuleType:
    return await asyncio.to_thread(import_in_turn, module)


class Queries:
    """Stands for a module of queries, and imports it when one of them is first run, which is on a database thread.

    Import the real module under `TYPE_CHECKING`, and bind its name to one of these otherwise.
    """

    def __init__(self, module: str) -> None:
        self._module = cache(partial(import_giving_way, module))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return LateFunction(self._module, name)


class LazyDatabase:
    """Opens the database, off the event loop, when it is first used. If that fails, the next use tries again."""

    def __init__(self, url: str | None = None) -> None:
        self.url = url
        self.opened: Database | None = None
        self._opening = asyncio.Lock()
        self._file_reader = ThreadPoolExecutor(1, "database-file")
        self._file: Path | None = None

    async def __call__(self) -> "Database":
        if self.opened is None:
            async with self._opening:
                self.opened = self.opened or await asyncio.to_thread(self._open)
        return self.opened

    async def read(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await (await self()).read(work, *args, **kwargs)

    async def write(self, work: Callable[Concatenate["Connection", P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await (await self()).write(work, *args, **kwargs)

    async def first_row(self, table: str, columns: Sequence[str], *, timeout_s: float) -> Sequence[Any]:
        """Empty if there is none. The default file is read without SQLAlchemy, to spare a start its import."""
        query = f"SELECT {', '.join(columns)} FROM {table}"
        if self.url:
            return await self.read(lambda connection: connection.exec_driver_sql(query).first() or ())
        return await asyncio.wrap_future(self._file_reader.submit(self._read_file, table, query, timeout_s))

    async def close(self) -> None:
        if self.opened is not None:
            await asyncio.to_thread(self.opened.close)

    def _open(self) -> "Database":
        database: Database = import_giving_way("hosting.storage.database").Database(self.url)
        return database

    def _read_file(self, table: str, query: str, timeout_s: float) -> Sequence[Any]:
        """No file, or no table yet, counts as no row. Any other failure is raised."""
        import sqlite3

        file = self._file = self._file or data_dir() / DATABASE_FILE
        try:
            if file.stat().st_size:
                with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True, timeout=timeout_s)) as connection:
                    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
                        return connection.execute(query).fetchone() or ()
        except FileNotFoundError:
            pass
        except sqlite3.Error as error:
            from hosting.storage.engines.sqlite import explain

            raise explain(error, file) or error from None
        return ()
