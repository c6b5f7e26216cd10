"""`mnemosyne` in this process, and views of what it holds."""

from contextlib import asynccontextmanager, suppress

import psutil

from memory.rdf.service import RdfGraphs
from memory.rdf.tools import rdf_toolset
from memory.settings import RdfSettings
from tests.support.mimir import Client

PREFIX = "PREFIX : <http://e.org/> "
DIGITS = " ".join(map(str, range(100)))
# 10^12 solutions, which take no memory.
RUNAWAY = " ".join(f"VALUES ?v{number} {{ {DIGITS} }}" for number in range(6))


class Mnemosyne(Client):
    async def update(self, sparql, **arguments):
        """Gives the change in triples. `:` is declared."""
        return (await self.update_graph(sparql=PREFIX + sparql, **arguments))["result"]["triple_delta"]

    async def ask(self, sparql, **arguments):
        return (await self.query_graph(sparql=PREFIX + sparql, **{"max_results": 100} | arguments))["results"]

    async def count(self, **arguments):
        return (await self.ask("SELECT (COUNT(*) AS ?n) { ?s ?p ?o }", **arguments))[0]["n"]

    async def create(self, *graph_ids):
        for graph_id in graph_ids:
            await self.create_graph(graph_id=graph_id, title=graph_id.title())

    async def sizes(self):
        return {graph["graph_id"]: graph["triple_count"] for graph in (await self.list_graphs())["graphs"]}


@asynccontextmanager
async def open_mnemosyne(database, **settings):
    graphs = RdfGraphs(database, RdfSettings(**settings))
    try:
        yield Mnemosyne(rdf_toolset(graphs))
    finally:
        await graphs.close()


def engines_of(pid):
    """The SPARQL processes that a process has started."""
    found = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.NoSuchProcess):
            found += [child] * ("memory.rdf.engine" in child.cmdline())
    return found
