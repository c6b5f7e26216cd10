"""The graph at size, through its tools: latency, memory, folder indexing, and writes that must survive SIGKILL.

    python -m benchmarks.graph [--nodes 100000] [--postgres URL | --store URL] [--kills 50] [--folder DIR]

Each node has three edges, one of them `follows`, which is the most work for a search. Texts and their synthetic
vectors are those of `benchmarks.search`, and queries are embedded by a loopback endpoint, whose time is included.
`--store` names a database to keep: it is filled up to the size if need be, and reused otherwise. The figures come from
a new process.
"""

import argparse
import asyncio
import json
import multiprocessing
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import psutil
from sqlalchemy import func, select, update

from benchmarks.scratch import scratch_url
from benchmarks.search import DIMENSIONS, VOCABULARY, draw_words, spell
from gateway import run_records
from hosting.caller import LOCAL
from hosting.embedding.endpoint import EndpointModel
from hosting.storage.database import Database
from hosting.toolset import Request
from memory.backend import Backend
from memory.graph import edges, nodes
from memory.graph.model import NewEdge, NewNode
from memory.graph.rows import batches
from memory.graph.tables import graph_nodes
from memory.search.embedding import queue
from memory.search.embedding.embedder import Embedder
from memory.search.index import SearchIndex
from memory.search.tables import models, passages
from memory.settings import MemorySettings
from tests.support.embeddings import EmbeddingServer
from tests.support.memory_processes import StdioMemory, damaged_batches, memory_config, write_until_killed

BATCH = 1000
BATCHES_A_FILL = 25
FILL_CACHE_KB = 2_000_000
NO_MATCH = "query: common filters, no match"
STATUSES = ("pending", "in_progress", "completed", "blocked")
EDGE_TYPES = ("depends_on", "relates_to", "follows")


def node_id(number):
    """Scattered, as generated ids are."""
    return f"n-{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


