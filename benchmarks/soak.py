"""Can `codeweir start` be left running? Three trials, each against a fresh gateway with a stdio and an HTTP upstream.

spinning: how long a small script takes while others loop for ever.
waiting:  many scripts wait on a slow tool at once.
mixed:    all kinds of runs while upstreams are killed at random. No write may be repeated, or lost once it was
          confirmed, and memory, threads and descriptors should stay flat.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import psutil

from tests.support.ports import free_port

UPSTREAM = Path(__file__).parent / "peers" / "upstream.mjs"
SAMPLES = 10
# Each with its share of the runs. UP is either upstream, and ID is the run's number.
MIX = {
    "write": (30, "return await UP.write({ms: 3, id: ID})"),
    "write, then throw": (5, 'await UP.write({ms: 0, id: ID}); throw new Error("ID")'),
    "write, out of time": (0.5, "await UP.write({ms: 500, id: ID})"),
    "write, client leaves": (0.5, "await UP.write({ms: 500, id: ID})"),
    "read": (25, 'return await UP.echo({text: "ID"})'),
    "fan out": (5, "return (await Promise.all([1, 2, 3].map(ms => UP.sleep({ms})))).length + ID"),
    "rows": (3, "return (await UP.rows({n: 200})).rows.filter(row => row.id < ID).length"),
    "no call": (25, "console.log(ID); return [3, 1, ID].sort()"),
    "refused": (5, "await UP.wirte({ms: ID})"),
    "stored": (0.5, 'return "ID".padEnd(30000)'),
    "paused": (0.1, 'await UP.echo({text: "ask"}); return ID'),
    "spins": (0.1, "while (ID + 1) {}"),
}
OUT_OF_TIME = ("write, out of time", "spins")


class Bench:
    def __init__(self, folder, http):
        self.folder, self.http = folder, http
        self.events = folder / "events"
        self.port, self.upstream_port = free_port(), free_port()

    async def start(self):
        self.start_http_upstream()
        servers = [
            {"name": "piped", "command": "node", "args": [str(UPSTREAM), str(self.events)]},
            {"name": "remote", "url": f"http://127.0.0.1:{self.upstream_port}/mcp"},
        ]
        config = {
            "servers": [server | {"open_arguments": True} for server in servers],
            "policy": [{"match": "*.echo", "arguments": {"text": "ask"}, "action": "ask"}],
            "limits": {"cpu_s": 300, "pause_s": 10},
        }
        (self.folder / "codeweir.json").write_text(json.dumps(config))
        with (self.folder / "log").open("w") as log:
            self.gateway = psutil.Popen(
                [Path(sys.executable).with_name("codeweir"), "start", "--port", str(self.port)],
                cwd=self.folder,
                env=os.environ | {"CODEWEIR_DATA_DIR": str(self.folder / "data")},
                stderr=log,
            )
        while self.gateway.poll() is None:
            with contextlib.suppress(aiohttp.ClientConnectionError):
                if (await self.execute("await Piped.sleep({ms: 0}); await Remote.sleep({ms: 0})"))[0]:
                    return
            await asyncio.sleep(0.2)
        sys.exit((self.folder / "log").read_text())

    def start_http_upstream(self):
        self.remote = subprocess.Popen(["node", UPSTREAM, self.events, str(self.upstream_port)])

    def stop(self):
        for process in (self.gateway, self.remote):
            process.terminate()
            process.wait()

    async def execute(self, code, timeout_s=120):
        """Whether it succeeded, and the answer's text."""
        params = {"name": "execute", "arguments": {"code": code, "timeout_s": timeout_s}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        async with self.http.post(f"http://127.0.0.1:{self.port}/mcp", json=message) as response:
            result = (await response.json())["result"]
        return not result.get("isError"), result["content"][0]["text"]

    def kill_an_upstream(self, rng):
        if rng.random() < 0.5:
            self.remote.kill()
            self.remote.wait()
            self.start_http_upstream()
            return
        for process in self.gateway.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.cmdline()[1:2] == [str(UPSTREAM)]:
                    process.kill()

    def tree_mb(self):
        """The gateway with its compilers and its stdio upstream."""
        total = 0
        for process in (self.gateway, *self.gateway.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += process.memory_info().rss
        return total >> 20


async def spinning(bench, options):
    spinners = [asyncio.create_task(bench.execute("while (true) {}")) for _ in range(options.spinning)]
    await asyncio.sleep(2)
    taken = []
    for number in range(200):
        started = time.perf_counter()
        ok, text = await bench.execute(f'return await Piped.echo({{text: "{number}"}})')
        taken.append((time.perf_counter() - started) * 1000)
        assert ok, text
    assert not any(spinner.done() for spinner in spinners)
    for spinner in spinners:
        spinner.cancel()
    cuts = statistics.quantiles(taken, n=100, method="inclusive")
    print(f"beside {len(spinners)} spinning: p50 {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms, worst {max(taken):.1f} ms")


async def waiting(bench, options):
    """The writes count how many have arrived, so the peak is known to be of all of them at once."""
    codes = [
        f"return await {('Piped', 'Remote')[n % 2]}.write({{ms: {options.wait_s * 1000}, id: {n}}})"
        for n in range(options.waiting)
    ]
    runs = [asyncio.create_task(bench.execute(code)) for code in codes]
    peak_mb = together = 0
    while not all(run.done() for run in runs):
        peak_mb = max(peak_mb, bench.tree_mb())
        together = max(together, writes(bench).total() - sum(run.done() for run in runs))
        await asyncio.sleep(0.2)
    finished = sum(run.result()[0] for run in runs)
    print(f"{finished} of {len(runs)} finished, {together} waited at once, peak {peak_mb} MB in the process tree")


async def mixed(bench, options):
    rng = random.Random(options.seed)
    kinds = rng.choices(list(MIX), [share for share, _ in MIX.values()], k=options.runs)
    outcomes, confirmed, unsent, kills = Counter(), set(), set(), 0

    async def client(numbers):
        nonlocal kills
        for number in numbers:
            kind = kinds[number]
            if rng.random() < 1 / options.kill_every:
                kills += 1
                bench.kill_an_upstream(rng)
            code = MIX[kind][1].replace("UP", rng.choice(("Piped", "Remote"))).replace("ID", str(number))
            try:
                async with asyncio.timeout(0.1 if kind == "write, client leaves" else None):
                    ok, text = await bench.execute(code, 0.1 if kind in OUT_OF_TIME else 120)
            except TimeoutError:
                outcomes["left"] += 1
                continue
            outcome = "ok" if ok else next((word for word in VERDICTS if word in text), text)
            outcomes[outcome] += 1
            if kind.startswith("write") and outcome in ("ok", "completed", "No call was made"):
                (unsent if outcome == "No call was made" else confirmed).add(str(number))

    print("   runs  gateway MB  tree MB  threads  descriptors  processes  seconds")
    started, gateway = time.monotonic(), bench.gateway
    for sample in range(SAMPLES):
        end = options.runs * (sample + 1) // SAMPLES
        numbers = iter(range(options.runs * sample // SAMPLES, end))
        await asyncio.gather(*(client(numbers) for _ in range(options.clients)))
        await asyncio.sleep(1)
        print(
            f"{end:7}{gateway.memory_info().rss >> 20:12}{bench.tree_mb():9}{gateway.num_threads():9}"
            f"{gateway.num_fds():13}{len(gateway.children(recursive=True)):11}{time.monotonic() - started:9.0f}"
        )
    made = writes(bench)
    faults = {
        "repeated": sum(count > 1 for count in made.values()),
        "confirmed but not made": len(confirmed - made.keys()),
        'made after "No call was made"': len(unsent & made.keys()),
        "tracebacks": (bench.folder / "log").read_text().count("Traceback"),
    }
    print(f"{kills} kills, {len(made)} writes, {dict(outcomes)}\n{faults}")
    if any(faults.values()):
        sys.exit((bench.folder / "log").read_text()[-4000:])


VERDICTS = ("unknown", "completed", "No call was made", "Nothing ran")
TRIALS = {trial.__name__: trial for trial in (spinning, waiting, mixed)}


def writes(bench):
    return Counter(line.split()[-1] for line in bench.events.read_text().splitlines() if line.startswith("write"))


async def run(trial, options):
    with tempfile.TemporaryDirectory() as folder:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
            bench = Bench(Path(folder), http)
            try:
                await bench.start()
                await trial(bench, options)
            finally:
                bench.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", nargs="+", default=list(TRIALS), choices=TRIALS)
    parser.add_argument("--spinning", type=int, default=8)
    parser.add_argument("--waiting", type=int, default=1000)
    parser.add_argument("--wait-s", type=int, default=15, help="how slow the slow tool is")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--kill-every", type=int, default=500, help="runs between kills, on average")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(16_384, most_descriptors), most_descriptors))
    for name in options.trials:
        asyncio.run(run(TRIALS[name], options))


if __name__ == "__main__":
    main()
