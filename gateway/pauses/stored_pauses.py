"""Paused runs in the database: waiting, then approved or denied, then resumed once."""

import time
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, insert, select, update

from gateway.audit.store import ask_to_stop, mark_cancelled, mark_expired
from gateway.pauses.asking import Pause, WaitingCall
from gateway.pauses.tables import pauses
from hosting.errors import UserError

MOST_WAITING_PER_CALLER = 200
# A spent pause is kept a while, so that a late resume still learns which calls were made.
SPENT_KEPT_S = 7 * 86_400
# Its arguments are as the agent typed them, passwords included, so they go as soon as they have served.
SPENT: dict[str, object] = {"state": None, "calls": msgspec.msgpack.encode([])}
_IS_SPENT = pauses.c.status.in_(("resumed", "expired", "cancelled"))
RUNS_WITH_SPENT_CALLS = select(pauses.c.run_id).where(_IS_SPENT, pauses.c.calls != SPENT["calls"])
SUMMARY = [column for column in pauses.c if column.name != "state"]


def add(connection: Connection, pause: Pause, state: bytes) -> None:
    if len(connection.execute(select(pauses.c.id).where(pauses.c.caller == pause.caller, *_waiting())).all()) >= (
        MOST_WAITING_PER_CALLER
    ):
        raise UserError(f"{MOST_WAITING_PER_CALLER} runs of this caller already wait for a person.")
    row = msgspec.structs.asdict(pause) | {"calls": msgspec.msgpack.encode(pause.calls), "state": state}
    connection.execute(insert(pauses).values(row))


def find(connection: Connection, pause_id: str) -> Pause | None:
    found = _read(connection, pauses.c.id == pause_id)
    return found[0] if found else None


def latest_of_run(connection: Connection, run_id: str) -> Pause | None:
    return next(reversed(_read(connection, pauses.c.run_id == run_id)), None)


def waiting(connection: Connection) -> list[Pause]:
    """Oldest first."""
    return _read(connection, *_waiting())


def waiting_ids(connection: Connection) -> list[str]:
    """Oldest first, without reading their arguments."""
    return list(connection.scalars(select(pauses.c.id).where(*_waiting()).order_by(pauses.c.created_at, pauses.c.id)))


def decide(connection: Connection, pause_id: str, *, approve: bool, by: str) -> None:
    """Records a person's decision. Repeating it is harmless; reversing it is refused."""
    status = "approved" if approve else "denied"
    change = update(pauses).where(pauses.c.id == pause_id, *_waiting()).values(status=status, decided_by=by)
    if connection.execute(change).rowcount:
        return
    pause = find(connection, pause_id)
    if pause is None:
        raise UserError(f"No paused run has the id {pause_id}. `codeweir approvals list` shows those that wait.")
    if pause.status != status:
        raise UserError(f"The run {pause_id} is already {'expired' if pause.has_expired else pause.status}.")


def decide_in_client(connection: Connection, pause_id: str, *, approve: bool, by: str) -> None:
    """The operator may have decided while the dialog was open. Then a refusal by either of them stands."""
    open_to_change = pauses.c.status.in_(("waiting",) if approve else ("waiting", "approved"))
    change = update(pauses).where(pauses.c.id == pause_id, open_to_change)
    connection.execute(change.values(status="approved" if approve else "denied", decided_by=by))


def take(connection: Connection, pause: Pause) -> bytes | None:
    """The stored state of a decided run, for exactly one of those who ask, if the decision still stands."""
    mine = pauses.c.id == pause.id
    claim = update(pauses).where(mine, pauses.c.status == pause.status).values(status="resumed")
    state: bytes | None = connection.scalar(claim.returning(pauses.c.state))
    if state is not None:
        connection.execute(update(pauses).where(mine).values(SPENT))
    return state


def cancel(connection: Connection, run_id: str) -> bool:
    """Ends a run that is paused. If it is not, this gives False, and asks the process that runs it to stop it."""
    ended = SPENT | {"status": "cancelled", "expires_at": time.time()}
    if connection.execute(update(pauses).where(pauses.c.run_id == run_id, ~_IS_SPENT).values(ended)).rowcount:
        mark_cancelled(connection, run_id)
        return True
    ask_to_stop(connection, run_id)
    return False


def prune(connection: Connection) -> None:
    now = time.time()
    overdue = update(pauses).where(pauses.c.expires_at < now, ~_IS_SPENT)
    run_ids = connection.scalars(overdue.values(SPENT | {"status": "expired"}).returning(pauses.c.run_id)).all()
    mark_expired(connection, run_ids)
    connection.execute(delete(pauses).where(pauses.c.expires_at < now - SPENT_KEPT_S))


def standing(connection: Connection, pause_id: str) -> tuple[str, Literal["waiting", "decided", "expired", "resumed"]]:
    """Of the run's last pause, which is another one if it was resumed and has paused again."""
    query = select(*pauses.c["id", "status", "expires_at"]).where(_of_same_runs([pause_id]))
    pause = connection.execute(query.order_by(pauses.c.created_at.desc())).first()
    if pause is None or pause.status == "resumed":  # with no record left, it may have been
        return pause_id, "resumed"
    if pause.expires_at <= time.time():
        return pause.id, "expired"
    return pause.id, "waiting" if pause.status == "waiting" else "decided"


def withdraw(connection: Connection, pause_ids: Sequence[str]) -> None:
    """Has the open pauses of their runs expire."""
    if pause_ids:
        _expire(connection, _of_same_runs(pause_ids))


def end_holding(connection: Connection, owners: Sequence[str], holds: Callable[[str], bool]) -> None:
    """Expires and empties each pause with such a text in its waiting calls."""
    for pause in connection.execute(select(*pauses.c["id", "calls"]).where(pauses.c.caller.in_(owners))).all():
        calls = msgspec.msgpack.decode(pause.calls)
        if any(holds(call["arguments"].decode(errors="replace")) or holds(call.get("about") or "") for call in calls):
            _expire(connection, pauses.c.id == pause.id)
            connection.execute(update(pauses).where(pauses.c.id == pause.id).values(SPENT))


def forget_spent_calls(connection: Connection, run_id: str) -> None:
    connection.execute(update(pauses).where(pauses.c.run_id == run_id, _IS_SPENT).values(SPENT))


def _waiting() -> Sequence[ColumnElement[bool]]:
    return pauses.c.status == "waiting", pauses.c.expires_at > time.time()


def _read(connection: Connection, *conditions: ColumnElement[bool]) -> list[Pause]:
    rows = connection.execute(select(*SUMMARY).where(*conditions).order_by(pauses.c.created_at)).mappings()
    return [Pause(**{**row, "calls": msgspec.msgpack.decode(row["calls"], type=list[WaitingCall])}) for row in rows]


def _expire(connection: Connection, which: ColumnElement[bool]) -> None:
    connection.execute(update(pauses).where(which, ~_IS_SPENT).values(expires_at=pauses.c.created_at))


def _of_same_runs(pause_ids: Sequence[str]) -> ColumnElement[bool]:
    named = pauses.alias()
    return pauses.c.run_id.in_(select(named.c.run_id).where(named.c.id.in_(pause_ids)))
