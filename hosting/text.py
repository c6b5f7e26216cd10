"""Other people's text: cutting it, estimating its tokens, quoting it, and finding the nearest name."""

import json
import re
from collections.abc import Collection

_UNSAFE_IN_A_LITERAL = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)(?<!etc)[.!?。](?:\s|$)|\n\s*\n|\n\s*[-*#]")
_PIECE = re.compile(r"[A-Z]?[a-z]{1,5}|\d{1,3}|\S|\s{2,8}|\n")
_PLAIN_KEY = re.compile(r"[A-Za-z_$][\w$]*", re.ASCII)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def cut(text: str, kept: int) -> str:
    """Unlike `clip`, keeps that many characters as they are, and adds its mark to them."""
    return text if len(text) <= kept else text[:kept] + "…"


def one_line(text: str, limit: int) -> str:
    return clip(" ".join(_CONTROL.sub(" ", text[: limit * 4]).split()), limit)


def first_sentence(text: str, limit: int) -> str:
    return one_line(_SENTENCE_END.split(text.strip()[: limit * 4], maxsplit=1)[0], limit)


def comment(text: str, limit: int) -> str:
    """A documentation comment that the text cannot close."""
    return "/** " + one_line(text, limit).replace("*/", "*\\/") + " */"


def literal(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _UNSAFE_IN_A_LITERAL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def property_key(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else literal(key)


def weight(text: str) -> int:
    """About how many tokens a text costs, erring high."""
    if len(text) > 100_000:
        return len(text)
    return len(_PIECE.findall(text)) + (len(text.encode(errors="replace")) - len(text)) // 2


def clip_to_weight(text: str, room: int) -> str:
    text = clip(text, room * 6)
    while (used := weight(text)) > room:
        text = clip(text, len(text) * room // used)
    return text


def nearest(word: str, choices: Collection[str], *, limit: int = 1, cutoff: int = 70) -> list[str]:
    from rapidfuzz import fuzz, process

    found = process.extract(
        word[:200], list(choices), scorer=fuzz.ratio, processor=str.casefold, limit=limit, score_cutoff=cutoff
    )
    return [choice for choice, _, _ in found]
