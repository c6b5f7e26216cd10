"""Turns text into the terms that the keyword index holds. Both databases index these, so they rank alike."""

import functools
import re
import threading
import unicodedata
import zlib

import Stemmer

MAX_WORD_CHARS = 100
MAX_QUERY_TERMS = 128

# Thai and Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces do not mark out the words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
UNSPACED_RUN = re.compile(f"([{UNSPACED}]+)")
# Python's \w leaves out the vowel signs of Indic scripts. Emoji count as words.
WORD = re.compile(f"[\\w\u0900-\u0963\u0966-\u0dff{UNSPACED}]+|[\u2600-\u27bf\U0001f300-\U0001faff]")
# Accents, and the optional vowel points of Hebrew and Arabic.
MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f]")
IDENTIFIER_BREAK = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
ISO_DATE = re.compile(r"-(?<=\d{4}-)(0[1-9]|1[0-2])-(?=[0-3]\d)0?(\d\d?)")
ORDINAL = re.compile(r"^(\d+)(?:st|nd|rd|th)$")
MONTHS = "january february march april may june july august september october november december"
STOP_WORDS = """a about after an and any are as at be been before being but by can could d did do does for from had has
    have he her hers him his how i if in into is it its ll m me my of on or our re s she should so some t than that the
    their them then there these they this those to ve was we were what when where which who whom whose why will with
    would you your"""

_stop_words = frozenset(STOP_WORDS.split())
_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()


def document_terms(text: str) -> list[str]:
    return [term for word in _words(text) for term in _terms_of(word)]


def query_terms(query: str) -> list[str]:
    """Distinct, and without the commonest English words unless there are no others."""
    words = _words(query)
    return list(dict.fromkeys(term for word in meaningful_words(words) or words for term in _terms_of(word)))[
        :MAX_QUERY_TERMS
    ]


def meaningful_words(words: list[str]) -> list[str]:
    return [word for word in words if not _is_stop_word(word)]


def tagged(space: str, terms: list[str]) -> str:
    """Terms as stored. The tag, which is there for speed alone, spares a search the entries of most other spaces."""
    tag = f"{zlib.crc32(space.encode()) % 4096:x}_"
    return f"{tag}{f' {tag}'.join(terms)} " if terms else ""


def _words(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", MARKS.sub("", unicodedata.normalize("NFKD", text)))
    words = WORD.findall(text)
    # People write 2031-05-08 and ask about "8 May".
    for month, day in ISO_DATE.findall(text):
        words += (MONTHS.split()[int(month) - 1], day)
    return words


def _is_stop_word(word: str) -> bool:
    is_acronym = len(word) > 1 and word.isupper()
    return word.lower() in _stop_words and not is_acronym


def _terms_of(word: str) -> tuple[str, ...]:
    return _remembered_split(word) if len(word) <= MAX_WORD_CHARS else _split(word)


def _split(word: str) -> tuple[str, ...]:
    terms: list[str] = []
    for position, run in enumerate(UNSPACED_RUN.split(word)):
        if position % 2:
            terms += [*run, *(run[start : start + 2] for start in range(len(run) - 1))]
        elif parts := [part for part in IDENTIFIER_BREAK.split(run) if part]:
            terms += map(_stem, ["".join(parts), *parts] if len(parts) > 1 else parts)
    return tuple(terms)


_remembered_split = functools.lru_cache(maxsize=2**15)(_split)


def _stem(word: str) -> str:
    with _stemming:
        return str(_stemmer.stemWord(ORDINAL.sub(r"\1", word[:MAX_WORD_CHARS].casefold())))
