"""Deletes what has outlived its retention. It takes no claim, since a full disk could not store one."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NoReturn

from gateway.settings.config import Limits
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries, import_off_loop

if TYPE_CHECKING:
    from gateway import run_records
    from gateway.calls import stored_results
else:
    run_records, stored_results = Queries("gateway.run_records"), Queries("gateway.calls.stored_results")

# Stored results are large, so their room is freed soon after they expire.
RESULTS_EVERY_S = 3
EVERY_S = 60

log = logging.getLogger(__name__)


async def keep_tidy(database: LazyDatabase, limits: Callable[[], Limits]) -> NoReturn:
    due_at = 0.0
    while True:
        await asyncio.sleep(RESULTS_EVERY_S)
        if time.monotonic() >= due_at:
            await tidy(database, limits())
            due_at = time.monotonic() + EVERY_S
        else:
            await _attempt(_drop_results(database), logging.DEBUG)


async def tidy(database: LazyDatabase, limits: Limits) -> None:
    """One step may free the room that another lacks, so a failure does not stop the rest."""
    await _attempt(_drop_results(database))
    await _attempt(_trim_audit(database, limits))
    await _attempt(database.write(run_records.prune))


async def _attempt(step: Awaitable[None], level: int = logging.WARNING) -> None:
    try:
        await step
    except UserError as error:
        log.log(level, "Upkeep is waiting. %s", error)
    except Exception:
        log.exception("Upkeep failed and will be tried again")


async def _drop_results(database: LazyDatabase) -> None:
    opened = await database()
    for result_id in await opened.read(stored_results.expired):
        await opened.prune(stored_results.drop, result_id)


async def _trim_audit(database: LazyDatabase, limits: Limits) -> None:
    opened = await database()
    await (await import_off_loop("gateway.audit.store")).enforce(opened, limits)
