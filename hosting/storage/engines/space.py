"""Deleting from SQLite on a full disk, and giving the freed room back."""

import contextlib
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine

from hosting.storage.engines.files import RESERVE_BYTES
from hosting.storage.engines.sqlite import Driver, files_of, is_out_of_room

T = TypeVar("T")

PAGES_A_STEP = 256
INCREMENTAL = 2
# An older file can shrink only by being rebuilt, which takes long. It is done once, when this share is free.
REBUILD_FROM_SHARE = 0.25


@contextlib.contextmanager
def spending_the_reserve(engine: Engine) -> Iterator[None]:
    """The reserve is filled again at once, or ordinary writes would take its room."""
    files_of[engine].release_the_reserve()
    try:
        yield
    finally:
        try:
            with _driver(engine) as driver:
                _empty_the_log(driver)
        finally:
            files_of[engine].fill_the_reserve()


def sparingly(delete: Callable[[Connection], T], connection: Connection) -> T:
    """Deletes without overwriting the freed pages, which would take as much room in the log as they have."""
    connection.exec_driver_sql("PRAGMA secure_delete = FAST")
    driver: Any = connection.connection.driver_connection
    try:
        return delete(connection)
    finally:
        driver.execute("PRAGMA secure_delete = ON")


def shrink_a_little(engine: Engine) -> bool:
    """True if there is more to do."""
    try:
        return _step(engine)
    except sqlite3.OperationalError as error:
        if not is_out_of_room(error):
            raise
    with spending_the_reserve(engine):
        return _step(engine)


def _step(engine: Engine) -> bool:
    with _driver(engine) as driver:
        driver.files.require_in_place()
        free, pages = _number(driver, "freelist_count"), _number(driver, "page_count")
        is_incremental = _number(driver, "auto_vacuum") == INCREMENTAL
        if free and is_incremental:
            driver.executescript(f"PRAGMA incremental_vacuum({PAGES_A_STEP})")  # `execute` would free one page
        elif free > max(pages * REBUILD_FROM_SHARE, PAGES_A_STEP):
            kept_bytes = (pages - free) * _number(driver, "page_size")
            if shutil.disk_usage(driver.files.path).free + RESERVE_BYTES > kept_bytes:
                driver.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        if is_incremental and free > PAGES_A_STEP:
            return True
        _empty_the_log(driver)
        if driver.files.reserve.exists():
            driver.files.fill_the_reserve()
        return False


def _empty_the_log(driver: Driver) -> None:
    """A long read puts it off, and so does a file that has no room to take in the log's pages."""
    try:
        driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    except sqlite3.OperationalError as error:
        if not is_out_of_room(error):
            raise


def _number(driver: Driver, pragma: str) -> int:
    return int(driver.execute(f"PRAGMA {pragma}").fetchall()[0][0])


@contextlib.contextmanager
def _driver(engine: Engine) -> Iterator[Driver]:
    """A connection outside any transaction."""
    with contextlib.closing(engine.raw_connection()) as pooled:
        assert isinstance(pooled.driver_connection, Driver)
        yield pooled.driver_connection
