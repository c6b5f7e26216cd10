"""The audit, stored results and pauses as one whole, for the memory: this module is its `RunRecords`.

Every function runs inside its caller's transaction.
"""

from collections.abc import Sequence

from sqlalchemy import Connection

from gateway.audit import erasure, store
from gateway.audit.erasure import Erasure, MemoryFunctions
from gateway.calls import stored_results
from gateway.pauses import stored_pauses
from gateway.saved import saved_rows
from hosting.toolset import Json

pause_standing = stored_pauses.standing
withdraw_pauses = stored_pauses.withdraw


def erase(connection: Connection, account: str, text: str, created_at: float, functions: MemoryFunctions) -> None:
    deleted = Erasure.of(account, text, created_at, functions)
    _drop_copies(connection, erasure.erase(connection, deleted))
    # These may hold the text although the audit no longer has their runs.
    stored_results.drop_holding(connection, deleted.owners, deleted.is_in)
    saved_rows.remove_holding(connection, deleted.owners, deleted.is_in)
    stored_pauses.end_holding(connection, deleted.owners, deleted.is_in)


def save_audit(
    connection: Connection, runs: Sequence[Json], calls: Sequence[Json], process: int, *, functions: MemoryFunctions
) -> None:
    """Writes a batch, without the memories that were deleted while it waited."""
    erasure.hold_off(connection)
    store.save(connection, runs, calls, process)
    earliest_start = min(run["started_at"] for run in runs)
    erased = erasure.erase_from_batch(connection, {run["id"] for run in runs}, earliest_start, functions)
    _drop_copies(connection, erased)


def prune(connection: Connection) -> None:
    """Ends overdue pauses, forgets old erasures, and finishes those that had to wait for a pause to end."""
    stored_pauses.prune(connection)
    erasure.forget_old(connection)
    _drop_copies(connection, erasure.erased_among(connection, stored_pauses.RUNS_WITH_SPENT_CALLS))


def _drop_copies(connection: Connection, erased_runs: Sequence[str]) -> None:
    for run_id in erased_runs:
        stored_results.drop_of_run(connection, run_id)
        stored_pauses.forget_spent_calls(connection, run_id)
