"""Each call: validate, decide by policy, send with credentials, mask, record."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec

from gateway.audit.log import KEPT_CHARS, AuditLog
from gateway.audit.records import CallOutcome, CallRecord, RunRecord, shortened
from gateway.caller_catalogs import DENIED, CallerCatalog, CallerCatalogs
from gateway.calls.complaints import Complaint, complaint_in, passes_text_on
from gateway.calls.http_replies import http_error_reply, http_reply, raw_http_reply
from gateway.calls.observing import ShapeObserver
from gateway.calls.replies import (
    document_beside,
    error_message,
    error_text,
    holds_literal,
    is_surely_structured,
    masked,
    raw_reply,
    reply_to,
    size_of,
    structured_json,
)
from gateway.definitions import OWN_SERVER, resource_method
from gateway.secrets.masking import Masker
from gateway.telemetry import Telemetry
from gateway.upstreams.errors import NotSent, OutcomeUnknown, Rejected
from gateway.upstreams.openapi.answers import IN_DOUBT, ApiRateLimited, HttpResult
from gateway.upstreams.pool import Upstreams
from hosting.effects import Effects, Withdrawn, current_effects
from hosting.errors import UserError
from hosting.tasks import INLINE_BYTES, by_size
from hosting.text import one_line
from hosting.toolset import Request, ToolResult
from sandbox import Reply
from stubs.catalog import Function

# In a result larger than this, even looking for Python literals is done on a thread.
LITERALS_INLINE_BYTES = 2**20
KEEP = f"{OWN_SERVER}.keep"
MAY_HAVE_RUN = "The call may have run: check before repeating it."


class CallRefused(UserError):
    """The gateway did not send the call."""


class NoResult(ToolResult):
    """The gateway's own account of a call to which the tool gave no result."""

    data: object = None
    """That of a JSON-RPC error."""


class ToolCall(msgspec.Struct):
    """One call, as its maker describes it. The call path keeps its record true."""

    request: Request
    run: RunRecord
    record: CallRecord
    arguments: bytes
    refusal: str | None = None
    """Why it must not be sent, whatever the policy says."""
    is_approved: bool = False
    granted_by: Callable[["CheckedCall"], str | None] | None = None
    """Gives who has approved it in advance, if anyone. It is asked only about a call that needs approval."""
    is_behind_a_pause: bool = False
    """It must follow a call that waits for a person, and so waits too."""
    route_before_pause: tuple[str, str] | None = None
    """For a call that waited, the server and tool that its name meant then. It is sent to no other."""
    is_recorded_first: bool = False
    is_audited: bool = True
    """False for a read that the gateway makes for itself."""

    effects: Effects = msgspec.field(default_factory=Effects)
    is_described: bool = False
    ordered_at: str | None = None
    """Its server, if that takes a run's writes one at a time."""
    is_bundled: bool = False
    complaint: Complaint | None = None
    """Set if its result looks like a failure, though it is not marked as one."""

    @classmethod
    def new(cls, request: Request, run: RunRecord, name: str, arguments: bytes, number: int = 1) -> "ToolCall":
        return cls(request, run, CallRecord(number, name, "", time.time()), arguments)

    def must_ask(self, checked: "CheckedCall") -> bool:
        if not checked.needs_approval or self.is_approved:
            return False
        if self.granted_by and (by := self.granted_by(checked)):
            self.is_approved, self.record.decided_by = True, by
        return not self.is_approved

    @property
    def is_ordered_as_write(self) -> bool:
        """Keeping a value is no write for policy or the audit, but later calls must find that value."""
        return self.record.writes or self.record.function == KEEP


class CheckedCall(msgspec.Struct):
    """A call that fits its function, and that policy does not deny."""

    function: Function
    arguments: bytes
    needs_approval: bool
    is_saved: bool = False
    """A saved script runs in the guest. Its call here only lets it begin."""

    @property
    def route(self) -> tuple[str, str]:
        return self.function.server, self.function.tool


