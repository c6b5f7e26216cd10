"""What a space of the search index holds, read from an index of the table and without any text."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from memory.search.tables import documents


class Contents(NamedTuple):
    counts: dict[str, int]
    """Of documents, by kind."""
    version: int
    """Changes whenever a document does."""


def contents_of(connection: Connection, space: str) -> Contents:
    by_kind = select(documents.c.kind, func.count(), func.sum(documents.c.stamp)).group_by(documents.c.kind)
    rows = connection.execute(by_kind.where(documents.c.space == space)).all()
    # The row that a removed document leaves has no kind.
    return Contents({kind: count for kind, count, _ in rows if kind}, int(sum(stamps for _, _, stamps in rows)))
