"""Erases a deleted memory from what the gateway keeps of its owner's runs: the audit, stored results and pauses.

A script can build or reshape a text in any way, so a run loses its texts if it may have handled the memory. Only a
script that shows no sign of it stays, with the arguments that it spells out. Calls keep their names and outcomes.
"""

import hashlib
import re
import secrets
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    and_,
    case,
    delete,
    exists,
    false,
    func,
    insert,
    or_,
    select,
    true,
    update,
)

from gateway.audit.tables import erasures, run_calls, runs
from gateway.calls.stored_results import result_id_of
from gateway.calls.tables import stored_results
from gateway.pauses.tables import pauses
from memory.personal.items import Item
from memory.search.sql import is_postgres

ERASED = "(erased with a personal memory)"
ERASED_SCRIPT = f"// {ERASED}"
NO_CALLS = msgspec.msgpack.encode([])
# A text is known by its first words, since the audit shortens long ones.
OPENING_WORDS = 8
# A single word that is shorter could be in any script.
TELLING_CHARS = 8
CLUES = 3
MOST_SPARED = 500
# An item's time is cut to milliseconds.
ROUNDING_S = 0.001
ANSWERED = ("ok", "error", "refused")
ADDING = (".mimesisRemember", ".mimesisProposeMemory")
# Long enough for any gateway to write the runs that it had not yet written.
REMEMBERED_S = 86_400
POSTGRES_LOCK = 0x65726173

_ESCAPE = re.compile(r"\\+(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")
_WORD = re.compile(r"[^\W_]+")
_RESULT_ID = re.compile(r"r_[0-9a-f]{12}")
_SPENT = pauses.c.status.in_(("resumed", "expired"))


@dataclass(frozen=True)
class Erasure:
    """Enough to know a deleted item's traces by, without its text."""

    id: str
    account: str
    created_at: float
    deleted_at: float
    words: int
    digest: bytes

    @classmethod
    def of(cls, item: Item) -> "Erasure":
        opening = _words(item.text)[:OPENING_WORDS]
        created_at = datetime.fromisoformat(item.created_at).timestamp()
        return cls(secrets.token_hex(8), item.account, created_at, time.time(), len(opening), _digest(opening))

    @property
    def owners(self) -> tuple[str, str]:
        return self.account, f"worker for {self.account}"

    def is_in(self, text: str, clues: Sequence[str]) -> bool:
        """`clues` are some of its words, if they are still known, which are far quicker to look for."""
        if not all(map(text.lower().__contains__, clues)):
            return False
        words = _words(text)
        if self.words < 2:
            words = [word for word in words if len(word) >= TELLING_CHARS]
        return any(_digest(words[at : at + self.words]) == self.digest for at in range(len(words) * bool(self.words)))

    def passed_through(self, call: Row[Any]) -> bool:
        """Whether this call to personal memory may have made the item, or have given it to the script."""
        ended_at = call.started_at + call.duration_ms / 1000 if call.outcome in ANSWERED else self.deleted_at
        if call.function.endswith(ADDING):
            made_it = call.started_at - ROUNDING_S <= self.created_at <= ended_at
            return made_it or any(_digest(_words(text)) == self.digest for text in call.arguments.split('"'))
        return bool(self.created_at <= ended_at and call.started_at <= self.deleted_at)


def erase(connection: Connection, items: Sequence[Item]) -> None:
    """In the transaction that deletes the items."""
    if is_postgres(connection):  # or this and a gateway's batch could each miss the other
        connection.execute(select(func.pg_advisory_xact_lock(POSTGRES_LOCK)))
    for item in items:
        erasure = Erasure.of(item)
        connection.execute(insert(erasures).values(asdict(erasure)))
        clues = sorted(_words(item.text)[:OPENING_WORDS], key=len)[-CLUES:]
        _erase_runs(connection, erasure, _may_hold(erasure, clues), clues, text=item.text)
        _erase_copies(connection, erasure, clues)


