"""Background work that one process does at a time, and that another takes over when its owner dies."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from sqlalchemy import ColumnElement, Connection, delete, extract, func, literal, select, update

from hosting.errors import DatabaseUnavailable
from hosting.storage.database import Database, upsert
from hosting.storage.tables import claims

LEASE_S = 10.0
RENEWALS_A_LEASE = 4
RELEASE_WAIT_S = 1.0

log = logging.getLogger(__name__)


async def run_claimed(
    database: Database, name: str, work: Callable[[], Awaitable[object]], *, lease_s: float = LEASE_S
) -> bool:
    """Runs `work` unless someone holds `name`. True if it ran to its end; losing the claim cancels it.

    The claim is lost as soon as its lease ends unrenewed, since another process may then take it.
    """
    owner = secrets.token_hex(8)
    ends_at = await database.write(_take, name, owner, lease_s)
    if ends_at is None:
        return False
    working = asyncio.ensure_future(work())
    holding = asyncio.create_task(_hold(database, name, owner, lease_s, ends_at))
    try:
        done, _ = await asyncio.wait([working, holding], return_when=asyncio.FIRST_COMPLETED)
        (working if working in done else holding).result()
        return working in done
    finally:
        working.cancel()
        holding.cancel()
        await asyncio.gather(working, holding, return_exceptions=True)
        with contextlib.suppress(DatabaseUnavailable, TimeoutError):  # the lease then runs out by itself
            async with asyncio.timeout(RELEASE_WAIT_S):
                await database.write(_release, name, owner)


async def keep_claimed(
    database: Database, name: str, work: Callable[[], Awaitable[object]], *, every_s: float, lease_s: float = LEASE_S
) -> NoReturn:
    """Tries `run_claimed` again and again, `every_s` apart, and outlives its failures."""
    while True:
        try:
            await run_claimed(database, name, work, lease_s=lease_s)
        except DatabaseUnavailable as error:
            log.warning("%s is waiting. %s", name, error)
        except Exception:
            log.exception("%s failed and will be tried again", name)
        await asyncio.sleep(every_s)


def is_held(connection: Connection, name: str) -> bool:
    """Whether some process may still be doing this work."""
    held = select(claims.c.name).where(claims.c.name == name, claims.c.expires_at > now(connection))
    return connection.scalar(held) is not None


def now(connection: Connection) -> ColumnElement[Any]:
    """Unix seconds on a clock that all replicas share."""
    if connection.dialect.name == "postgresql":
        return extract("epoch", func.clock_timestamp())
    return literal(time.time())


async def _hold(database: Database, name: str, owner: str, lease_s: float, ends_at: float | None) -> None:
    """Returns when the claim is lost. It outlasts an outage that is shorter than the lease."""
    with contextlib.suppress(TimeoutError):
        while ends_at is not None:
            async with asyncio.timeout(ends_at - time.monotonic()):
                await asyncio.sleep(lease_s / RENEWALS_A_LEASE)
                with contextlib.suppress(DatabaseUnavailable):
                    ends_at = await database.write(_renew, name, owner, lease_s)


def _take(connection: Connection, name: str, owner: str, lease_s: float) -> float | None:
    """Until when the claim is surely this owner's, by `time.monotonic`. None if it is another's."""
    ends_at = time.monotonic() + lease_s
    lease = {"owner": owner, "expires_at": now(connection) + lease_s}
    statement = (
        upsert(connection, claims)
        .values(name=name, **lease)
        .on_conflict_do_update(index_elements=["name"], set_=lease, where=claims.c.expires_at < now(connection))
    )
    return ends_at if connection.execute(statement.returning(claims.c.name)).first() else None


def _renew(connection: Connection, name: str, owner: str, lease_s: float) -> float | None:
    ends_at = time.monotonic() + lease_s
    mine = update(claims).where(claims.c.name == name, claims.c.owner == owner)
    return ends_at if connection.execute(mine.values(expires_at=now(connection) + lease_s)).rowcount else None


def _release(connection: Connection, name: str, owner: str) -> None:
    connection.execute(delete(claims).where(claims.c.name == name, claims.c.owner == owner))
