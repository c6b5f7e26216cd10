"""Finds the words that a pattern asks for, so that the sandbox can show the line which it was probably meant for."""

import re

# Such a pattern picks among values, as /status=[45]\d\d/ does, so to find none is an answer like any other.
PICKS_VALUES = re.compile(r"(?<!\\)\||\(\?<?[=!]|\{\d+,|\[(?![^\]]*0-9)[^\]]*\d")
CHOICE_OF_WORDS = re.compile(r"(?<!\\)\((?:\?:)?([A-Za-z]{3,}(?:\|[A-Za-z]{3,})+)\)(?![?*])")
CAPTURE = re.compile(r"(?<!\\)\((?!\?:)")
TOKEN = re.compile(
    r"""(?P<bracket> \((?:\?:|\?<\w+>)? | \)(?![?*]) )
      | (?: \\(?P<escaped>\W) | (?P<plain>[^\\\[.^$+*?{)]) ) (?![?*])
      | \\. | \[(?:\\.|[^\]\\])*\] | \{\d+\} | .""",
    re.VERBOSE,
)
WORD = re.compile(r"[^\W\d]{3}")
LONGEST_PATTERN = 300
FIELDS_OF_A_RECORD = 3


def clues_of_regex(source: str) -> list[str]:
    """The literal pieces of a pattern that assumes a layout, by a capture or an anchor. Other patterns have none.

    A choice of words is one clue, with a line for each.
    """
    if not _is_plain_layout(source):
        return []
    choices = [words.replace("|", "\n") for words in CHOICE_OF_WORDS.findall(source)]
    tokens = (token for token in TOKEN.finditer(CHOICE_OF_WORDS.sub(".", source)) if not token["bracket"])
    pieces = "".join(token["escaped"] or token["plain"] or "\n" for token in tokens).split("\n")
    clues = choices + [piece.strip() for piece in pieces if any(map(str.isalnum, piece))]
    return clues if any(map(WORD.search, clues)) else []


def is_only_layout(source: str) -> bool:
    """Whether the pattern takes a line apart, whatever the line says, so that any text of the right format fits it."""
    has_a_shape = source.startswith("^") and captures(source) and _is_plain_layout(source)
    return len(CAPTURE.findall(source)) >= FIELDS_OF_A_RECORD or (has_a_shape and not clues_of_regex(source))


def assumes_layout(source: str) -> bool:
    return is_only_layout(source) or _is_plain_layout(source)


def _is_plain_layout(source: str) -> bool:
    if len(source) > LONGEST_PATTERN or PICKS_VALUES.search(CHOICE_OF_WORDS.sub(".", source)):
        return False
    return captures(CHOICE_OF_WORDS.sub(".", source)) or source[0] == "^"


def clues_of_landmark(source: str, *, is_cut: bool) -> list[str]:
    """A bare word has none unless the text is cut there: it is being searched for, and may well be absent."""
    if not WORD.search(source) or (source.lstrip("^").isalnum() and not is_cut):
        return []
    return clues_of_regex("^" + source.replace("(?=", "("))


def clues_of_prefix(prefix: str) -> list[str]:
    return [prefix] if WORD.search(prefix) and "\\" not in prefix else []


def captures(source: str) -> bool:
    return bool(CAPTURE.search(source))
