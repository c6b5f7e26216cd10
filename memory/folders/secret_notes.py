"""Tells a note about secrets from a note that holds them. It is asked only of a note whose path speaks of secrets."""

import re

from hosting.credentials.text import holds_credential
from memory.folders.patterns import SECRET_WORD, in_folder_of_secrets
from memory.search.terms import STOP_WORDS

# `GitHub token` and `Passwords 2024` name what the file holds. `Token budget` names a subject.
_NAMES_ITS_CONTENTS = re.compile(
    rf"passwords|credentials|(?:{SECRET_WORD.pattern})s?(?:[\W\d_]|keys?|list|backup|copy|old|new|prod|dev|test)*+$"
)
_INLINE_CODE = re.compile(r"`[^`\n]*+`")
_ADDRESS = re.compile(r"://\S++")
# Letters with digits. Shorter ones, such as `sha256`, are mostly terms of the trade.
_MIXED = re.compile(r"(?<![^\W_])(?=[^\W_]*\d)(?=\d*+[^\W\d_])[^\W_]{7,}+")
RANDOM_CHARS = 16
SENTENCE_WORDS = 4
_COMMON_WORDS = frozenset(STOP_WORDS.split())


def seems_to_hold_secrets(path: str, text: str) -> bool:
    lines = [line for line in text.split("\n") if line.strip()]
    # A manual quotes `PASSWORD=example` as code.
    if any(holds_credential(line if _MIXED.search(line) else _INLINE_CODE.sub("…", line)) for line in lines):
        return True
    mixed = _MIXED.findall(_ADDRESS.sub("", text))
    if any(len(word) >= RANDOM_CHARS for word in mixed):
        return True
    stem, _, suffix = path.casefold().rpartition("/")[2].rpartition(".")
    if in_folder_of_secrets(path) or _NAMES_ITS_CONTENTS.search(stem):
        return suffix == "txt" or bool(mixed) or not _is_prose([line for line in lines if not line.startswith("#")])
    entries = (line for line in lines if len(re.findall(r"\S*\w\S*", line[:200])) < SENTENCE_WORDS)
    return any(_MIXED.search(_ADDRESS.sub("", line)) for line in entries)


def _is_prose(lines: list[str]) -> bool:
    """Whether most of it is sentences, and not entries of a list."""
    words = [line.lower().split() for line in lines]
    in_sentences = sum(len(line) for line in words if len(line) >= SENTENCE_WORDS and _COMMON_WORDS.intersection(line))
    return 2 * in_sentences > sum(map(len, words))
