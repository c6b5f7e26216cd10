"""Work on data through `execute` with default settings, beside another checkout: python -m benchmarks.data OTHER

OTHER has been set up by its own scripts/start. The two gateways take turns, and each figure is a median.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.peers.adapters import connect, end
from benchmarks.peers.client import text

HERE = Path(__file__).resolve().parent
ROWS = "const { rows } = await Data.orders({ n: N });"
NESTED = "const { rows } = await Data.events({ n: N });"
MADE = """const regions = ["north", "south", "east", "west"];
const rows = Array.from({ length: N }, (_, i) => (
  { id: i, name: `user-${(i * 7919) % N}`, region: regions[i % 4], amount: (i % 997) / 4 }));"""


def listing(kind):
    return f'const {{ text }} = await Data.listing({{ n: N, kind: "{kind}" }});'


WORK = {
    "parse rows": f"{ROWS} return rows.length",
    "parse nested": f"{NESTED} return rows.filter((row) => row.user.tags.includes('b')).length",
    "parse lines": f"""{listing("jsonl")} let sum = 0;
        for (const line of text.split("\\n")) sum += JSON.parse(line).amount;
        return sum""",
    "group by object": f"""{ROWS} const totals: Record<string, {{ count: number; sum: number }}> = {{}};
        for (const row of rows) {{
          const total = (totals[`${{row.region}}/${{row.day.slice(0, 7)}}`] ??= {{ count: 0, sum: 0 }});
          total.count++; total.sum += row.amount;
        }}
        return totals""",
    "group by map": f"""{MADE} const groups = new Map<number, number[]>();
        for (const row of rows) {{
          if (!groups.has(row.id % 500)) groups.set(row.id % 500, []);
          groups.get(row.id % 500)!.push(row.amount);
        }}
        return [...groups.values()].map((amounts) => amounts.reduce((a, b) => a + b, 0)).slice(0, 20)""",
    "sort numbers": f"{ROWS} return rows.sort((a, b) => b.amount - a.amount || a.id - b.id).slice(0, 5)",
    "sort texts": f"{MADE} return rows.sort((a, b) => (a.name < b.name ? -1 : a.name > b.name ? 1 : 0)).slice(0, 5)",
    "sort by locale": f"{ROWS} return rows.sort((a, b) => a.customer.localeCompare(b.customer))[0].customer",
    "split": f"""{listing("csv")} const cells = text.split("\\n").map((line) => line.split(","));
        return cells.reduce((sum, row) => sum + Number(row[4]), 0)""",
    "split by pattern": f"""{listing("log")}
        return text.split(/\\r?\\n/).filter((line) => line.split(/\\s+/)[1] === "ERROR").length""",
    "split by character": f"""{listing("csv")} let cells = 0, cell = "";
        for (let i = 0; i < text.length; i++) {{
          const c = text[i];
          if (c === "," || c === "\\n") {{ if (cell) cells++; cell = "" }} else cell += c;
        }}
        return cells""",
    "match lines": f"""{listing("log")} const slow: Record<string, number> = {{}};
        for (const line of text.split("\\n")) {{
          const found = line.match(/^(\\S+) (\\w+) (GET|POST) (\\S+) (\\d+)ms$/);
          if (found && parseInt(found[5]) > 500) slow[found[2]] = (slow[found[2]] ?? 0) + 1;
        }}
        return slow""",
    "match all": f"{listing('log')} return [...text.matchAll(/ERROR POST (\\S+)/g)].length",
    "format table": f"""{ROWS} return rows.map((row) =>
        `| ${{row.id}} | ${{row.customer.padEnd(20)}} | ${{row.amount.toFixed(2)}} | ${{row.region.toUpperCase()}} |`
        ).join("\\n").length""",
    "format JSON": f"{MADE} return JSON.stringify(rows).length + JSON.stringify(rows, null, 2).length",
}
# 22,000 rows are 2 MB.
ANSWERS = {
    "return rows": f"{ROWS} return rows",
    "return nested": f"{NESTED} return rows.slice(0, N * 0.6)",
    "return made rows": f"{MADE} return [...rows, ...rows.slice(0, N / 2)]",
    "return text": f"{listing('jsonl')} return text",
    "keep": f'{ROWS} await Gateway.keep("rows", rows)',
    "read kept": 'return ((await Gateway.result("rows")) as unknown[]).length',
}
PAGES = {
    "four pages": """let sum = 0;
        for (let page = 0; page < 4; page++) for (const row of (await Data.orders({ n: N })).rows) sum += row.amount;
        return sum""",
}
PARTS = {
    "work": (WORK, (10_000, 30_000, 100_000)),
    "answers": (ANSWERS, (22_000,)),
    "pages": (PAGES, (100, 1000, 10_000)),
}


@contextlib.contextmanager
def gateway(checkout, port):
    """Its process and a client."""
    with tempfile.TemporaryDirectory() as home:
        config = Path(home, "servers.json")
        server = {"command": "node", "args": [str(HERE / "data_upstream.mjs")]}
        config.write_text(json.dumps({"mcpServers": {"data": server}}))
        command = [checkout.resolve() / ".venv/bin/codeweir", "start", "--config", config, "--port", str(port)]
        env = {"HOME": home, "PATH": os.environ["PATH"]}
        process = subprocess.Popen(command, env=env, cwd=home, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            yield process, connect(port)
        finally:
            end(process)


def timed(process, client, code, by_cpu):
    """Milliseconds, and the answer without its ids."""
    process_clock = ~process.pid << 3 | 2  # as clock_getcpuclockid makes it on Linux
    clock = process_clock if by_cpu else time.CLOCK_MONOTONIC
    began = time.clock_gettime(clock)
    result = client.call("execute", code=f"{code}\n// {time.time_ns()}")
    took = time.clock_gettime(clock) - began
    if result.get("isError"):
        return None, text(result)
    answer = json.loads(text(result))
    return took * 1000, answer.get("result", answer.get("preview"))


def compare(name, code, gateways, options):
    """How many times as fast this checkout is, if both can run the job."""
    rounds = [[timed(*each, code, options.cpu) for each in gateways] for _ in range(options.rounds + 1)]
    (ours, answer), (others, other_answer) = rounds[0]
    if ours is None:
        sys.exit(f"{name}: {answer}")
    ours = statistics.median(turn[0][0] for turn in rounds[1:])
    if others is None:
        print(f"{name:30} {ours:8.1f} ms; the other failed: {other_answer[:60]!r}", flush=True)
        return None
    others = statistics.median(turn[1][0] for turn in rounds[1:])
    remark = "" if answer == other_answer else "  (another answer)"
    print(f"{name:30} {ours:8.1f} ms {others:8.1f} ms {others / ours:6.2f} times{remark}", flush=True)
    return others / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--only", default="", help="a pattern for the jobs' names, which end with their sizes")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--port", type=int, default=18_640)
    parser.add_argument("--cpu", action="store_true", help="the gateway's CPU time, for a busy Linux machine")
    options = parser.parse_args()
    with gateway(HERE.parent, options.port) as ours, gateway(options.other, options.port + 1) as others:
        for part, (jobs, sizes) in PARTS.items():
            scripts = {f"{name}, {n}": re.sub(r"\bN\b", str(n), code) for name, code in jobs.items() for n in sizes}
            chosen = [job for job in scripts.items() if re.search(options.only, job[0])]
            if ratios := [ratio for job in chosen if (ratio := compare(*job, (ours, others), options))]:
                print(f"{part}: {statistics.geometric_mean(ratios):.2f} times in the geometric mean\n")


if __name__ == "__main__":
    main()
