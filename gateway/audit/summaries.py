"""Lists and sums of runs, for a person to browse. They read no whole script or log, which may be large."""

from collections.abc import Sequence

from sqlalchemy import Connection, RowMapping, case, func, select

from gateway.audit import store
from gateway.audit.tables import runs

SUMMED = 1000
OPENING_CHARS = 2000
FAILURES = ("failed", "refused")

# The bytes that tools sent and the model did not have to read.
_KEPT_OUT = case((runs.c.received_bytes > runs.c.answer_bytes, runs.c.received_bytes - runs.c.answer_bytes), else_=0)
_BRIEF = runs.c["id", "caller", "agent", "started_at", "duration_ms", "call_count"]


def latest(
    connection: Connection, limit: int, *, who: str = "", outcome: str = "", before: float = 0
) -> Sequence[RowMapping]:
    """Newest first. `who` is an account or an agent, as it reads on a page. The outcome "failed" takes in "refused"."""
    ended = store.outcome(connection)
    standing = func.coalesce(case((runs.c.outcome == "paused", runs.c.decision)), ended).label("standing")
    opening = func.substr(runs.c.script, 1, OPENING_CHARS).label("opening")
    query = select(
        *_BRIEF, standing, opening, _KEPT_OUT.label("kept_out"), runs.c.notes.is_not(None).label("has_notes")
    )
    if who:
        spellings = {who, who.replace(" ", "\N{NO-BREAK SPACE}")}
        query = query.where(runs.c.caller.in_(spellings) | runs.c.agent.in_(spellings))
    if outcome:
        query = query.where(ended.in_(FAILURES) if outcome == "failed" else ended == outcome)
    if before:
        query = query.where(runs.c.started_at < before)
    return connection.execute(query.order_by(runs.c.started_at.desc()).limit(limit)).mappings().all()


def running_by(connection: Connection, caller: str, agent: str | None) -> Sequence[RowMapping]:
    """Oldest first. Only a run that is under way has a process, and those have an index of their own."""
    query = select(*_BRIEF, func.substr(runs.c.script, 1, OPENING_CHARS).label("opening")).where(
        runs.c.process.is_not(None), store.outcome(connection) == "running"
    )
    theirs = (run for run in connection.execute(query).mappings() if (run["caller"], run["agent"]) == (caller, agent))
    return sorted(theirs, key=lambda run: run["started_at"])


def totals(connection: Connection) -> dict[str, int]:
    """Over the latest runs."""
    parts = {
        "calls": runs.c.call_count,
        "failed": case((runs.c.outcome.in_(FAILURES), 1), else_=0),
        "received": runs.c.received_bytes,
        "kept_out": _KEPT_OUT,
    }
    newest = select(*(part.label(name) for name, part in parts.items()))
    summed = newest.order_by(runs.c.started_at.desc()).limit(SUMMED).subquery()
    row = connection.execute(select(func.count(), *map(func.sum, summed.c))).one()
    return {name: int(total or 0) for name, total in zip(("runs", *parts), row, strict=True)}
