"""The globs by which a caller chooses files. They match as the lines of a `.gitignore` do."""

import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from memory.tools import ToolError

# Matching time grows as a name's length to the power of a pattern's wildcards.
MAX_WILDCARDS = 6
MAX_PATTERNS = 1000
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def globs(patterns: Sequence[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(patterns)


def expanded(patterns: Sequence[str], argument: str) -> list[str]:
    """Checks a caller's patterns, and turns `*.{js,ts}` into two."""
    waiting = [pattern.removeprefix("./") for pattern in reversed(patterns)]
    done: list[str] = []
    while waiting:
        pattern = waiting.pop()
        if len(waiting) + len(done) >= MAX_PATTERNS or len(re.findall(r"\*+", pattern)) > MAX_WILDCARDS:
            raise ToolError(f"{argument} takes up to {MAX_PATTERNS} patterns of up to {MAX_WILDCARDS} wildcards each.")
        if braces := _BRACES.search(pattern):
            waiting += (pattern.replace(braces[0], choice, 1) for choice in reversed(braces[1].split(",")))
        else:
            done.append(pattern)
    try:
        globs(done)
    except (ValueError, re.error) as error:
        raise ToolError(f"Invalid {argument}: {error}") from None
    return done
