"""Each call: validate, decide by policy, send with credentials, mask, record."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import msgspec

from gateway.audit.log import KEPT_CHARS, AuditLog
from gateway.audit.records import CallOutcome, CallRecord, RunRecord, owner_of
from gateway.audit.shortening import shortened
from gateway.caller_catalogs import DENIED, CallerCatalog, CallerCatalogs
from gateway.calls.complaints import Complaint, complaint_in, passes_text_on
from gateway.calls.documents import document_beside
from gateway.calls.observing import ShapeObserver
from gateway.calls.replies import (
    error_message,
    error_text,
    holds_literal,
    masked,
    raw_reply,
    reply_to,
    size_of,
    structured_json,
)
from gateway.gateway_functions import OWN_SERVER, resource_method
from gateway.secrets.masking import Masker
from gateway.telemetry import Telemetry
from gateway.upstreams.errors import NotSent, OutcomeUnknown, Rejected
from gateway.upstreams.pool import Upstreams
from hosting.effects import Effects, Withdrawn, current_effects
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.text import one_line
from hosting.toolset import Request, ToolResult
from sandbox import Reply
from stubs.catalog import Function

# Above this, parsing, validating and masking move to a thread.
INLINE_BYTES = 128 * 1024
MAY_HAVE_RUN = "The call may have run: check before repeating it."

T = TypeVar("T")


class CallRefused(UserError):
    """The gateway did not send the call."""


class NoResult(ToolResult):
    """The gateway's own account of a call to which the tool gave no result."""

    data: object = None
    """That of a JSON-RPC error."""


@dataclass(slots=True)
class BegunCall:
    """A call that is on its run's record, and not yet judged."""

    run: RunRecord
    record: CallRecord
    arguments: bytes
    effects: Effects
    ordered_at: str | None
    """Its server, if that takes a run's writes one at a time."""
    is_bundled: bool
    refusal: str | None = None
    """Why it must not be sent, whatever the policy says."""
    complaint: Complaint | None = None
    """Set if its result looks like a failure, though it is not marked as one."""


@dataclass(slots=True)
class CheckedCall:
    function: Function
    arguments: bytes
    needs_approval: bool

    @property
    def route(self) -> tuple[str, str]:
        return self.function.server, self.function.tool


