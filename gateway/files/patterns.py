"""Holds a policy's patterns against where a path leads. All but `is_about_files` look at the disk."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from gateway.files.arguments import LONGEST_PATH, is_path_key
from gateway.files.locating import Locator, folded, followed


def is_about_files(argument: str, pattern: object) -> bool:
    if not isinstance(pattern, str) or "://" in pattern:
        return False
    return is_path_key(argument.rpartition(".")[2]) or os.path.isabs(pattern) or pattern.startswith("~/")


def may_reach(locator: Locator, text: str, patterns: Sequence[str]) -> bool:
    """Whether any reading of the path fits. A folder fits a pattern for all that it holds."""
    if len(text) > LONGEST_PATH:
        return True
    forms = [folded(form) for pattern in patterns for form in _forms(locator, pattern)]
    for path, start in locator.likely_readings(text):
        for form in forms:
            # Or `*prod*` would fit every relative path of a server that runs in ~/products.
            judged = path.removeprefix(start or "") if form.startswith("*") else path
            if any(fnmatchcase(folded(judged) + end, form) for end in ("", os.sep)):
                return True
    return False


def stays_within(locator: Locator, text: str, patterns: Sequence[str]) -> bool:
    """Whether a path that fits as it is written still does with its links followed."""
    if len(text) > LONGEST_PATH:
        return False
    forms = [form for pattern in patterns for form in _forms(locator, pattern)]
    paths = (reading.path for reading in locator.likely_readings(text))
    linked = [real for path in paths if (real := followed(path)) != path]
    return all(any(fnmatchcase(real + end, form) for form in forms for end in ("", os.sep)) for real in linked)


def _forms(locator: Locator, pattern: str) -> Iterator[str]:
    """As it is, and with its part before any wildcard read as a path."""
    yield pattern
    fixed = re.split(r"[*?[]", pattern)[0]
    folder = pattern if fixed == pattern else os.path.dirname(fixed)
    rest = pattern[len(folder) :].lstrip("/\\")
    for reading in locator.likely_readings(folder or ".") if fixed else ():
        literal = re.sub(r"[*?[]", r"[\g<0>]", reading.path)
        yield os.path.join(literal, rest) if rest else literal
