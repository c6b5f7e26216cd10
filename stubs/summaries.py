"""The few words that follow a function's name in a list."""

from collections import Counter, defaultdict

from hosting.text import first_sentence
from stubs.functions import Function
from stubs.search.vocabulary import terms

_FULL_CHARS = 120
_BRIEF_CHARS = 56
_SAID_ENOUGH = 2
_VAGUE = frozenset(
    terms("get retrieve return details detailed information new existing specific specified given single multiple tool")
)


class Summaries:
    """For the lines of one answer, in their order."""

    def __init__(self) -> None:
        self._said: dict[str, Counter[str]] = defaultdict(Counter)

    def brief(self, function: Function) -> str:
        """Nothing where it only spells out the name, as "Create a new branch" does for `createBranch`.

        Words that the lines above have added to their names, such as "in a GitHub repository", are no news either.
        """
        said = self._said[function.namespace]
        told, named = set(terms(first_sentence(function.prose, _FULL_CHARS))), set(terms(function.tool))
        added = told - named - _VAGUE - set(terms(function.namespace))
        is_news = any(said[term] < _SAID_ENOUGH for term in added) or (added and not named - _VAGUE <= told)
        said.update(added)
        return summary_of(function, _BRIEF_CHARS) if is_news or function.deprecated else ""


def summary_of(function: Function, limit: int = _FULL_CHARS) -> str:
    """As a comment for the end of its line."""
    summary = first_sentence(function.prose, limit)
    if summary.endswith("…"):
        kept = summary.split()[:-1]  # half a word says nothing, nor does "in the" at the end
        while kept and not terms(kept[-1]):
            kept.pop()
        if len(shorter := " ".join(kept).rstrip(",;:")) > limit // 2:
            summary = f"{shorter}…"
    if function.deprecated and "deprecated" not in summary.casefold():
        summary = f"Deprecated. {summary}"
    return f" // {summary}" if summary else ""
