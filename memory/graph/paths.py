"""Finds files by where they are, through the index of values."""

import os
import re
from typing import TYPE_CHECKING

import msgspec
from sqlalchemy import Connection, select

from memory.globs import expanded, globs
from memory.graph.documents import text_of
from memory.graph.filters import Filters, Lookup, Span
from memory.graph.model import Node
from memory.graph.rows import KEYS, batches
from memory.graph.tables import graph_nodes
from memory.graph.values import ABOVE_ALL, TEXT_BYTES, entry
from memory.search.sql import Statement, prefer_indexes

if TYPE_CHECKING:
    from memory.search.arrays import Integers

_PATHS = Statement("SELECT node, value FROM graph_values WHERE field = :field AND value >= :low AND value < :high")
_PROPERTIES = select(graph_nodes.c.seq, graph_nodes.c.properties).where(graph_nodes.c.seq.in_(KEYS))


def folder_of(file: Node) -> str:
    """The indexed folder that it is in, with a separator at the end."""
    path, absolute = (text_of(file.properties.get(key)) for key in ("path", "absolute_path"))
    return absolute[: len(absolute) - len(path)]


def files_outside(connection: Connection, folder: str) -> "Integers":
    """The `seq` of each."""
    from memory.graph.matching import matching

    field, start = entry("absolute_path", folder)
    spans = Span(field, b"", start), Span(field, start + ABOVE_ALL, ABOVE_ALL)
    return matching(connection, Filters([Lookup(spans=spans)]))


def files_at(connection: Connection, given: str) -> "Integers":
    """The `seq` of each. `given` is a file, a folder or a glob, within an indexed folder or absolute."""
    import numpy as np

    given = os.path.expanduser(given) if given.startswith("~/") else given.removeprefix("./")
    key = "absolute_path" if os.path.isabs(given) else "path"
    pattern = given.replace(os.sep, "/")
    wanted = globs(expanded([pattern], "path"))
    # A name without a slash matches at any depth, so only another kind narrows what is read.
    start = re.split(r"[*?\[{!]", given)[0] if "/" in pattern.rstrip("/") else ""
    field, low = entry(key, start)
    prefer_indexes(connection)
    rows = _PATHS.tuples(connection, field=field, low=low, high=low + ABOVE_ALL)
    paths = {node: value.decode(errors="ignore") for node, value in rows}
    for cut in batches(node for node, value in rows if len(value) >= TEXT_BYTES):
        paths |= {
            seq: str(msgspec.json.decode(text)[key]) for seq, text in connection.execute(_PROPERTIES, {"keys": cut})
        }
    # Taken as it is too, for names such as `[id].tsx`.
    folder = pattern.rstrip("/") + "/"
    found = (
        node
        for node, path in paths.items()
        if pattern in ("", ".") or f"{path}/".replace(os.sep, "/").startswith(folder) or wanted.match_file(path)
    )
    return np.fromiter(found, np.int64)
