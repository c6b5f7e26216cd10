"""Writes files into the graph as one `file` node and its `file_chunk` nodes, and takes them out again.

What the user added to a file's node is never deleted with the file. The node stays, marked `missing` and without its
text, until the file is back or is recognised under another path.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from hosting.toolset import Json
from memory.folders import additions, links, origins, renames, watches
from memory.folders.additions import CHUNK_FACTS, FILE_FACTS, added_properties
from memory.folders.origins import Origin
from memory.folders.parsing import ParsedFile, ReadFile
from memory.folders.tables import folder_files, folder_origins, folder_watches
from memory.graph import edges, nodes
from memory.graph.documents import Embedding, text_of
from memory.graph.model import Change, NewEdge, NewNode, Node, new_id, own_properties
from memory.graph.nodes import SPACE
from memory.graph.rows import KEYS, rows_for
from memory.search.embedding import reuse
from memory.search.index import SearchIndex

_IN_WATCH = folder_files.c.watch == bindparam("watch")
_STAMPS = select(folder_files.c.file, folder_files.c.stamp).where(_IN_WATCH)
_SOME_STAMPS = _STAMPS.where(folder_files.c.file.in_(KEYS))
_FORGET = delete(folder_files).where(_IN_WATCH, folder_files.c.file.in_(KEYS)).returning(folder_files.c.node)
_IN_USE = select(folder_files.c.node).where(folder_files.c.node.in_(KEYS))


def stamps(connection: Connection, watch_id: str, only: Iterable[str] | None = None) -> dict[str, str]:
    if only is None:
        return dict(connection.execute(_STAMPS, {"watch": watch_id}).all())
    return {row.file: row.stamp for row in rows_for(connection, _SOME_STAMPS, only, watch=watch_id)}


class FileWriter:
    """One transaction's changes to the files of a watch. `now` is the same for every step of one scan."""

    def __init__(
        self, connection: Connection, index: SearchIndex, watch_id: str, embedding: Embedding, now: float
    ) -> None:
        self._connection = connection
        self._index = index
        self._watch_id = watch_id
        self._embedding = embedding
        self._now = now

    def store(self, read_files: Sequence[ReadFile]) -> bool:
        """Says whether a link may now lead elsewhere, as a file or an alias came or went."""
        connection = self._connection
        ids = self._node_ids({file.parsed.path: file.parsed.sketch for file in read_files if file.parsed})
        parsed = {ids[file.parsed.path]: file.parsed for file in read_files if file.parsed}
        before = self._unlist(file.relative for file in read_files)
        self._let_go(before - parsed.keys())
        earlier = origins.of_nodes(connection, parsed)
        self._write_nodes(parsed, earlier)
        arrivals = dict.fromkeys(before, 0.0) | {id: earlier[id].arrived_at for id in before & earlier.keys()}
        # A wholly new text may be that of a missing file, moved over this one.
        arrivals |= {
            id: self._now for id, old in earlier.items() if not renames.are_alike(old.sketch, parsed[id].sketch)
        }
        embedded = self._embedding != "none"
        origins.save(
            connection,
            [
                Origin(id, file.path, file.front_matter, file.links, file.sketch, embedded, arrivals.get(id, self._now))
                for id, file in parsed.items()
            ],
        )
        rows = [
            {"file": file.relative, "stamp": file.stamp, "skipped": file.skipped}
            | {"watch": self._watch_id, "node": file.parsed and ids[file.parsed.path]}
            for file in read_files
        ]
        connection.execute(insert(folder_files), rows)
        return before != parsed.keys() or any(
            (file.path, file.front_matter.get("aliases")) != (old.path, old.front_matter.get("aliases"))
            for id, file in parsed.items()
            for old in [earlier.get(id, file)]
        )

    def forget(self, relatives: Iterable[str]) -> Counter[str]:
        """Counts the files and chunks that went, and the files whose nodes were kept."""
        return self._let_go(self._unlist(relatives))

    def follow_renames(self) -> bool:
        """Gives each missing file's node to the new file that has its text. Says whether one may have moved."""
        connection, columns = self._connection, folder_origins.c
        if not (missing := origins.where(connection, columns.missing_at.is_not(None))):
            return False
        recent = columns.missing_at.is_(None), columns.arrived_at > self._now - renames.MOVE_S
        settled: set[str] = set()
        for old, new in renames.likely_moves(missing, origins.where(connection, *recent)):
            if settled.isdisjoint((old.node, new.node)):
                held = nodes.hold(connection, (old.node, new.node))
                if len(held) == 2 and not additions.with_additions(connection, {new.node: new}):
                    self._take_over(old, new)
                    settled.add(old.node)
                settled.add(new.node)
        return bool(settled)

    def _node_ids(self, sketches: dict[str, bytes]) -> dict[str, str]:
        """By path. A node stays with its path, unless its text has gone to another of these."""
        ids = origins.node_ids(self._connection, sketches)
        before = {origin.path: origin for origin in origins.of_nodes(self._connection, ids.values()).values()}
        moves = renames.displaced(before, sketches)
        vacated = {old.path: new_id("file") for old in moves.values()}
        return ids | vacated | {path: old.node for path, old in moves.items()}

    def _unlist(self, relatives: Iterable[str]) -> set[str]:
        return {row.node for row in rows_for(self._connection, _FORGET, relatives, watch=self._watch_id) if row.node}

    def _write_nodes(self, parsed: dict[str, ParsedFile], earlier: dict[str, Origin]) -> None:
        connection, index = self._connection, self._index
        held = nodes.hold(connection, parsed)
        known = nodes.get_many(connection, (id for id, row in held.items() if row.type == "file"))
        nodes.remove(connection, index, held.keys() - known.keys())
        added = [NewNode("file", file.facts | file.front_matter, id) for id, file in parsed.items() if id not in known]
        changed = [
            _rewritten(
                node, earlier[id].front_matter if id in earlier else {}, parsed[id].facts, parsed[id].front_matter
            )
            for id, node in known.items()
        ]
        # A chunk whose text is still there keeps its node, and so its vector.
        old: dict[tuple[str, str], list[Node]] = defaultdict(list)
        for node in nodes.chunks_of(connection, known):
            old[node.properties["file_id"], text_of(node.properties.get("text"))].append(node)
        for id, file in parsed.items():
            for chunk in file.chunks:
                if same := old.get((id, chunk["text"])):
                    changed.append(Change(same.pop().id, dict.fromkeys(CHUNK_FACTS) | chunk | {"file_id": id}))
                else:
                    added.append(NewNode("file_chunk", chunk | {"file_id": id}))

        reuse.keep_vectors(connection, SPACE, known)
        self._remove_chunks([node for left in old.values() for node in left])
        self._write(changed, added, self._embedding)

    def _write(self, changed: Sequence[Change], added: Sequence[NewNode], embedding: Embedding) -> None:
        connection, index = self._connection, self._index
        written = nodes.update(connection, index, changed, embedding)
        new = nodes.add(connection, index, added, embedding)
        chunks = (node for node in new if node.type == "file_chunk")
        edges.add(connection, [NewEdge(node.properties["file_id"], node.id, "contains") for node in chunks])
        reuse.restore_vectors(connection, SPACE, [node.id for node in (*written, *new)])

    def _let_go(self, ids: set[str]) -> Counter[str]:
        """A file that another watch covers stays."""
        connection = self._connection
        ids = ids - {row.node for row in rows_for(connection, _IN_USE, ids)}
        if not nodes.hold(connection, ids):
            return Counter()
        chunks = nodes.chunks_of(connection, ids)
        found = _origins_of(connection, ids, chunks)
        self._remove_chunks(chunks)
        reuse.keep_vectors(connection, SPACE, ids)
        kept = nodes.get_many(connection, additions.with_additions(connection, found))
        _remove_files(connection, self._index, ids - kept.keys())
        marks = [_rewritten(node, found[id].front_matter, {"missing": True}, {}) for id, node in kept.items()]
        nodes.update(connection, self._index, marks, self._embedding)
        edges.remove(connection, (edge.id for edge in edges.touching(connection, kept) if links.is_link(edge)))
        origins.save(
            connection,
            [msgspec.structs.replace(found[id], front_matter={}, links=[], missing_at=self._now) for id in kept],
        )
        return Counter(files_removed=len(ids), chunks_removed=len(chunks), nodes_kept=len(kept))

    def _take_over(self, old: Origin, new: Origin) -> None:
        connection, index = self._connection, self._index
        facts = {key: value for key, value in nodes.get(connection, new.node).properties.items() if key in FILE_FACTS}
        chunks = nodes.chunks_of(connection, [new.node])
        connection.execute(update(folder_files).where(folder_files.c.node == new.node).values(node=old.node))
        reuse.keep_vectors(connection, SPACE, [new.node, *(chunk.id for chunk in chunks)])
        _remove_files(connection, index, [new.node])
        # Made anew, since a search remembers which file a chunk belongs to.
        copies = [NewNode("file_chunk", own_properties(chunk.properties) | {"file_id": old.node}) for chunk in chunks]
        change = _rewritten(nodes.get(connection, old.node), {}, facts, new.front_matter)
        self._write([change], copies, "background" if new.embedded else "none")
        origins.save(connection, [msgspec.structs.replace(new, node=old.node)])

    def _remove_chunks(self, chunks: Sequence[Node]) -> None:
        reuse.keep_vectors(self._connection, SPACE, [chunk.id for chunk in chunks])
        additions.remove_chunks(self._connection, self._index, chunks, self._embedding)


