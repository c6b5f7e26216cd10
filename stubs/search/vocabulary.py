"""The words of a query or description that count, and the other words that may mean the same."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from enum import Enum, auto
from functools import cache
from importlib.resources import files
from itertools import product

from stubs.words import stem, words

_FILLER = frozenset(
    """
    a about am an and any are as at be been but by can could did do does for from had has have how i if in into is it
    its may my of on or our please s should so some than that the their them then there these they this those to us was
    we were what when where which who why will with would you your
    also anything just like really something still very want yet
    """.split()  # noqa: SIM905
)
# These only rank matches, so they are generous. `name_reads` keeps calls in order, and has stricter lists.
_OPENS_A_QUESTION = frozenset(
    """
    what which who whom whose when where why is are was were has does did any get fetch retrieve read load list show
    view see display print inspect check find search look lookup locate browse query describe count dump export compare
    recall download know
    """.split()  # noqa: SIM905
)
_OPENS_A_CHANGE = frozenset(
    """
    accept add append approve archive assign attach book bring cancel change clear click close commit complete copy
    create define delete deploy disable discard dismiss drop edit enable enter erase fill fix forget give insert invite
    leave link make mark merge modify move mute patch post press publish push put raise record reject remember remove
    remark rename reopen replace reply reset respond restart restore revert rewrite save schedule send set share start
    stop store submit subscribe switch turn undo update upload write
    """.split()  # noqa: SIM905
)
_PARTICLES = frozenset({"off", "on", "out", "up", "down", "over", "away", "back"})
_PHRASE_REACH = 5
_VALUES = (
    (re.compile(r"(?<!\S)[\w.+-]+@[\w-]+\.\S+"), "email"),
    (re.compile(r"https?://\S+|www\.\S+|(?<!\S)[\w.-]+\.(?:com|org|net|io|dev)\b\S*|localhost\S*"), "url"),
    (re.compile(r"(?<!\S)(?!console|window)[\w*~./-]*\.([a-z]{2,4})\b"), r"file \1"),
    (re.compile(r"(?<!\S)(?:~|\.{0,2})/\S+"), "path"),
    (re.compile(r"\b\d\d?(?::\d\d ?(?:[ap]m)?| ?[ap]m)\b"), "time"),
    (re.compile(r"\d \+ \d"), " sum "),
    (re.compile(r"\$[A-Z_]{2,}"), "environment variable"),
)

_SYNONYM = 0.75
_TOPIC = 0.6
"""How far to trust a related word, beside the word itself."""


class Intent(Enum):
    READ = auto()
    CHANGE = auto()


def terms(text: str) -> list[str]:
    return [stem(word) for word in words(text) if word not in _FILLER]


def with_kinds_for_values(query: str) -> str:
    """A value, such as an address or a file's name, says nothing of the function but by its kind."""
    for pattern, kind in _VALUES:
        query = pattern.sub(kind, query)
    return query


def query_terms(query: Sequence[str], kept: Container[tuple[str, ...]]) -> dict[str, float]:
    """Each term and its share of a word. Short forms and phrases are spelt out; a pair in `kept` counts first."""
    written = list(query)
    found: dict[str, float] = {}
    while written:
        pair, before = tuple(map(stem, written[:2])), len(written)
        meant = _take_phrase(written)
        share = (len(meant) or 1) ** -0.5
        if pair in kept and before - len(written) > 1:
            found |= dict.fromkeys(pair, 2**-0.5)
            share /= 2
        for term in meant:
            found.setdefault(term, share)
    return found


def _take_phrase(written: list[str]) -> list[str]:
    """Removes the first word or phrase, and gives its terms."""
    stems, phrases = tuple(map(stem, written[:_PHRASE_REACH])), _phrases()
    for length in range(len(stems), 1, -1):
        if stems[:length] in phrases:
            del written[:length]
            return phrases[stems[:length]]
    # The object of a verb may come before its particle, as in "turn the lights off".
    for place, word in enumerate(stems):
        if word in _PARTICLES and (stems[0], word) in phrases:
            del written[place], written[0]
            return phrases[stems[0], word]
    return [*phrases.get(stems[:1], ()), *terms(written.pop(0))]


def intent_of(written: Sequence[str]) -> Intent | None:
    """Judged by the opening, which is the verb of a request or of a tool's name."""
    if not written:
        return None
    if written[0] in _OPENS_A_QUESTION:
        return Intent.READ
    if written[0] in _OPENS_A_CHANGE:
        return Intent.CHANGE
    if written[0].endswith("ed"):  # "Modified files" describes them, and asks for no change.
        return Intent.READ
    meant = {other for term in _take_phrase(list(written)) for other in (term, *related().get(term, ()))}
    return None if meant.isdisjoint(terms("create update delete remove")) else Intent.CHANGE


@cache
def everyday_words() -> frozenset[str]:
    """All that the tables hold, as they are spelt."""
    return (
        _FILLER
        | _OPENS_A_QUESTION
        | _OPENS_A_CHANGE
        | set(words(" ".join(_lines("synonyms.txt") + _lines("topics.txt"))))
    )


@cache
def related() -> dict[str, dict[str, float]]:
    """For each term, the others that it may stand for and how far to trust each."""
    links = []
    for line in _lines("topics.txt"):
        topics, _, kinds = line.partition(":")
        links.append((kinds, topics, _TOPIC))
    for line in _lines("synonyms.txt"):
        if "=" not in line:
            alike, _, suggested = line.partition(">")
            links.append((alike, f"{alike} {suggested}", _SYNONYM))
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for sources, targets, trust in links:
        for source, target in product(terms(sources), terms(targets)):
            if source != target:
                found[source][target] = max(trust, found[source].get(target, 0))
    return dict(found)


@cache
def _phrases() -> dict[tuple[str, ...], list[str]]:
    pairs = (line.split("=") for line in _lines("synonyms.txt") if "=" in line)
    return {tuple(map(stem, words(form))): terms(long) for forms, long in pairs for form in forms.split()}


def _lines(name: str) -> list[str]:
    text = files("stubs.search").joinpath(name).read_text("utf-8")
    return [line for line in text.splitlines() if not line.startswith("#")]
