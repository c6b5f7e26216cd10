"""Cuts documents into passages and writes them to the index, inside the transaction of whoever owns them."""

import functools
import hashlib
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Executable, insert
from sqlalchemy.dialects import postgresql, sqlite

from memory.search import tables
from memory.search.sql import Statement, is_postgres
from memory.search.terms import document_terms, tagged

# Best first: a blank line, the end of a sentence, a space.
BREAKS = (re.compile(r"\n[ \t\r]*\n"), re.compile(r"[.!?]\s|[。！？]"), re.compile(r"\s"))


class Chunk(NamedTuple):
    text: str
    start: int
    end: int


def chunk(text: str, size: int = 768, overlap: int = 10) -> list[Chunk]:
    """Each piece is `text[start:end]`. Together they hold all of `text` but for stretches of white space."""
    if not 0 <= overlap < size:
        raise ValueError("The overlap of chunks must be less than their size.")
    chunks = []
    start = end = 0
    while end < len(text):
        end = _end_of_chunk(text, start, size, overlap)
        if not text[start:end].isspace():
            chunks.append(Chunk(text[start:end], start, end))
        start = end - overlap
    return chunks


def _end_of_chunk(text: str, start: int, size: int, overlap: int) -> int:
    if start + size >= len(text):
        return len(text)
    for pattern in BREAKS:
        if found := list(pattern.finditer(text, start + max(size // 2, overlap), start + size)):
            return found[-1].end()
    return start + size


MAX_PASSAGE_CHARS = 1000
REMOVALS_KEPT_S = 2 * 24 * 3600

# A stamp lets other processes ask what has changed. On PostgreSQL a counter would make writers queue for its row.
NEW_STAMP = Statement(
    "SELECT coalesce(max(stamp), 0) + 1 FROM search_documents WHERE space = :space",
    postgres="SELECT pg_current_xact_id()::text::bigint",
)
STORED = Statement("SELECT id, number, kind, passages_digest FROM search_documents WHERE space = :space AND id IN :ids")
PASSAGES = Statement("SELECT number, document, kind, background, text FROM search_passages WHERE document IN :owners")
DELETE_PASSAGES = Statement("DELETE FROM search_passages WHERE number IN :numbers")
DELETE_ALL_PASSAGES = Statement("DELETE FROM search_passages WHERE document IN :owners")
ENQUEUE = Statement("""
    INSERT INTO search_queue (passage, model, space, background)
    SELECT p.number, m.number, p.space, p.background FROM search_passages p, search_models m WHERE p.number IN :numbers
""")
EMPTY = Statement("""
    UPDATE search_documents
    SET id = NULL, removed_at = :now, kind = '', length = -1, stamp = :stamp, passages_digest = :nothing, terms = ''
    WHERE space = :space AND id IN :ids RETURNING number
""")
_OLD_REMOVALS = "FROM search_documents WHERE removed_at < :before AND space || '' = :space"
# Rows that another writer is deleting are passed over, or every removal in the space would wait for that writer.
FORGET_REMOVALS = Statement(
    f"DELETE {_OLD_REMOVALS}",
    postgres=f"""DELETE FROM search_documents
        WHERE number = ANY (ARRAY(SELECT number {_OLD_REMOVALS} FOR UPDATE SKIP LOCKED))""",
)
ADD_PASSAGES = insert(tables.passages).returning(tables.passages.c.number)


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    kind: str
    keywords: str
    """All the text that it should be found by, word for word."""
    passages: Sequence[str]
    """The texts to embed. Its similarity to a query is that of the nearest."""
    background: bool = False
    """Embedded after all others, and a search does not wait for it."""


def put(connection: Connection, space: str, documents: Iterable[Document]) -> None:
    """Even a document whose text is the same gets a new stamp, since what filters see of it may have changed."""
    latest = {document.id: document for document in documents}
    stored = {row.id: row for row in STORED(connection, space=space, ids=list(latest))}
    rows = []
    reworded = []
    for document in latest.values():
        words = document_terms(document.keywords)
        terms, digest = tagged(space, words), _digest(document)
        old = stored.get(document.id)
        if old is None or old.passages_digest != digest:
            reworded.append(document)
        rows.append(
            {"id": document.id, "kind": document.kind, "length": len(words), "terms": terms, "passages_digest": digest}
        )
    if not rows:
        return
    shared = {"space": space, "stamp": NEW_STAMP(connection, space=space).scalar_one()}
    written = connection.execute(_upsert(is_postgres(connection)), [row | shared for row in rows])
    numbers = {row.id: row.number for row in written}
    if reworded:
        _put_passages(connection, space, {numbers[document.id]: document for document in reworded})


def remove(connection: Connection, space: str, ids: Iterable[str]) -> None:
    stamp = NEW_STAMP(connection, space=space).scalar_one()
    now = time.time()
    if owners := EMPTY(connection, space=space, ids=list(ids), now=now, stamp=stamp, nothing=b"").scalars().all():
        DELETE_ALL_PASSAGES(connection, owners=owners)
        FORGET_REMOVALS(connection, space=space, before=now - REMOVALS_KEPT_S)


def _put_passages(connection: Connection, space: str, documents: dict[int, Document]) -> None:
    """A passage that is there already stays, and so keeps its vectors."""
    wanted = dict.fromkeys(
        (number, document.kind, document.background, text)
        for number, document in documents.items()
        for text in _embeddable(document.passages)
    )
    stored = {tuple(passage): number for number, *passage in PASSAGES(connection, owners=list(documents))}
    if outdated := [number for passage, number in stored.items() if passage not in wanted]:
        DELETE_PASSAGES(connection, numbers=outdated)
    rows = [
        {"document": number, "space": space, "kind": kind, "background": background, "text": text}
        for number, kind, background, text in wanted
        if (number, kind, background, text) not in stored
    ]
    if rows:
        ENQUEUE(connection, numbers=connection.scalars(ADD_PASSAGES, rows).all())


def _embeddable(passages: Sequence[str]) -> Iterable[str]:
    for passage in passages:
        text = passage.replace("\0", " ").strip()
        if len(text) > MAX_PASSAGE_CHARS:
            yield from (piece.text for piece in chunk(text))
        elif text:
            yield text


def _digest(document: Document) -> bytes:
    content = msgspec.msgpack.encode([document.kind, document.background, list(document.passages)])
    return hashlib.blake2b(content, digest_size=16).digest()


@functools.cache
def _upsert(postgres: bool) -> Executable:
    statement = (postgresql.insert if postgres else sqlite.insert)(tables.documents)
    changes = {name: statement.excluded[name] for name in ("kind", "length", "stamp", "passages_digest", "terms")}
    return statement.on_conflict_do_update(index_elements=["space", "id"], set_=changes).returning(
        tables.documents.c.id, tables.documents.c.number
    )
