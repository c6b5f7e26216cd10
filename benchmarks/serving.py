"""What serving adds to a call: ours beside the SDK's server at its leanest, with a tool that does nothing.

python -m benchmarks.serving [--calls 5000] [--megabytes 5]
"""

import argparse
import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager

from tests.support.ports import free_port

NEW = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": NEW, "io.modelcontextprotocol/clientCapabilities": {}}
ASKABLE = META | {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}}


def serve_ours(port):
    import uvloop

    from hosting.caller import LOCAL
    from hosting.lazy import LazyDatabase
    from hosting.serving.http.server import serve_http
    from hosting.serving.stdio import serve_stdio
    from hosting.settings import HostingSettings
    from hosting.toolset import ToolResult

    class Nothing:
        name = instructions = "nothing"

        async def call_tool(self, name, arguments, request):
            await asyncio.sleep(0)
            return ToolResult.text("ok")

    if port:
        uvloop.run(serve_http(Nothing(), HostingSettings(), LazyDatabase(), host="127.0.0.1", port=port, health=dict))
    else:
        uvloop.run(serve_stdio(Nothing(), LOCAL))


def serve_sdk(port):
    """JSON replies only, which gives up progress, and no tracing."""
    import uvicorn
    import uvloop
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
    from mcp_types import CallToolResult, TextContent

    async def call_tool(context, params):
        await asyncio.sleep(0)
        return CallToolResult(content=[TextContent(text="ok")])

    async def over_stdio():
        async with stdio_server() as (read, write):
            await server.run(read, write, server.create_initialization_options())

    server = Server("nothing", on_call_tool=call_tool, get_tool_input_schema=lambda name: None)
    server.middleware.clear()
    if port:
        app = server.streamable_http_app(json_response=True, max_request_body_size=2**30)
        uvicorn.run(app, port=port, log_level="error", access_log=False)
    else:
        uvloop.run(over_stdio())


def call(meta, arguments=None):
    params = {"name": "nothing", "arguments": arguments or {"code": "return 1"}, "_meta": meta}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()


def over_http(port):
    while True:
        try:
            connection = socket.create_connection(("127.0.0.1", port))
            break
        except ConnectionRefusedError:
            time.sleep(0.002)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    replies = connection.makefile("rb")
    head = (
        f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAccept: application/json, text/event-stream\r\n"
        f"Content-Type: application/json\r\nMCP-Protocol-Version: {NEW}\r\nMcp-Method: tools/call\r\n"
        "Mcp-Name: nothing\r\nContent-Length: %d\r\n\r\n"
    ).encode()

    def exchange(body):
        connection.sendall(head % len(body) + body)
        headers = dict(line.lower().partition(b":")[::2] for line in iter(replies.readline, b"\r\n"))
        assert b'"ok"' in replies.read(int(headers[b"content-length"]))

    return exchange


def over_stdio(process):
    def exchange(body):
        process.stdin.write(body + b"\n")
        process.stdin.flush()
        assert b'"ok"' in process.stdout.readline()

    return exchange


@contextmanager
def started(server, transport):
    port = free_port() if transport == "http" else 0
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", __spec__.name, "--serve", server, str(port)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=os.environ | {"CODEWEIR_DATA_DIR": folder}, **pipes) as process:
            try:
                yield process, port
            finally:
                process.kill()


def timed_ms(exchange, body):
    began = time.perf_counter()
    exchange(body)
    return (time.perf_counter() - began) * 1000


def longest_wait_ms(port, large):
    """The slowest answer that a second client gets while a large request is served."""
    other, small, waits = over_http(port), call(META), []
    sender = threading.Thread(target=over_http(port), args=(large,))
    sender.start()
    while sender.is_alive():
        waits.append(timed_ms(other, small))
    return max(waits)


def measure(server, transport, calls, megabytes):
    import psutil

    with started(server, transport) as (process, port):
        usage = psutil.Process(process.pid)
        exchange = over_http(port) if port else over_stdio(process)
        exchange(call(META))
        figures = [f"CPU to first answer {sum(usage.cpu_times()[:2]) * 1000:.0f} ms"]
        for label, body in (("call", call(META)), ("with elicitation", call(ASKABLE))):
            before = sum(usage.cpu_times()[:2])
            median = statistics.median(timed_ms(exchange, body) for _ in range(calls))
            cpu = (sum(usage.cpu_times()[:2]) - before) * 1000 / calls
            figures.append(f"{label} p50 {median:.3f} ms, CPU {cpu:.3f} ms")
        figures.append(f"{usage.memory_info().rss / 1e6:.0f} MB")
        text = call(META, {"text": "x" * megabytes * 10**6})
        rows = call(META, {"rows": [{"id": n, "tags": ["a"]} for n in range(megabytes * 33_000)]})
        figures.append(f"{megabytes} MB of text {timed_ms(exchange, text):.0f} ms")
        figures.append(f"of rows {timed_ms(exchange, rows):.0f} ms")
        if port:
            figures.append(f"another client waits {longest_wait_ms(port, rows):.0f} ms")
    print(f"{server:5}{transport:6}", "; ".join(figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=5000)
    parser.add_argument("--megabytes", type=int, default=5)
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        {"ours": serve_ours, "sdk": serve_sdk}[options.serve[0]](int(options.serve[1]))
        return
    for transport in ("http", "stdio"):
        for server in ("ours", "sdk"):
            measure(server, transport, options.calls, options.megabytes)


if __name__ == "__main__":
    main()
