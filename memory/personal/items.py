"""Memories and candidates: what may be stored, and how it is shown."""

import hashlib
import secrets
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field

from hosting.credentials.text import holds_credential
from hosting.errors import UserError
from hosting.toolset import Json
from memory.graph.model import timestamp
from memory.personal.rights import HoldsCredential

PROFILE_KINDS = ("identity", "preference")
KINDS = (*PROFILE_KINDS, "fact")
STATUSES = ("pending", "approved", "rejected")
IMPORTED = ("obsidian", "honcho", "hermes")
SOURCES = ("user", "agent", *IMPORTED)
MEMORY = "memory"
REPLACED = "replaced"
MAX_TEXT_CHARS = 20_000


@dataclass(kw_only=True)
class Item:
    """A row of `personal_items`."""

    id: str
    account: str
    status: str
    digest: bytes
    text: str
    kind: str
    source_type: str
    source_agent: str | None = None
    source_ref: str | None = None
    source_date: str | None = None
    rationale: str | None = None
    reason: str | None = None
    memory_id: str | None = None
    follows: str | None = None
    created_at: str = field(default_factory=timestamp)
    replaces: str | None = None
    replaced_by: str | None = None
    said_at: str | None = None

    @property
    def said(self) -> str:
        """When it was last known to be true: a time, or only a date."""
        # The order in which an import was read says nothing about the order of events.
        saved = self.created_at[:10] if self.source_type in IMPORTED else self.created_at
        return self.said_at or self.source_date or saved

    def shown(self) -> Json:
        source = {"type": self.source_type, "agent": self.source_agent, "ref": self.source_ref}
        memory = {
            "id": self.id,
            "text": self.text,
            "kind": self.kind,
            "source": _present(source | {"date": self.source_date}),
            "created_at": self.created_at,
        } | _present({"replaces": self.replaces})
        if self.status == MEMORY:
            return memory
        review = {"rationale": self.rationale, "status": self.status, "memory_id": self.memory_id}
        return memory | _present(review | {"reason": self.reason, "replaced_by": self.replaced_by})

    def shown_as_candidate(self) -> Json:
        """Where a candidate is expected, a memory stands as one that needs no more approval."""
        settled = {"rationale": "", "status": "approved", "memory_id": self.id}
        return self.shown() | (settled if self.status in (MEMORY, REPLACED) else {})


def new_candidate_id() -> str:
    return f"cand_{secrets.token_hex(8)}"


def memory_id_for(item_id: str) -> str:
    """Known before approval, so that neighbours in a source find each other in whatever order they are approved."""
    return f"mem_{item_id.partition('_')[2]}"


def digest_of(text: str) -> bytes:
    """The same for texts that differ only in letter case and spacing."""
    folded = " ".join(unicodedata.normalize("NFC", text.casefold()).split())
    return hashlib.blake2b(folded.encode(), digest_size=16).digest()


def storable(name: str, text: str) -> str:
    """The one door for all text that is kept."""
    if len(text) > MAX_TEXT_CHARS:
        raise UserError(f"`{name}` is longer than {MAX_TEXT_CHARS:,} characters. Split it up.")
    text = well_formed(name, text).replace("\0", " ").strip()
    if not text:
        raise UserError(f"`{name}` is empty.")
    if holds_credential(text):
        raise HoldsCredential(f"`{name}` seems to hold a credential, so nothing was saved. Leave the secret out.")
    return text


def well_formed(name: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UserError(f"`{name}` is not valid Unicode.") from None
    return text


def chosen(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise UserError(f"`{name}` must be one of {', '.join(choices)}.")
    return value


def within(name: str, value: int, least: int, most: int) -> int:
    if not least <= value <= most:
        raise UserError(f"`{name}` must be from {least} to {most:,}.")
    return int(value)


def _present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