def tidy(connection: Connection, index: SearchIndex) -> None:
    """Drops the nodes of missing files from which the user has since removed everything."""
    watches.take_turn(connection)
    origins.prune(connection)
    missing = {origin.node: origin for origin in origins.where(connection, folder_origins.c.missing_at.is_not(None))}
    nodes.hold(connection, missing)
    _remove_files(connection, index, missing.keys() - additions.with_additions(connection, missing))


def forget_some(
    connection: Connection, index: SearchIndex, watch_id: str, embedding: Embedding, count: int
) -> tuple[Counter[str], bool]:
    """One step of removing a watch. The last step, which says True, removes the watch itself."""
    watches.take_turn(connection)
    this = folder_watches.c.id == watch_id
    # Raising `requested` stops a scan that is under way from writing more.
    connection.execute(update(folder_watches).where(this).values(requested=folder_watches.c.requested + 1))
    relatives = connection.scalars(_STAMPS.limit(count), {"watch": watch_id}).all()
    writer = FileWriter(connection, index, watch_id, embedding, time.time())
    removed = writer.forget(relatives)
    if last := len(relatives) < count:
        writer.follow_renames()
        connection.execute(delete(folder_watches).where(this))
    return removed, last


def _remove_files(connection: Connection, index: SearchIndex, ids: Collection[str]) -> None:
    if ids:
        nodes.remove(connection, index, ids)
        origins.remove(connection, ids)


def _rewritten(node: Node, old_front_matter: Json, facts: Json, front_matter: Json) -> Change:
    """Where the user and the front matter have both set a property, the user's value stays."""
    added = added_properties(node, old_front_matter)
    wanted = {"missing": None} | dict.fromkeys(old_front_matter) | facts | front_matter
    return Change(node.id, {key: value for key, value in wanted.items() if key not in added})


def _origins_of(connection: Connection, ids: Collection[str], chunks: Sequence[Node]) -> dict[str, Origin]:
    """A file that has not been read since an upgrade has none stored, so its nodes give one."""
    found = origins.of_nodes(connection, ids)
    for id, node in nodes.get_many(connection, (id for id in ids if id not in found)).items():
        sketch = renames.sketch_of(text_of(c.properties.get("text")) for c in chunks if c.properties["file_id"] == id)
        path = text_of(node.properties.get("absolute_path"))  # which a script may have changed
        found[id] = Origin(id, path if origins.id_after(path) == id else id, sketch=sketch)
    return found
