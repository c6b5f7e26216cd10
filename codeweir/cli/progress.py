"""Progress bars, which show on a terminal only."""

import asyncio

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from memory.search.index import SearchIndex

EMBEDDING_POLL_S = 0.5


def progress_bars() -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


async def follow_embedding(index: SearchIndex, space: str) -> None:
    """Returns when everything in `space` has its vectors."""
    with progress_bars() as bars:
        bar = bars.add_task("Embedding (a server resumes this if you stop it)", total=None)
        total = 0
        while True:
            # A search that can match nothing still says what is pending, or why the model is unavailable.
            left = (await index.search(space, "pending", kinds=[], limit=1)).pending
            if not left:
                return
            total = max(total, left)
            bars.update(bar, completed=total - left, total=total)
            await asyncio.sleep(EMBEDDING_POLL_S)
