"""Observed result shapes in the database."""

from collections.abc import Collection, Mapping

import msgspec
from sqlalchemy import Connection, select

from gateway.calls.tables import observed_shapes as table
from hosting.storage.database import upsert
from stubs.shapes import Shape, merge


def load(connection: Connection, owner: str, functions: Collection[str]) -> dict[str, Shape]:
    rows = connection.execute(select(table).where(table.c.caller == owner, table.c.function.in_(functions)))
    return {row.function: msgspec.json.decode(row.shape) for row in rows}


def merge_in(connection: Connection, shapes: Mapping[tuple[str, str], Shape]) -> None:
    for (owner, function), shape in shapes.items():
        known = load(connection, owner, [function]).get(function)
        merged = shape if known is None else merge(known, shape)
        if merged != known:
            text = msgspec.json.encode(merged).decode()
            insert = upsert(connection, table).values(caller=owner, function=function, shape=text)
            connection.execute(
                insert.on_conflict_do_update(index_elements=["caller", "function"], set_={"shape": text})
            )
