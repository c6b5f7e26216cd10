"""Late imports, in a new process where it matters what has been imported."""

import asyncio
import subprocess
import sys

from hosting.lazy import import_off_loop

WATCHED_FIRST_WRITE = """
import asyncio, contextlib, sqlite3, sys
from hosting.lazy import LazyDatabase, Queries

class Watcher:
    def find_spec(self, name, *_):
        if name in ("alembic", "hosting.access.tokens"):
            with contextlib.closing(sqlite3.connect(sys.argv[1], timeout=0)) as other:
                other.execute("BEGIN IMMEDIATE")
            print(name)

sys.meta_path.insert(0, Watcher())
asyncio.run(LazyDatabase(f"sqlite:///{sys.argv[1]}").write(Queries("hosting.access.tokens").revoke_all, "ada"))
"""


async def test_two_threads_can_enter_one_package_by_different_modules(tmp_path, monkeypatch):
    (package := tmp_path / "entered_twice").mkdir()
    (package / "__init__.py").write_text("import time; time.sleep(0.2); from entered_twice.inner import VALUE")
    (package / "inner.py").write_text("import entered_twice; VALUE = 1")
    (tmp_path / "by_the_top.py").write_text("from entered_twice import VALUE")
    (tmp_path / "from_within.py").write_text("import time; time.sleep(0.1); from entered_twice.inner import VALUE")
    monkeypatch.syspath_prepend(tmp_path)
    modules = await asyncio.gather(import_off_loop("by_the_top"), import_off_loop("from_within"))
    assert [module.VALUE for module in modules] == [1, 1]


def test_a_first_write_imports_alembic_and_its_queries_before_it_locks_the_database(tmp_path):
    command = [sys.executable, "-c", WATCHED_FIRST_WRITE, tmp_path / "new.db"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, sorted(done.stdout.split())) == (0, ["alembic", "hosting.access.tokens"]), done.stderr
