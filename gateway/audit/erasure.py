"""Erases a deleted personal memory from the audit of its owner's runs.

A script can build or reshape a text in any way, so a run loses its texts if it may have handled the memory. Only a
script that shows no sign of it stays, with the arguments that it spells out. Calls keep their names and outcomes.
"""

import hashlib
import re
import secrets
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    and_,
    case,
    delete,
    exists,
    false,
    func,
    or_,
    select,
    true,
)

from gateway.audit.records import result_id_of
from gateway.audit.tables import erasures, run_calls, runs

ERASED = "(erased with a personal memory)"
ERASED_SCRIPT = f"// {ERASED}"
# A text is known by its first words, since the audit shortens long ones.
OPENING_WORDS = 8
# A single word that is shorter could be in any script.
SHORTEST_LONE_WORD = 8
CLUES = 3
MOST_ARGUMENTS_KEPT = 500
# An item's time is cut to milliseconds.
ROUNDING_S = 0.001
ANSWERED = ("ok", "error", "refused")
# Long enough for any gateway to write the runs that it had not yet written.
REMEMBERED_S = 86_400
# It gives a script the arguments of earlier calls, and so any memory that was among them.
READS_AUDIT = "Gateway.runs"
POSTGRES_LOCK = 0x65726173

_ESCAPE = re.compile(r"\\+(?:u\{([0-9a-fA-F]{1,5})\}|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")
_WORD = re.compile(r"[^\W_]+")
_RESULT_ID = re.compile(r"r_[0-9a-f]{12}")


class MemoryFunctions(Protocol):
    mark: str
    """It is in the name of each of personal memory's functions."""
    adding: tuple[str, ...]
    """How the names of those that save a text end."""


@dataclass(frozen=True, kw_only=True)
class Erasure:
    """Enough to know a deleted item's traces by. Its text is at hand only during the deletion, and is never stored."""

    id: str
    account: str
    created_at: float
    deleted_at: float
    words: int
    digest: bytes
    functions: MemoryFunctions
    text: str = ""
    clues: Sequence[str] = ()
    """Some of the text's words, which are far quicker to look for than its digest."""

    @classmethod
    def of(cls, account: str, text: str, created_at: float, functions: MemoryFunctions) -> "Erasure":
        opening = _words(text)[:OPENING_WORDS]
        return cls(
            id=secrets.token_hex(8),
            account=account,
            created_at=created_at,
            deleted_at=time.time(),
            words=len(opening),
            digest=_digest(opening),
            functions=functions,
            text=text,
            clues=sorted(opening, key=len)[-CLUES:],
        )

    @property
    def owners(self) -> tuple[str, str]:
        return self.account, f"worker for {self.account}"

    def is_in(self, text: str) -> bool:
        if not all(map(text.lower().__contains__, self.clues)):
            return False
        words = _words(text)
        if self.words < 2:
            words = [word for word in words if len(word) >= SHORTEST_LONE_WORD]
        return any(_digest(words[at : at + self.words]) == self.digest for at in range(len(words) * bool(self.words)))

    def passed_through(self, call: Row[Any]) -> bool:
        """Whether this call to personal memory may have made the item, or have given it to the script."""
        ended_at = call.started_at + call.duration_ms / 1000 if call.outcome in ANSWERED else self.deleted_at
        if call.function.endswith(self.functions.adding):
            made_it = call.started_at - ROUNDING_S <= self.created_at <= ended_at
            return made_it or any(_digest(_words(text)) == self.digest for text in call.arguments.split('"'))
        return bool(self.created_at <= ended_at and call.started_at <= self.deleted_at)


def erase(connection: Connection, erasure: Erasure) -> list[str]:
    """In the transaction that deletes the item. Gives the ids of the runs that lost their texts."""
    if connection.dialect.name == "postgresql":  # or this and a gateway's batch could each miss the other
        connection.execute(select(func.pg_advisory_xact_lock(POSTGRES_LOCK)))
    connection.execute(erasures.insert().values({column: getattr(erasure, column.name) for column in erasures.c}))
    return _erase_runs(connection, erasure, _may_hold(erasure))


