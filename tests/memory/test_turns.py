"""Runs share the SPARQL processes and the embedder, and an ended run's work there stops."""

import asyncio
import contextvars
import os

import pytest

from hosting.effects import Effects, current_effects
from memory.search.embedding.embedder import ENDPOINT_REQUESTS
from tests.support.embeddings import EmbeddingServer
from tests.support.mimir import Failed, sqlite_only
from tests.support.rdf import RUNAWAY, engines_of, open_mnemosyne
from tests.support.search import open_store
from tests.support.waiting import until


def begin(effects, work):
    context = contextvars.copy_context()
    context.run(current_effects.set, effects)
    return asyncio.create_task(work, context=context)


async def end(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


@sqlite_only
async def test_one_runs_slow_queries_leave_a_process_for_others_and_stop_with_it(database):
    async with open_mnemosyne(database, workers=2, timeout_s=600) as rdf:
        await rdf.update("INSERT DATA { :a :n 1 }")
        [engine] = engines_of(os.getpid())
        slow = [begin(Effects("greedy"), rdf.ask(f"SELECT (COUNT(*) AS ?n) {{ {RUNAWAY} }}")) for _ in range(4)]
        async with asyncio.timeout(60):
            assert await begin(Effects("modest"), rdf.ask("ASK {}")) is True
        await end(slow)
        await until(lambda: not engine.is_running())
        assert await rdf.count() == 1


@sqlite_only
async def test_one_runs_searches_leave_the_embedder_to_others(database):
    with EmbeddingServer() as server:
        async with open_store(database, server.settings()) as store:
            await store.put(cat="cat")
            await store.embedded(1)
            server.held_word = "slow"
            slow = [begin(Effects("greedy"), store.ids(f"slow {number}")) for number in range(150)]
            await until(server.holding.is_set)
            assert await begin(Effects("modest"), store.ids("cat")) == ["cat"]
            await end(slow)
            server.release()
            await store.ids("cat")
            assert sum("slow" in text for text in server.texts) < ENDPOINT_REQUESTS


async def test_withdrawn_updates_commit_nothing_also_when_they_are_evaluated_again(database):
    async with open_mnemosyne(database) as rdf:
        await rdf.update("INSERT DATA { :a :n 0 }")
        calls = [Effects("run") for _ in range(8)]
        for effects in calls[1::2]:
            effects.withdraw()
        add_one = "DELETE { :a :n ?n } INSERT { :a :n ?m } WHERE { :a :n ?n BIND(?n + 1 AS ?m) }"
        outcomes = await asyncio.gather(*(begin(each, rdf.update(add_one)) for each in calls), return_exceptions=True)
        assert [isinstance(outcome, Failed) for outcome in outcomes] == [False, True] * 4
        assert await rdf.ask("SELECT ?n { :a :n ?n }") == [{"n": 4}]
        assert [effects.begun for effects in calls] == [True, False] * 4


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
@pytest.mark.parametrize(
    "reading", ["WHERE {{ GRAPH <urn:graph:{}> {{ {} }} }}", "USING <urn:graph:{}> WHERE {{ {} }}"]
)
async def test_updates_that_read_each_others_graph_behave_as_if_in_turn(database, reading):
    async with open_mnemosyne(database) as rdf:
        await rdf.create("x", "y")
        for number in range(5):
            unclaimed = f"FILTER NOT EXISTS {{ :a :claims {number} }}"
            claims = (
                rdf.update(f"INSERT {{ :a :claims {number} }} {reading.format(other, unclaimed)}", graph_id=own)
                for own, other in ("xy", "yx")
            )
            assert sum(await asyncio.gather(*claims)) == 1
