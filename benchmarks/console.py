"""How quickly each page of the console comes, with many functions, runs and nodes.

    python -m benchmarks.console CATALOGS [--functions 2000] [--runs 100000] [--nodes 100000]
        [--postgres URL | --store URL]

CATALOGS is a folder of tool lists, which are repeated up to the size. The graph is that of `benchmarks.graph`, with one
todo list that holds a tenth of the nodes. `--store` names a database to keep and reuse. Each page is timed as the
server's answer (the first, then the median and the gateway's CPU time), and in Chromium from click to drawn.
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from contextlib import ExitStack, closing, nullcontext
from itertools import cycle, islice
from pathlib import Path

import msgspec
import psutil
from playwright.sync_api import sync_playwright
from sqlalchemy import func, select

from benchmarks.discovery import load_servers
from benchmarks.graph import fill, node_id
from benchmarks.scratch import scratch_url
from benchmarks.search import DIMENSIONS
from gateway.audit import store
from gateway.audit.records import CallRecord, RunRecord
from gateway.audit.tables import runs
from hosting.storage.database import Database
from memory.graph import edges, nodes
from memory.graph.model import NewEdge, NewNode
from memory.graph.rows import batches
from memory.search.index import SearchIndex
from tests.support.console import CHROMIUM, as_script, execute, printed_link, visit
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import started, write_config
from tests.support.listed_tools import listing_server
from tests.support.waiting import eventually

SERVERS = 10
PAUSES = 200
LONG_RUN_CALLS = 10_000
SCRIPT = (
    "const { items } = await Server0.search({ query: 'open' });\nreturn items.filter((item) => item.late).length;\n" * 5
)
CLICK = """async (href) => {
  const started = performance.now();
  document.querySelector("main").appendChild(Object.assign(document.createElement("a"), { href })).click();
  while (document.body.ariaBusy === "true") await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now() - started;
}"""


def servers_with(folder, catalogs, count):
    tools = [tool for server in load_servers(catalogs) for tool in server.tools]
    named = [tool | {"name": f"{tool['name']}_{n}"} for n, tool in enumerate(islice(cycle(tools), count))]
    return [listing_server(folder, f"server{n}", named[n::SERVERS]) for n in range(SERVERS)]


def fill_runs(database, count):
    with database.reading() as connection:
        present = connection.scalar(select(func.count()).select_from(runs))
    now = time.time()
    for numbers in batches(range(present, count), 5000):
        run_rows, call_rows = [], []
        for n in numbers:
            calls, outcome = 3 if n else LONG_RUN_CALLS, "ok" if n % 20 else "failed"
            run = RunRecord(f"r{n}", f"user{n % 7}", None, now - n, SCRIPT, 40, outcome, "", None, calls, 50_000, 90)
            run_rows.append(msgspec.structs.asdict(run))
            for number in range(calls):
                call = CallRecord(
                    number + 1, "Server0.search", '{"query":"open"}', now - n + number / 99, False, 9, "ok"
                )
                call_rows.append(msgspec.structs.asdict(call) | {"run_id": run.id})
        with database.writing() as connection:
            store.save(connection, run_rows, call_rows)


def add_hub(database, embeddings, count):
    with database.writing() as connection:
        if not nodes.get_many(connection, ["hub"]):
            index = SearchIndex(database, embeddings.settings())
            nodes.add(connection, index, [NewNode("todoList", {"title": "Everything"}, "hub")])
            edges.add(connection, [NewEdge("hub", node_id(n), "contains") for n in range(1, count // 5, 2)])


def measure(gateway, repeats):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        process = psutil.Process(gateway.pid)
        memory_before = process.memory_info().rss
        began = time.perf_counter()
        visit(page, printed_link(gateway))
        print(f"From the link to the first page: {(time.perf_counter() - began) * 1000:.0f} ms")
        print(f"Opening it added {(process.memory_info().rss - memory_before) / 2**20:.0f} MB\n")
        with as_script(gateway.base, page.evaluate("localStorage['codeweir-session']")) as client:
            eventually(lambda: "connecting" not in client.get("servers").text)
            print(f"{'page':44}{'first':>8}{'median':>8}{'CPU':>8}{'drawn':>8} ms{'kB':>6}")
            for address in (
                *("servers", "functions", "functions?q=create+an+issue", "functions?name=Mimir.memoryNode"),
                *(
                    "playground",
                    "scripts",
                    "runs",
                    "runs?caller=user3",
                    "runs?outcome=expired",
                    "runs?id=r1",
                    "runs?id=r0",
                ),
                *(
                    "approvals",
                    "memory",
                    "memory?type=todo&from=9000",
                    "memory?q=w17+w250",
                    f"memory?node={node_id(7)}",
                ),
                *("memory?node=hub", "memory?tab=lists", "memory?tab=plans", "personal"),
            ):
                answers = [client.get(address).raise_for_status()]
                cpu_before = sum(process.cpu_times()[:2])
                answers += [client.get(address).raise_for_status() for _ in range(repeats)]
                cpu = (sum(process.cpu_times()[:2]) - cpu_before) * 1000 / repeats
                first, *later = (answer.elapsed.total_seconds() * 1000 for answer in answers)
                drawn = statistics.median(page.evaluate(CLICK, address) for _ in range(3))
                kilobytes = len(answers[0].content) / 1000
                print(f"{address:44}{first:8.0f}{statistics.median(later):8.0f}{cpu:8.0f}{drawn:8.0f}{kilobytes:9.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("catalogs", type=Path)
    for name, default in {"functions": 2000, "runs": 100_000, "nodes": 100_000, "repeats": 9}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--postgres", metavar="URL")
    parser.add_argument("--store", metavar="URL")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["CODEWEIR_DATA_DIR"] = str(folder / "data")
        url = stack.enter_context(nullcontext(options.store) if options.store else scratch_url(options.postgres))
        embeddings = stack.enter_context(EmbeddingServer(DIMENSIONS))
        asyncio.run(fill(url, embeddings, options.nodes))
        with closing(Database(url)) as database:
            add_hub(database, embeddings, options.nodes)
            fill_runs(database, options.runs)
        bundled = [{"name": name, "builtin": name} for name in ("mimir", "mimesis")]
        config = write_config(
            folder,
            database=url,
            servers=bundled + servers_with(folder, options.catalogs, options.functions),
            memory={"embeddings": embeddings.config()},
            limits={"audit_runs": 2 * options.runs},
        )
        gateway = stack.enter_context(started(config))
        for n in range(PAUSES):
            proposal = f'await Mimesis.mimesisProposeMemory({{text: "Fact {n}", rationale: "Said so."}})'
            execute(gateway, f"await Mimesis.mimesisApproveCandidate({{id: ({proposal}).id}})")
        measure(gateway, options.repeats)


if __name__ == "__main__":
    main()
