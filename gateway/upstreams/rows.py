"""The queries of this package. SQLAlchemy is slow to load, so they are reached through `hosting.lazy.Queries`."""

import time
from collections.abc import Collection, Mapping

from sqlalchemy import Connection, delete, or_, select, update

from gateway.upstreams.tables import upstream_catalogs as catalogs
from gateway.upstreams.tables import upstream_secrets as secrets
from hosting.storage.database import upsert

CATALOG_LIFETIME_S = 90 * 24 * 3600
NAMES_A_QUERY = 500


def read_catalog(connection: Connection, key: str) -> str | None:
    catalog: str | None = connection.scalar(select(catalogs.c.catalog).where(catalogs.c.key == key))
    return catalog


def write_catalogs(connection: Connection, texts: Mapping[str, str]) -> None:
    now = time.time()
    for key in sorted(texts):  # one order, so that replicas cannot deadlock
        row = {"catalog": texts[key], "listed_at": now}
        insert = upsert(connection, catalogs).values(key=key, **row)
        connection.execute(insert.on_conflict_do_update(index_elements=["key"], set_=row))
    connection.execute(delete(catalogs).where(catalogs.c.listed_at < now - CATALOG_LIFETIME_S))


def read_secrets(connection: Connection, names: Collection[str]) -> dict[str, bytes]:
    current = or_(secrets.c.expires_at.is_(None), secrets.c.expires_at > time.time())
    query, wanted = select(secrets.c.name, secrets.c.sealed).where(current), list(names)
    return {
        name: bytes(sealed)
        for start in range(0, len(wanted), NAMES_A_QUERY)
        for name, sealed in connection.execute(query.where(secrets.c.name.in_(wanted[start : start + NAMES_A_QUERY])))
    }


def swap_secret(
    connection: Connection, name: str, old: bytes | None, new: bytes | None, lifetime_s: float | None
) -> bool:
    """Replaces `old`, in one statement that finds no row if another process came first."""
    now = time.time()
    connection.execute(delete(secrets).where(secrets.c.expires_at <= now))
    row = {"sealed": new, "expires_at": None if lifetime_s is None else now + lifetime_s}
    unchanged = (secrets.c.name == name) & (secrets.c.sealed == old)
    if old is None:
        if new is None:
            return True
        insert = upsert(connection, secrets).values(name=name, **row).on_conflict_do_nothing()
        return connection.execute(insert.returning(secrets.c.name)).first() is not None
    change = delete(secrets).where(unchanged) if new is None else update(secrets).where(unchanged).values(row)
    return connection.execute(change).rowcount == 1
