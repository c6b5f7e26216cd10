"""Tells two wordings of one fact from two facts that are worded alike, which vectors cannot.

To MiniLM, "I am not allergic to peanuts" is closer to "I am allergic to peanuts" than "I have a peanut allergy" is.
The lists are English. In another language, only texts with the same words count as one.
"""

import re
import unicodedata
from dataclasses import dataclass
from typing import Self

from memory.search.terms import document_terms

# A rewording brings in at most so many words of its own.
MOST_NEW_WORDS = 2

# Signs belong to a word, so that -5 is not 5, nor C++ C#.
_WORD = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,:/-]\d+)*|[^\s\d.,;:!?\"“”()\[\]…。、，！—–-]+")
_CONTRACTION = re.compile(r"'(?:m|s|re|ve)\b")
_NEGATION = re.compile(r"(?:\bca|\bwo)?n't\b|\bcannot\b")
_FILLERS = """a an the i im me my user am is are be have has got do does to of in on at for that it what where really
    very just always currently also called named name"""
_SYNONYMS = """like likes love loves enjoy enjoys prefer prefers preferred preference favourite favorite
    live lives living reside resides based home
    hate hates dislike dislikes detest
    daily everyday"""
# One of these, in only one of two texts, makes them two facts: it denies, dates, adds or is about somebody else.
_QUALIFIERS = """not no never nor without but except only rarely seldom sometimes stopped quit hate if unless maybe
    might may should must want wants would will was were had did used former ex before after until from than more less
    and or"""
_PEOPLE = """he she they we his her their our son daughter child kid kids baby wife husband partner mother father mum
    mom dad sister brother friend boss manager colleague dog cat"""

_fillers, _qualifiers = frozenset(_FILLERS.split()), frozenset(_QUALIFIERS.split())
_telling = _qualifiers | frozenset(_PEOPLE.split())
_english = frozenset(["i", "my", "user", "the", "is", "have", "has"])
_usual = {word: line.split()[0] for line in _SYNONYMS.splitlines() for word in line.split()}


@dataclass(frozen=True)
class Wording:
    """What a text says, as far as its words show."""

    stems: tuple[str, ...]
    """Of the words that carry meaning, in order."""
    telling: frozenset[str]
    """Those of them that no rewording would add or leave out, names and numbers among them."""
    frame: tuple[str, ...]
    """The other words, with a blank for each stem."""

    @classmethod
    def of(cls, text: str) -> Self:
        text = _CONTRACTION.sub("", _NEGATION.sub(" not", unicodedata.normalize("NFC", text).replace("’", "'")))
        stems, telling, frame = [], set(), []
        for position, written in enumerate(_WORD.findall(text)):
            word = _usual.get(written.casefold(), written.casefold())
            # The A of "vitamin A" is no article.
            is_name = position > 0 and written != "I" and written[0].isupper()
            if word in _fillers and not (is_name and len(word) <= 2):
                frame.append(word)
                continue
            is_plain = word.isascii() and word.isalpha() and word not in _telling
            stems.append(document_terms(word)[0].removesuffix("i") if is_plain and len(word) > 3 else word)
            frame.append("")
            if is_name or not is_plain:
                telling.add(stems[-1])
        return cls(tuple(stems), frozenset(telling), tuple(frame))

    def may_repeat(self, other: Self) -> bool:
        """Nothing in their words sets them apart."""
        ours, theirs = set(self.stems), set(other.stems)
        fills_the_same_blanks_otherwise = self.frame == other.frame and self.stems != other.stems
        most_new = 0 if _english.isdisjoint((*self.frame, *other.frame)) else MOST_NEW_WORDS
        return not (
            fills_the_same_blanks_otherwise
            or (ours ^ theirs) & (self.telling | other.telling)
            or self._telling_order(other) != other._telling_order(self)
            or max(len(ours - theirs), len(theirs - ours)) > most_new
            or (ours - theirs and theirs - ours and len(ours & theirs) < 2)
        )

    def may_paraphrase(self, other: Self) -> bool:
        """Far looser: "Never serve me peanuts" may paraphrase "I am allergic to peanuts"."""
        ours, theirs = set(self.stems), set(other.stems)
        differences = (ours ^ theirs) & (self.telling | other.telling)
        # Much the same sentence about another thing, as in "I prefer window seats on trains".
        swaps_a_word = len(ours - theirs) in (1, 2) and len(theirs - ours) in (1, 2) and self._opens_like(other)
        return differences <= _qualifiers and not swaps_a_word

    def _opens_like(self, other: Self) -> bool:
        return self.stems[0] == other.stems[0] and self.frame[:3] == other.frame[:3]

    def has_all_of(self, other: Self) -> bool:
        return set(self.stems) >= set(other.stems)

    def _telling_order(self, other: Self) -> list[str]:
        """Who owes whom, and what is denied, depend on the order."""
        telling = self.telling | other.telling
        everything = len(telling) > 1 or not telling.isdisjoint(_telling)
        return [stem for stem in self.stems if stem in telling or (everything and stem in other.stems)]
