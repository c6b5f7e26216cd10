"""Tells what the user added to a file's nodes from what indexing wrote there."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection

from hosting.toolset import Json
from memory.folders.links import is_link
from memory.folders.origins import Origin
from memory.graph import edges, nodes
from memory.graph.documents import Embedding
from memory.graph.model import READ_ONLY, Change, Edge, NewEdge, Node
from memory.search.index import SearchIndex

FILE_FACTS = frozenset(
    ("path", "absolute_path", "name", "extension", "language", "size_bytes", "line_count", "last_modified", "missing")
)
CHUNK_FACTS = frozenset(
    ("text", "chunk_index", "start_offset", "end_offset", "start_line", "end_line", "defines", "file_id")
)


def added_properties(node: Node, front_matter: Json) -> Json:
    written = READ_ONLY | (FILE_FACTS if node.type == "file" else CHUNK_FACTS)
    return {
        key: value for key, value in node.properties.items() if key not in written and front_matter.get(key) != value
    }


def with_additions(connection: Connection, files: Mapping[str, Origin]) -> set[str]:
    """Those of the files to which, or to whose chunks, the user has given a property or an edge."""
    chunks = nodes.chunks_of(connection, files)
    owners = {chunk.id: chunk.properties["file_id"] for chunk in chunks}
    touched = [
        id for id, node in nodes.get_many(connection, files).items() if added_properties(node, files[id].front_matter)
    ]
    touched += (chunk.id for chunk in chunks if added_properties(chunk, {}))
    touched += (
        end for edge in _added_edges(connection, [*files, *owners], owners) for end in (edge.source, edge.target)
    )
    return {owners.get(id, id) for id in touched}.intersection(files)


def remove_chunks(connection: Connection, index: SearchIndex, chunks: Sequence[Node], embedding: Embedding) -> None:
    """The edges and properties that the user gave a chunk pass to its file."""
    owners = {chunk.id: chunk.properties["file_id"] for chunk in chunks}
    moved = [
        NewEdge(
            owners.get(edge.source, edge.source),
            owners.get(edge.target, edge.target),
            edge.type,
            edge.properties,
            edge.id,
            edge.created,
        )
        for edge in _added_edges(connection, owners, owners)
    ]
    nodes.remove(connection, index, owners)
    edges.add(connection, moved)
    for chunk in chunks:
        if added := added_properties(chunk, {}):
            file = nodes.get(connection, owners[chunk.id])
            taken = READ_ONLY | FILE_FACTS | {"id", *file.properties}
            passed = {f"{key}_of_{chunk.id}" if key in taken else key: value for key, value in added.items()}
            nodes.update(connection, index, [Change(file.id, passed)], embedding)


def _added_edges(connection: Connection, ids: Collection[str], owners: dict[str, str]) -> list[Edge]:
    return [
        edge
        for edge in edges.touching(connection, ids)
        if not is_link(edge) and (edge.type, edge.source) != ("contains", owners.get(edge.target))
    ]
