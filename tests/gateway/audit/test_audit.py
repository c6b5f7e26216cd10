import http.server
import json
import threading

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gateway.audit import store
from gateway.retention import tidy
from hosting.caller import Caller
from tests.support.clients import connected
from tests.support.gateway import Agent, codeweir, running, started, write_config


async def test_every_run_and_call_is_recorded_with_its_caller_and_outcome(ledger, tmp_path, database_url):
    async with running(servers=[ledger.server(expose=["write"])], database=database_url) as agent:
        await agent.value('await Ledger.write({entry: "a", wait_ms: 30}); console.log("nul \\0 and \\x1b[2J")')
        await Agent(agent.gateway, Caller("other", "editor")).failure("await Ledger.write(JSON.parse('{\"x\":1}'))")
        await agent.failure("Ledger.nothing()")
        await agent.call("write", entry="direct")
    config = write_config(tmp_path, database=database_url)
    runs = json.loads(codeweir("audit", "--json", "--config", config).stdout)
    assert [(run["caller"], run["outcome"], [call["outcome"] for call in run["calls"]]) for run in runs] == [
        ("local", "ok", ["ok"]),
        ("other", "failed", ["refused"]),
        ("local", "refused", []),
        ("local", "ok", ["ok"]),
    ]
    assert runs[0]["duration_ms"] >= runs[0]["calls"][0]["duration_ms"] >= 30
    shown = codeweir("audit", runs[0]["id"], "--config", config).stdout
    assert 'Ledger.write({"entry":"a","wait_ms":30})' in shown
    assert "\\u001b[2J" in shown


async def test_the_audit_keeps_only_the_newest_runs(ledger, database_url):
    async with running(servers=[ledger.server()], database=database_url, limits={"audit_runs": 2}) as agent:
        ids = [
            (await agent.gateway.tools.execute({"code": "await Ledger.sleep({})"}, agent.request)).run_id for _ in "abc"
        ]
        await agent.gateway.audit.flush()
        await tidy(agent.gateway.database, agent.gateway.limits)
        with (await agent.gateway.database()).reading() as connection:
            assert [run.id for run in store.recent_runs(connection, limit=9)] == [ids[2], ids[1]]
            assert store.calls_of(connection, ids[0]) == []


async def test_one_trace_runs_from_the_client_to_the_upstream_and_metrics_are_exported(ledger, tmp_path):
    bodies = {"/v1/traces": [], "/v1/metrics": []}

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies[self.path].append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever).start()
        telemetry = {
            signal: {"enabled": True, "exporters": [{"url": f"http://127.0.0.1:{collector.server_port}/v1/{signal}"}]}
            for signal in ("traces", "metrics")
        }
        try:
            with started(write_config(tmp_path, servers=[ledger.server()], telemetry=telemetry)) as gateway:
                async with connected(gateway.url) as client:
                    meta = {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}
                    result = await client.call_tool("execute", {"code": "await Ledger.trace()"}, meta=meta)
        finally:
            collector.shutdown()
    [batch] = ExportTraceServiceRequest.FromString(b"".join(bodies["/v1/traces"][:1])).resource_spans
    spans = {span.name: span for scope in batch.scope_spans for span in scope.spans}
    call = spans["tools/call Ledger.trace"]
    assert call.parent_span_id == spans["execute"].span_id
    assert json.loads(result.content[0].text)["result"].startswith(f"00-{trace_id}-{call.span_id.hex()}")
    [batch] = ExportMetricsServiceRequest.FromString(bodies["/v1/metrics"][-1]).resource_metrics
    metrics = {metric.name: metric for scope in batch.scope_metrics for metric in scope.metrics}
    assert metrics["codeweir.call.duration"].histogram.data_points[0].count == 1
