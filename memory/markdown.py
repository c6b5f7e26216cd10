"""The syntax of Markdown notes as Obsidian writes them, for its importer and for indexed folders."""

import re
from collections.abc import Mapping

import yaml

# The YAML parser recurses as deep as its input nests.
MAX_PROPERTIES_CHARS = 10_000

_PROPERTIES = re.compile(r"---[ \t]*\n((?:.*\n)*?)---[ \t]*(?:\n|\Z)")
CODE = (
    r"^[ \t>]*+(?P<fence>`{3,}+(?!.*`)|~{3,}+)(?s:.*?)(?:^[ \t>]*+(?P=fence)[`~]*+[ \t]*+$|\Z)"
    r"|(?<!`)(?P<ticks>`{1,3}+)[^\n]{1,1000}?(?P=ticks)"
)
# It matches code first, in which nothing is syntax.
SYNTAX = re.compile(
    rf"""(?P<code>{CODE})
    |%%(?s:.*?)%%|^%%(?s:.*)|<!--(?s:.*?)(?:-->|\Z)
    |!\[\[(?P<embed>[^\[\]\n]*+)\]\]|!\[[^\[\]\n]*+\]\([^()\n]*+\)
    |\[\[(?P<link>[^\[\]\n]++)\]\]
    |(?:^|[ \t])\^[A-Za-z0-9-]++[ \t]*+$
    |^(?:[ ]{{0,3}}>)++[ ]?(?:\[![\w|-]++\][+-]?[ ]?)?""",
    re.MULTILINE | re.VERBOSE,
)


def split_properties(note: str) -> tuple[dict[str, object], str]:
    """The front matter, as nothing but strings, lists and mappings; and the rest of the note."""
    if not (found := _PROPERTIES.match(note)):
        return {}, note
    try:
        properties = yaml.load(found[1][:MAX_PROPERTIES_CHARS], yaml.CBaseLoader)
    except (yaml.YAMLError, RecursionError):
        properties = {}
    if isinstance(properties, dict):
        return properties, note[found.end() :]
    # Prose between two rules is not properties.
    return {}, note[found.end() if properties is None else found.start(1) :]


def aliases_of(properties: Mapping[str, object]) -> list[str]:
    return _listed(properties, ("aliases", "alias"), ",")


def tags_of(properties: Mapping[str, object]) -> list[str]:
    return [tag.lstrip("#") for tag in _listed(properties, ("tags", "tag"), r"[,\s]")]


def split_link(link: str) -> tuple[str, str]:
    """What stands between `[[` and `]]`: its target, and the text to show for it. A table escapes the bar."""
    target, _, shown = link.replace("\\|", "|").partition("|")
    return target, shown.strip()


def _listed(properties: Mapping[str, object], keys: tuple[str, ...], separator: str) -> list[str]:
    lowered = {key.lower(): value for key, value in properties.items()}
    value = next((lowered[key] for key in keys if key in lowered), None)
    members = re.split(separator, value) if isinstance(value, str) else value if isinstance(value, list) else []
    return [member.strip() for member in members if isinstance(member, str) and member.strip() not in ("", "null", "~")]
