"""Hermes Agent's sessions, from its database or an export, and its memory files."""

import json
import os
import re
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from hosting.errors import UserError
from hosting.toolset import Json
from memory.personal.importers.sources import (
    ImportSource,
    SourceRecord,
    SourceText,
    date_of,
    kind_of,
    read_text,
    statements,
    tidied,
)

UNATTENDED = ("cron", "subagent", "kanban")
PARTS_PREFIX = "\0json:"
BUSY_WAIT_S = 30
# Each with the kind of an entry whose wording does not tell.
MEMORY_FILES = {"USER.md": "identity", "MEMORY.md": "fact"}

# Hermes writes some `user` rows itself, and puts notes, and the message that is replied to, into others.
_WRITTEN_BY_HERMES = re.compile(r"\s*\[(?:CONTEXT (?:COMPACTION|SUMMARY)|ASYNC DELEGATION|IMPORTANT:|SYSTEM:)")
_ADDED_BY_HERMES = re.compile(
    r'\[The user sent a voice message[^"\]]{0,100}"(?P<transcript>.*?)(?:"\]|\Z)'
    r'|\[Replying to[^"\]]{0,100}".*?(?:"\]|\Z)'
    r"|\[Thread context.*?(?:\[End of thread context\]|\Z)"
    r"|\[(?:System note:|The user sent ).*?(?:\]\s*?$|\Z)",
    re.DOTALL | re.MULTILINE,
)
_ENTRY_BREAK = re.compile(r"^[ \t]*§[ \t]*$", re.MULTILINE)


class _Session(msgspec.Struct):
    messages: list[object]
    id: int | str | None = None
    source: str | None = None


class _HermesMessage(msgspec.Struct):
    id: int | str | None
    session_id: int | str | None
    source: str | None
    role: str
    content: object = None
    timestamp: object = None
    active: int | bool | None = None
    compacted: int | bool | None = None
    observed: int | bool | None = None
    """Overheard in a group chat."""

    @property
    def is_from_the_human(self) -> bool:
        undone = self.active == 0 and not self.compacted
        unattended = (self.source or "").strip().lower() in UNATTENDED
        return self.role.strip().lower() == "user" and not (undone or unattended or self.observed)


def default_home() -> Path:
    if home := os.environ.get("HERMES_HOME"):
        return Path(home).expanduser()
    local = os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    return Path(local, "hermes") if local else Path.home() / ".hermes"


def sessions_file(path: Path) -> Path:
    return (path / "state.db" if path.is_dir() else path).resolve()


def bookmark_of(path: Path) -> str:
    return sessions_file(path).as_uri()


def read_sessions(path: Path, after: int = 0) -> ImportSource:
    """`path` is a home, a database or an export. `after` is the id of a database's last imported message."""
    file = sessions_file(path)
    try:
        with file.open("rb") as stream:
            is_database = stream.read(16) == b"SQLite format 3\0"
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. Give Hermes' home or file with --path.") from None
    if not is_database:
        records = list(_exported(file))
        return ImportSource("hermes", len(records), records)
    try:
        rows = _stored(file, after)
    except sqlite3.Error as error:
        raise UserError(f"Cannot read {file} as a Hermes database: {error}.") from None
    return ImportSource("hermes", len(rows), (_record(row, row["id"]) for row in rows), bookmark_of(file))


def read_memory(path: Path) -> ImportSource:
    """`path` is a home, its `memories` folder, or one of the files."""
    folder = path / "memories" if (path / "memories").is_dir() else path
    files = [path] if path.is_file() else [folder / name for name in MEMORY_FILES if (folder / name).is_file()]
    if not files:
        raise UserError(f"There is no {' or '.join(MEMORY_FILES)} in {folder}. Give Hermes' home with --path.")
    records = []
    for file in files:
        entries = filter(None, map(str.strip, _ENTRY_BREAK.split(tidied(read_text(file)))))
        for number, entry in enumerate(entries, 1):
            kind = kind_of(entry, MEMORY_FILES.get(file.name, "fact"))
            finding = SourceText(text=entry, ref=f"{file.name}#{number}", rationale="From Hermes' memory.", kind=kind)
            records.append(SourceRecord([finding]))
    return ImportSource("hermes", len(records), records)


def _stored(file: Path, after: int) -> list[Json]:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=BUSY_WAIT_S)) as database:
        database.row_factory = sqlite3.Row
        database.text_factory = lambda data: data.decode(errors="replace")
        columns = {row["name"] for row in database.execute("PRAGMA table_info(messages)")}
        flags = "".join(f", m.{name}" for name in ("active", "compacted", "observed") if name in columns)
        # A database that ends before the bookmark has been started anew.
        if after > database.execute("SELECT coalesce(max(id), 0) FROM messages").fetchone()[0]:
            after = 0
        query = f"""
            SELECT m.id, m.session_id, m.role, CASE m.role WHEN 'user' THEN m.content END AS content, m.timestamp,
                s.source{flags}
            FROM messages m LEFT JOIN sessions s ON s.id = m.session_id WHERE m.id > ? ORDER BY m.id"""
        return [dict(row) for row in database.execute(query, [after])]


def _exported(file: Path) -> Iterator[SourceRecord]:
    lines = [(number, line) for number, line in enumerate(_as_lines(read_text(file)), 1) if line.strip()]
    sessions = 0
    for number, line in lines:
        try:
            session = msgspec.convert(json.loads(line), _Session, strict=False)
        except (ValueError, RecursionError):
            yield SourceRecord(problem=f"Line {number} is not a session with `messages`.")
            continue
        sessions += 1
        for place, message in enumerate(session.messages, 1):
            inherited = {"id": place, "session_id": session.id, "source": session.source}
            yield _record(inherited | (message if isinstance(message, dict) else {}))
    if lines and not sessions:
        raise UserError(f"{file} is neither a Hermes database nor JSON Lines with one session on each line.")


def _as_lines(export: str) -> list[str]:
    """Hermes' Python interface gives the same sessions as one array."""
    with suppress(ValueError, RecursionError):
        if export.lstrip().startswith("["):
            return [json.dumps(session) for session in json.loads(export)]
    return export.split("\n")


def _record(row: Json, position: int = 0) -> SourceRecord:
    try:
        message = msgspec.convert(row, _HermesMessage, strict=False)
        text = tidied(_text_of(message.content)) if message.is_from_the_human else ""
    except (ValueError, RecursionError):
        return SourceRecord(
            problem=f"Message {row['id']!r} of session {row['session_id']!r} is broken.", position=position
        )
    spoken = "" if _WRITTEN_BY_HERMES.match(text) else _ADDED_BY_HERMES.sub(r"\n\g<transcript>\n", text)
    ref, date = f"{message.session_id}/{message.id}", date_of(message.timestamp)
    found = statements(
        spoken, ref=ref, rationale="Said in a Hermes session.", thread=f"{message.session_id}", date=date
    )
    return SourceRecord(found, position=position)


def _text_of(content: object) -> str:
    if isinstance(content, str):
        return _text_of(json.loads(content.removeprefix(PARTS_PREFIX))) if content.startswith(PARTS_PREFIX) else content
    if isinstance(content, list):
        return "\n".join(map(_text_of, content))
    if isinstance(content, dict) and content.get("type") in ("text", "input_text"):
        return _text_of(content.get("text"))
    return ""
