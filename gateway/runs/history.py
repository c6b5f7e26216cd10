"""`Gateway.runs`: tells a caller what its own runs did."""

import contextlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from gateway.audit.log import AuditLog
from gateway.audit.records import CallRecord, RunRecord
from gateway.calls.path import ToolCall
from gateway.pauses.asking import PAUSE_PREFIX
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.text import one_line
from hosting.toolset import Json

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.audit import store as audit_store
    from gateway.pauses import stored_pauses
else:
    audit_store, stored_pauses = Queries("gateway.audit.store"), Queries("gateway.pauses.stored_pauses")

LATEST_WRITES = 10
SCRIPT_CHARS = 120
ERROR_CHARS = 300


class RunsQuery(msgspec.Struct):
    limit: int = 5
    id: str | None = None


@dataclass
class History:
    """Reads the audit for a script, which sees its own caller's runs and no others."""

    _database: LazyDatabase
    _audit: AuditLog

    async def runs(self, call: ToolCall, arguments: bytes) -> bytes:
        await self._audit.flush()  # an error is better than an account that lacks a write
        return await self._database.read(_runs, call.run, msgspec.json.decode(arguments, type=RunsQuery, strict=False))


def _runs(connection: "Connection", asking: RunRecord, query: RunsQuery) -> bytes:
    if query.id is None:
        latest = audit_store.recent_runs(connection, limit=query.limit + 1, caller=asking.caller)
        records = [record for record in latest if record.id != asking.id][: query.limit]
        return msgspec.json.encode([_described(connection, record, LATEST_WRITES) for record in records])
    record = _find_run(connection, query.id) if query.id.isprintable() else None
    if record is None or record.caller != asking.caller:
        raise UserError(f"You have no run with the id {query.id[:40]}.")
    return msgspec.json.encode([_described(connection, record, record.call_count)])


def _find_run(connection: "Connection", id: str) -> RunRecord | None:
    """By its own id or by that of a pause, which is the only one that a paused answer gives."""
    pause = stored_pauses.find(connection, id) if id.startswith(PAUSE_PREFIX) else None
    return audit_store.find_run(connection, pause.run_id if pause else id)


def _described(connection: "Connection", record: RunRecord, most_writes: int) -> Json:
    writes = [call for call in audit_store.calls_of(connection, record.id) if call.writes]
    return {
        "id": record.id,
        "startedAt": datetime.fromtimestamp(record.started_at, UTC).isoformat(timespec="seconds"),
        "outcome": record.outcome,
        "script": one_line(record.script, SCRIPT_CHARS),
        **({"error": one_line(record.error, ERROR_CHARS)} if record.error else {}),
        "writeCount": len(writes),
        "writes": [_write(call) for call in writes[-most_writes:]],
    }


def _write(call: CallRecord) -> Json:
    arguments: object = call.arguments
    with contextlib.suppress(msgspec.DecodeError, RecursionError):  # the audit may have cut them short
        arguments = msgspec.json.decode(call.arguments, type=msgspec.Raw)
    return {"function": call.function, "arguments": arguments, "outcome": call.outcome}
