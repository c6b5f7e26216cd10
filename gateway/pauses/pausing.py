"""Pausing and resuming: a run is stored with a pause, a person decides the pause, and the run is taken out once."""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial, reduce
from operator import getitem
from typing import TYPE_CHECKING

import msgspec

from gateway.audit.log import AuditLog
from gateway.audit.records import owner_of
from gateway.caller_catalogs import CallerCatalog, CallerCatalogs
from gateway.calls.path import CallPath, CallRefused, CheckedCall, ToolCall
from gateway.calls.run_state import RunState, calls_text
from gateway.pauses.asking import CLIENT_OF, PAUSE_PREFIX, Pause, WaitingCall
from gateway.pauses.dialog import MOST_ELICITED_CHARS, decision_in, question
from gateway.policy import declared
from gateway.settings.config import Limits
from hosting.caller import PROFILES_BY_RIGHTS, Caller, Profile
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.serving.questions import IF_LOST, UNTIL
from hosting.text import cut
from hosting.toolset import Request, ToolResult

if TYPE_CHECKING:
    from gateway.audit import store as audit_store
    from gateway.pauses import stored_pauses
else:
    audit_store, stored_pauses = Queries("gateway.audit.store"), Queries("gateway.pauses.stored_pauses")

ALREADY_RESUMED = "The run was already resumed, and is never resumed twice."
# While a dialog is open, how often to look for a decision made elsewhere.
DECISION_POLL_S = 1

log = logging.getLogger(__name__)


class PausedRun(msgspec.Struct):
    """All that is needed to resume a run, in any process. It is stored with its pause."""

    state: RunState = msgspec.field(name="trail")
    image: bytes
    """The script's memory."""
    seconds_left: float
    behind: list[WaitingCall] = []
    """The calls that need no approval, but must follow one that does."""
    is_timed: bool = True
    """Whether it was given a `timeout_s`."""
    is_long: bool = False
    """Whether its final answer is to be stored."""