class CallPath:
    def __init__(
        self,
        catalogs: CallerCatalogs,
        upstreams: Upstreams,
        masker: Masker,
        audit: AuditLog,
        observer: ShapeObserver,
        telemetry: Telemetry,
        database: LazyDatabase,
    ) -> None:
        self._catalogs = catalogs
        self._upstreams = upstreams
        self._masker = masker
        self._audit = audit
        self._observer = observer
        self._telemetry = telemetry
        self._database = database

    async def view(self, request: Request) -> CallerCatalog:
        return await self._catalogs.current(request.caller)

    def for_the_record(self, arguments: bytes) -> str:
        """Masked first, since a secret that a cut has halved would not be found."""
        most = KEPT_CHARS["arguments"]
        return shortened(self._masker.mask_json(arguments) if len(arguments) > most else arguments, most)

    def begin(self, view: CallerCatalog, run: RunRecord, name: str, arguments: bytes, shown: str) -> BegunCall:
        """`shown` is what `for_the_record` gave, which may take a thread."""
        run.call_count += 1
        return self.take_up(view, run, CallRecord(run.call_count, name, shown, time.time()), arguments)

    def take_up(self, view: CallerCatalog, run: RunRecord, record: CallRecord, arguments: bytes) -> BegunCall:
        """For a call that is numbered already, as those of a paused run are."""
        function = view.catalog.functions.get(record.function)
        server = view.servers.get(function.server) if function else None
        record.writes = function is None or function.may_write(arguments)
        record.outcome = "unsent"
        self._audit.note(run, record)
        ordered_at = function.server if function and function.server in view.ordered else None
        return BegunCall(run, record, arguments, Effects(run.id), ordered_at, bool(server and server.config.builtin))

    async def check(self, request: Request, name: str, arguments: bytes) -> CheckedCall:
        """Judges a call by the catalog and policy in force now. Raises CallRefused."""
        view = await self._catalogs.current(request.caller)
        if name in view.reads_disk:
            return await asyncio.to_thread(self._check, view, name, arguments)
        return await by_size(len(arguments), lambda: self._check(view, name, arguments))

    def refuse(self, call: BegunCall, reason: str) -> None:
        call.record.outcome, call.record.error = "refused", reason
        self._audit.note(call.run, call.record)

    async def reply(
        self, call: BegunCall, checked: CheckedCall, request: Request, call_id: int, *, journal: bool, raw: bool
    ) -> Reply:
        """Sends the call, and gives its result as a script's value."""
        function, masker = checked.function, self._masker
        result = await self._send(call, checked, request, journal=journal, for_script=True)
        size = call.record.received_bytes
        if raw and not isinstance(result, NoResult):
            return await by_size(size, lambda: raw_reply(call_id, result, masker))
        if call.record.outcome != "ok":
            data = _error_data(call, result)
            data = data and await by_size(len(data), lambda: masker.mask_json(data or b""))
            return Reply(call_id, error=call.record.error, data=data)
        literals = holds_literal(result) if size <= 8 * INLINE_BYTES else await asyncio.to_thread(holds_literal, result)
        convert = partial(reply_to, call_id, result, masker, unwrap=function.unwraps_result, literals=literals)
        reply = await (asyncio.to_thread(convert) if literals else by_size(size if masker else 0, convert))
        if not function.declares_result and function.server != OWN_SERVER:
            self._observer.observe(call.run.caller, function, reply)
        note = self._note(call, result)
        return msgspec.structs.replace(reply, note=note) if note else reply

    def _note(self, call: BegunCall, result: ToolResult) -> str | None:
        name = call.record.function
        if call.complaint and (call.complaint.is_whole or call.record.writes):
            return f"{name} may have failed. It answered: {one_line(self._masker.mask(call.complaint.text), 160)}"
        structured = structured_json(result)
        if structured and (document := document_beside(structured, result.content)):
            return f"{name} also sent {document}, which its value lacks. {name}.raw(args) gives it, in `content`."
        return None

    async def result(self, call: BegunCall, checked: CheckedCall, request: Request) -> ToolResult:
        """Sends the call, and gives its result in the tool's own form."""
        result = await self._send(call, checked, request, journal=False, for_script=False)
        return await by_size(call.record.received_bytes, lambda: masked(result, self._masker))

    async def look_up(self, request: Request, name: str, arguments: bytes) -> ToolResult:
        """A read of the gateway's own, with the caller's rights. It is no call of any run. Raises CallRefused."""
        checked = await self.check(request, name, arguments)
        if checked.needs_approval or not checked.function.read_only:
            raise CallRefused(f"{name} is not free to read.")
        try:
            return masked(await self._upstreams.call(*checked.route, checked.arguments, request), self._masker)
        except UserError as error:
            raise CallRefused(str(error)) from error

    def _check(self, view: CallerCatalog, name: str, json: bytes) -> CheckedCall:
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
        self, begun: BegunCall, checked: CheckedCall, request: Request, *, journal: bool, for_script: bool
    ) -> ToolResult:
        """With `journal`, the call is on record before it leaves. A failure comes back as an error result."""
        run, call, effects = begun.run, begun.record, begun.effects
        call.started_at = time.time()
        with self._telemetry.call(call):
            token = None
            try:
                if journal:
                    await self._journal(run, call)
                token = current_effects.set(effects)
                result = await self._dispatch(begun, checked, request)
                call.outcome = "error" if result.is_error else "ok"
                call.received_bytes = size_of(result)
                run.received_bytes += call.received_bytes
                if for_script and not result.is_error and not begun.is_bundled:
                    self._heed_complaint(begun, checked, result)
            except UserError as error:
                call.outcome = _outcome_of(error)
                # A script that catches the error, and a client of an exposed tool, get no list of calls.
                doubt = f"\n{MAY_HAVE_RUN}" if call.outcome == "unknown" and call.writes else ""
                result = NoResult(
                    [{"type": "text", "text": f"{error}{doubt}"}],
                    is_error=True,
                    data=error.data if isinstance(error, Rejected) else None,
                )
            except BaseException:
                if effects.withdraw() and call.writes:
                    call.outcome = "unsent"
                raise
            finally:
                if token:
                    current_effects.reset(token)
                call.duration_ms = (time.time() - call.started_at) * 1000
                self._audit.note(run, call)
            if result.is_error:
                call.error = await by_size(call.received_bytes, lambda: error_text(result, self._masker))
                self._audit.note(run, call)
        return result

    def _heed_complaint(self, call: BegunCall, checked: CheckedCall, result: ToolResult) -> None:
        """A write that plainly failed is a failure. What a read gives may be the very text that was asked for."""
        if checked.function.server == OWN_SERVER:
            return
        call.complaint = complaint = complaint_in(result, checked.arguments)
        if complaint and call.record.writes and passes_text_on(checked.function.tool):
            call.complaint = complaint if complaint.is_whole else None
        elif complaint and call.record.writes and complaint.is_whole:
            call.record.outcome, call.record.error = "error", error_message(complaint.text, self._masker)

    async def _journal(self, run: RunRecord, call: CallRecord) -> None:
        call.outcome = "unknown"
        self._audit.note(run, call)
        try:
            await self._audit.flush(patience_s=None)
        except UserError as error:
            raise NotSent(f"{call.function} was not called, as it could not be recorded first. {error}") from error

    async def _dispatch(self, call: BegunCall, checked: CheckedCall, request: Request) -> ToolResult:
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
            call.record.outcome = "unknown"
            self._audit.note(call.run, call.record)

        return await self._upstreams.call(*checked.route, checked.arguments, request, on_send=on_send)

    async def _stored_result(self, request: Request, result_id: str) -> ToolResult:
        database = await self._database()
        from gateway.calls import stored_results

        json = await database.read(stored_results.fetch, owner_of(request.caller), result_id.replace("\0", ""))
        if json is None:
            raise UserError(f"There is no stored result {result_id[:40]}. It may have expired.")
        return ToolResult([], msgspec.Raw(json))


async def by_size(size: int, work: Callable[[], T]) -> T:
    """Does small work at once, and large work on a thread."""
    return await asyncio.to_thread(work) if size > INLINE_BYTES else work()


def _error_data(call: BegunCall, result: ToolResult) -> bytes | None:
    if isinstance(result, NoResult):
        return None if result.data is None else msgspec.json.encode(result.data)
    return (call.complaint and call.complaint.data) or structured_json(result)


def _outcome_of(error: UserError) -> CallOutcome:
    if isinstance(error, OutcomeUnknown):
        return "unknown"
    return "unsent" if isinstance(error, NotSent | Withdrawn) else "error"
