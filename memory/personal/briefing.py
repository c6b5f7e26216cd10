"""Chooses what goes into a briefing, and writes it as Markdown that fits the budget."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hosting.text import CHARS_PER_TOKEN
from hosting.toolset import Json
from memory.personal.changes import Changes, Ranked
from memory.personal.items import PROFILE_KINDS, Item

if TYPE_CHECKING:
    from memory.personal.relations import Relations

DEFAULT_TOKENS = 1200
MAX_TOKENS = 1_000_000
MODES = ("adaptive", "fixed")
# Shares of the best score. A good match goes first in the profile; below the other, relevance has dropped off.
GOOD_MATCH = 1 / 3
DROP_OFF = 1 / 8
# Past the drop, `adaptive` still uses this share of its budget, and all of a small one.
ADAPTIVE_SHARE = 3 / 4
SMALL_BUDGET_CHARS = 1600
# So many matches come before the sequels of the very best, and so many before what only faintly resembles those.
FIRST_MATCHES = 10
MORE_MATCHES = 40
# How many newer memories one memory brings ahead of itself, and each of those in turn.
MOST_NEWER = (2, 1)
# In a small budget, a probable paraphrase waits for spare room, as it may be another fact. One of so many gets none.
CROWD = 3

PROFILE_HEADING = "## About the user\n"
RELEVANT_HEADING = "## Relevant memories\n"
LINE_CHARS = len("-  (YYYY-MM-DD)\n")
LEGEND = "\n\nWithin a day, a higher # is newer."
NO_ROOM = "no room in the budget"
DROPPED_OFF = "relevance dropped off"

# Whatever could open a span, link, tag or entity; and, at the start, a block.
_MARKUP = re.compile(r"[\\`*\[<~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[#>+-]|(?<=\d)[.)](?= |$)")


@dataclass(frozen=True)
class _Pass:
    """One round of offers: where they go, up to how many characters in all, and the reason for either outcome."""

    heading: str
    room: int
    why: str
    why_not: str = NO_ROOM


@dataclass
class Briefing:
    """What an agent is told about its user for one prompt. A memory that does not fit whole is left out.

    Each fact is said once, with its date, and never without the newer ones that are related to it.
    """

    max_tokens: int
    mode: str
    incomplete: str | None = None
    """What the search behind it could not take into account."""
    _relations: "Relations" = field(init=False)
    _ranked: dict[str, Ranked] = field(default_factory=dict)
    _changes: Changes = field(init=False)
    _sections: dict[str, list[Item]] = field(default_factory=dict)
    _texts: dict[str, str] = field(default_factory=dict)
    _said: dict[str, str] = field(default_factory=dict)
    _lines_by_day: Counter[str] = field(default_factory=Counter)
    _puts_off_paraphrases: bool = False
    _put_off: dict[str, Item] = field(default_factory=dict)
    _chars: int = 0
    _verdicts: dict[str, Json] = field(default_factory=dict)

    @property
    def reach(self) -> int:
        """How many memories to rank: enough to fill the budget with single sentences."""
        return min(max(self.max_tokens // 12, 50), 10_000)

    @property
    def filler(self) -> int:
        """How many of the newest memories to have at hand: enough to fill the budget with a few words each."""
        return max(self.max_tokens // 5, 50)

    @property
    def _room(self) -> int:
        return self.max_tokens * CHARS_PER_TOKEN

    def compile(
        self,
        profile: Sequence[Item],
        ranked: Sequence[Ranked],
        recent: Sequence[Item],
        relations: "Relations",
        floor: float,
    ) -> None:
        """`floor` is the least score that counts as relevant at all. `recent` fills the room that is left."""
        self._relations, self._ranked = relations, {each.memory.id: each for each in ranked}
        self._puts_off_paraphrases = self._room <= SMALL_BUDGET_CHARS
        self._chars = len(LEGEND) if self._room > SMALL_BUDGET_CHARS else 0
        room, best = self._room, ranked[0].score if ranked else 0
        relevant = [each for each in ranked if each.score >= max(floor, DROP_OFF * best)]
        good = [each for each in relevant if each.score >= GOOD_MATCH * best]
        self._changes = Changes(relations, relevant)
        good_profile = [each.memory for each in good if each.memory.kind in PROFILE_KINDS]
        self._offer([*good_profile, *profile], _Pass(PROFILE_HEADING, room // 3, "profile"))
        matching = _Pass(RELEVANT_HEADING, room, "relevant")
        self._offer((each.memory for each in good[:FIRST_MATCHES]), matching)
        updating = _Pass(RELEVANT_HEADING, room, "may update a best match")
        self._offer(self._changes.sequels, updating)
        self._offer((each.memory for each in good[:MORE_MATCHES]), matching)
        if self._fits(2 * LINE_CHARS, matching):
            self._offer(self._changes.further_sequels(), updating)
        self._offer((each.memory for each in relevant), matching)

        rest = _Pass(RELEVANT_HEADING, room, "fills the budget")
        if self.mode == "adaptive" and room > SMALL_BUDGET_CHARS:
            share = max(int(ADAPTIVE_SHARE * room), SMALL_BUDGET_CHARS)
            rest = _Pass(RELEVANT_HEADING, share, rest.why, DROPPED_OFF)
        offered = {each.memory.id for each in relevant}
        everything = [*(each.memory for each in ranked), *profile, *recent]
        self._offer([each for each in everything if each.id not in offered], rest)
        self._puts_off_paraphrases = False
        self._offer([each for each in self._put_off.values() if len(relations.paraphrases(each)) < CROWD], rest)

    def shown(self, *, debug: bool) -> Json:
        numbers = _numbers_within_days(memory.said for lines in self._sections.values() for memory in lines)
        text = "".join(
            heading + "".join(self._line(memory, numbers.get(memory.said)) for memory in lines)
            for heading, lines in self._sections.items()
        ).rstrip("\n")
        if numbers and len(text + LEGEND) <= self._room:
            text += LEGEND
        briefing = {
            "briefing": text,
            "memory_ids": [memory.id for lines in self._sections.values() for memory in lines],
            "estimated_tokens": math.ceil(len(text) / CHARS_PER_TOKEN),
            "max_context_tokens": self.max_tokens,
            "budget_mode": self.mode,
            "omitted": sum(verdict["why"] == NO_ROOM for verdict in self._verdicts.values()),
        }
        if self.incomplete:
            briefing["incomplete"] = self.incomplete
        if debug:
            ranks = self._ranks()
            briefing["debug"] = [{"id": id} | verdict | ranks.get(id, {}) for id, verdict in self._verdicts.items()]
        return briefing

    def ranking_of(self, id: str) -> Json:
        verdict = self._verdicts.get(id, {"kept": False, "why": "not among the best matches"})
        return {"id": id} | verdict | self._ranks().get(id, {})

    def _ranks(self) -> dict[str, Json]:
        return {
            id: {"rank": rank, "score": round(each.score, 4)}
            | ({} if each.similarity is None else {"similarity": round(each.similarity, 4)})
            for rank, (id, each) in enumerate(self._ranked.items(), 1)
        }

    def _offer(self, memories: Iterable[Item], how: _Pass) -> None:
        for memory in memories:
            self._place(memory, how, MOST_NEWER)

    def _place(self, memory: Item, how: _Pass, most_newer: Sequence[int]) -> bool:
        """Takes it if it fits whole, after what is newer. Says whether the briefing now has what it says."""
        if self._is_kept(memory):
            return True
        # Comparing and escaping are slow, and of no use for a text that is too long already.
        if self._chars + len(memory.text) + LINE_CHARS > how.room:
            return self._leave_out(memory, how.why_not)
        words = " ".join(memory.text.casefold().split()).rstrip(".!")
        later = self._relations.repeated_by(memory, is_room_scarce=self._room <= SMALL_BUDGET_CHARS)
        if same := later.id if later and self._place(later, how, most_newer) else self._said.get(words):
            self._leave_out(memory, f"repeats {same}")
            return True
        if newer := self._paraphrase_of(memory):
            if self._place(newer, how, most_newer):
                self._put_off[memory.id] = memory
                self._leave_out(memory, f"probably repeats {newer.id}")
                return True
            if how.heading == PROFILE_HEADING:  # the newer one may yet fit below
                return self._leave_out(memory, how.why_not)
        # It must fit before the newer ones are taken for its sake, and again after.
        if not (
            self._fits(self._cost(memory, how), how)
            and self._place_newer(memory, how, most_newer)
            and self._fits(cost := self._cost(memory, how), how)
        ):
            return self._leave_out(memory, how.why_not)
        self._chars += cost + self._heading_chars(how)
        self._lines_by_day[memory.said[:10]] += 1
        self._sections.setdefault(how.heading, []).append(memory)
        self._said[words] = memory.id
        self._verdicts[memory.id] = {"kept": True, "why": how.why}
        return True

    def _paraphrase_of(self, memory: Item) -> Item | None:
        """The newest that probably says the same, for as long as room is scarce."""
        others = self._relations.paraphrases(memory) if self._puts_off_paraphrases else []
        return max((other for other in others if other.said > memory.said), key=lambda other: other.said, default=None)

    def _place_newer(self, memory: Item, how: _Pass, most_newer: Sequence[int]) -> bool:
        """Says whether the memory may follow. A newer one that would take half the budget does not hold it back."""
        newer = self._changes.newer_than(memory)[: most_newer[0]] if most_newer else []
        return all(self._place(each, how, most_newer[1:]) or len(each.text) > self._room // 2 for each in newer)

    def _fits(self, chars: int, how: _Pass) -> bool:
        return self._chars + self._heading_chars(how) + chars <= how.room

    def _heading_chars(self, how: _Pass) -> int:
        return 0 if how.heading in self._sections else len(how.heading)

    def _cost(self, memory: Item, how: _Pass) -> int:
        """A day's lines pay for the numbers 1, 2, 3 in turn. The profile, to keep its share, pays for the highest."""
        if not _has_time(memory.said):
            return len(self._line(memory, None))
        if how.heading == PROFILE_HEADING:
            return len(self._line(memory, self._room // LINE_CHARS))
        return len(self._line(memory, self._lines_by_day[memory.said[:10]] + 1))

    def _line(self, memory: Item, number: int | None) -> str:
        if memory.id not in self._texts:
            self._texts[memory.id] = as_text(" ".join(memory.text.split()))
        return f"- {self._texts[memory.id]} ({memory.said[:10]}{f' #{number}' if number else ''})\n"

    def _leave_out(self, memory: Item, why: str) -> bool:
        if not self._is_kept(memory):
            self._verdicts[memory.id] = {"kept": False, "why": why}
        return False

    def _is_kept(self, memory: Item) -> bool:
        return memory.id in self._verdicts and self._verdicts[memory.id]["kept"]


def _numbers_within_days(times: Iterable[str]) -> dict[str, int]:
    """For the days that have several times, each one's place from the earliest. A clock time would take more room."""
    days = defaultdict(list)
    for time in sorted(set(filter(_has_time, times))):
        days[time[:10]].append(time)
    return {time: number for day in days.values() if len(day) > 1 for number, time in enumerate(day, 1)}


def _has_time(said: str) -> bool:
    return "T" in said


def as_text(line: str) -> str:
    """Markdown then shows the line as it is, so that a memory cannot pose as a heading, a link or another memory."""

    def escaped(mark: re.Match[str]) -> str:
        harmless = mark[0] in ".)" and not (mark.start() < 10 and line[: mark.start()].isdecimal())
        return mark[0] if harmless else f"\\{mark[0]}"

    return _MARKUP.sub(escaped, line)
