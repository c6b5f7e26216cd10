"""How often search finds the right function, and what discovery costs in tokens, time and memory.

    python -m benchmarks.discovery CATALOGS [--toole FILE] [--held-out] [--model FOLDER] [--tools 2000]

CATALOGS is a folder of JSON files, each `{"server": name, "tools": its tools/list result}`.
FILE is `{"tools": {name: description}, "queries": [[query, name]]}`. Searches go through a real gateway.
"""

import argparse
import asyncio
import contextlib
import json
import math
import os
import statistics
import tempfile
import time
from itertools import cycle
from pathlib import Path

import psutil

from benchmarks.tokens import count_tokens
from stubs.catalog import Catalog, ServerListing
from stubs.listing import listing
from tests.support.discovery import knows_meanings
from tests.support.gateway import running
from tests.support.listed_tools import listing_server

REFERENCE_SERVERS = ("filesystem", "memory", "everything")
TASKS = {"read a text file": "Filesystem.readTextFile", "create entities": "Memory.createEntities"}


def load_servers(folder: Path) -> list[ServerListing]:
    catalogs = (json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json")))
    return [ServerListing(catalog["server"], catalog["tools"]) for catalog in catalogs]


def repeated(servers: list[ServerListing], tools: int) -> list[ServerListing]:
    """Copies of the servers under other names, with this many tools in all."""
    copies = []
    for server in cycle(servers):
        if tools <= 0:
            return copies
        copies.append(ServerListing(f"{server.name}-{len(copies)}", server.tools[:tools]))
        tools -= len(server.tools)
    return copies


def wordings(name: str) -> dict[str, list[list[str]]]:
    """For each wording, and each of its steps, the functions that would do."""
    rows = (line.split("\t") for line in Path(__file__).with_name("wordings.tsv").read_text("utf-8").splitlines())
    return {row[1]: [step.split() for step in row[2].split("+")] for row in rows if row[0] == name}


def listed(answer: str) -> list[str]:
    return [line.partition("(")[0].partition(" ")[0] for line in answer.splitlines()]


def misses(catalog: Catalog, name: str) -> list[str]:
    """The wordings for which keywords alone show no right function."""
    return [query for query, [right] in wordings(name).items() if not set(right) & set(listed(listing(catalog, query)))]


@contextlib.asynccontextmanager
async def gateway_of(servers, embeddings):
    with tempfile.TemporaryDirectory() as folder:
        entries = [listing_server(Path(folder), server.name, server.tools) for server in servers]
        async with running(servers=entries, memory={"embeddings": embeddings}) as agent:
            await agent.gateway.catalogs.with_namespaces(agent.request.caller, None)
            yield agent


async def accuracy(agent, labelled) -> str:
    recalls, gains, firsts = [], [], []
    for query, steps in labelled:
        top = listed(await agent.text("list_functions", query=query))[:5]
        ranks = [min(top.index(name) for name in found) for right in steps if (found := set(right) & set(top))]
        recalls.append(len(ranks) / len(steps))
        gains.append(_gain(ranks) / _gain(range(len(steps))))
        firsts.append(0 in ranks)
    five, gain, first = map(statistics.fmean, (recalls, gains, firsts))
    return f"top five {five:.3f}, first {first:.3f}, nDCG@5 {gain:.3f} of {len(recalls)}"


def _gain(ranks) -> float:
    return sum(1 / math.log2(rank + 2) for rank in ranks)


async def print_accuracy(servers, sets, embeddings) -> None:
    for label, settings in (("keywords", {"enabled": False}), ("with meaning", embeddings)):
        async with gateway_of(servers, settings) as agent:
            if settings is embeddings:
                await knows_meanings(agent, 600)
            for name, labelled in sets.items():
                print(f"{name}, {label}: {await accuracy(agent, labelled)}", flush=True)


async def print_tokens(servers, embeddings) -> None:
    async with gateway_of(servers, embeddings) as agent:
        await knows_meanings(agent, 600)
        tools, caller = agent.gateway.tools, agent.request.caller
        definitions = json.dumps(await tools.list_tools(caller), separators=(",", ":"))
        definitions += await tools.instructions_for(caller)
        print(f"definitions and instructions: {count_tokens(definitions)} tokens")
        searches, types = [], []
        for query, steps in wordings("steps").items():
            searches.append(count_tokens(await agent.text("list_functions", query=query)))
            types.append(count_tokens(await agent.text("get_function_details", functions=[s[0] for s in steps])))
        print(f"a job of several steps: search {statistics.mean(searches):.0f}, details {statistics.mean(types):.0f}")
        single = [count_tokens(await agent.text("list_functions", query=query)) for query in wordings("tuning")]
        print(f"a search for one function: {statistics.mean(single):.0f}")


async def print_first_job(servers, embeddings) -> None:
    """The long way round, for two functions of the three reference servers."""
    async with gateway_of([server for server in servers if server.name in REFERENCE_SERVERS], embeddings) as agent:
        await knows_meanings(agent, 600)
        steps = {
            "the list": [await agent.text("list_functions")],
            "two namespaces": [await agent.text("list_functions", namespace=name) for name in ("Filesystem", "Memory")],
            "two searches": [await agent.text("list_functions", query=query) for query in TASKS],
            "details": [await agent.text("get_function_details", functions=list(TASKS.values()))],
        }
    print("a first job:", ", ".join(f"{step} {sum(map(count_tokens, texts))}" for step, texts in steps.items()))


async def print_scale(servers, embeddings) -> None:
    def megabytes():
        return psutil.Process().memory_info().rss / 2**20

    async with gateway_of(servers, embeddings) as agent:
        await agent.gateway.database.read(lambda _: None)
        await asyncio.to_thread(listing, (await agent.gateway.catalogs.current(agent.request.caller)).catalog, "index")
        before, began = megabytes(), time.process_time()
        await knows_meanings(agent, 600)
        count = sum(len(server.tools) for server in servers)
        print(f"{count} tools: ready after {time.process_time() - began:.1f} CPU s")
        for name in ("tuning", "tasks", "steps"):
            clock, cpu = [], []
            for query in wordings(name):
                began = time.perf_counter(), time.process_time()
                await agent.text("list_functions", query=query)
                clock.append((time.perf_counter() - began[0]) * 1000)
                cpu.append((time.process_time() - began[1]) * 1000)
            print(f"  {name}: p50 {statistics.median(clock):.1f} ms, or {statistics.median(cpu):.1f} of CPU")
        print(f"  the model and the vectors add {megabytes() - before:.0f} MB")


async def measure(options) -> None:
    servers = load_servers(options.catalogs)
    embeddings = {"folder": str(options.model)} if options.model else {}
    if options.tools:  # first, while no model is loaded
        await print_scale(repeated(servers, options.tools), embeddings)
    if options.toole:
        toole = json.loads(options.toole.read_bytes())
        tools = [{"name": name, "description": text} for name, text in toole["tools"].items()]
        server = ServerListing("plugins", tools)
        names = {function.tool: function.qualified for function in Catalog([server]).functions.values()}
        labelled = [(query, [[names[tool]]]) for query, tool in toole["queries"]]
        sets = {"ToolE, even rows": labelled[::2]} | ({"ToolE, odd rows": labelled[1::2]} if options.held_out else {})
        await print_accuracy([server], sets, embeddings)
    names = ["tuning", "extra", "tasks", "steps", "jobs", *["held-out"] * options.held_out]
    await print_accuracy(servers, {name: wordings(name).items() for name in names}, embeddings)
    await print_tokens(servers, embeddings)
    await print_first_job(servers, embeddings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("catalogs", type=Path)
    parser.add_argument("--toole", type=Path, metavar="FILE")
    parser.add_argument("--held-out", action="store_true", help="also score the rows that are kept from tuning")
    parser.add_argument("--model", type=Path, metavar="FOLDER", help="another ONNX model")
    parser.add_argument("--tools", type=int, default=2000, help="the size of the large catalog, or 0 for none")
    parser.add_argument("--data", help="a data folder that keeps the vectors from one run to the next")
    options = parser.parse_args()
    if not load_servers(options.catalogs):
        parser.error(f"{options.catalogs} holds no catalogs")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CODEWEIR_DATA_DIR"] = options.data or folder
        asyncio.run(measure(options))


if __name__ == "__main__":
    main()
