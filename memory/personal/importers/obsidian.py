"""An Obsidian vault: one finding for each heading and its text."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hosting.errors import UserError
from memory.markdown import CODE, SYNTAX, aliases_of, split_link, split_properties, tags_of
from memory.personal.importers.sources import ImportSource, SourceRecord, SourceText, read_text, tidied
from memory.personal.items import PROFILE_KINDS

MAX_NOTE_BYTES = 10 * 2**20
MAX_LABELS = 20

_HEADING = re.compile(
    rf"{CODE}|^ {{0,3}}#{{1,6}}[ \t]++(?P<title>.+)$"
    r"|(?:\A|(?<=\A\n)|(?<=\n\n))(?P<underlined>[^\s|*+-].*+)\n(?:=++|--++)[ \t]*+$",
    re.MULTILINE,
)
_TAG = re.compile(rf"{CODE}|(?<!\S)#(?P<tag>(?:[\w/-]|[^\x00-\xbf\s\u2000-\u206f\u3000-\u303f])++)", re.MULTILINE)


def read_vault(vault: Path) -> ImportSource:
    if not vault.is_dir():
        raise UserError(f"{vault} is not a folder.")
    notes: list[Path] = []
    unreadable: list[OSError] = []
    for folder, subfolders, names in os.walk(vault, onerror=unreadable.append):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        notes += (Path(folder, name) for name in sorted(names) if name.lower().endswith(".md") and name[0] != ".")

    def records() -> Iterator[SourceRecord]:
        yield from (SourceRecord(problem=f"Cannot read {error.filename}: {error.strerror}.") for error in unreadable)
        yield from (_read_note(note, note.relative_to(vault).as_posix()) for note in notes)

    return ImportSource("obsidian", len(unreadable) + len(notes), records())


def _read_note(path: Path, place: str) -> SourceRecord:
    try:
        if not path.is_file() or path.stat().st_size > MAX_NOTE_BYTES:
            return SourceRecord(problem=f"{path} is not a file of at most {MAX_NOTE_BYTES // 2**20} MiB.")
        properties, body = split_properties(tidied(read_text(path)))
    except (UserError, OSError) as error:
        return SourceRecord(problem=str(error))
    aliases = aliases_of(properties)[:MAX_LABELS]
    name = f"{path.stem} ({', '.join(aliases)})" if aliases else path.stem
    note_tags = tags_of(properties)
    findings = []
    for heading, text in _sections(SYNTAX.sub(_visible, body)):
        own_tags = (found["tag"] for found in _TAG.finditer(text) if found["tag"])
        tags = list(dict.fromkeys(tag.casefold() for tag in (*note_tags, *own_tags) if not tag.isdecimal()))
        label = name if heading.casefold() in ("", path.stem.casefold()) else f"{name} > {heading}"
        tagged = f", tagged {' '.join(f'#{tag}' for tag in tags[:MAX_LABELS])}" if tags else ""
        finding = SourceText(
            text=f"{label}: {text}",
            ref=f"{place}#{heading}" if heading else place,
            rationale=f"From an Obsidian note{tagged}.",
            kind=next((kind for kind in PROFILE_KINDS if kind in tags), "fact"),
            thread=place,
        )
        findings.append(finding)
    return SourceRecord(findings)


def _visible(syntax: re.Match[str]) -> str:
    """What Obsidian shows in its place."""
    if not syntax["link"]:
        return syntax["code"] or ""
    target, shown = split_link(syntax["link"])
    return shown or " > ".join(part for part in target.split("#") if part and not part.startswith("^"))


def _sections(body: str) -> Iterator[tuple[str, str]]:
    """Each heading that has text of its own. What comes before the first has the heading ""."""
    marks = [found for found in _HEADING.finditer(body) if found["title"] or found["underlined"]]
    headings = ["", *(re.sub(r" #+$", "", (found["title"] or found["underlined"]).strip()).strip() for found in marks)]
    starts = [0, *(found.end() for found in marks)]
    ends = [*(found.start() for found in marks), len(body)]
    for heading, start, end in zip(headings, starts, ends, strict=True):
        text = tidied(body[start:end]).strip()
        if any(map(str.isalnum, text)):
            yield heading, re.sub(r"\n{3,}", "\n\n", text)
