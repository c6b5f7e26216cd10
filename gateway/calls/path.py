"""Each call: validate, decide by policy, send with credentials, mask, record."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from gateway.audit.log import KEPT_CHARS, AuditLog
from gateway.audit.records import CallOutcome, CallRecord, RunRecord, owner_of
from gateway.calls.observing import ShapeObserver
from gateway.calls.own import OWN_SERVER, resource_method
from gateway.calls.replies import error_text, masked, reply_to, size_of
from gateway.secrets.masking import Masker
from gateway.telemetry import Telemetry
from gateway.upstreams.errors import NotSent, OutcomeUnknown
from gateway.upstreams.pool import Upstreams
from gateway.views import DENIED, View, Views
from hosting.effects import Effects, current_effects
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.toolset import Request, ToolResult
from sandbox import Reply
from stubs.catalog import Function

# Above this, parsing, validating and masking move to a thread.
INLINE_BYTES = 128 * 1024
MAY_HAVE_RUN = "The call may have run: check before repeating it."

T = TypeVar("T")


class CallRefused(UserError):
    """The gateway did not send the call."""


@dataclass(slots=True)
class CheckedCall:
    function: Function
    arguments: bytes
    needs_approval: bool


class CallPath:
    def __init__(
        self,
        views: Views,
        upstreams: Upstreams,
        masker: Masker,
        audit: AuditLog,
        observer: ShapeObserver,
        telemetry: Telemetry,
        database: LazyDatabase,
    ) -> None:
        self._views = views
        self._upstreams = upstreams
        self._masker = masker
        self._audit = audit
        self._observer = observer
        self._telemetry = telemetry
        self._database = database

    def begin(self, run: RunRecord, name: str, arguments: bytes) -> CallRecord:
        run.call_count += 1
        # Twice what is kept, so that a secret which straddles the cut is still whole when it is masked.
        start = arguments[: 2 * KEPT_CHARS["arguments"]].decode(errors="ignore")
        call = CallRecord(run.call_count, name, start, time.time())
        self._audit.note(run, call)
        return call

    async def check(self, request: Request, name: str, arguments: bytes) -> CheckedCall:
        """Judges a call by the catalog and policy in force now. Raises CallRefused."""
        view = await self._views.current(request.caller)
        return await by_size(len(arguments), lambda: self._check(view, name, arguments))

    def refuse(self, run: RunRecord, call: CallRecord, reason: str) -> None:
        call.outcome, call.error = "refused", reason
        self._audit.note(run, call)

    async def reply(
        self, run: RunRecord, call: CallRecord, checked: CheckedCall, request: Request, call_id: int, *, journal: bool
    ) -> Reply:
        """Sends the call, and gives its result as a script's value."""
        function = checked.function
        result = await self._send(run, call, checked, request, journal=journal)
        if result.is_error:
            return Reply(call_id, error=call.error)
        to_mask = call.received_bytes if self._masker else 0
        reply = await by_size(to_mask, lambda: reply_to(call_id, result, self._masker, unwrap=function.unwraps_result))
        if not function.declares_result and function.server != OWN_SERVER:
            self._observer.observe(run.caller, function, reply)
        return reply

    async def result(self, run: RunRecord, call: CallRecord, checked: CheckedCall, request: Request) -> ToolResult:
        """Sends the call, and gives its result in the tool's own form."""
        result = await self._send(run, call, checked, request, journal=False)
        return await by_size(call.received_bytes, lambda: masked(result, self._masker))

    def _check(self, view: View, name: str, json: bytes) -> CheckedCall:
        if name in view.denied:
            raise CallRefused(f"{name} was not called: {DENIED}.")
        if (function := view.catalog.functions.get(name)) is None:
            raise CallRefused(f"There is no function {name}. Call list_functions to see what exists.")
        try:
            arguments = msgspec.json.decode(json)
        except (msgspec.DecodeError, RecursionError) as error:
            raise CallRefused(f"{name} was not called: its arguments are not valid JSON ({error}).") from error
        if function.bare_argument and isinstance(arguments, str):
            arguments = {function.bare_argument: arguments}
        if problem := function.argument_error(arguments):
            raise CallRefused(f"{name} was not called: {problem}")
        # Written again, so that the upstream cannot read the guest's bytes differently than the policy did.
        json = msgspec.json.encode(arguments)
        if self._masker.holds_marker(json):
            raise CallRefused(
                f"{name} was not called: its arguments hold a masked secret, and sending the mask could overwrite "
                "the real value. Change only the parts that do not hold it."
            )
        action = "allow" if function.server == OWN_SERVER else view.permissions[name].decide(arguments)
        if action == "deny":
            raise CallRefused(f"{name} was not called: with these arguments {DENIED}.")
        return CheckedCall(function, json, action == "ask")

    async def _send(
        self, run: RunRecord, call: CallRecord, checked: CheckedCall, request: Request, *, journal: bool
    ) -> ToolResult:
        """With `journal`, the call is on record before it leaves. A failure comes back as an error result."""
        call.writes = not checked.function.read_only
        call.started_at = time.time()
        current_effects.set(Effects(run.id))
        with self._telemetry.call(call):
            try:
                if journal:
                    await self._journal(run, call)
                result = await self._dispatch(call, checked, request)
                call.outcome = "error" if result.is_error else "ok"
                call.received_bytes = size_of(result)
                run.received_bytes += call.received_bytes
            except UserError as error:
                call.outcome = _outcome_of(error)
                # A script that catches the error, and a client of an exposed tool, get no list of calls.
                doubt = f"\n{MAY_HAVE_RUN}" if call.outcome == "unknown" and call.writes else ""
                result = ToolResult.text(f"{error}{doubt}", is_error=True)
            finally:
                call.duration_ms = (time.time() - call.started_at) * 1000
                self._audit.note(run, call)
            if result.is_error:
                call.error = await by_size(call.received_bytes, lambda: error_text(result, self._masker))
                self._audit.note(run, call)
        return result

    async def _journal(self, run: RunRecord, call: CallRecord) -> None:
        call.outcome = "unknown"
        self._audit.note(run, call)
        try:
            await self._audit.flush()
        except UserError as error:
            raise NotSent(f"{call.function} was not called, as it could not be recorded first. {error}") from error

    async def _dispatch(self, call: CallRecord, checked: CheckedCall, request: Request) -> ToolResult:
        function = checked.function
        if function.server == OWN_SERVER:
            return await self._stored_result(request, msgspec.json.decode(checked.arguments)["id"])
        if method := resource_method(function.definition):
            answer = await self._upstreams.request(
                function.server, method, msgspec.json.decode(checked.arguments), request
            )
            declared = {key: answer[key] for key in function.definition["outputSchema"]["properties"] if key in answer}
            return ToolResult([], msgspec.Raw(msgspec.json.encode(declared)))

        def on_send() -> None:
            call.outcome = "unknown"

        return await self._upstreams.call(function.server, function.tool, checked.arguments, request, on_send=on_send)

    async def _stored_result(self, request: Request, result_id: str) -> ToolResult:
        database = await self._database()
        from gateway.runs import stored

        json = await database.read(stored.fetch, owner_of(request.caller), result_id.replace("\0", ""))
        if json is None:
            raise UserError(f"There is no stored result {result_id[:40]}. It may have expired.")
        return ToolResult([], msgspec.Raw(json))


async def by_size(size: int, work: Callable[[], T]) -> T:
    """Does small work at once, and large work on a thread."""
    return await asyncio.to_thread(work) if size > INLINE_BYTES else work()


def _outcome_of(error: UserError) -> CallOutcome:
    if isinstance(error, OutcomeUnknown):
        return "unknown"
    return "unsent" if isinstance(error, NotSent) else "error"