def hold_off(connection: Connection) -> None:
    """Keeps `erase` waiting until this transaction ends. A gateway calls it before it writes a batch."""
    if is_postgres(connection):
        connection.execute(select(func.pg_advisory_xact_lock_shared(POSTGRES_LOCK)))


def erase_from_batch(connection: Connection, run_ids: Collection[str], earliest_start: float) -> None:
    """For runs just written by a gateway, which may have held them in memory while an item was deleted."""
    if not connection.scalar(select(exists().where(erasures.c.deleted_at >= earliest_start))):
        return
    batch = runs.c.started_at >= earliest_start
    for row in connection.execute(select(erasures).where(erasures.c.deleted_at >= earliest_start)).mappings().all():
        _erase_runs(connection, Erasure(**row), batch & (runs.c.started_at <= row["deleted_at"]), [], run_ids)
    _blank(
        connection, [id for id in connection.scalars(select(runs.c.id).where(batch, runs.c.erased)) if id in run_ids]
    )


def prune(connection: Connection) -> None:
    """Forgets old erasures, and finishes those that had to wait for a pause to end."""
    connection.execute(delete(erasures).where(erasures.c.deleted_at < time.time() - REMEMBERED_S))
    erased = exists().where(runs.c.id == pauses.c.run_id, runs.c.erased)
    connection.execute(update(pauses).where(_SPENT, pauses.c.calls != NO_CALLS, erased).values(calls=NO_CALLS))


def _may_hold(erasure: Erasure, clues: Sequence[str]) -> ColumnElement[bool]:
    """Narrows a large audit down to the few runs that `_handled` need look at."""

    def has_clues(text: ColumnElement[str]) -> ColumnElement[bool]:
        # SQLite knows the case of ASCII letters only.
        spellings = ([clue] if clue.isascii() else [clue, clue.upper(), clue.title()] for clue in clues)
        return and_(true() if clues else false(), *(or_(*map(text.icontains, each)) for each in spellings))

    call = run_calls.c
    ended_since = call.outcome.not_in(ANSWERED) | (call.started_at + call.duration_ms / 1000 >= erasure.created_at)
    added_later = or_(*map(call.function.endswith, ADDING)) & (call.started_at - ROUNDING_S > erasure.created_at)
    in_call = or_(
        call.function.contains(".mimesis") & ended_since & ~added_later,
        call.function == "Gateway.result",
        *map(has_clues, call["arguments", "error"]),
    )
    return or_(
        (runs.c.outcome != "ok") & runs.c.script.contains(".mimesis"),
        *map(has_clues, runs.c["script", "logs", "error"]),
        exists().where(call.run_id == runs.c.id, in_call),
    )


def _erase_runs(
    connection: Connection,
    erasure: Erasure,
    among: ColumnElement[bool],
    clues: Sequence[str],
    only: Collection[str] | None = None,
    text: str | None = None,
) -> None:
    """Without the item's `text`, no script can be shown to be free of it."""
    theirs = runs.c.caller.in_(erasure.owners)
    suspects = select(runs.c.id).where(theirs, runs.c.script != ERASED_SCRIPT, among)
    # Oldest first, since a run can read the stored result of an earlier one.
    if ids := [id for id in connection.scalars(suspects.order_by(runs.c.started_at)) if only is None or id in only]:
        results = set(map(result_id_of, connection.scalars(select(runs.c.id).where(theirs, runs.c.erased))))
        for run_id in ids:
            if _handled(connection, erasure, run_id, clues, results):
                results.add(result_id_of(run_id))
                script = connection.scalar(select(runs.c.script).where(runs.c.id == run_id)) or ""
                stays = text and _shows_nothing_of(script, text) and not erasure.is_in(script, clues)
                _blank(connection, [run_id], script if stays else ERASED_SCRIPT)


def _shows_nothing_of(script: str, text: str) -> bool:
    """Whether it saves no memory, and has no word of this one, nor a piece of a word."""
    words, lowered = set(_words(text)), text.lower()
    return not any(name in script for name in ADDING) and not any(
        (len(word) > 2 and word in words) or ((len(word) > 3 or not word.isascii()) and word in lowered)
        for word in set(_words(script))
    )


