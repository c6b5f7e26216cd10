"""What a run costs with two replicas behind nginx, and how soon a revocation counts. docs/deploy.md sizes from this.

python -m benchmarks.replicas --postgres postgresql://postgres@127.0.0.1/postgres

It needs nginx, Node, and PostgreSQL 18 on this machine, since it reads the CPU time of the server's processes.
"""

import argparse
import asyncio
import contextlib
import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import psutil

from benchmarks.scratch import scratch_url
from gateway.retention import tidy
from gateway.settings.config import Limits
from hosting.access import accounts, tokens
from hosting.lazy import LazyDatabase
from tests.support.gateway import started, write_config
from tests.support.nginx import nginx_before
from tests.support.serving import bearer, call, request

UPSTREAM = Path(__file__).with_name("peers") / "upstream.mjs"
# Each run's script differs, so that none is spared its check.
SCRIPTS = {
    "one call": 'const {text} = await Up.echo({text: "run %d"}); return text.length',
    "five calls": "const all = await Promise.all([1, 2, 3, 4, 5].map(n => Up.echo({text: `%d ${n}`}))); all.length",
    "one memory write": '(await Mimir.memoryNode({operation: "add", properties: {title: "Note %d"}})).id',
}
BACKENDS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
STORED = f"""
    SELECT (SELECT count(*) FROM runs) + (SELECT count(*) FROM run_calls) AS "audit rows",
        pg_total_relation_size('runs') + pg_total_relation_size('run_calls') AS "audit bytes",
        (SELECT sum((pg_stat_get_backend_wal(pid)).wal_bytes)::bigint FROM ({BACKENDS}) b) AS "WAL bytes"
"""
SETTLE_S = 1.5  # for the audit's last batch, and PostgreSQL's statistics


def cpu_ms(processes):
    return 1000 * sum(sum(process.cpu_times()[:2]) for process in processes)


def backends(connection):
    """Those of the replicas."""
    pids = connection.exec_driver_sql(f"{BACKENDS} AND pid != pg_backend_pid()").scalars()
    return [psutil.Process(pid) for pid in pids]


def spent(connection, replicas):
    gateways = [psutil.Process(replica.pid) for replica in replicas]
    family = psutil.Process().children(recursive=True)
    return Counter(
        {
            "gateway ms": cpu_ms(gateways),
            "compiler ms": cpu_ms(process for process in family if process.name() == "tsc"),
            "nginx ms": cpu_ms(process for process in family if process.name() == "nginx"),
            "PostgreSQL ms": cpu_ms(backends(connection)),
            **connection.exec_driver_sql(STORED).mappings().one(),
        }
    )


def issue(connection, name):
    return tokens.issue(connection, accounts.ensure(connection, name).name)


async def load(http, url, callers, script, numbers):
    async def work(token):
        for number in numbers:
            async with http.post(url, json=call("execute", code=script % number), headers=bearer(token)) as response:
                result = (await response.json())["result"]
            assert not result.get("isError"), result

    await asyncio.gather(*map(work, callers))
    await asyncio.sleep(SETTLE_S)


async def revocation_s(http, database, replicas):
    """From the commit to the sending of the last request that either replica still accepted."""
    issued = await database.write(issue, "leaver")

    async def accepts(replica):
        async with http.post(replica.url, json=request("ping"), headers=bearer(issued.secret)) as response:
            return response.ok

    assert all([await accepts(replica) for replica in replicas])
    await asyncio.sleep(random.random() / 2)
    await database.write(tokens.revoke, issued.token.id)
    revoked_at = accepted_at = time.monotonic()
    while (sent_at := time.monotonic()) and any(await asyncio.gather(*map(accepts, replicas))):
        accepted_at = sent_at
        await asyncio.sleep(0.005)
    return accepted_at - revoked_at


async def pruning_ms(lazy):
    """PostgreSQL's CPU time to delete one run from the audit."""

    def progress(connection):
        own = psutil.Process(connection.exec_driver_sql("SELECT pg_backend_pid()").scalar())
        return cpu_ms([own]), connection.exec_driver_sql("SELECT count(*) FROM runs").scalar()

    database = await lazy()
    cpu_before, runs_before = await database.read(progress)
    await tidy(lazy, Limits(audit_runs=1))
    cpu_after, runs_after = await database.read(progress)
    return (cpu_after - cpu_before) / (runs_before - runs_after)


async def measure(options, lazy, replicas, url):
    database = await lazy()
    callers = [(await database.write(issue, f"caller-{n}")).secret for n in range(options.clients)]
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=False)) as http:
        for name, script in SCRIPTS.items():
            await load(http, url, callers, script, iter(range(-200, 0)))
            before, began = await database.read(spent, replicas), time.monotonic()
            await load(http, url, callers, script, iter(range(options.runs)))
            rate = options.runs / (time.monotonic() - began - SETTLE_S)
            after = await database.read(spent, replicas)
            costs = ", ".join(f"{(after[key] - before[key]) / options.runs:,.2f} {key}" for key in after)
            print(f"{name}: {costs}; {len(await database.read(backends))} connections; {rate:.0f} runs/s", flush=True)
        processes = [psutil.Process(replica.pid) for replica in replicas]
        own = [p for gateway in processes for p in (gateway, *gateway.children()) if p.name() != "node"]
        print(f"memory of a replica and its compiler: {sum(p.memory_info().rss for p in own) / 2 / 2**20:.0f} MB")
        delays = [await revocation_s(http, database, replicas) for _ in range(options.revocations)]
        print(f"a revoked token was last accepted after at most {max(delays):.2f} s, of {len(delays)} tries")
    print(f"pruning: {await pruning_ms(lazy):.3f} PostgreSQL ms a run")
    await lazy.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--postgres", required=True, help="a server on which to create a database")
    parser.add_argument("--runs", type=int, default=3000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--revocations", type=int, default=20)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["CODEWEIR_DATA_DIR"] = str(folder / "data")
        url = stack.enter_context(scratch_url(options.postgres))
        upstream = {"name": "up", "command": "node", "args": [str(UPSTREAM), str(folder / "events")]}
        config = write_config(
            folder,
            servers=[upstream, {"name": "mimir", "builtin": "mimir"}],
            database=url,
            auth={"required": True},
            memory={"embeddings": {"enabled": False}},
        )
        replicas = [stack.enter_context(started(config)) for _ in range(2)]
        base = stack.enter_context(nginx_before(*(replica.base for replica in replicas), folder))
        asyncio.run(measure(options, LazyDatabase(url), replicas, f"{base}/mcp"))


if __name__ == "__main__":
    main()
