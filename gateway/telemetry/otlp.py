"""Exports over OTLP. Spans and metrics hold names, outcomes and sizes; never arguments, results or error texts."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.metrics import Histogram
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from requests.adapters import HTTPAdapter

from gateway.audit.records import CallRecord, RunRecord
from gateway.settings.config import Signal, TelemetrySettings
from gateway.telemetry import Telemetry
from hosting.network import new_trust, proxy_for

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 300)

log = logging.getLogger(__name__)


class OtlpTelemetry(Telemetry):
    """Exports on threads of its own, so a collector that is down fails no run."""

    def __init__(self, settings: TelemetrySettings) -> None:
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "codeweir")})
        self._traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        for options in _destinations(settings.traces):
            self._traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(**options)))
        trace.set_tracer_provider(self._traces)
        readers = [PeriodicExportingMetricReader(OTLPMetricExporter(**to)) for to in _destinations(settings.metrics)]
        self._metrics = MeterProvider(metric_readers=readers, resource=resource, shutdown_on_exit=False)
        self._tracer = self._traces.get_tracer("codeweir")
        meter = self._metrics.get_meter("codeweir")
        self._runs, self._calls = (
            meter.create_histogram(f"codeweir.{what}.duration", "s", explicit_bucket_boundaries_advisory=SECONDS)
            for what in ("run", "call")
        )
        self._received = meter.create_counter("codeweir.received", "By", "Tool results that scripts read")
        self._answered = meter.create_counter("codeweir.answered", "By", "Answers that models read")

    @contextmanager
    def run(self, record: RunRecord) -> Iterator[None]:
        received, answered = record.received_bytes, record.answer_bytes  # a resumed run has counted some already
        with self._observed("execute", trace.SpanKind.SERVER, record, self._runs, {}) as span:
            span.set_attributes({"codeweir.run.id": record.id, "codeweir.caller": record.caller})
            yield
        self._received.add(record.received_bytes - received)
        self._answered.add(record.answer_bytes - answered)

    @contextmanager
    def call(self, record: CallRecord) -> Iterator[None]:
        labels = {"codeweir.function": record.function}
        with self._observed(f"tools/call {record.function}", trace.SpanKind.CLIENT, record, self._calls, labels):
            yield

    def close(self) -> None:
        self._traces.shutdown()
        self._metrics.shutdown()

    @contextmanager
    def _observed(
        self, name: str, kind: trace.SpanKind, record: RunRecord | CallRecord, times: Histogram, labels: dict[str, str]
    ) -> Iterator[trace.Span]:
        started = time.monotonic()
        with self._tracer.start_as_current_span(
            name, kind=kind, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            finally:
                labels["codeweir.outcome"] = record.outcome
                span.set_attributes(labels)
                if record.outcome not in ("ok", "paused"):
                    span.set_status(trace.StatusCode.ERROR)
                times.record(time.monotonic() - started, labels)


def _destinations(signal: Signal) -> Iterator[dict[str, Any]]:
    """Arguments for each exporter. With none, it reads the standard OTEL_EXPORTER_OTLP_* variables."""
    if not (signal.enabled and signal.exporters):
        if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
            yield {"session": export_session()}
        return
    for exporter in signal.exporters:
        if exporter.protocol == "grpc":
            log.warning("A telemetry exporter is skipped: use OTLP over HTTP (usually port 4318) instead of gRPC.")
        else:
            yield {
                "endpoint": exporter.url,
                "headers": exporter.headers(),
                "timeout": exporter.timeout / 1000,
                "session": export_session(),
            }


def export_session() -> requests.Session:
    """Makes the exporters, which are built on `requests`, follow `hosting.network`."""
    session = requests.Session()
    session.trust_env = False
    adapter = _Adapter()
    session.mount("http://", adapter)
    session.mount("https://", adapter)
    return session


class _Adapter(HTTPAdapter):
    """`verify` is True unless OTEL_EXPORTER_OTLP_CERTIFICATE names the collector's own authority."""

    def __init__(self) -> None:
        super().__init__()
        self._trust = new_trust()  # not the shared one, as a client certificate may be loaded into it

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        proxy = proxy_for(request.url or "")
        options["proxies"] = {"all": proxy} if proxy else {}
        return super().send(request, *args, **options)

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {**pool, "ssl_context": self._trust} if verify is True else pool

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        super().cert_verify(conn, url, verify, cert)
        if verify is True:
            conn.ca_certs = None  # else the bundle that comes with `requests` is trusted as well
