"""Writes files into the graph as one `file` node and its `file_chunk` nodes, and takes them out again."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from hosting.toolset import Json
from memory.folders import watches
from memory.folders.patterns import language_of
from memory.folders.reading import Skipped, read_text
from memory.folders.tables import folder_files, folder_watches
from memory.graph import edges, nodes
from memory.graph.model import Change, NewEdge, NewNode, Node, timestamp
from memory.graph.nodes import Embedding, text_of
from memory.graph.rows import KEYS, rows_for
from memory.search.documents import Chunk, chunk
from memory.search.index import SearchIndex
from memory.settings import FolderSettings

_IN_WATCH = folder_files.c.watch == bindparam("watch")
_STAMPS = select(folder_files.c.file, folder_files.c.stamp).where(_IN_WATCH)
_SOME_STAMPS = _STAMPS.where(folder_files.c.file.in_(KEYS))
_FORGET = delete(folder_files).where(_IN_WATCH, folder_files.c.file.in_(KEYS)).returning(folder_files.c.node)
_IN_USE = select(folder_files.c.node).where(folder_files.c.node.in_(KEYS))


@dataclass
class ReadFile:
    relative: str
    stamp: str
    """Changes whenever the file has to be read again."""
    node: str | None = None
    properties: Json = field(default_factory=dict)
    chunks: Sequence[Chunk] = ()
    skipped: str | None = None


def read(folder: Path, relative: str, status: os.stat_result, stamp: str, settings: FolderSettings) -> ReadFile:
    path = folder / relative
    try:
        text = read_text(path, int(settings.max_file_mb * 2**20))
    except Skipped as reason:
        return ReadFile(relative, stamp, skipped=str(reason))
    properties = {
        "path": relative,
        "absolute_path": str(path),
        "name": path.name,
        "extension": path.suffix,
        "language": language_of(path.name),
        "size_bytes": status.st_size,
        "line_count": text.count("\n") + (text[-1:] not in ("", "\n")),
        "last_modified": timestamp(max(status.st_mtime, 0)),
    }
    # Named by its path, so that a file under two watches is one node, and keeps its edges when it changes.
    node = f"file-{hashlib.blake2b(bytes(path), digest_size=8).hexdigest()}"
    return ReadFile(relative, stamp, node, properties, chunk(text, settings.chunk_size, settings.chunk_overlap))


def stamps(connection: Connection, watch_id: str, only: Iterable[str] | None = None) -> dict[str, str]:
    if only is None:
        return dict(connection.execute(_STAMPS, {"watch": watch_id}).all())
    return {row.file: row.stamp for row in rows_for(connection, _SOME_STAMPS, only, watch=watch_id)}


def store(
    connection: Connection, index: SearchIndex, watch_id: str, read_files: Sequence[ReadFile], embedding: Embedding
) -> None:
    readable = {file.node: file for file in read_files if file.node}
    forget(connection, index, watch_id, [file.relative for file in read_files], keep=readable)
    held = nodes.hold(connection, readable)
    known = {id for id, row in held.items() if row.type == "file"}
    nodes.remove(connection, index, held.keys() - known)

    added = [NewNode("file", file.properties, id) for id, file in readable.items() if id not in known]
    changed = [Change(id, readable[id].properties) for id in known]
    # A chunk whose text is still there keeps its node, and so its vector.
    old: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in nodes.chunks_of(connection, known):
        old[node.properties["file_id"], text_of(node.properties.get("text"))].append(node)
    for id, file in readable.items():
        for number, piece in enumerate(file.chunks):
            place = {"chunk_index": number, "start_offset": piece.start, "end_offset": piece.end}
            if same := old.get((id, piece.text)):
                changed.append(Change(same.pop().id, place))
            else:
                added.append(NewNode("file_chunk", {"text": piece.text, **place, "file_id": id}))

    nodes.remove(connection, index, (node.id for left in old.values() for node in left))
    nodes.update(connection, index, changed, embedding)
    chunks = [node for node in nodes.add(connection, index, added, embedding) if node.type == "file_chunk"]
    edges.add(connection, [NewEdge(node.properties["file_id"], node.id, "contains") for node in chunks])
    connection.execute(
        insert(folder_files),
        [
            {"watch": watch_id, "file": file.relative, "stamp": file.stamp, "node": file.node, "skipped": file.skipped}
            for file in read_files
        ],
    )


def forget(
    connection: Connection, index: SearchIndex, watch_id: str, relatives: Iterable[str], keep: Iterable[str] = ()
) -> tuple[int, int]:
    """Gives how many files and chunks went. A file that another watch covers stays."""
    ids = {row.node for row in rows_for(connection, _FORGET, relatives, watch=watch_id) if row.node}.difference(keep)
    ids -= {row.node for row in rows_for(connection, _IN_USE, ids)}
    return len(ids), len(nodes.remove(connection, index, ids) - ids)


def forget_some(connection: Connection, index: SearchIndex, watch_id: str, count: int) -> tuple[int, int, bool]:
    """One step of removing a watch. The last step, which says True, removes the watch itself."""
    watches.take_turn(connection)
    this = folder_watches.c.id == watch_id
    # Raising `requested` stops a scan that is under way from writing more.
    connection.execute(update(folder_watches).where(this).values(requested=folder_watches.c.requested + 1))
    relatives = connection.scalars(_STAMPS.limit(count), {"watch": watch_id}).all()
    removed = forget(connection, index, watch_id, relatives)
    if last := len(relatives) < count:
        connection.execute(delete(folder_watches).where(this))
    return *removed, last
