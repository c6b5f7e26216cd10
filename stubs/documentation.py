"""Leaves out of a function's documentation what says nothing, or what its reader is told anyway."""

import re
from collections.abc import Iterator, Sequence
from http import HTTPStatus

from stubs.functions import Function
from stubs.words import stem, words

_MAX_CHARS = 20_000
_ENTRY = re.compile(r"\s*(?:[-*] )?(\w+)(?: \([^)]{0,80}\))?: (.+)")
_HEADING = re.compile(r"\s*[A-Z]\w+(?: \w+)?:\s*")
_PLAIN_STATUSES = {str(status.value): status.phrase.casefold() for status in HTTPStatus}
_SAID_ONCE_FROM_CHARS = 60
_IDLE_TERMS = 3
_IDLE_WORDS = frozenset(("a", "an", "the", "of", "to", "for", "name"))
# It shows how the server's own Python is called, which no script can do.
_PYTHON_EXAMPLE = re.compile(r"^([ \t]{0,40})Examples?:\n(?:\1[ \t].*\n?|[ \t]*\n)+", re.MULTILINE)


def description_of(function: Function) -> str:
    """Without lines such as "400: Bad request", and those that repeat an argument's own description."""
    nodes = function.arguments.schema.applied()
    arguments = {key: node.get("description", "") for each in nodes for key, node in each.get("properties", {}).items()}

    def says_nothing(line: str) -> bool:
        if not (entry := _ENTRY.fullmatch(line)):
            return False
        key, text = entry[1], " ".join(entry[2].split())
        if key in arguments:
            return text in " ".join(arguments[key].split())
        # FastMCP fills in `ctx` by itself, and leaves it in the docstring.
        return text.casefold() == _PLAIN_STATUSES.get(key) or (key == "ctx" and "context" in text.casefold())

    kept: list[str] = []
    whole = function.description[:_MAX_CHARS]
    call = f"{function.tool}(ctx"
    lines = _PYTHON_EXAMPLE.sub(lambda example: "" if call in example[0] else example[0], whole).splitlines()
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        # The first line of an entry that runs on must stay, or the rest would have no subject.
        if not says_nothing(line) or (following.strip() and _indent(following) > _indent(line)):
            kept.append(line)
        elif kept and _HEADING.fullmatch(kept[-1]) and not following.strip():
            kept.pop()
    return "\n".join(kept)


def without_idle_comments(lines: Sequence[str]) -> Iterator[str]:
    """Of a namespace's declarations. A long comment is given once, and one that only spells out its key not at all."""
    said: set[tuple[str, str]] = set()
    about: set[str] = set()
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        key = following.partition(":")[0].removesuffix("?")
        if not line.startswith("/**"):
            yield line
        elif following.startswith("function "):
            about = _terms(line[:200])
            yield line
        elif len(line) >= _SAID_ONCE_FROM_CHARS:
            yield "/** As above */" if (line, key) in said else line
            said.add((line, key))
        elif not _only_spells_out(key, line, about):
            yield line


def _only_spells_out(key: str, comment: str, about: set[str]) -> bool:
    """As "Repository owner" does for `owner`, in a function that is about repositories."""
    told, named = _terms(comment), _terms(key)
    has_key = any(term.startswith(part) for term in told for part in named)
    return has_key and len(told) <= _IDLE_TERMS and "(" not in comment and told <= named | about


def _terms(text: str) -> set[str]:
    return {stem(word) for word in words(text) if word not in _IDLE_WORDS}


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
