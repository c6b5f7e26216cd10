"""RDF graphs through their tools: `python -m benchmarks.rdf [--triples 100000 1000000] [--postgres URL]`."""

import argparse
import asyncio
import io
import json
import os
import statistics
import time
from contextlib import closing

from benchmarks.scratch import scratch_url
from benchmarks.tokens import count_tokens
from hosting.storage.database import Database
from memory.rdf.files import import_file
from tests.support.rdf import RUNAWAY, engines_of, open_mnemosyne

ROUNDS = 100
GRAPHS = [
    ("research-notes", "Research notes", "Papers, authors and citations for the literature review"),
    ("team", "Team directory", "People, roles and projects"),
]


def people(triples: int) -> io.BytesIO:
    lines = (
        f':p{n} a :Person; :name "Person {n}"; :age {n % 90}; :knows :p{n // 7}; :team :t{n // 1000} .\n'
        for n in range(triples // 5)
    )
    return io.BytesIO(("@prefix : <http://e.org/> .\n" + "".join(lines)).encode())


async def milliseconds(call) -> float:
    started = time.perf_counter()
    await call
    return (time.perf_counter() - started) * 1000


def report(name: str, times: list[float]) -> None:
    slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
    print(f"  {name:<44} median {statistics.median(times):7.1f} ms, 95th percentile {slow:7.1f} ms")


async def measure_size(database: Database, triples: int) -> None:
    print(f"{triples:,} triples")
    source, started = people(triples), time.perf_counter()
    import_file(database, source, "turtle", "default", "http://e.org/", lambda *_: None)
    print(f"  import {time.perf_counter() - started:.1f} s")
    async with open_mnemosyne(database, timeout_s=600) as rdf:

        async def point(n: int) -> None:
            assert len(await rdf.ask(f"SELECT ?p ?o {{ :p{n} ?p ?o }}")) >= 5

        async def update(sparql: str, delta: int) -> None:
            assert await rdf.update(sparql) == delta

        warm_up = await milliseconds(point(0))
        [engine] = engines_of(os.getpid())
        print(f"  warm-up {warm_up / 1000:.1f} s, SPARQL process {engine.memory_info().rss / 2**20:.0f} MB")
        report("point query", [await milliseconds(point(n)) for n in range(ROUNDS)])
        inserts, queries = [], []
        for n in range(ROUNDS):
            inserts.append(await milliseconds(update(f'INSERT DATA {{ :p{n} :note "note {n}"; :rank {n} }}', 2)))
            queries.append(await milliseconds(point(n)))
        report("small INSERT DATA", inserts)
        report("point query after each insert", queries)
        older = "DELETE {{ ?s :age ?a }} INSERT {{ ?s :age ?b }} WHERE {{ {}; :age ?a BIND(?a + 1 AS ?b) }}".format
        one = [await milliseconds(update(older(f"?s :name 'Person {n}'"), 0)) for n in range(ROUNDS)]
        report("DELETE/INSERT WHERE, 1 solution", one)
        many = [await milliseconds(update(older("?s :team :t0"), 0)) for _ in range(10)]
        report("DELETE/INSERT WHERE, 1,000 solutions", many)

        runaway = asyncio.create_task(rdf.ask(f"SELECT (COUNT(*) AS ?n) {{ {RUNAWAY} }}"))
        await asyncio.sleep(0)
        print(f"  first point query beside a runaway {await milliseconds(point(0)) / 1000:.1f} s")
        report("later ones", [await milliseconds(point(n)) for n in range(ROUNDS)])
    await asyncio.gather(runaway, return_exceptions=True)


async def measure_tokens(database: Database) -> None:
    async with open_mnemosyne(database) as rdf:

        async def compare(state: str) -> None:
            lean, full = [
                count_tokens(json.dumps(await rdf.list_graphs(verbose=verbose), separators=(",", ":")))
                for verbose in (False, True)
            ]
            print(f"list_graphs, two graphs {state}: {lean} tokens against {full}, {1 - lean / full:.1%} smaller")

        for graph_id, title, description in GRAPHS:
            await rdf.create_graph(graph_id=graph_id, title=title, description=description)
        await compare("never used")
        for graph_id, _, _ in GRAPHS:
            await rdf.update("INSERT DATA { :a :b :c }", graph_id=graph_id)
            await rdf.count(graph_id=graph_id)
        await compare("in use")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triples", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--postgres", help="the URL of a server on which to create a database")
    options = parser.parse_args()
    for triples in [None, *options.triples]:
        with scratch_url(options.postgres) as url, closing(Database(url)) as database:
            asyncio.run(measure_size(database, triples) if triples else measure_tokens(database))


if __name__ == "__main__":
    main()