def hold_off(connection: Connection) -> None:
    """Keeps `erase` waiting until this transaction ends. A gateway calls it before it writes a batch."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock_shared(POSTGRES_LOCK)))


def erase_from_batch(
    connection: Connection, run_ids: Collection[str], earliest_start: float, functions: MemoryFunctions
) -> list[str]:
    """For runs just written by a gateway, which may have held them in memory while an item was deleted."""
    recent = connection.execute(select(erasures).where(erasures.c.deleted_at >= earliest_start)).mappings().all()
    if not recent:
        return []
    batch = runs.c.started_at >= earliest_start
    for row in recent:
        erasure = Erasure(**row, functions=functions)
        _erase_runs(connection, erasure, batch & (runs.c.started_at <= erasure.deleted_at), only=run_ids)
    erased = [id for id in connection.scalars(select(runs.c.id).where(batch, runs.c.erased)) if id in run_ids]
    _blank(connection, erased)
    return erased


def erased_among(connection: Connection, run_ids: Select[Any]) -> Sequence[str]:
    return connection.scalars(select(runs.c.id).where(runs.c.id.in_(run_ids), runs.c.erased)).all()


def forget_old(connection: Connection) -> None:
    connection.execute(delete(erasures).where(erasures.c.deleted_at < time.time() - REMEMBERED_S))


def _may_hold(erasure: Erasure) -> ColumnElement[bool]:
    """Narrows a large audit down to the few runs that `_may_have_handled` need look at."""

    clues = erasure.clues

    def has_clues(text: ColumnElement[str]) -> ColumnElement[bool]:
        # SQLite knows the case of ASCII letters only.
        spellings = ([clue] if clue.isascii() else [clue, clue.upper(), clue.title()] for clue in clues)
        return and_(true() if clues else false(), *(or_(*map(text.icontains, each)) for each in spellings))

    call = run_calls.c
    ended_since = call.outcome.not_in(ANSWERED) | (call.started_at + call.duration_ms / 1000 >= erasure.created_at)
    added_later = or_(*map(call.function.endswith, erasure.functions.adding)) & (
        call.started_at - ROUNDING_S > erasure.created_at
    )
    in_call = or_(
        call.function.contains(erasure.functions.mark) & ended_since & ~added_later,
        call.function == "Gateway.result",
        (call.function == READS_AUDIT) & ended_since,
        *map(has_clues, call["arguments", "error"]),
    )
    return or_(
        (runs.c.outcome != "ok") & runs.c.script.contains(erasure.functions.mark),
        *map(has_clues, runs.c["script", "logs", "notes", "error"]),
        exists().where(call.run_id == runs.c.id, in_call),
    )


def _erase_runs(
    connection: Connection, erasure: Erasure, among: ColumnElement[bool], only: Collection[str] | None = None
) -> list[str]:
    theirs = runs.c.caller.in_(erasure.owners)
    suspects = select(runs.c.id).where(theirs, runs.c.script != ERASED_SCRIPT, among)
    erased = []
    # Oldest first, since a run can read the stored result of an earlier one.
    if ids := [id for id in connection.scalars(suspects.order_by(runs.c.started_at)) if only is None or id in only]:
        results = set(map(result_id_of, connection.scalars(select(runs.c.id).where(theirs, runs.c.erased))))
        for run_id in ids:
            if _may_have_handled(connection, erasure, run_id, results):
                erased.append(run_id)
                results.add(result_id_of(run_id))
                script = connection.scalar(select(runs.c.script).where(runs.c.id == run_id)) or ""
                _blank(connection, [run_id], script if _is_free_of(script, erasure) else ERASED_SCRIPT)
    return erased


def _is_free_of(script: str, erasure: Erasure) -> bool:
    """Whether it saves no memory, and has no word of this one, nor a piece of a word. Only the text can show that."""
    if not erasure.text or erasure.is_in(script) or any(name in script for name in erasure.functions.adding):
        return False
    words, lowered = set(_words(erasure.text)), erasure.text.lower()
    return not any(
        (len(word) > 2 and word in words) or ((len(word) > 3 or not word.isascii()) and word in lowered)
        for word in set(_words(script))
    )


def _may_have_handled(connection: Connection, erasure: Erasure, run_id: str, erased_results: set[str]) -> bool:
    run = connection.execute(select(runs).where(runs.c.id == run_id)).first()
    if run is None:
        return False
    calls = connection.execute(select(run_calls).where(run_calls.c.run_id == run_id)).all()
    personal = [call for call in calls if erasure.functions.mark in call.function or call.function == READS_AUDIT]
    read = (id for call in calls if call.function == "Gateway.result" for id in _RESULT_ID.findall(call.arguments))
    texts = [run.script, run.logs, run.notes, run.error]
    texts += [text for call in calls for text in (call.arguments, call.error)]
    # With no call on record, nothing tells which text it was about to save.
    stopped_short = (
        not personal and run.outcome != "ok" and any(name in run.script for name in erasure.functions.adding)
    )
    return (
        stopped_short
        or any(map(erasure.passed_through, personal))
        or not erased_results.isdisjoint(read)
        or any(erasure.is_in(text) for text in texts if text)
    )


def _blank(connection: Connection, run_ids: Iterable[str], script: str = ERASED_SCRIPT) -> None:
    """Leaves `script`, and the arguments that have no words but its own."""
    spelt_out = set(_words(script))
    for id in run_ids:
        error = case((runs.c.error.is_not(None), ERASED))
        blank = {"script": script, "logs": "", "notes": None, "error": error, "erased": True, "size": None}
        connection.execute(runs.update().where(runs.c.id == id).values(blank))
        call = run_calls.c
        given = connection.scalars(
            select(call.arguments).where(call.run_id == id).distinct().limit(MOST_ARGUMENTS_KEPT)
        )
        spared = [each for each in given if script != ERASED_SCRIPT and spelt_out.issuperset(_words(each))]
        arguments = case((call.arguments.in_(spared), call.arguments), else_=f'"{ERASED}"')
        error = case((call.error.is_not(None), ERASED))
        connection.execute(run_calls.update().where(call.run_id == id).values(arguments=arguments, error=error))


def _words(text: str) -> list[str]:
    """The same, whatever the case, the punctuation and the escapes."""

    def unescaped(escape: re.Match[str]) -> str:
        return chr(int(escape[escape.lastindex], 16)) if escape.lastindex else " "

    return _WORD.findall(_ESCAPE.sub(unescaped, text).lower())


def _digest(words: Sequence[str]) -> bytes:
    return hashlib.blake2b(" ".join(words).encode(), digest_size=16).digest()
