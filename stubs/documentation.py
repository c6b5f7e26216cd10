"""Leaves out of a function's documentation what says nothing, or what its reader is told anyway."""

import re
from collections.abc import Iterable, Iterator
from http import HTTPStatus

from stubs.functions import Function

_MAX_CHARS = 20_000
_ENTRY = re.compile(r"\s*(?:[-*] )?(\w+)(?: \([^)]{0,80}\))?: (.+)")
_HEADING = re.compile(r"\s*[A-Z]\w+(?: \w+)?:\s*")
_PLAIN_STATUSES = {str(status.value): status.phrase.casefold() for status in HTTPStatus}
_SAID_ONCE_FROM_CHARS = 60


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
    lines = function.description[:_MAX_CHARS].splitlines()
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        # The first line of an entry that runs on must stay, or the rest would have no subject.
        if not says_nothing(line) or (following.strip() and _indent(following) > _indent(line)):
            kept.append(line)
        elif kept and _HEADING.fullmatch(kept[-1]) and not following.strip():
            kept.pop()
    return "\n".join(kept)


def each_comment_once(lines: Iterable[str]) -> Iterator[str]:
    """A server often repeats a long comment on an argument, such as `region`, for each of its functions."""
    said: set[tuple[str, str]] = set()
    last = ""
    for line in lines:
        if last:
            subject = (last, re.split(r"\??:", line, maxsplit=1)[0])
            yield "/** As above */" if subject in said else last
            said.add(subject)
        if not (last := line if line.startswith("/**") and len(line) >= _SAID_ONCE_FROM_CHARS else ""):
            yield line
    if last:
        yield last


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
