"""`list_functions` with a query: keywords at once, and meaning as soon as the model is there."""

import asyncio
import subprocess
import sys

import pytest

from benchmarks.discovery import listed
from hosting.caller import Caller
from hosting.embedding import kept
from tests.conftest import ROOT
from tests.support.catalogs import takes, tool
from tests.support.discovery import knows_meanings
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import Agent, running
from tests.support.listed_tools import listing_server
from tests.support.waiting import until

TOOLS = [
    tool("forecast", takes(city={"type": "string"}), description="Weather today."),
    tool("quote", description="Gives the price of a company's stock."),
    tool("recipes", description="Suggests dishes to cook."),
    tool("flights", description="Compares airline tickets."),
]
SYNONYMS = {"brolly": "weather", "ciao": "greets"}
NEVER_SEARCHES = """
import asyncio, sys
from tests.support.gateway import running

async def main():
    async with running(memory={"embeddings": {"enabled": sys.argv[1] == "on"}}) as agent:
        await agent.gateway.tools.list_tools(agent.request.caller)
        await agent.text("list_functions", **({} if sys.argv[1] == "on" else {"query": "keep a value"}))
        await agent.text("get_function_details", functions=["Gateway.kep"])
        await agent.value("return 1")
        print(*{"onnxruntime", "huggingface_hub", "hosting.embedding.local"} & set(sys.modules))

asyncio.run(main())
"""


@pytest.fixture
def endpoint():
    with EmbeddingServer(512, synonyms=SYNONYMS) as server:
        yield server


@pytest.fixture
def config(tmp_path, endpoint):
    return {"servers": [listing_server(tmp_path, "s", TOOLS)], "memory": {"embeddings": endpoint.config()}}


async def found(agent, query, **more):
    return listed(await agent.text("list_functions", query=query, **more))


async def test_the_default_model_finds_what_shares_no_word_with_the_query(tmp_path):
    wanted = {"is it going to drizzle?": "S.forecast", "I am hungry": "S.recipes", "a cheap plane": "S.flights"}
    async with running(servers=[listing_server(tmp_path, "s", TOOLS)]) as agent:
        await knows_meanings(agent)
        assert {query: (await found(agent, query))[0] for query in wanted} == wanted
        assert {"S.forecast", "S.recipes"} <= set(await found(agent, "check the rain forecast and suggest a supper"))
        assert await found(agent, "zzz") == ["Nothing"]


@pytest.mark.parametrize("embeddings", ["on", "off"])
def test_no_model_is_fetched_without_a_search_or_with_embeddings_off(embeddings):
    run = subprocess.run([sys.executable, "-c", NEVER_SEARCHES, embeddings], cwd=ROOT, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "\n"), run.stderr


async def test_keywords_answer_while_the_vectors_are_being_made(config, endpoint):
    endpoint.held_word = "airline"
    async with running(**config) as agent:
        assert (await found(agent, "stock price"))[0] == "S.quote"
        while not await asyncio.to_thread(endpoint.holding.wait, 0.1):
            await found(agent, "stock price")
        assert await found(agent, "brolly") == ["Nothing"]
        endpoint.release()
        await knows_meanings(agent)
        assert (await found(agent, "brolly"))[0] == "S.forecast"


async def test_a_restart_embeds_no_function_again(config, endpoint, database_url):
    for embedded in (True, False):
        endpoint.texts.clear()
        async with running(**config, database=database_url) as agent:
            await knows_meanings(agent)
            assert (await found(agent, "brolly"))[0] == "S.forecast"
        assert ("Compares airline tickets." in endpoint.texts) is embedded


@pytest.mark.parametrize(
    ("tool", "asked"), [("list_functions", {}), ("get_function_details", {"functions": "S.quote"})]
)
async def test_browsing_readies_the_first_search_only_where_one_was_made_before(config, endpoint, tool, asked):
    async with running(**config) as agent:
        await agent.gateway.database.write(kept.keep, "a model of the memory", {"a note": b"1234"})
        await agent.text(tool, **asked)
        await agent.value("return 1")
        assert not endpoint.texts
        await knows_meanings(agent)
    async with running(**config) as agent:
        await agent.text(tool, **asked)
        await until(lambda: agent.gateway.tools.closeness("anything", agent.request.caller))
        assert (await found(agent, "brolly"))[0] == "S.forecast"


async def test_no_part_of_a_secret_in_a_query_reaches_the_endpoint(config, endpoint):
    secret = "purple horses gallop, silver herons wade"
    async with running(**config) as agent:
        agent.gateway.masker.add(secret)
        await knows_meanings(agent)
        await found(agent, f"log in with {secret}")
    assert "log in with" in endpoint.texts[-1]
    assert not [text for text in endpoint.texts if "herons" in text or "horses" in text]


async def test_vectors_are_made_anew_when_the_endpoints_model_changes_size(config, endpoint):
    async with running(**config) as agent:
        await knows_meanings(agent)
        endpoint.dimensions = 600
        assert (await found(agent, "stock price"))[0] == "S.quote"
        await knows_meanings(agent)
        assert (await found(agent, "brolly"))[0] == "S.forecast"


async def test_a_model_that_fails_leaves_keywords_and_one_warning(config, endpoint, caplog):
    async with running(**config) as agent:
        await knows_meanings(agent)
        endpoint.api_key = "another"
        assert (await found(agent, "stock price"))[0] == "S.quote"
    assert caplog.text.count("by keyword alone for now") == 1
    assert "401" in caplog.text


async def test_meaning_finds_nothing_that_is_denied_or_in_another_namespace(config):
    async with running(**config, policy=[{"match": "S.forecast", "caller": "guest", "action": "deny"}]) as agent:
        await knows_meanings(agent)
        assert "S.forecast" in await found(agent, "brolly")
        assert "S.forecast" not in await found(agent, "brolly", namespace="Gateway")
        assert "S.forecast" not in await found(Agent(agent.gateway, Caller("guest")), "brolly")


async def test_a_saved_script_is_found_by_meaning_and_its_vectors_are_not_stored(config, endpoint):
    save = "await Gateway.save({name: 'hi', code: '/** Greets Zebedee. */ export default () => 1'})"
    for _ in range(2):
        endpoint.texts.clear()
        async with running(**config) as agent:
            await agent.answer(save)
            await knows_meanings(agent)
            assert (await found(agent, "ciao"))[0] == "Saved.hi"
        assert "Greets Zebedee." in endpoint.texts


async def test_a_search_shows_the_shape_that_this_callers_results_have_had(config):
    async with running(**config) as agent:
        assert "observed" not in await agent.text("list_functions", query="weather")
        await agent.value("return S.forecast({city: 'Oslo'})")
        assert "(result observed so far: {city: string})" in await agent.text("list_functions", query="weather")
    async with running(**config) as agent:
        assert "(result observed so far: {city: string})" in await agent.text("list_functions", query="weather")
        assert "observed" not in await Agent(agent.gateway, Caller("other")).text("list_functions", query="weather")