@dataclass
class CallPath:
    """The one way to a server's tool, for scripts, exposed tools and previews alike. `_make` has its steps.

    A call that has to wait for a person is not sent, and comes back as a `CheckedCall`, as does that of a saved script
    outside any script. A failure of the tool or of its server comes back as an error in the result. Either way, the
    audit says what became of the call.
    """

    _catalogs: CallerCatalogs
    _upstreams: Upstreams
    _masker: Masker
    _audit: AuditLog
    _observer: ShapeObserver
    _telemetry: Telemetry
    own: dict[str, Callable[[ToolCall, bytes], Awaitable[bytes]]] = field(default_factory=dict)
    """What answers each function of the `Gateway` namespace. Each takes checked JSON, and gives JSON."""

    async def announce(self, calls: Sequence[ToolCall]) -> None:
        """Puts one run's calls on record ahead of their turn, so that those which never get one are accounted for."""
        await self._describe(calls)
        for call in calls:
            self._record(call, "unsent")

    async def call(self, call: ToolCall) -> ToolResult | CheckedCall:
        """Gives the result in the tool's own form. Raises CallRefused."""
        checked, result = await self._make(call, for_script=False)
        if result is None:
            return checked
        return await by_size(call.record.received_bytes, lambda: masked(result, self._masker))

    async def call_for_script(self, call: ToolCall, call_id: int, *, raw: bool) -> Reply | CheckedCall:
        """Gives the result as a script's value, and a refusal as an error that the script can catch."""
        try:
            checked, result = await self._make(call, for_script=True)
        except CallRefused as refusal:
            return Reply(call_id, error=str(refusal))
        if checked.is_saved and not raw:  # the joined script asks with `.raw`
            return Reply(call_id, error=f"{checked.function.qualified} did not run. Call it by that very name.")
        if checked.is_saved and result is not None and not result.is_error:
            return Reply(call_id)
        return checked if result is None else await self._reply(call, checked.function, result, call_id, raw=raw)

    async def _make(self, call: ToolCall, *, for_script: bool) -> tuple[CheckedCall, ToolResult | None]:
        if not call.is_described:
            await self._describe([call])
        try:
            checked = await self._check(call)
        except CallRefused as refusal:
            call.record.error = str(refusal)
            self._record(call, "refused")
            raise
        if (
            call.is_behind_a_pause
            or (checked.needs_approval and call.must_ask(checked))
            or (checked.is_saved and not for_script)
        ):
            return checked, None
        return checked, await self._send(call, checked, for_script=for_script)

    async def _describe(self, calls: Sequence[ToolCall]) -> None:
        """Fills in what the audit shows of each, whether it writes, and where it goes."""
        seen = await self._catalogs.current(calls[0].request.caller)
        if len(calls) == 1 and len(calls[0].arguments) <= INLINE_BYTES:
            self._show(calls)
        else:
            await by_size(sum(len(call.arguments) for call in calls), partial(self._show, calls))
        for call in calls:
            record = call.record
            function = seen.catalog.functions.get(record.function)
            server = seen.servers.get(function.server) if function else None
            call.run.call_count = max(call.run.call_count, record.number)
            is_saved = record.function in seen.saved  # the calls that it makes are judged one by one
            record.writes = not is_saved and (function is None or function.may_write(call.arguments))
            if function and (function.server in seen.ordered or function.server == OWN_SERVER):
                call.ordered_at = function.server
            call.is_bundled = bool(server and server.config.builtin)
            call.effects.run, call.is_described = call.run.id, True

    def _show(self, calls: Sequence[ToolCall]) -> None:
        """Masked first, since a secret that a cut has halved would not be found."""
        most = KEPT_CHARS["arguments"]
        for call in calls:
            if not call.record.arguments:
                json = call.arguments
                call.record.arguments = shortened(self._masker.mask_json(json) if len(json) > most else json, most)

    def _record(self, call: ToolCall, outcome: CallOutcome | None = None) -> None:
        if outcome:
            call.record.outcome = outcome
        if call.is_audited:
            self._audit.note(call.run, call.record)

    async def _check(self, call: ToolCall) -> CheckedCall:
        """Judges a call by the catalog and policy in force now."""
        if call.refusal:
            raise CallRefused(call.refusal)
        name, seen = call.record.function, await self._catalogs.current(call.request.caller)
        if call.request.session and call.request.session.roots and (function := seen.catalog.functions.get(name)):
            await self._upstreams.offer_roots(function.server, call.request)
            seen = await self._catalogs.current(call.request.caller)
        if name in seen.reads_disk or len(call.arguments) > INLINE_BYTES:
            checked = await asyncio.to_thread(self._judge, seen, name, call.arguments)
        else:
            checked = self._judge(seen, name, call.arguments)
        if call.route_before_pause and call.route_before_pause != checked.route:
            raise CallRefused(f"{name} was not called: the name now means another tool.")
        return checked

    def _judge(self, seen: CallerCatalog, name: str, json: bytes) -> CheckedCall:
        if name in seen.denied:
            raise CallRefused(f"{name} was not called: {DENIED}.")
        if (function := seen.catalog.functions.get(name)) is None:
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
        if function.server in seen.servers and self._masker.holds_marker(json):
            raise CallRefused(
                f"{name} was not called: its arguments hold a masked secret, and sending the mask could overwrite "
                "the real value. Change only the parts that do not hold it."
            )
        action = seen.permissions[name].decide(arguments)
        if action == "deny":
            raise CallRefused(f"{name} was not called: with these arguments {DENIED}.")
        return CheckedCall(function, json, action == "ask", name in seen.saved)

    async def _send(self, call: ToolCall, checked: CheckedCall, *, for_script: bool) -> ToolResult:
        record, effects = call.record, call.effects
        record.started_at = time.time()
        self._record(call)
        with self._telemetry.call(record) if call.is_audited else contextlib.nullcontext():
            token = None
            try:
                # A long or resumed run is not tried again, so after a crash the audit alone can say what it did.
                if call.is_recorded_first and (checked.needs_approval or record.writes):
                    await self._commit_record(call)
                token = current_effects.set(effects)
                result = await self._dispatch(call, checked)
                record.outcome = "error" if result.is_error else "ok"
                record.received_bytes = size_of(result)
                call.run.received_bytes += record.received_bytes
                if isinstance(result, HttpResult):
                    if result.status in IN_DOUBT and record.writes:
                        record.outcome = "unknown"
                        result.content.append({"type": "text", "text": MAY_HAVE_RUN})
                elif for_script and not result.is_error and not call.is_bundled:
                    self._heed_complaint(call, checked, result)
            except ApiRateLimited as error:
                record.outcome, result = "unsent", error.result
                result.content = [{"type": "text", "text": str(error)}]
            except UserError as error:
                record.outcome = _outcome_of(error)
                # A script that catches the error, and a client of an exposed tool, get no list of calls.
                doubt = f"\n{MAY_HAVE_RUN}" if record.outcome == "unknown" and record.writes else ""
                result = NoResult(
                    [{"type": "text", "text": f"{error}{doubt}"}],
                    is_error=True,
                    data=error.data if isinstance(error, Rejected) else None,
                )
            except BaseException:
                if effects.withdraw() and record.writes:
                    record.outcome = "unsent"
                raise
            finally:
                if token:
                    current_effects.reset(token)
                record.duration_ms = (time.time() - record.started_at) * 1000
                self._record(call)
            if result.is_error:
                record.error = await by_size(record.received_bytes, partial(error_text, result, self._masker))
                self._record(call)
        return result

    async def _commit_record(self, call: ToolCall) -> None:
        self._record(call, "unknown")
        try:
            await self._audit.flush(patience_s=None)
        except UserError as error:
            name = call.record.function
            raise NotSent(f"{name} was not called, as it could not be recorded first. {error}") from error

    def _dispatch(self, call: ToolCall, checked: CheckedCall) -> Awaitable[ToolResult]:
        function = checked.function
        if checked.is_saved or function.server == OWN_SERVER:
            return self._answer_here(call, checked)
        if method := resource_method(function.definition):
            return self._request_resource(call, checked, method)
        on_send = partial(self._record, call, "unknown")
        alone = call.record.writes and bool(call.ordered_at) and not call.is_bundled
        return self._upstreams.call(
            function.server, function.tool, checked.arguments, call.request, on_send=on_send, alone=alone
        )

    async def _answer_here(self, call: ToolCall, checked: CheckedCall) -> ToolResult:
        if checked.is_saved:
            return ToolResult([])
        return ToolResult([], msgspec.Raw(await self.own[checked.function.tool](call, checked.arguments)))

    async def _request_resource(self, call: ToolCall, checked: CheckedCall, method: str) -> ToolResult:
        function, parameters = checked.function, msgspec.json.decode(checked.arguments)
        answer = await self._upstreams.request(function.server, method, parameters, call.request)
        declared = {key: answer[key] for key in function.definition["outputSchema"]["properties"] if key in answer}
        return ToolResult([], msgspec.Raw(msgspec.json.encode(declared)))

    def _heed_complaint(self, call: ToolCall, checked: CheckedCall, result: ToolResult) -> None:
        """A write that plainly failed is a failure. What a read gives may be the very text that was asked for."""
        if checked.function.server == OWN_SERVER:
            return
        call.complaint = complaint = complaint_in(result, checked.arguments)
        if complaint and call.record.writes and passes_text_on(checked.function.tool):
            call.complaint = complaint if complaint.is_whole else None
        elif complaint and call.record.writes and complaint.is_whole:
            call.record.outcome, call.record.error = "error", error_message(complaint.text, self._masker)

    async def _reply(self, call: ToolCall, function: Function, result: ToolResult, call_id: int, *, raw: bool) -> Reply:
        masker, size = self._masker, call.record.received_bytes
        if isinstance(result, HttpResult):
            return await self._http_reply(call, function, result, call_id, raw=raw)
        if raw and not isinstance(result, NoResult):
            return await by_size(size, partial(raw_reply, call_id, result, masker))
        if call.record.outcome != "ok":
            data = _error_data(call, result)
            data = data and await by_size(len(data), partial(masker.mask_json, data))
            return Reply(call_id, error=call.record.error, data=data)
        is_long = size > LITERALS_INLINE_BYTES and not is_surely_structured(result)
        literals = await asyncio.to_thread(holds_literal, result) if is_long else holds_literal(result)
        convert = partial(reply_to, call_id, result, masker, unwrap=function.unwraps_result, literals=literals)
        reply = await asyncio.to_thread(convert) if literals or (size > INLINE_BYTES and masker) else convert()
        if not function.declares_result and function.server != OWN_SERVER:
            self._observer.observe(call.run.caller, function, reply)
        note = self._warning(call, result)
        return _with_limit(msgspec.structs.replace(reply, note=note) if note else reply, call, function)

    async def _http_reply(
        self, call: ToolCall, function: Function, result: HttpResult, call_id: int, *, raw: bool
    ) -> Reply:
        masker, size = self._masker, len(result.body)
        if raw:
            return await by_size(size, lambda: raw_http_reply(call_id, result, masker))
        if result.is_error:
            return await by_size(size, lambda: http_error_reply(call_id, result, call.record.error, masker))
        reply = await by_size(size, lambda: http_reply(call_id, result, masker))
        if not function.declares_result and result.kind == "json":
            self._observer.observe(call.run.caller, function, reply)
        return _with_limit(reply, call, function)

    def _warning(self, call: ToolCall, result: ToolResult) -> str | None:
        name = call.record.function
        if call.complaint and (call.complaint.is_whole or call.record.writes):
            return f"{name} may have failed. It answered: {one_line(self._masker.mask(call.complaint.text), 160)}"
        structured = structured_json(result)
        if structured and (document := document_beside(structured, result.content)):
            return f"{name} also sent {document}, which its value lacks. {name}.raw(args) gives it, in `content`."
        return None


def _with_limit(reply: Reply, call: ToolCall, function: Function) -> Reply:
    """The bundled memory says for itself when there is more."""
    limit = function.default_limit
    if not limit or call.is_bundled or function.server == OWN_SERVER or f'"{limit[0]}":'.encode() in call.arguments:
        return reply
    return msgspec.structs.replace(reply, limit=limit)


def _error_data(call: ToolCall, result: ToolResult) -> bytes | None:
    if isinstance(result, NoResult):
        return None if result.data is None else msgspec.json.encode(result.data)
    return (call.complaint and call.complaint.data) or structured_json(result)


def _outcome_of(error: UserError) -> CallOutcome:
    if isinstance(error, OutcomeUnknown):
        return "unknown"
    return "unsent" if isinstance(error, NotSent | Withdrawn) else "error"
