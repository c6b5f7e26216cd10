"""What an importer hands over."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hosting.errors import UserError

# A terminal's colour codes, and NUL.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|\0")


@dataclass(frozen=True, kw_only=True)
class SourceText:
    text: str
    ref: str
    rationale: str
    kind: str = "fact"
    date: str | None = None
    thread: str | None = None
    """The note or chat. Findings that follow each other in one are searched together."""


@dataclass(frozen=True)
class SourceRecord:
    """A note, a message or an entry."""

    findings: Sequence[SourceText] = ()
    problem: str | None = None
    """Why it could not be read."""
    position: int = 0


@dataclass(frozen=True)
class ImportSource:
    type: str
    total: int
    records: Iterable[SourceRecord]
    bookmark: str | None = None
    """The name under which to keep the position of the last record."""


def tidied(text: str) -> str:
    """Without what pasting leaves behind."""
    lines = _INVISIBLE.sub("", text).replace("\xa0", " ").split("\n")
    return "\n".join(line.rstrip() for line in lines)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
