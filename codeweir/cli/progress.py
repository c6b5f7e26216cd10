"""Progress bars, which show on a terminal only."""

import asyncio
import math

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from memory.search.index import SearchIndex

EMBEDDING_POLL_S = 0.5


def progress_bars() -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


async def follow_embedding(index: SearchIndex, space: str, *, for_a_search: bool = False) -> None:
    """Returns when everything in `space` has its vectors. A search waits neither for folders nor through a stall."""
    with progress_bars() as bars:
        bar = bars.add_task("Embedding (a server resumes this if you stop it)", total=None)
        total, before = 0, math.inf
        while left := await index.pending(space, awaited_only=for_a_search):
            if for_a_search and left >= before:
                return
            total, before = max(total, left), left
            bars.update(bar, completed=total - left, total=total)
            await asyncio.sleep(EMBEDDING_POLL_S)