@dataclass
class Pauses:
    """Keeps paused runs in the database. If a step raises, the pause stays as it was, and can be resumed later."""

    _database: LazyDatabase
    _catalogs: CallerCatalogs
    _path: CallPath
    _audit: AuditLog
    _limits: Callable[[], Limits]

    async def waiting_call(self, call_id: int, call: ToolCall, checked: CheckedCall) -> WaitingCall:
        record, about = call.record, None
        if call.must_ask(checked):
            record.outcome = "waiting"
            about = await self._preview(call, checked)
        profile = call.request.caller.profile
        return WaitingCall(call_id, record.number, record.function, checked.route, checked.arguments, about, profile)

    async def add(self, run: PausedRun, calls: list[WaitingCall]) -> Pause:
        record, now = run.state.record, time.time()
        # Each pause has an id of its own, so that a decision can only be about the calls that were shown with it.
        id = PAUSE_PREFIX + secrets.token_hex(6)
        pause = Pause(id, record.id, record.caller, now, now + self._limits().pause_s, calls, agent=record.agent)
        record.outcome = "paused"
        for call in calls:
            self._audit.note(record, run.state.calls[call.number - 1])
        await self._audit.flush(patience_s=None)
        await self._database.write(stored_pauses.add, pause, msgspec.msgpack.encode(run))
        return pause

    async def seek_decision(self, pause_id: str, request: Request) -> Pause | None:
        """The caller's own pause, once their client has had the chance to decide it. None if they have no such."""
        pause = await self._database.read(stored_pauses.find, pause_id) if pause_id.isprintable() else None
        if pause is None or pause.caller != owner_of(request.caller):
            return None
        if not pause.is_spent:
            await self._require_rights(pause, request.caller)
            if pause.status == "waiting" and request.elicit:
                await self._ask(pause, request)
                # Whatever the client said, it may have been decided elsewhere while the dialog was open.
                return await self._database.read(stored_pauses.find, pause_id)
        return pause

    async def run_to_cancel(self, id: str, caller: Caller) -> str | None:
        """The run that a pause's id or its own names. A token that could not answer its open pause is refused."""
        if not id.isprintable():
            return None
        if id.startswith(PAUSE_PREFIX) and (named := await self._database.read(stored_pauses.find, id)):
            id = named.run_id
        pause = await self._database.read(stored_pauses.latest_of_run, id)
        if pause and pause.caller == owner_of(caller) and not pause.is_spent:
            await self._require_rights(pause, caller)
        return id

    async def take(self, pause: Pause, caller: Caller) -> PausedRun | None:
        """The run of a decided pause, for one taker only. None if it was just taken, or the decision has changed."""
        seen = await self._catalog_for(pause, caller)
        for namespace in {call.function.partition(".")[0] for call in pause.calls} & seen.unusable.keys():
            raise UserError(f"{namespace} cannot be used at present: {seen.whole.namespaces[namespace].problem}")
        stored = await self._database.write(stored_pauses.take, pause)
        return None if stored is None else msgspec.msgpack.decode(stored, type=PausedRun)

    async def account_of(self, pause: Pause) -> str:
        """What became of the run of a spent pause, and of its calls."""
        await self._audit.catch_up()
        run = await self._database.read(audit_store.find_run, pause.run_id)
        latest = await self._database.read(stored_pauses.latest_of_run, pause.run_id) or pause
        records = await self._database.read(audit_store.calls_of, pause.run_id)
        is_final = latest.has_expired or (run is not None and run.outcome not in ("running", "paused", "cut_off"))
        # Until a run has ended, a call that is not yet sent may still be.
        made = [call for call in records if is_final or call.outcome not in ("unsent", "waiting", "refused")]
        calls = calls_text(made) if made or is_final else "No call is on record so far."
        if latest.has_expired and latest.decided_by:
            message = (
                f"The run was {latest.decision or 'decided'}, but expired before it was resumed. "
                "The calls that waited were not made."
            )
        elif latest.has_expired:
            message = "The run expired while it waited for a person. The calls that waited were not made."
        elif latest.status == "cancelled":
            message = "The run was cancelled while it was paused. The calls that waited were not made."
        elif latest.status != "resumed":
            message = f"The run was already resumed, and has paused again. {how_to_resume(latest.id)}"
        elif run and run.outcome in ("running", "paused"):
            message = f"{ALREADY_RESUMED} It is still going. {how_to_resume(run.id)}"
        elif run and run.outcome == "cut_off":
            message = f"{ALREADY_RESUMED} {run.error}"
        else:
            message = f"{ALREADY_RESUMED} Its outcome was: {run.outcome}." if run else ALREADY_RESUMED
        if run is None:
            calls = "The record of its calls is no longer kept. Check before repeating its writes."
        return f"{message}\n{calls}"

    async def _preview(self, call: ToolCall, checked: CheckedCall) -> str | None:
        """Calls the read-only tool that this one declares as its preview, with the caller's own rights."""
        if not isinstance(preview := declared(checked.function, "preview"), dict):
            return None
        seen = await self._catalogs.current(call.request.caller)
        readers = {f.tool: f for f in seen.catalog.functions_of(checked.function.namespace) if f.read_only}
        with contextlib.suppress(CallRefused, ValueError, LookupError, TypeError, RecursionError):
            given = msgspec.json.decode(checked.arguments)
            arguments = msgspec.json.encode({key: given[key] for key in preview["arguments"]})
            # With a copy of the run's record, since this is none of the run's calls.
            read = ToolCall.new(call.request, copy(call.run), readers[preview["tool"]].qualified, arguments)
            read.is_audited = False
            if isinstance(result := await self._path.call(read), ToolResult) and not result.is_error:
                value = msgspec.json.decode(result.structured_content or result.content[0]["text"])
                return cut(str(reduce(getitem, preview["text"], value)), MOST_ELICITED_CHARS)
        return None

    async def _ask(self, pause: Pause, request: Request) -> None:
        """If the client does not decide, the run stays paused and can be decided elsewhere."""
        if request.elicit is None or (parameters := await asyncio.to_thread(question, pause)) is None:
            return
        parameters |= {IF_LOST: how_to_resume(pause.id), UNTIL: partial(self._until_settled, pause.id)}
        try:
            decision = decision_in(await request.elicit(parameters), pause)
        except Exception as error:
            log.warning("The client could not ask about %s: %s", pause.id, error)
            return
        if decision is not None:
            by = CLIENT_OF + pause.caller
            await self._database.write(stored_pauses.decide_in_client, pause.id, decision, by=by)

    async def _until_settled(self, pause_id: str) -> None:
        """Returns once the pause has been decided or cancelled, in any process, or has expired."""
        while True:
            await asyncio.sleep(DECISION_POLL_S)
            with contextlib.suppress(UserError):
                if not await self._database.read(stored_pauses.is_waiting, pause_id):
                    return

    async def _require_rights(self, pause: Pause, caller: Caller) -> None:
        """A weaker token of the same account would spend the approval on a run that it cannot finish."""
        needed = pause.calls[0].profile or _least_profile(pause, await self._catalog_for(pause, caller))
        if PROFILES_BY_RIGHTS.index(caller.profile) < PROFILES_BY_RIGHTS.index(needed):
            raise UserError(
                f"A token with the profile `{caller.profile}` cannot continue a run that began as `{needed}`. "
                "Use the token that began it: any decision on it is kept."
            )

    async def _catalog_for(self, pause: Pause, caller: Caller) -> CallerCatalog:
        return await self._catalogs.with_namespaces(caller, [call.route[0] for call in pause.calls])


def how_to_resume(pause_id: str) -> str:
    return f'Call execute with only resume: "{pause_id[:40]}". Do not send the script again.'


def _least_profile(pause: Pause, seen: CallerCatalog) -> Profile:
    """The weakest that could have made the waiting calls. Only the bundled memory takes proposals."""
    calls = [call for call in pause.calls if call.function not in seen.saved]
    functions = [(seen.whole.functions.get(call.function), call.arguments) for call in calls]
    if not (writing := [f for f, arguments in functions if not f or f.may_write(arguments)]):
        return "read"
    bundled = {name for name, server in seen.servers.items() if server.config.builtin}
    proposes = all(f and f.server in bundled and declared(f, "proposes") for f in writing)
    return "propose" if proposes else "agent"
