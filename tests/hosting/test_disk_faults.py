import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest
from sqlalchemy import delete, func, insert, select

from hosting import paths
from hosting.errors import DatabaseFaulty
from hosting.storage.database import Database
from hosting.storage.tables import claims

FILL_AND_PRUNE = """
import asyncio, contextlib, os, shutil, sys
from sqlalchemy import text
from hosting.storage.database import Database
from hosting.errors import DatabaseFull

async def main(folder, size):
    add = lambda c: c.execute(text("INSERT INTO claims VALUES (hex(randomblob(8)), :x, 0)"), {"x": "x" * size})
    database = Database(f"sqlite:///{folder}/own.db")
    with contextlib.suppress(DatabaseFull):
        while True:
            await database.write(add)
    database.close()
    with contextlib.suppress(OSError), open(f"{folder}/other", "wb", buffering=0) as other:
        while True:
            other.write(bytes(4096))
    database = Database(f"sqlite:///{folder}/own.db")
    await database.prune(lambda c: c.execute(text("DELETE FROM claims")))
    await database.write(add)
    print(shutil.disk_usage(folder).free)

asyncio.run(main(sys.argv[1], int(sys.argv[2])))
"""


def add(connection, name, owner=""):
    connection.execute(insert(claims).values(name=name, owner=owner, expires_at=0))


def count(connection):
    return connection.scalar(select(func.count()).select_from(claims))


def replace_with_a_copy(file):
    shutil.copy(file, file.with_name("copy")).replace(file)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "data").mkdir(exist_ok=True)
    return tmp_path / "data" / "own.db"


@pytest.fixture
def sqlite(file):
    with contextlib.closing(Database(f"sqlite:///{file}")) as database:
        yield database


@pytest.mark.parametrize(
    "harm",
    [
        lambda file: shutil.rmtree(file.parent),
        lambda file: file.parent.rename(file.parent.with_name("moved")),
        lambda file: file.unlink(),
        lambda file: file.with_name("own.db-wal").unlink(),
        replace_with_a_copy,
    ],
    ids=["folder removed", "folder moved", "deleted", "log deleted", "replaced"],
)
async def test_nothing_is_acknowledged_once_the_files_are_gone(sqlite, file, harm):
    await sqlite.write(add, "a")
    for work in sqlite.write(lambda c: (add(c, "b"), harm(file))), sqlite.write(add, "c"), sqlite.read(count):
        with pytest.raises(DatabaseFaulty, match="deleted, moved or replaced"):
            await work


async def test_a_folder_that_is_moved_back_works_again(sqlite, file):
    await sqlite.write(add, "a")
    moved = file.parent.rename(file.parent.with_name("moved"))
    with pytest.raises(DatabaseFaulty):
        await sqlite.write(add, "b")
    moved.rename(file.parent)
    await sqlite.write(add, "c")
    assert await sqlite.read(count) == 2


@pytest.mark.parametrize("is_old", [False, True], ids=["new file", "file without auto_vacuum"])
async def test_pruning_gives_back_the_room_and_leaves_no_text(sqlite, file, is_old):
    if is_old:
        with contextlib.closing(sqlite3.connect(file)) as old:
            old.execute("PRAGMA journal_mode = WAL")
    for n in range(10):
        await sqlite.write(add, str(n), "private words " * 70_000)
    await sqlite.write(add, "short", "private words")
    await sqlite.write(add, "kept")
    await sqlite.prune(lambda connection: connection.execute(delete(claims).where(claims.c.name != "kept")))
    stored = file.read_bytes() + file.with_name("own.db-wal").read_bytes()
    assert len(stored) < 2**20
    assert b"private words" not in stored
    assert await sqlite.read(count) == 1


@pytest.mark.parametrize("size", [30_000, 3_000_000])
def test_a_full_disk_is_freed_after_a_restart(tmp_path, size):
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=24m none "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True, check=False).returncode:
        pytest.skip("A small file system cannot be mounted here.")
    free = subprocess.check_output([*mounted, sys.executable, "-c", FILL_AND_PRUNE, tmp_path, str(size)])
    assert int(free) > 5 * 2**20


async def test_an_open_data_folder_keeps_its_mode_and_our_files_are_closed(tmp_path, monkeypatch):
    (folder := tmp_path / "open").mkdir()
    for name, mode in {".": 0o755, "notes.txt": 0o644, "codeweir.db": 0o644, "encryption.key": 0o644}.items():
        (folder / name).touch()
        (folder / name).chmod(mode)
    monkeypatch.setenv("CODEWEIR_DATA_DIR", str(folder))
    with contextlib.closing(Database()) as database:
        await database.write(add, "a", "x" * 2**21)
        await database.write(add, "b")
        assert {path.name for path in folder.iterdir() if path.stat().st_mode & 0o077} == {"notes.txt"}
    assert folder.stat().st_mode & 0o777 == 0o755


def test_compiled_code_is_kept_out_of_an_open_cache_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "open").mkdir()
    folder.chmod(0o777)
    monkeypatch.setenv("CODEWEIR_CACHE_DIR", str(folder))
    own = paths.cache_dir()
    assert (own.parent, own.stat().st_mode & 0o777, own.stat().st_uid) == (folder, 0o700, os.getuid())
    assert folder.stat().st_mode & 0o777 == 0o777
