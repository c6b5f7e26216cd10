"""Text for a reader with little room: cutting it, estimating its tokens, and suggesting the name that was meant.

rapidfuzz is imported on first use, since only a mistake needs it.
"""

import difflib
import re
from collections.abc import Iterable

CHARS_PER_TOKEN = 4
"""The rule of thumb, for where only a length is known."""
_TOKENS_PER_WEIGHT = 0.66

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)(?<!etc)[.!?。](?:\s|$)|\n\s*\n|\n\s*[-*#]")
_PIECE = re.compile(r"[A-Z]?[a-z]{1,5}|\d{1,3}|\S|\s{2,8}|\n")


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, counting the mark of the cut."""
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def cut(text: str, kept: int, mark: str = "…") -> str:
    """The first `kept` characters as they are, and then the mark, in which `{}` is the number left out."""
    return text if len(text) <= kept else text[:kept] + mark.format(len(text) - kept)


def utf8_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def one_line(text: str, limit: int) -> str:
    return clip(" ".join(_CONTROL.sub(" ", text[: limit * 4]).split()), limit)


def first_sentence(text: str, limit: int) -> str:
    return one_line(_SENTENCE_END.split(text.strip()[: limit * 4], maxsplit=1)[0], limit)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def weight(text: str) -> int:
    """A count of tokens that errs high, for keeping within a budget."""
    if len(text) > 100_000:
        return len(text)
    return len(_PIECE.findall(text)) + (len(text.encode(errors="replace")) - len(text)) // 2


def estimate_tokens(text: str) -> int:
    """The likeliest count of tokens, for showing to a person."""
    return round(weight(text) * _TOKENS_PER_WEIGHT)


def clip_to_weight(text: str, room: int) -> str:
    text = clip(text, room * 6)
    while (used := weight(text)) > room:
        text = clip(text, len(text) * room // used)
    return text


def plain(name: str) -> str:
    """What `read_text_file`, `read-text-file` and `readTextFile` have in common."""
    return name.replace("_", "").replace("-", "").casefold()


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """A known name that differs only by one typing slip, or two if it is long. Sure enough to refuse a script on."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    allowed = min(len(plain(name)) // 4, 2)
    found = process.extract(name, list(known), scorer=OSA.distance, processor=plain, score_cutoff=allowed)
    return next((other for other, _, _ in found if not _is_another_word(plain(name), plain(other))), None)


def nearest_identifier(name: str, known: Iterable[str]) -> str | None:
    """For a name in a script: a near miss, or else a known name that shares much of it."""
    from rapidfuzz import fuzz, process

    known = list(known)
    similar = process.extractOne(name, known, scorer=fuzz.WRatio, processor=plain, score_cutoff=66)
    return near_miss(name, known) or (similar[0] if similar else None)


def nearest_key(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """For a word in a configuration: the same letters in another order, or else the most alike, from 0 to 1."""
    by_letters = {_letters(name): name for name in known}
    letters = _letters(word[:100])
    swapped = [name for name in by_letters if sorted(name) == sorted(letters)]
    close = swapped or difflib.get_close_matches(letters, by_letters, n=1, cutoff=cutoff)
    return by_letters[close[0]] if close else None


def similar_names(word: str, known: Iterable[str], *, limit: int = 1, cutoff: int = 70) -> list[str]:
    """The known names that are at least `cutoff` percent alike, nearest first."""
    from rapidfuzz import fuzz, process

    found = process.extract(
        word[:200], list(known), scorer=fuzz.ratio, processor=str.casefold, limit=limit, score_cutoff=cutoff
    )
    return [name for name, _, _ in found]


def _is_another_word(name: str, other: str) -> bool:
    """`line2` is no slip for `line1`, nor `date` for `data`."""
    if list(filter(str.isdigit, name)) != list(filter(str.isdigit, other)):
        return True
    return len(name) == len(other) <= 4 and sorted(name) != sorted(other)


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))
