"""Chooses what goes into a briefing, and writes it as Markdown that fits the budget."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hosting.text import CHARS_PER_TOKEN
from hosting.toolset import Json
from memory.personal.items import PROFILE_KINDS, Item
from memory.search.index import Hit

DEFAULT_TOKENS = 1200
MAX_TOKENS = 1_000_000
MODES = ("adaptive", "fixed")
# Relevance has dropped off below this share of the best score.
DROP_OFF = 1 / 3
# With embeddings, any text scores something. This is what unrelated text gets.
UNRELATED = 0.05

PROFILE_HEADING = "## About the user\n"
RELEVANT_HEADING = "## Relevant memories\n"
NO_ROOM = "no room in the budget"

# Whatever could open a span, link, tag or entity; and, at the start, a block.
_MARKUP = re.compile(r"[\\`*\[<~]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[#>+-]|(?<=\d)[.)](?= |$)")


@dataclass(frozen=True)
class Ranked:
    memory: Item
    hit: Hit


@dataclass
class Briefing:
    """What an agent is told about its user for one prompt. A memory that does not fit whole is left out."""

    max_tokens: int
    mode: str
    _sections: dict[str, dict[str, str]] = field(default_factory=dict)
    _chars: int = 0
    _scores: dict[str, Json] = field(default_factory=dict)
    _verdicts: dict[str, Json] = field(default_factory=dict)

    @property
    def reach(self) -> int:
        """How many memories to rank: enough to fill the budget with single sentences."""
        return min(max(self.max_tokens // 12, 50), 10_000)

    @property
    def filler(self) -> int:
        """How many of the newest memories to have at hand: enough to fill a fixed budget with a few words each."""
        return 5 * self.reach if self.mode == "fixed" else 0

    def compile(self, profile: Sequence[Item], ranked: Sequence[Ranked], recent: Sequence[Item], floor: float) -> None:
        """`floor` is the least score that counts as relevant at all. `recent` fills the room that is left."""
        room = self.max_tokens * CHARS_PER_TOKEN
        for rank, each in enumerate(ranked, 1):
            self._scores[each.memory.id] = {
                "rank": rank,
                "score": round(each.hit.score, 4),
                "similarity": round(each.hit.similarity, 4),
            }
        least = max(floor, DROP_OFF * ranked[0].hit.score) if ranked else 0
        relevant = [each.memory for each in ranked if each.hit.score >= least]
        others = [each.memory for each in ranked if each.hit.score < least]
        relevant_profile = [memory for memory in relevant if memory.kind in PROFILE_KINDS]
        self._offer([*relevant_profile, *profile], PROFILE_HEADING, room // 3, "profile")
        self._offer(relevant, RELEVANT_HEADING, room, "relevant")
        if self.mode == "fixed":
            self._offer([*others, *recent], RELEVANT_HEADING, room, "fills the budget")
        for memory in others:
            self._verdicts.setdefault(memory.id, {"kept": False, "why": "relevance dropped off"})

    def shown(self, *, debug: bool) -> Json:
        text = "".join(heading + "".join(lines.values()) for heading, lines in self._sections.items()).rstrip("\n")
        briefing = {
            "briefing": text,
            "memory_ids": [id for lines in self._sections.values() for id in lines],
            "estimated_tokens": math.ceil(len(text) / CHARS_PER_TOKEN),
            "max_context_tokens": self.max_tokens,
            "budget_mode": self.mode,
            "omitted": sum(verdict["why"] == NO_ROOM for verdict in self._verdicts.values()),
        }
        return briefing | {"debug": [self.ranking_of(id) for id in self._verdicts]} if debug else briefing

    def ranking_of(self, id: str) -> Json:
        verdict = self._verdicts.get(id, {"kept": False, "why": "not among the best matches"})
        return {"id": id} | verdict | self._scores.get(id, {})

    def _offer(self, memories: Iterable[Item], heading: str, room: int, why: str) -> None:
        """Takes each that fits whole, while the briefing stays within `room` characters."""
        for memory in memories:
            if self._verdicts.get(memory.id, {}).get("kept"):
                continue
            text = " ".join(memory.text.split())
            # Escaping is slow, and can only lengthen a text that is too long already.
            text = as_text(text) if self._chars + len(text) <= room else text
            line = f"- {text}{f' ({memory.source_date})' if memory.source_date else ''}\n"
            chars = self._chars + len(line) + (0 if heading in self._sections else len(heading))
            if fits := chars <= room:
                self._sections.setdefault(heading, {})[memory.id] = line
                self._chars = chars
            self._verdicts[memory.id] = {"kept": fits, "why": why if fits else NO_ROOM}


def as_text(line: str) -> str:
    """Markdown then shows the line as it is, so that a memory cannot pose as a heading, a link or another memory."""

    def escaped(mark: re.Match[str]) -> str:
        harmless = mark[0] in ".)" and not (mark.start() < 10 and line[: mark.start()].isdecimal())
        return mark[0] if harmless else f"\\{mark[0]}"

    return _MARKUP.sub(escaped, line)