def _handled(
    connection: Connection, erasure: Erasure, run_id: str, clues: Sequence[str], erased_results: set[str]
) -> bool:
    run = connection.execute(select(runs).where(runs.c.id == run_id)).first()
    if run is None:
        return False
    calls = connection.execute(select(run_calls).where(run_calls.c.run_id == run_id)).all()
    personal = [call for call in calls if ".mimesis" in call.function]
    read = (id for call in calls if call.function == "Gateway.result" for id in _RESULT_ID.findall(call.arguments))
    texts = [run.script, run.logs, run.error, *(text for call in calls for text in (call.arguments, call.error))]
    # With no call on record, nothing tells which text it was about to save.
    stopped_short = not personal and run.outcome != "ok" and any(name in run.script for name in ADDING)
    return (
        stopped_short
        or any(map(erasure.passed_through, personal))
        or not erased_results.isdisjoint(read)
        or any(erasure.is_in(text, clues) for text in texts if text)
    )


def _erase_copies(connection: Connection, erasure: Erasure, clues: Sequence[str]) -> None:
    """Results and pauses that hold the text itself, whether or not the audit still has their runs."""

    def holds(data: bytes) -> bool:
        return erasure.is_in(data.decode(errors="replace"), clues)

    for id in connection.scalars(select(stored_results.c.id).where(stored_results.c.caller.in_(erasure.owners))).all():
        if holds(connection.scalar(select(stored_results.c.json).where(stored_results.c.id == id)) or b""):
            connection.execute(delete(stored_results).where(stored_results.c.id == id))
    for pause in connection.execute(select(*pauses.c["id", "calls"]).where(pauses.c.caller.in_(erasure.owners))).all():
        if any(map(holds, _texts_of(pause.calls))):
            this = update(pauses).where(pauses.c.id == pause.id)
            connection.execute(this.where(~_SPENT).values(expires_at=pauses.c.created_at))
            connection.execute(this.values(calls=NO_CALLS, state=None))


def _texts_of(waiting_calls: bytes) -> Iterable[bytes]:
    for call in msgspec.msgpack.decode(waiting_calls):
        yield from (call["arguments"], (call.get("about") or "").encode())


def _blank(connection: Connection, run_ids: Iterable[str], script: str = ERASED_SCRIPT) -> None:
    """Leaves `script`, and the arguments that have no words but its own."""
    spelt_out = set(_words(script))
    for id in run_ids:
        error = case((runs.c.error.is_not(None), ERASED))
        blank = {"script": script, "logs": "", "error": error, "erased": True, "size": None}
        connection.execute(update(runs).where(runs.c.id == id).values(blank))
        call = run_calls.c
        given = connection.scalars(select(call.arguments).where(call.run_id == id).distinct().limit(MOST_SPARED))
        spared = [each for each in given if script != ERASED_SCRIPT and spelt_out.issuperset(_words(each))]
        arguments = case((call.arguments.in_(spared), call.arguments), else_=f'"{ERASED}"')
        error = case((call.error.is_not(None), ERASED))
        connection.execute(update(run_calls).where(call.run_id == id).values(arguments=arguments, error=error))
        connection.execute(delete(stored_results).where(stored_results.c.id == result_id_of(id)))
        connection.execute(update(pauses).where(pauses.c.run_id == id, _SPENT).values(calls=NO_CALLS))


def _words(text: str) -> list[str]:
    """The same, whatever the case, the punctuation and the escapes."""

    def unescaped(escape: re.Match[str]) -> str:
        return chr(int(escape[escape.lastindex], 16)) if escape.lastindex else " "

    return _WORD.findall(_ESCAPE.sub(unescaped, text).lower())


def _digest(words: Sequence[str]) -> bytes:
    return hashlib.blake2b(" ".join(words).encode(), digest_size=16).digest()
