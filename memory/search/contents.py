"""What a space of the search index holds, read from an index of the table and without any text."""

from sqlalchemy import Connection, func, select

from memory.search.tables import documents

# On PostgreSQL a slow writer commits a stamp that is not the highest, so the highest alone would miss its change.
LATEST_STAMPS = 2000


def count_by_kind(connection: Connection, space: str) -> dict[str, int]:
    """It visits every document."""
    by_kind = select(documents.c.kind, func.count()).where(documents.c.space == space).group_by(documents.c.kind)
    # The row that a removed document leaves has no kind.
    return {kind: count for kind, count in connection.execute(by_kind) if kind}


def version_of(connection: Connection, space: str) -> int:
    """Changes when a document does, and costs the same however many there are."""
    stamps = select(documents.c.stamp).where(documents.c.space == space).order_by(documents.c.stamp.desc())
    return int(connection.scalar(select(func.sum(stamps.limit(LATEST_STAMPS).subquery().c.stamp))) or 0)
