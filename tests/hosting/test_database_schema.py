import contextlib
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from hosting.storage.database import Database
from hosting.storage.schema import all_tables
from tests.support.gateway import codeweir, write_config

# Full-text search differs by database, so only the migration declares it.
SEARCH_ONLY = ("search_text", "search_occurrences", "search_vectors_kind")
MIGRATE_ON_CUE = """
import sys
from sqlalchemy import event
from hosting.storage.database import Database
database, statements = Database(sys.argv[1]), []
event.listen(database.engine, "before_cursor_execute", lambda _, __, statement, *___: statements.append(statement))
print("ready", flush=True)
input()
database.migrate()
print("migrated" if "CREATE TABLE" in str(statements) else "waited")
"""


def test_the_migrations_give_exactly_the_declared_tables(database):
    options = {
        "compare_type": True,
        "compare_server_default": True,
        "include_name": lambda name, *_: not (name or "").startswith(SEARCH_ONLY),
    }
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=options), all_tables()) == []
        for table in all_tables().sorted_tables:  # which Alembic does not compare
            stored_key = inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert stored_key == table.primary_key.columns.keys()


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_processes_that_start_together_migrate_once(kind, request, tmp_path):
    url = request.getfixturevalue("new_postgres_url") if kind == "postgres" else f"sqlite:///{tmp_path / 'new.db'}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-c", MIGRATE_ON_CUE, url]
        processes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(3)]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
        for process in processes:
            print(file=process.stdin, flush=True)
        assert sorted(process.stdout.read().strip() for process in processes) == ["migrated", "waited", "waited"]


def test_a_newer_schema_is_refused_and_left_alone(database, database_url, tmp_path):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = 'runs_9999' WHERE version_num LIKE 'runs%'"))
    ran = codeweir("token", "create", "ann", "--config", write_config(tmp_path, database=database_url))
    assert (ran.returncode, ran.stdout) == (1, "")
    assert ran.stderr == "Error: The database was written by a newer Codeweir (schema runs_9999). Upgrade Codeweir.\n"


def test_a_current_sqlite_database_opens_without_the_slow_imports():
    with contextlib.closing(Database()) as database:
        database.migrate()
    code = "import sys; from hosting.storage.database import Database; Database().migrate(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"alembic", "filelock", "psycopg", "sqlalchemy.dialects.postgresql"}.intersection(loaded)
