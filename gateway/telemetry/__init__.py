"""Traces and metrics of runs and calls. OpenTelemetry is imported only if something is to be exported."""

import os
from contextlib import AbstractContextManager, nullcontext

from gateway.audit.records import CallRecord, RunRecord
from gateway.settings.config import TelemetrySettings

_NOTHING = nullcontext()


class Telemetry:
    """Observes nothing. Each method's block reads the record as it stands at the block's end."""

    def run(self, record: RunRecord) -> AbstractContextManager[None]:
        return _NOTHING

    def call(self, record: CallRecord) -> AbstractContextManager[None]:
        return _NOTHING

    def close(self) -> None:
        """Blocks until what is buffered has been sent."""


def telemetry_for(settings: TelemetrySettings) -> Telemetry:
    if not (settings.traces.enabled or settings.metrics.enabled or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")):
        return Telemetry()
    from gateway.telemetry.otlp import OtlpTelemetry

    return OtlpTelemetry(settings)
