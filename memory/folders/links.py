"""Turns the links in notes into `references` edges, finding each target as Obsidian does."""

import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from sqlalchemy import Connection

from memory import markdown
from memory.folders import origins, watches
from memory.folders.origins import Origin
from memory.folders.tables import folder_origins
from memory.graph import edges, nodes
from memory.graph.model import Edge, NewEdge

# These edges are told from the user's own by their ids.
ID_PREFIX = "edge-link-"


def is_link(edge: Edge) -> bool:
    return edge.id.startswith(ID_PREFIX)


def changes(
    connection: Connection, folder: Path, rewritten: Collection[str] | None, names_changed: bool
) -> list[NewEdge | Edge]:
    """The edges to add, and those to remove. `rewritten` has the paths that were read again; None stands for all."""
    watched = (watch.folder for watch in watches.every(connection) if folder.is_relative_to(watch.folder))
    vault = min(watched, key=lambda outer: len(outer.parts), default=folder)
    inside = folder_origins.c.path.startswith(os.path.join(vault, ""), autoescape=True)
    present = folder_origins.c.missing_at.is_(None)
    if rewritten is None:
        notes = origins.where(connection, inside, present)
    else:
        notes = list(origins.of_nodes(connection, origins.node_ids(connection, rewritten).values()).values())
        notes += origins.where(connection, inside, present, folder_origins.c.links != "[]") if names_changed else []
    targets = _Targets(vault, origins.where(connection, inside, present) if any(note.links for note in notes) else [])
    wanted = {
        _edge_id(note.node, target): NewEdge(
            note.node, target, "references", {"link": link}, _edge_id(note.node, target)
        )
        for note in notes
        for link in reversed(note.links)
        if (target := targets.find(link, note.path)) and target != note.node
    }
    outgoing = edges.touching(connection, [note.node for note in notes], "out", "references")
    stored = {edge.id: edge for edge in outgoing if is_link(edge)}
    return [*(stored[id] for id in stored if id not in wanted), *(wanted[id] for id in wanted if id not in stored)]


def apply(connection: Connection, changed: Sequence[NewEdge | Edge]) -> None:
    """Passes over what another writer has made impossible, or has done, since `changes`."""
    watches.take_turn(connection)
    edges.remove(connection, (edge.id for edge in changed if edge.id))
    new = [edge for edge in changed if isinstance(edge, NewEdge)]
    held = nodes.hold(connection, (end for edge in new for end in (edge.source, edge.target)))
    edges.add(connection, [edge for edge in new if edge.source in held and edge.target in held])


class _Targets:
    """The files of a vault, by every name that a link can give them."""

    def __init__(self, vault: Path, files: Iterable[Origin]) -> None:
        self._vault = _key(str(vault))
        self._by_path: dict[str, str] = {}
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_alias: dict[str, str] = {}
        for file in sorted(files, key=lambda file: (file.path.count(os.sep), file.path)):
            path = _key(file.path)
            self._by_path.setdefault(path, file.node)
            self._by_name[os.path.basename(path)].append(path)
            for alias in markdown.aliases_of(file.front_matter):
                self._by_alias.setdefault(_key(alias), file.node)

    def find(self, link: str, source: str) -> str | None:
        """Beside the note, else from the top of the vault, else the nearest the top of that name, else by alias."""
        name = _key(link)
        for folder in (os.path.dirname(_key(source)), self._vault):
            if node := self._by_path.get(os.path.normpath(os.path.join(folder, name.lstrip(os.sep)))):
                return node
        named = (path for path in self._by_name.get(os.path.basename(name), ()) if path.endswith(os.sep + name))
        return self._by_path.get(next(named, "")) or self._by_alias.get(name)


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("/", os.sep).removesuffix(".md")


def _edge_id(source: str, target: str) -> str:
    return ID_PREFIX + hashlib.blake2b(f"{source} {target}".encode(), digest_size=8).hexdigest()
