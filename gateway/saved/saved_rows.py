"""The scripts that agents have saved, in the database."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select

from gateway.saved.tables import saved_scripts as table
from hosting.errors import UserError
from hosting.storage.database import upsert
from stubs.checking.saved.reading import key_of

MOST_PER_CALLER = 200
MOST_BYTES_PER_CALLER = 2 * 2**20


class SavedRow(NamedTuple):
    caller: str
    name: str
    code: str
    saved_at: float


def stamps(connection: Connection, owner: str) -> set[tuple[str, float]]:
    """They differ whenever the owner's scripts do."""
    rows = connection.execute(select(table.c.name, table.c.saved_at).where(table.c.caller == owner))
    return {(row.name, row.saved_at) for row in rows}


def load(connection: Connection, owner: str | None) -> list[SavedRow]:
    """None stands for everyone."""
    query = select(table).order_by(table.c.caller, table.c.key)
    rows = connection.execute(query if owner is None else query.where(table.c.caller == owner))
    return [SavedRow(row.caller, row.name, row.code.decode(), row.saved_at) for row in rows]


def save(connection: Connection, owner: str, name: str, code: str) -> None:
    others = (table.c.caller == owner) & (table.c.key != key_of(name))
    count, size = connection.execute(select(func.count(), func.sum(func.length(table.c.code))).where(others)).one()
    if count >= MOST_PER_CALLER or (size or 0) + len(code.encode()) > MOST_BYTES_PER_CALLER:
        raise UserError(
            f"An account may save {MOST_PER_CALLER} scripts, of {MOST_BYTES_PER_CALLER // 2**20} MB in all. "
            "Gateway.remove(name) makes room."
        )
    row = {"name": name, "code": code.encode(), "saved_at": time.time()}
    added = upsert(connection, table).values(caller=owner, key=key_of(name), **row)
    connection.execute(added.on_conflict_do_update(index_elements=["caller", "key"], set_=row))


def remove(connection: Connection, owner: str, name: str) -> bool:
    return bool(connection.execute(delete(table).where(table.c.caller == owner, table.c.key == key_of(name))).rowcount)


def remove_holding(connection: Connection, owners: Sequence[str], holds: Callable[[str], bool]) -> None:
    for row in (row for owner in owners for row in load(connection, owner)):
        if holds(row.code):
            remove(connection, row.caller, row.name)
