"""What importers share: the form of what they hand over, and picking out what a person says about themselves."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from hosting.credentials.text import holds_credential
from hosting.errors import UserError
from memory.personal.items import PROFILE_KINDS
from memory.personal.kinds import kind_of_statement

# A terminal's colour codes, and NUL.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|\0")

# As seconds, this is in the year 5138.
MILLISECONDS_FROM = 1e11

# Pasted code, and quoted lines, are somebody else's words.
_NOT_SPOKEN = re.compile(r"```.*?(?:```|\Z)|^ {0,3}>[^\n]*", re.DOTALL | re.MULTILINE)
_SENTENCE_BREAK = re.compile(
    r"[\r\n]+|(?<=[。！？])|(?<=[.!?])(?<!\b[A-Z]\.)(?<!\.[a-z]\.)"
    r"(?<!\b(?:Dr|Mr|Ms|St|Jr|Sr|vs)\.)(?<!\bMrs\.)(?<!\bProf\.)[ \t]+"
)
_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)]) +")
_SPEAKER = re.compile(
    r"(?<![\w/.-])(?:i|im|we|call me|ich|je|j(?=['’])|yo|soy|tengo|eu sou|ik|jag|я|меня|мне)(?![\w/-]|\.\w)"
    r"|我|私|僕|저는|나는",
    re.IGNORECASE,
)
_POSSESSIVE = re.compile(r"\b(?:my|our|mein(?:e[mnrs]?)?|mon|mes|mi|meu|minha|mio|mijn|мо[йяи])\b(?!-)", re.IGNORECASE)
_QUESTION = re.compile(
    r"[?？][\s\"')!]*$|^(?:(?:how|what|where|when|why) (?:do|does|did|can|should|is|are)|(?:can|could|should|would|do)"
    r" (?:i|you|we))\b",
    re.IGNORECASE,
)
_ORDER = re.compile(
    r"(?:please|add|check|create|delete|explain|find|fix|give|help|list|look|make|open|read|review|run|send|show"
    r"|summari[sz]e|tell|translate|update|write)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class SourceText:
    text: str
    ref: str
    rationale: str
    kind: str = "fact"
    date: str | None = None
    """When it was said, in ISO 8601: a date, with the time and its zone if the source has them."""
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


def statements(message: str, *, ref: str, rationale: str, thread: str, date: str | None) -> list[SourceText]:
    """A sentence with a credential is given too, so that it is counted as refused."""
    sentences = (_BULLET.sub("", each.strip()) for each in _SENTENCE_BREAK.split(_NOT_SPOKEN.sub("\n", message)))
    return [
        SourceText(text=sentence, ref=ref, rationale=rationale, kind=kind_of(sentence), date=date, thread=thread)
        for sentence in sentences
        if _is_about_the_speaker(sentence) or holds_credential(sentence)
    ]


def kind_of(text: str, otherwise: str = "fact") -> str:
    kind = kind_of_statement(text)
    return kind if kind in PROFILE_KINDS else otherwise


def date_of(time: object) -> str | None:
    """From Unix time or ISO 8601."""
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if isinstance(time, str) and re.fullmatch(r"[\d.]{9,}", time):
            time = float(time)
        if isinstance(time, int | float):
            return datetime.fromtimestamp(time / 1000 if time > MILLISECONDS_FROM else time, UTC).isoformat()
        if isinstance(time, str):
            moment = datetime.fromisoformat(time.strip())
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            moment.astimezone(UTC)  # fails here, not in the middle of a write, at the ends of the calendar
            return moment.isoformat() if ":" in time else moment.date().isoformat()
    return None


def _is_about_the_speaker(sentence: str) -> bool:
    too_short = len(sentence.split()) < 2 if sentence.isascii() else len(sentence) < 4
    if too_short or _QUESTION.search(sentence):
        return False
    return bool(_SPEAKER.search(sentence) or (_POSSESSIVE.search(sentence) and not _ORDER.match(sentence)))