def node_at(number, words):
    properties = {"content": spell(words), "status": STATUSES[number // 2 % 4], "owner": {"team": number % 997}}
    properties |= {"group": number // 50, "tags": [f"tag{number % 3}", f"label{number % 500}"]}
    return {"type": "todo" if number % 2 else "memory", "properties": properties}


def add_batch(connection, index, model, word_vectors, start):
    rng, numbers = np.random.default_rng(start), range(start, start + BATCH)
    words = draw_words(rng, BATCH, 20)
    vectors = sum(word_vectors[column] for column in words.T)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    drafts = [NewNode(**node_at(n, each), id=node_id(n)) for n, each in zip(numbers, words.tolist(), strict=True)]
    targets = iter(rng.integers(numbers.stop, size=3 * BATCH).tolist())
    links = [NewEdge(node_id(n), node_id(next(targets)), type) for n in numbers for type in EDGE_TYPES]
    nodes.add(connection, index, drafts)
    edges.add(connection, links)
    last = connection.scalar(select(func.max(passages.c.number)))
    queue.store(connection, model, list(range(last - BATCH + 1, last + 1)), vectors)


async def fill(url, server, count):
    word_vectors = np.array([server.vector(f"w{word}") for word in range(VOCABULARY)], np.float32)
    with closing(Database(url)) as database:
        index = SearchIndex(database, server.settings())
        # A model is known by its address, and this run's endpoint has a new port.
        name = await EndpointModel(server.url, server.settings().model, None).name()
        await database.write(lambda connection: connection.execute(update(models).values(name=name)))
        embedder = Embedder(database, server.settings())
        model = await embedder.model_number()
        with database.reading() as connection:
            present = connection.scalar(select(func.count()).select_from(graph_nodes)) // BATCH * BATCH
        for step in batches(range(present, count, BATCH), BATCHES_A_FILL):
            with database.writing() as connection:
                if not database.is_postgres:
                    connection.exec_driver_sql(f"PRAGMA cache_size = -{FILL_CACHE_KB}")
                for start in step:
                    add_batch(connection, index, model, word_vectors, start)
        await embedder.model_number(DIMENSIONS)  # pgvector builds its index quicker all at once


class Timer:
    def __init__(self, backend):
        self.toolset = backend.toolset("mimir")

    async def call(self, tool, **arguments):
        result = await self.toolset.call_tool(tool, arguments, Request(LOCAL))
        assert not result.is_error, result.content
        return result.content[0]["text"]

    async def report(self, label, times, tool, arguments):
        """Gives the answers. `arguments()` makes those of one call."""
        taken, answers, spent = [], [], []
        for given in [arguments() for _ in range(times)]:
            started, cpu_started = time.perf_counter(), time.process_time()
            answers.append(await self.call(tool, **given))
            taken.append((time.perf_counter() - started) * 1000)
            spent.append((time.process_time() - cpu_started) * 1000)
        cpu = statistics.median(spent)
        print(f"{label:40} p50 {statistics.median(taken):8.2f} ms   slowest {max(taken):8.1f}   CPU p50 {cpu:8.2f}")
        return [json.loads(answer) for answer in answers]


async def measure(url, embeddings, count):
    rng, draw = np.random.default_rng(), random.randrange

    def any_id():
        return node_id(draw(count))

    def query(filters, **more):
        return lambda: {"operation": "query", "filters": filters(), **more}

    def search(**more):
        return lambda: {"query": spell(draw_words(rng, 1, 6)[0]), **more}

    def filtered(filters):
        return 50, "vector_search_nodes", lambda: search()() | {"filters": filters()}

    def groups(share):
        """A range that is never the same, and holds this share of the nodes."""
        width = max(int(share * count / 50), 1)
        return {"$gte": (low := draw(count // 50 - width + 1)), "$lt": low + width}

    def change():
        return {"operation": "update", "id": any_id(), "properties": {"seen": draw(10**9)}}

    def new_batch():
        return {"operation": "add_nodes", "nodes": [node_at(draw(count), each) for each in draw_words(rng, BATCH, 20)]}

    cases = {
        "get": (300, "memory_node", lambda: {"operation": "get", "id": any_id()}),
        "update": (300, "memory_node", change),
        "neighbors": (300, "memory_edge", lambda: {"operation": "neighbors", "node_id": any_id()}),
        "subgraph, depth 2": (50, "memory_edge", lambda: {"operation": "subgraph", "node_id": any_id()}),
        "query: 50 match": (50, "memory_node", query(lambda: {"group": draw(count // 50)})),
        "query: type, common and nested filter": (
            50,
            "memory_node",
            query(lambda: {"status": "blocked", "owner.team": draw(997)}, type="todo"),
        ),
        "query: 100 of a quarter of all": (
            50,
            "memory_node",
            query(lambda: {"status": "blocked"}, options={"limit": 100}),
        ),
        "query: 100 of a range of half": (
            50,
            "memory_node",
            query(lambda: {"group": groups(0.5)}, options={"limit": 100}),
        ),
        NO_MATCH: (20, "memory_node", query(lambda: {"status": "blocked", "type": "memory"}, type="todo")),
        "first search of a process": (1, "vector_search_nodes", search()),
        "search": (50, "vector_search_nodes", search()),
        "search with types": (50, "vector_search_nodes", search(types=["todo"])),
        "first filtered search of a process": (1, *filtered(lambda: {"group": 0})[1:]),
        "search: 50 pass a filter": filtered(lambda: {"group": draw(count // 50)}),
        "search: a list's item, 1 in 500": filtered(lambda: {"tags": f"label{draw(500)}"}),
        "search: a list's item, a third": filtered(lambda: {"tags": f"tag{draw(3)}"}),
        "search: $in, half": filtered(lambda: {"status": {"$in": random.sample(STATUSES, 2)}}),
        "search: a range, 1%": filtered(lambda: {"group": groups(0.01)}),
        "search: a range, half": filtered(lambda: {"group": groups(0.5)}),
        "search: created, all pass": filtered(lambda: {"created": {"$gte": "2020-01-01"}}),
        "search: rare item and created": filtered(
            lambda: {"tags": f"label{draw(500)}", "created": {"$gte": "2020-01-01"}}
        ),
        "search: three common filters": filtered(
            lambda: {"status": "blocked", "tags": f"tag{draw(3)}", "group": groups(0.5)}
        ),
    }
    with closing(Database(url)) as database:
        async with Backend(database, MemorySettings(embeddings=embeddings), run_records) as backend:
            timer = Timer(backend)
            for label, case in cases.items():
                assert any(await timer.report(label, *case)) == (label != NO_MATCH)
            print(f"{'resident memory':40} {psutil.Process().memory_info().rss / 2**20:12.0f} MB")
            added = await timer.report(f"add_nodes, {BATCH}", 5, "memory_batch", new_batch)
            await backend.graph.write(nodes.remove, [node["id"] for batch in added for node in batch["nodes"]])


def measure_in_this_process(*arguments):
    asyncio.run(measure(*arguments))


async def measure_folder(url, folder):
    settings = MemorySettings(embeddings={"enabled": False}, folders={"allowed": [folder]})
    with closing(Database(url)) as database:
        async with Backend(database, settings, run_records) as backend:
            timer, waits = Timer(backend), []
            indexing = asyncio.create_task(
                timer.report("index_folder, keywords only", 1, "index_folder", lambda: {"path": folder, "wait": True})
            )
            while not (await asyncio.wait([indexing], timeout=0.05))[0]:
                started = time.perf_counter()
                await timer.call("memory_node", operation="add", properties={})
                waits.append((time.perf_counter() - started) * 1000)
            print(
                f"a write meanwhile: p50 {statistics.median(waits or [0]):.0f} ms, slowest {max(waits or [0]):.0f} ms"
            )
            await timer.report("the same, unchanged", 1, "index_folder", lambda: {"path": folder, "wait": True})
            [removed] = await timer.report("remove_folder", 1, "remove_folder", lambda: {"path": folder})
            print(f"{removed['files_removed']} files, {removed['chunks_removed']} chunks")


def measure_kills(url, kills):
    acknowledged = []
    with tempfile.TemporaryDirectory() as folder:
        config = memory_config(Path(folder), url)
        for round in range(kills):
            with closing(StdioMemory(config)) as server:
                acknowledged += write_until_killed(server, f"round{round}", random.uniform(0.01, 0.2))
        with closing(StdioMemory(config)) as server:
            damaged = damaged_batches(server, acknowledged)
    print(f"{kills} kills: {len(acknowledged)} batches acknowledged, {len(damaged)} lost or partial")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=100_000, help="a multiple of 1000; 0 skips this part")
    parser.add_argument("--postgres", metavar="URL", help="a server on which to make scratch databases")
    parser.add_argument("--store", metavar="URL", help="a database for this benchmark alone, such as sqlite:///g.db")
    parser.add_argument("--kills", type=int, default=0, help="how many times to kill a server as it writes")
    parser.add_argument("--folder", help="a folder to index")
    options = parser.parse_args()
    if options.nodes:
        store = nullcontext(options.store) if options.store else scratch_url(options.postgres)
        with store as url, EmbeddingServer(DIMENSIONS) as server:
            asyncio.run(fill(url, server, options.nodes))
            print(f"{options.nodes} nodes, {3 * options.nodes} edges", flush=True)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                fresh.submit(measure_in_this_process, url, server.config(), options.nodes).result()
    if options.folder:
        with scratch_url(options.postgres) as url:
            asyncio.run(measure_folder(url, options.folder))
    if options.kills:
        with scratch_url(options.postgres) as url:
            measure_kills(url, options.kills)


if __name__ == "__main__":
    main()
