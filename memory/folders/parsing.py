"""Reads a file into all that the graph will hold of it."""

import os
from dataclasses import dataclass
from pathlib import Path

from hosting.toolset import Json
from memory.folders import patterns
from memory.folders.additions import FILE_FACTS
from memory.folders.chunks import chunks_of_text
from memory.folders.notes import read_note
from memory.folders.reading import Skipped, read_text
from memory.folders.renames import sketch_of
from memory.folders.secret_notes import seems_to_hold_secrets
from memory.graph.model import READ_ONLY, timestamp
from memory.settings import FolderSettings

# Raised whenever files are parsed differently, so that every folder is read again.
FORMAT = 2
# Front matter under one of these keys is stored as `note_` and the key.
_TAKEN = FILE_FACTS | READ_ONLY | {"id", "file_id"}


@dataclass
class ParsedFile:
    path: str
    facts: Json
    front_matter: Json
    links: list[str]
    chunks: list[Json]
    sketch: bytes


@dataclass
class ReadFile:
    relative: str
    stamp: str
    """Changes whenever the file has to be read again."""
    parsed: ParsedFile | None = None
    skipped: str | None = None


def parse(root: Path, folder: Path, relative: str, status: os.stat_result, settings: FolderSettings) -> ParsedFile:
    """`root` is the allowed folder that holds the watched `folder`. Raises `Skipped`."""
    path = folder / relative
    text = read_text(path, int(settings.max_file_mb * 2**20))
    from_root = path.relative_to(root).as_posix()
    if patterns.speaks_of_secrets(from_root) and seems_to_hold_secrets(from_root, text):
        raise Skipped("named for secrets, and seeming to hold some")
    language = patterns.language_of(path.name)
    facts = {
        "path": relative,
        "absolute_path": str(path),
        "name": path.name,
        "extension": path.suffix,
        "language": language,
        "size_bytes": status.st_size,
        "line_count": text.count("\n") + (text[-1:] not in ("", "\n")),
        "last_modified": timestamp(max(status.st_mtime, 0)),
    }
    properties, links = read_note(text) if language == "markdown" else ({}, [])
    front_matter = {f"note_{key}" if key in _TAKEN else key: value for key, value in properties.items()}
    chunks = chunks_of_text(text, language, settings.chunk_size, settings.chunk_overlap)
    return ParsedFile(str(path), facts, front_matter, links, chunks, sketch_of([text]))
