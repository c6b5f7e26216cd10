"""Paused runs in the database: waiting, then approved or denied, then resumed once."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec
from sqlalchemy import ColumnElement, Connection, Select, delete, insert, select, update

from gateway.audit.store import ask_to_stop, mark_decided, mark_ended
from gateway.pauses.asking import Decision, Pause, Verdict, WaitingCall, in_a_word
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
    packed = {"calls": msgspec.msgpack.encode(pause.calls), "verdicts": None, "state": state}
    connection.execute(insert(pauses).values(msgspec.structs.asdict(pause) | packed))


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


def is_waiting(connection: Connection, pause_id: str) -> bool:
    return connection.scalar(select(pauses.c.id).where(pauses.c.id == pause_id, *_waiting())) is not None


def decided(connection: Connection, limit: int) -> list[Pause]:
    """The latest decisions, newest first, without their arguments."""
    columns = (column for column in SUMMARY if column.name != "calls")
    query = select(*columns).where(pauses.c.decided_at.is_not(None)).order_by(pauses.c.decided_at.desc()).limit(limit)
    return _pauses(connection, query)


def no_such_pause(pause_id: str) -> UserError:
    return UserError(f"No paused run has the id {pause_id}. `codeweir approvals list` shows those that wait.")


def decide(connection: Connection, pause_id: str, decision: Decision, *, by: str) -> Pause:
    """Records a person's decision. Repeating it is harmless; changing it is refused."""
    if (pause := _locked(connection, pause_id)) is None:
        raise no_such_pause(pause_id)
    if not pause.is_spent:
        verdicts = pause.verdicts_for(decision, by)
        if pause.status == "waiting":
            return _record(connection, pause, verdicts, by)
        if all(
            (new.is_approved, new.covers_rest) == (old.is_approved, old.covers_rest)
            for new, old in zip(verdicts, pause.verdicts, strict=True)
        ):
            return pause
    standing = "expired" if pause.has_expired else pause.status if pause.is_spent else pause.decision
    earlier = f" The decision by {pause.decided_by} stands." if pause.decided_by else ""
    raise UserError(f"The run {pause_id} is already {standing}.{earlier}")


def decide_in_client(connection: Connection, pause_id: str, decision: Decision, *, by: str) -> None:
    """The operator may have decided while the dialog was open. Then that stands, but for the calls refused here."""
    if (pause := _locked(connection, pause_id)) is None or pause.is_spent:
        return
    verdicts = pause.verdicts_for(decision, by)
    if pause.verdicts:
        pairs = zip(pause.verdicts, verdicts, strict=True)
        verdicts = [new if old.is_approved and not new.is_approved else old for old, new in pairs]
    if verdicts != pause.verdicts:
        _record(connection, pause, verdicts, by)


def take(connection: Connection, pause: Pause) -> bytes | None:
    """The stored state of a decided run, for exactly one of those who ask, if the decision still stands."""
    mine = pauses.c.id == pause.id
    unchanged = (pauses.c.status == pause.status) & (pauses.c.decided_at == pause.decided_at)
    claim = update(pauses).where(mine, unchanged).values(status="resumed")
    state: bytes | None = connection.scalar(claim.returning(pauses.c.state))
    if state is not None:
        connection.execute(update(pauses).where(mine).values(SPENT))
    return state


def cancel(connection: Connection, run_id: str) -> bool:
    """Ends a run that is paused. If it is not, this gives False, and asks the process that runs it to stop it."""
    ended = SPENT | {"status": "cancelled", "expires_at": time.time()}
    if connection.execute(update(pauses).where(pauses.c.run_id == run_id, ~_IS_SPENT).values(ended)).rowcount:
        mark_ended(connection, [run_id], "cancelled")
        return True
    ask_to_stop(connection, run_id)
    return False


def prune(connection: Connection) -> None:
    now = time.time()
    overdue = update(pauses).where(pauses.c.expires_at < now, ~_IS_SPENT)
    run_ids = connection.scalars(overdue.values(SPENT | {"status": "expired"}).returning(pauses.c.run_id)).all()
    mark_ended(connection, run_ids, "expired")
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
    return _pauses(connection, select(*SUMMARY).where(*conditions).order_by(pauses.c.created_at))


def _locked(connection: Connection, pause_id: str) -> Pause | None:
    return next(iter(_pauses(connection, select(*SUMMARY).where(pauses.c.id == pause_id).with_for_update())), None)


def _pauses(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[Pause]:
    found = []
    for row in connection.execute(query).mappings():
        calls = msgspec.msgpack.decode(row["calls"], type=list[WaitingCall]) if "calls" in row else []
        pause = Pause(**{**row, "calls": calls, "verdicts": []})
        if row["verdicts"]:
            pause.verdicts = msgspec.msgpack.decode(row["verdicts"], type=list[Verdict])
        elif pause.status in ("approved", "denied"):  # by the first release, which decided all of its calls as one
            pause.verdicts = pause.verdicts_for(Decision(pause.status == "approved"), row["decided_by"])
        found.append(pause)
    return found


def _record(connection: Connection, pause: Pause, verdicts: list[Verdict], by: str) -> Pause:
    pause.status = "approved" if any(verdict.is_approved for verdict in verdicts) else "denied"
    # It always rises, since `take` knows by it that a decision has changed.
    pause.decided_at = max(time.time(), (pause.decided_at or 0) + 0.001)
    pause.decided_by, pause.verdicts = by, verdicts
    change = update(pauses).where(pauses.c.id == pause.id).values(verdicts=msgspec.msgpack.encode(verdicts))
    connection.execute(change.values(status=pause.status, decided_at=pause.decided_at, decided_by=by))
    calls = [
        {"call": verdict.number, "decided_by": verdict.audited_as}
        | (
            {"outcome": "unsent", "error": None}
            if verdict.is_approved
            else {"outcome": "refused", "error": verdict.refusal}
        )
        for verdict in verdicts
    ]
    mark_decided(connection, pause.run_id, in_a_word(verdicts), calls)
    return pause


def _expire(connection: Connection, which: ColumnElement[bool]) -> None:
    connection.execute(update(pauses).where(which, ~_IS_SPENT).values(expires_at=pauses.c.created_at))


def _of_same_runs(pause_ids: Sequence[str]) -> ColumnElement[bool]:
    named = pauses.alias()
    return pauses.c.run_id.in_(select(named.c.run_id).where(named.c.id.in_(pause_ids)))
