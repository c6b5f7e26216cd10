"""Tells a note about secrets from a note that holds them. It is asked only of a note whose path speaks of secrets."""

import re

from hosting.credentials.text import holds_credential
from memory.folders.patterns import SECRET_WORD, in_folder_of_secrets
from memory.search.terms import STOP_WORDS

# `GitHub token` and `Secret recovery phrase` name what the file holds. `Token budget` names a subject.
_NAMES_ITS_CONTENTS = re.compile(
    rf"(?:{SECRET_WORD.pattern})s?(?:(?:[\W\d_]|keys?|copy|old|new|prod|dev|test)*+$"
    r"|[\W_]++(?:for|key|list|notes?|backup|export|recovery|phrase|codes?|questions?)(?![a-z]))"
)
# Any word can be a password, so such a name is taken for the contents unless it says otherwise.
_PASSWORD = re.compile(r"passw(?:or)?d|credential")
_NAMES_A_SUBJECT = re.compile(
    r"(?<![a-z])(?:reset|polic|manag|rotat|hash|flow|design|rule|require|strength|expir|guid|how(?![a-z])|practice)"
)
_LISTED = re.compile(r"export|backup|(?<![a-z])list")
_TELLS_A_PASSWORD = re.compile(r"(?i)\b(?:password|passphrase|pin)(?: \S{1,30}){0,4} (?:is|was) ")
_INLINE_CODE = re.compile(r"`[^`\n]*+`")
_ADDRESS = re.compile(r"://\S++")
# Letters with digits. Shorter ones, such as `sha256`, are mostly terms of the trade.
_MIXED = re.compile(r"(?<![^\W_])(?=[^\W_]*\d)(?=\d*+[^\W\d_])[^\W_]{7,}+")
_SCATTERED_DIGITS = re.compile(r"\d\D++\d")
_UUID = re.compile(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_RECOVERY_PHRASE = re.compile(r"(?m)^(?:[a-z]{3,8} ){11,23}[a-z]{3,8}$")
RANDOM_CHARS = 16
SENTENCE_WORDS = 4
_COMMON_WORDS = frozenset(STOP_WORDS.split())


def seems_to_hold_secrets(path: str, text: str) -> bool:
    lines = [line for line in text.split("\n") if line.strip()]
    # A manual quotes `PASSWORD=example` as code.
    if any(holds_credential(line if _MIXED.search(line) else _INLINE_CODE.sub("…", line)) for line in lines):
        return True
    text = _ADDRESS.sub("", text)
    mixed = _MIXED.findall(text)
    if _UUID.search(text) or _RECOVERY_PHRASE.search(text) or any(len(word) >= RANDOM_CHARS for word in mixed):
        return True
    stem, _, suffix = path.casefold().rpartition("/")[2].rpartition(".")
    if not in_folder_of_secrets(path) and not _names_its_contents(stem):
        return any(
            _has_random_word(line) for line in lines if len(re.findall(r"\S*\w\S*", line[:200])) < SENTENCE_WORDS
        )
    if (in_folder_of_secrets(path) or _PASSWORD.search(stem)) and (mixed or _TELLS_A_PASSWORD.search(text)):
        return True
    return suffix == "txt" or _has_random_word(text) or not _is_prose([each for each in lines if each[0] != "#"])


def _names_its_contents(stem: str) -> bool:
    if _NAMES_A_SUBJECT.search(stem) and not _LISTED.search(stem):
        return False
    return bool(_PASSWORD.search(stem) or _NAMES_ITS_CONTENTS.search(stem))


def _has_random_word(text: str) -> bool:
    """As `4f9c2d7e` is, and `argon2id` is not."""
    return any(map(_SCATTERED_DIGITS.search, _MIXED.findall(_ADDRESS.sub("", text))))


def _is_prose(lines: list[str]) -> bool:
    """Whether most of it is sentences, and not entries of a list."""
    words = [line.lower().split() for line in lines]
    in_sentences = sum(len(line) for line in words if len(line) >= SENTENCE_WORDS and _COMMON_WORDS.intersection(line))
    return 2 * in_sentences > sum(map(len, words))
