"""Honcho's messages and conclusions, as its API and its command line give them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from hosting.errors import UserError
from hosting.toolset import Json
from memory.personal.importers.sources import (
    ImportSource,
    SourceRecord,
    SourceText,
    date_of,
    kind_of,
    statements,
    tidied,
)

CONTAINERS = ("items", "sessions", "messages", "conclusions")


def read_export(path: Path, peers: Sequence[str]) -> ImportSource:
    """The human is the first of `peers` that occurs in the file."""
    try:
        entries = list(_entries(json.loads(path.read_bytes()), None))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON: {error}.") from None
    present = {peer for entry in entries if (peer := _peer_of(entry)) is not None}
    if entries and not present and not any("is_user" in entry for entry in entries):
        raise UserError(f"{path} holds no Honcho messages or conclusions: nothing has `peer_id` or `observed_id`.")
    spellings = {peer.casefold(): peer for peer in sorted(present)}
    found = (peer if peer in present else spellings.get(peer.casefold()) for peer in peers)
    human = next(filter(None, found), None)
    if present and human is None:
        listing = ", ".join(map(repr, sorted(present)[:50]))
        raise UserError(f"No peer is named {' or '.join(peers)}. Say which is you with --peer. They are: {listing}.")
    return ImportSource(
        "honcho", len(entries), (_record(entry, number, human) for number, entry in enumerate(entries, 1))
    )


def _entries(value: object, session: object) -> Iterator[Json]:
    """Each message or conclusion, with the id of the session that it stands in. A bad one is an empty object."""
    if isinstance(value, list):
        for member in value:
            yield from _entries(member, session)
    elif not isinstance(value, dict):
        yield {}
    elif "content" not in value and (keys := [key for key in CONTAINERS if value.get(key) is not None]):
        for key in keys:
            yield from _entries(value[key], value.get("id", session))
    else:
        yield value | {"session_id": value.get("session_id") or session}


def _peer_of(entry: Json) -> str | None:
    peer = entry.get("observed_id") or entry.get("peer_id")
    return None if peer is None else str(peer).strip()


def _record(entry: Json, number: int, human: str | None) -> SourceRecord:
    content, peer = entry.get("content"), _peer_of(entry)
    if not isinstance(content, str) or (peer is None and not isinstance(entry.get("is_user"), bool)):
        return SourceRecord(problem=f"Entry {number} lacks its `content` or its peer.")
    if not (entry["is_user"] if peer is None else peer == human) or not content.strip():
        return SourceRecord()
    content = tidied(content)
    session = str(entry["session_id"] or "")
    ref = f"{session}/{entry.get('id') or number}".removeprefix("/")
    date = date_of(entry.get("created_at"))
    if entry.get("observed_id"):
        rationale = "Honcho concluded this."
        return SourceRecord([SourceText(text=content, ref=ref, rationale=rationale, kind=kind_of(content), date=date)])
    return SourceRecord(
        statements(content, ref=ref, rationale="Said in a Honcho chat.", thread=f"/{session}", date=date)
    )
