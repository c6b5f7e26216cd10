"""What the checker tells a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hosting.text import cut

MAX_PROBLEMS = 5
QUOTE_CHARS = 160
MESSAGE_CHARS = 320
LINE_BREAK = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class Problem:
    line: int | None
    """In the script as it was sent. None when the script as a whole is at fault."""
    message: str
    fix: str = ""
    quote: str = ""

    def __str__(self) -> str:
        place = f"line {self.line}: " if self.line else ""
        return "\n".join(filter(None, [place + self.message, self.quote and f"  {self.quote}", self.fix]))


class Refused(Exception):
    """The script must not run. The message is written for the model that sent it."""

    def __init__(self, problems: Sequence[Problem], more: bool = False) -> None:
        super().__init__("\n".join([*map(str, problems), *(["There are more problems."] if more else [])]))
        self.problems = problems


def quote_line(source: str, line: int, column: int = 0) -> str:
    """A line of a script, cut down to the part around `column` when it is long."""
    lines = LINE_BREAK.split(source, line)
    text = lines[line - 1].lstrip("\ufeff") if 0 < line <= len(lines) else ""
    if len(text.strip()) > QUOTE_CHARS and column > QUOTE_CHARS // 2:
        text = "…" + text[column - QUOTE_CHARS // 2 :]
    return cut(text.strip(), QUOTE_CHARS).encode(errors="backslashreplace").decode()
