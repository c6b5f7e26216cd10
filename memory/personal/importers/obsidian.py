"""An Obsidian vault: one finding for each heading and its text."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from hosting.errors import UserError
from memory.personal.importers.sources import ImportSource, SourceRecord, SourceText, read_text, tidied
from memory.personal.items import PROFILE_KINDS

MAX_NOTE_BYTES = 10 * 2**20
# The YAML parser recurses as deep as its input nests.
MAX_PROPERTIES_CHARS = 10_000
MAX_LABELS = 20

_PROPERTIES = re.compile(r"---\n((?:.*\n)*?)---(?:\n|\Z)")
_CODE = (
    r"^[ \t>]*+(?P<fence>`{3,}+(?!.*`)|~{3,}+)(?s:.*?)(?:^[ \t>]*+(?P=fence)[`~]*+[ \t]*+$|\Z)"
    r"|(?<!`)(?P<ticks>`{1,3}+)[^\n]{1,1000}?(?P=ticks)"
)
# Each pattern matches code first, in which nothing is syntax.
_SYNTAX = re.compile(
    rf"""(?P<code>{_CODE})
    |%%(?s:.*?)%%|^%%(?s:.*)|<!--(?s:.*?)(?:-->|\Z)
    |!\[\[[^\[\]\n]*+\]\]|!\[[^\[\]\n]*+\]\([^()\n]*+\)
    |\[\[(?P<link>[^\[\]\n]++)\]\]
    |(?:^|[ \t])\^[A-Za-z0-9-]++[ \t]*+$
    |^(?:[ ]{{0,3}}>)++[ ]?(?:\[![\w|-]++\][+-]?[ ]?)?""",
    re.MULTILINE | re.VERBOSE,
)
_HEADING = re.compile(
    rf"{_CODE}|^ {{0,3}}#{{1,6}}[ \t]++(?P<title>.+)$"
    r"|(?:\A|(?<=\A\n)|(?<=\n\n))(?P<underlined>[^\s|*+-].*+)\n(?:=++|--++)[ \t]*+$",
    re.MULTILINE,
)
_TAG = re.compile(rf"{_CODE}|(?<!\S)#(?P<tag>(?:[\w/-]|[^\x00-\xbf\s\u2000-\u206f\u3000-\u303f])++)", re.MULTILINE)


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
        properties, body = _split_properties(tidied(read_text(path)))
    except (UserError, OSError) as error:
        return SourceRecord(problem=str(error))
    aliases = _listed(properties, ("aliases", "alias"), ",")[:MAX_LABELS]
    name = f"{path.stem} ({', '.join(aliases)})" if aliases else path.stem
    note_tags = [tag.lstrip("#") for tag in _listed(properties, ("tags", "tag"), r"[,\s]")]
    findings = []
    for heading, text in _sections(_SYNTAX.sub(_visible, body)):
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


def _split_properties(note: str) -> tuple[dict[str, object], str]:
    if not (found := _PROPERTIES.match(note)):
        return {}, note
    try:
        # This loader makes nothing but strings, lists and mappings.
        properties = yaml.load(found[1][:MAX_PROPERTIES_CHARS], yaml.CBaseLoader)
    except yaml.YAMLError:
        properties = {}
    if isinstance(properties, dict):
        return {key.lower(): value for key, value in properties.items()}, note[found.end() :]
    # Prose between two rules is not properties.
    return {}, note[found.end() if properties is None else found.start(1) :]


def _listed(properties: dict[str, object], keys: tuple[str, ...], separator: str) -> list[str]:
    value = next((properties[key] for key in keys if key in properties), None)
    members = re.split(separator, value) if isinstance(value, str) else value if isinstance(value, list) else []
    return [member.strip() for member in members if isinstance(member, str) and member.strip() not in ("", "null", "~")]


def _visible(syntax: re.Match[str]) -> str:
    """What Obsidian shows in its place."""
    if not syntax["link"]:
        return syntax["code"] or ""
    target, _, shown = syntax["link"].replace("\\|", "|").partition("|")
    return shown.strip() or " > ".join(part for part in target.split("#") if part and not part.startswith("^"))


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
