"""Traces and metrics of runs and calls. OpenTelemetry is imported only if something is to be exported."""

from contextlib import AbstractContextManager, nullcontext

from gateway.audit.records import CallRecord, RunRecord

_NOTHING = nullcontext()


class Telemetry:
    """Observes nothing. Each method's block reads the record as it stands at the block's end."""

    def run(self, record: RunRecord) -> AbstractContextManager[None]:
        return _NOTHING

    def call(self, record: CallRecord) -> AbstractContextManager[None]:
        return _NOTHING

    def close(self) -> None:
        """Blocks until what is buffered has been sent."""
