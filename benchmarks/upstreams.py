"""The cost of a call to an upstream: `python -m benchmarks.upstreams [--calls 3000] [--rows 150000]`. Needs Node."""

import argparse
import asyncio
import contextlib
import logging
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import uvloop

from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from gateway.upstreams.pool import Upstreams
from hosting.caller import LOCAL
from hosting.errors import DatabaseUnavailable
from hosting.toolset import Request
from tests.support.ports import free_port

SERVER = str(Path(__file__).with_name("peers") / "upstream.mjs")
REQUEST = Request(LOCAL)


async def no_database():
    raise DatabaseUnavailable("The benchmark keeps nothing.")


async def longest_stall_s(work):
    working, longest_s = asyncio.ensure_future(work), 0
    while not working.done():
        started = time.thread_time()
        await asyncio.sleep(0.001)
        longest_s = max(longest_s, time.thread_time() - started)
    return longest_s, working.result()


async def measure(config, options):
    def show(label, seconds):
        print(f"{config.name:6}{label:44}{seconds * 1e3:9.3f} ms")

    async with Upstreams(no_database, Masker(), None) as upstreams:

        async def call(tool, arguments):
            started = time.perf_counter()
            await upstreams.call(config.name, tool, arguments, REQUEST)
            return time.perf_counter() - started

        await upstreams.configure([config])
        show("start to first result", await call("echo", b'{"text":"hi"}'))
        cpu_s = time.thread_time()
        show("one call, p50", statistics.median([await call("echo", b'{"text":"hi"}') for _ in range(options.calls)]))
        show("one call, our CPU", (time.thread_time() - cpu_s) / options.calls)
        cpu_s = time.thread_time()
        await asyncio.gather(*(call("sleep", b'{"ms":200}') for _ in range(options.waiting)))
        show(f"{options.waiting:,} calls waiting at once, our CPU", time.thread_time() - cpu_s)
        show("10,000 rows, p50", statistics.median([await call("rows", b'{"n":10000}') for _ in range(21)]))
        arguments = b'{"n":%d}' % options.rows
        await call("rows", arguments)
        stall_s, total_s = await longest_stall_s(call("rows", arguments))
        show(f"{options.rows:,} rows", total_s)
        show(f"{options.rows:,} rows, longest turn of the loop", stall_s)


@contextlib.contextmanager
def http_server(log):
    port = free_port()
    with subprocess.Popen(["node", SERVER, log, str(port)]) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=3000)
    parser.add_argument("--waiting", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=150_000, help="The default makes a message of 20 MB.")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # of the missing database
    with tempfile.TemporaryDirectory() as folder, http_server(f"{folder}/log") as url:
        uvloop.run(measure(ServerConfig(name="stdio", command="node", args=(SERVER, f"{folder}/log")), options))
        uvloop.run(measure(ServerConfig(name="http", url=url), options))


if __name__ == "__main__":
    main()
