"""The gateway's record of a worker's script that waits for a person. Every function here runs inside a transaction."""

import time
from collections.abc import Sequence
from typing import Literal

from sqlalchemy import Connection, Select, select, update

from gateway.pauses.tables import pauses
from memory.planning.runs.state import WorkerScript

Standing = Literal["waiting", "decided", "expired", "resumed"]

_OPEN = pauses.c.status.not_in(("resumed", "expired"))


def latest(connection: Connection, pause_id: str) -> tuple[str, Standing]:
    """The script's last pause, which is another one if it was resumed and has paused again."""
    query = select(*pauses.c["id", "status", "expires_at"]).where(pauses.c.run_id.in_(_runs_of([pause_id])))
    pause = connection.execute(query.order_by(pauses.c.created_at.desc())).first()
    if pause is None or pause.status == "resumed":  # with no record left, it may have been
        return pause_id, "resumed"
    if pause.expires_at <= time.time():
        return pause.id, "expired"
    return pause.id, "waiting" if pause.status == "waiting" else "decided"


def withdraw(connection: Connection, scripts: Sequence[WorkerScript]) -> None:
    """Has their pauses expire, so that nobody is asked about a script that will never be resumed."""
    if ids := [script.pause_id for script in scripts if script.pause_id]:
        theirs = update(pauses).where(pauses.c.run_id.in_(_runs_of(ids)), _OPEN)
        connection.execute(theirs.values(expires_at=pauses.c.created_at))


def _runs_of(pause_ids: Sequence[str]) -> Select[tuple[str]]:
    named = pauses.alias()
    return select(named.c.run_id).where(named.c.id.in_(pause_ids))
