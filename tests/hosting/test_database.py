import asyncio
import contextlib
import threading

import pytest
from sqlalchemy import exc, insert, make_url, select, text, update

from hosting.errors import DatabaseUnavailable, UserError
from hosting.storage.database import THREADS, Database
from hosting.storage.engines.postgres import SILENCE_S
from hosting.storage.tables import claims

PASSWORD = "hunter2-Secret"


def add(connection, name):
    connection.execute(insert(claims).values(name=name, owner="", expires_at=0))


def names(connection):
    return sorted(connection.scalars(select(claims.c.name)))


def opened(url):
    return contextlib.closing(Database(url))


async def test_a_write_that_fails_leaves_nothing(database):
    def add_twice(connection):
        add(connection, "a")
        add(connection, "a")

    with pytest.raises(exc.IntegrityError):
        await database.write(add_twice)
    await database.write(add, "b")
    assert await database.read(names) == ["b"]


@pytest.mark.parametrize("statement", ["SELECT * FROM absent", "SELEKT"])
async def test_a_fault_in_a_statement_is_not_taken_for_an_outage(database, statement):
    with pytest.raises(exc.DBAPIError):
        await database.read(lambda connection: connection.execute(text(statement)))


@pytest.mark.parametrize(
    "url",
    [
        f"codeweir:{PASSWORD}@127.0.0.1/codeweir",
        f"mysql://codeweir:{PASSWORD}@127.0.0.1/codeweir",
        f"postgresql://codeweir:{PASSWORD}/codeweir",
        f"postgresql://codeweir:x@{PASSWORD}@127.0.0.1/codeweir",
        "sqlite://",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(UserError, match=r"URL|`database`") as refusal:
        Database(url)
    assert PASSWORD not in str(refusal.value)


async def test_a_wrong_option_or_database_name_is_named(postgres_url):
    url = make_url(postgres_url)
    for wrong, cause in (url.set(query={"ssl_mode": "require"}), "ssl_mode"), (url.set(database="absent"), "absent"):
        with opened(wrong.render_as_string(hide_password=False)) as database, pytest.raises(UserError, match=cause):
            await database.read(names)


async def test_sqlite_files_are_private_in_any_folder(tmp_path):
    with opened(f"sqlite:///{tmp_path / 'own.db'}") as database:
        await database.write(add, "a")
        modes = {name: (tmp_path / name).stat().st_mode & 0o777 for name in ("own.db", "own.db-wal", "own.db-shm")}
    assert set(modes.values()) == {0o600}


@pytest.mark.parametrize(("name", "problem"), [("noise.db", "is damaged"), ("absent/own.db", "unable to open")])
async def test_a_file_that_cannot_be_used_is_named_and_left_alone(tmp_path, name, problem):
    (tmp_path / "noise.db").write_bytes(b"noise" * 1000)
    with opened(f"sqlite:///{tmp_path / name}") as database, pytest.raises(DatabaseUnavailable) as refusal:
        await database.read(names)
    assert problem in str(refusal.value)
    assert name in str(refusal.value)
    assert (tmp_path / "noise.db").read_bytes() == b"noise" * 1000


async def test_writes_that_deadlock_both_succeed(postgres_url):
    both_hold_one = threading.Barrier(2)
    attempts = []

    def cross(connection, first, second):
        attempts.append(first)
        for name in (first, second):
            connection.execute(update(claims).where(claims.c.name == name).values(owner=claims.c.owner + first))
            if name == first and attempts.count(first) == 1:
                both_hold_one.wait(60)

    with opened(postgres_url) as database:
        await asyncio.gather(database.write(add, "a"), database.write(add, "b"))
        await asyncio.gather(database.write(cross, "a", "b"), database.write(cross, "b", "a"))
        owners = await database.read(lambda connection: connection.scalars(select(claims.c.owner)).all())
    assert len(attempts) >= 3  # both may step aside
    assert owners in (["ab", "ab"], ["ba", "ba"])


@pytest.mark.parametrize("name", ["a\0b", "".join(f"{n * n:x}" for n in range(3000))], ids=["nul", "long key"])
async def test_a_value_that_postgres_cannot_hold_is_not_taken_for_an_outage(postgres_url, name):
    with opened(postgres_url) as database, pytest.raises(UserError, match="cannot store this"):
        await database.write(add, name)


async def test_a_restart_between_two_calls_goes_unnoticed(relay):
    with opened(relay.url) as database:
        await asyncio.gather(*(database.write(add, str(n)) for n in range(4)))
        relay.cut()
        relay.mend()
        assert len(await database.read(names)) == 4


async def test_a_write_whose_commit_is_not_answered_says_so_and_is_not_repeated(relay):
    with opened(relay.url) as database:
        database.migrate()
        relay.cut_after = b"COMMIT"
        with pytest.raises(DatabaseUnavailable, match="may or may not have been saved"):
            await database.write(add, "a")


async def test_a_server_that_hangs_fails_every_waiting_call_and_is_used_again(relay):
    with opened(f"{relay.url}?connect_timeout=2") as database:
        await database.write(add, "a")
        relay.freeze()
        # So many that the test would run out of time if each waited for itself.
        outcomes = await asyncio.gather(*(database.read(names) for _ in range(100 * THREADS)), return_exceptions=True)
        assert {str(outcome) for outcome in outcomes} == {"The database is unavailable: it does not answer."}
        relay.mend()
        assert await database.read(names) == ["a"]


async def test_a_slow_statement_is_waited_for(postgres_url):
    with opened(postgres_url) as database:
        slow = text(f"SELECT 1 FROM pg_sleep({SILENCE_S + 0.5})")
        assert await database.read(lambda connection: connection.scalar(slow)) == 1


async def test_connections_to_a_server_that_became_a_standby_are_replaced(postgres_url):
    with opened(postgres_url) as database:
        await database.write(lambda connection: connection.execute(text("SET default_transaction_read_only = on")))
        with pytest.raises(DatabaseUnavailable, match="read-only"):
            await database.write(add, "a")
        await database.write(add, "a")
