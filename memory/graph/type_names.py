"""The names of node and edge types: those that are built in, the user's own, and slips that are neither."""

import re
from collections.abc import Iterable
from typing import Literal

from sqlalchemy import Connection, select

from hosting.text import near_miss, plain
from memory.graph.tables import graph_edges, graph_terms
from memory.graph.terms import term
from memory.tools import ToolError

Noun = Literal["node", "edge"]

NODE_TYPES = (
    "todo", "todoList", "memory", "file", "function", "class", "module", "concept", "person", "project", "custom",
    "file_chunk", "preamble", "chain_execution", "agent_step", "failure_pattern",
)  # fmt: skip
EDGE_TYPES = (
    "contains", "depends_on", "relates_to", "implements", "calls", "imports", "assigned_to", "parent_of", "blocks",
    "references", "belongs_to", "follows", "occurred_in", "part_of",
)  # fmt: skip
BUILT_IN: dict[Noun, tuple[str, ...]] = {"node": NODE_TYPES, "edge": EDGE_TYPES}
# What `memory_clear` takes for every type, so no node may have it.
ALL = "ALL"
# An index entry holds an edge's type and both its ends, and PostgreSQL allows it about 2,700 bytes.
MAX_TYPE_BYTES = 500

# One letter away from a built-in type, yet with a meaning of their own.
_OTHER_WORDS = frozenset(
    ("concert", "persona", "parson", "protect", "clash", "clasp", "cells", "fellows", "occurredon")
)
_CONTROL = re.compile("[\x00-\x1f\x7f]")


def check_form(name: str, noun: Noun) -> None:
    if not name.strip() or len(name.encode()) > MAX_TYPE_BYTES or _CONTROL.search(name):
        raise ToolError(f"A type must be one line of text, of 1 to {MAX_TYPE_BYTES} bytes.")
    if (noun, name) == ("node", ALL):
        raise ToolError(f"{ALL} stands for every type in memory_clear, so no node can have it.")


def refuse_slips(connection: Connection, noun: Noun, names: Iterable[str]) -> None:
    """A name that the graph already uses, as after an import, is no slip."""
    for name in names:
        check_form(name, noun)
        if (meant := _meant(name, noun)) and not is_known(connection, noun, name):
            raise ToolError(
                f'Invalid type "{name}": did you mean "{meant}"? A type of your own must differ more from it.'
            )


def is_known(connection: Connection, noun: Noun, name: str) -> bool:
    if name in BUILT_IN[noun]:
        return True
    if noun == "node":
        users = select(graph_terms.c.node).where(graph_terms.c.term == term("type", name))
    else:
        users = select(graph_edges.c.seq).where(graph_edges.c.type == name)
    return connection.scalar(users.limit(1)) is not None


def _meant(name: str, noun: Noun) -> str | None:
    """The built-in type that `name` spells in another style, as a plural, or with one wrong letter after the first."""
    from rapidfuzz.distance import OSA

    word = re.sub("ies$", "y", plain("".join(name.split()))).replace("sses", "ss")
    if noun == "node" and word == plain(ALL):
        return ALL
    close = [known for known in BUILT_IN[noun] if known[0] == word[:1] and OSA.distance(word, plain(known)) <= 1]
    if word in _OTHER_WORDS or not close:
        return None
    return close[0] if len(word) < len(close[0]) else near_miss(word, close)
