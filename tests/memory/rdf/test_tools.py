import csv
import io
import json
import logging
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from hosting.caller import LOCAL, Caller
from hosting.toolset import Request
from tests.support.mimir import Failed, sqlite_only
from tests.support.rdf import Mnemosyne

LEAN = ["graph_id", "title", "status", "triple_count", "updated_at"]
VERBOSE = [*LEAN, "graph_uri", "description", "created_at", "last_query_at", "last_update_at"]


async def failure(rdf, tool, **arguments):
    result = await rdf.toolset.call_tool(tool, arguments, Request(LOCAL))
    assert result.is_error
    return json.loads(result.content[0]["text"])


async def test_a_graph_is_created_listed_read_counted_and_deleted(rdf):
    created = await rdf.create_graph(graph_id="People_1", title="People", description="Who is who")
    assert created == {"status": "created", "graph_id": "People_1", "title": "People"}
    with pytest.raises(Failed, match="exists already"):
        await rdf.create_graph(graph_id="People_1", title="Again")
    fresh = await rdf.manage_graph(graph_id="People_1", action="read")
    assert list(fresh) == VERBOSE
    assert (fresh["graph_uri"], fresh["last_query_at"], fresh["last_update_at"]) == ("urn:graph:People_1", None, None)

    assert (
        await rdf.update("INSERT DATA { :ada a :Person; :knows :bob . :bob a :Person }", graph_id="People_1")
        == await rdf.count()
    )
    listed = await rdf.list_graphs()
    assert listed["count"] == 1 and list(listed["graphs"][0]) == LEAN and listed["graphs"][0]["triple_count"] == 3
    [used] = (await rdf.list_graphs(verbose=True))["graphs"]
    assert used["last_query_at"] >= used["last_update_at"] == used["updated_at"] > used["created_at"]
    stats = await rdf.manage_graph(graph_id="People_1", action="stats")
    assert stats == {"graph_id": "People_1", "triple_count": 3, "subjects": 2, "predicates": 2, "classes": 1}

    assert await rdf.manage_graph(graph_id="People_1", action="delete") == {"status": "deleted", "graph_id": "People_1"}
    assert await rdf.list_graphs() == {"graphs": [], "count": 0}
    [gone] = (await rdf.list_graphs(include_deleted=True))["graphs"]
    assert (gone["status"], gone["triple_count"]) == ("deleted", 0)
    await rdf.create("People_1")
    assert await rdf.count() == await rdf.count(graph_id="People_1") == 0


@sqlite_only
async def test_an_unknown_graph_fails_with_a_hint(rdf):
    calls = [
        *(("manage_graph", {"graph_id": "nope", "action": action}) for action in ("read", "stats", "delete")),
        ("query_graph", {"graph_id": "nope", "sparql": "ASK {}"}),
        ("query_graph", {"sparql": "ASK FROM <urn:graph:nope> {}"}),
        ("query_graph", {"sparql": "ASK { GRAPH <urn:graph:nope> {} }"}),
        ("query_graph", {"sparql": "PREFIX g: <urn:graph:> ASK FROM g:nope {}"}),
        ("query_graph", {"sparql": "PREFIX g: <urn:graph:> ASK { GRAPH g:nope {} }"}),
        ("update_graph", {"sparql": "PREFIX g: <urn:graph:> DELETE { ?s ?p ?o } WHERE { GRAPH g:nope { ?s ?p ?o } }"}),
        ("update_graph", {"graph_id": "nope", "sparql": "DELETE WHERE { ?s ?p ?o }"}),
        ("update_graph", {"sparql": "INSERT DATA { GRAPH <urn:graph:nope> { <a:a> <a:b> 1 } }"}),
        ("update_graph", {"sparql": "INSERT { ?s ?p ?o } USING <urn:graph:nope> WHERE { ?s ?p ?o }"}),
        ("update_graph", {"sparql": "WITH <urn:graph:nope> DELETE { ?s ?p ?o } WHERE { ?s ?p ?o }"}),
        ("update_graph", {"sparql": "INSERT DATA { GRAPH <http://e.org/nope> { <a:a> <a:b> 1 } }"}),
    ]
    for tool, arguments in calls:
        answer = await failure(rdf, tool, **arguments)
        assert "nope" in answer["error"] and "list_graphs" in answer["hint"], arguments
    assert await rdf.sizes() == {}


async def test_bad_arguments_are_refused(rdf):
    for graph_id in ("", "a b", "a\n", "é", "x" * 129, "a\0"):
        with pytest.raises(Failed, match="graph"):
            await rdf.create_graph(graph_id=graph_id, title="T")
    with pytest.raises(Failed, match="NUL"):
        await rdf.create_graph(graph_id="a", title="\0")
    for max_results in (0, 1_000_001):
        with pytest.raises(Failed, match="max_results"):
            await rdf.query_graph(sparql="ASK {}", max_results=max_results)


@sqlite_only
async def test_each_form_of_query_gives_plain_values(rdf):
    await rdf.update(
        'INSERT DATA { :a :text "é"@fr; :n 7; :d 0.1; :f 2.5e0; :inf "INF"^^xsd:double; :yes true; :link :b; '
        ':day "2020-01-02"^^xsd:date; :odd "x"^^xsd:integer; :big 123456789012345678901234567890; :digits "7" }'
    )
    rows = await rdf.ask("SELECT ?p ?o ?unbound { :a ?p ?o }")
    assert all(list(row) == ["p", "o"] for row in rows)
    assert {row["p"].removeprefix("http://e.org/"): row["o"] for row in rows} == {
        "text": "é",
        "n": 7,
        "d": 0.1,
        "f": 2.5,
        "inf": "INF",
        "yes": True,
        "link": "http://e.org/b",
        "day": "2020-01-02",
        "odd": "x",
        "big": 123456789012345678901234567890,
        "digits": "7",
    }
    assert await rdf.ask("CONSTRUCT WHERE { ?s :n ?o }") == [{"s": "http://e.org/a", "p": "http://e.org/n", "o": 7}]
    assert len(await rdf.ask("DESCRIBE :a")) == 11
    asked = await rdf.query_graph(sparql="ASK { ?s ?p 8 }")
    assert (asked["results"], asked["count"]) == (False, 1)
    assert await rdf.ask("SELECT ?x { :a :link/^:link/:n ?n FILTER(?n<8&&?n>1) BIND(?n * 2 AS ?x) }") == [{"x": 14}]


@sqlite_only
async def test_results_are_cut_at_max_results_in_every_format(rdf):
    await rdf.update("INSERT DATA { " + " ".join(f':a :n "{number:02},\\t\\"<\\n" .' for number in range(11)) + " }")
    query = "SELECT ?o ?unbound { ?s ?p ?o } ORDER BY ?o"
    cut = await rdf.query_graph(sparql=query)
    assert (cut["count"], len(cut["results"]), cut["truncated"]) == (10, 10, True)
    assert "truncated" not in await rdf.query_graph(sparql=query, max_results=11)
    table = await rdf.ask(query, max_results=2, result_format="csv")
    assert list(csv.reader(io.StringIO(table))) == [["o", "unbound"], ['00,\t"<\n', ""], ['01,\t"<\n', ""]]
    document = ElementTree.fromstring(await rdf.ask(query, max_results=2, result_format="xml"))
    assert [each.text for each in document.findall(".//{*}literal")] == ['00,\t"<\n', '01,\t"<\n']
    assert await rdf.ask("SELECT ?unbound {}", result_format="csv") == "unbound\r\n\r\n"
    assert "<result>" in await rdf.ask("SELECT * {}", result_format="xml")
    assert "<boolean>true</boolean>" in await rdf.ask("ASK {}", result_format="xml")


@sqlite_only
async def test_a_query_reads_one_graph_or_the_union_without_repeats(rdf):
    await rdf.create("a", "b")
    await rdf.update("INSERT DATA { GRAPH <urn:graph:a> { :x :n 1, 2, 3 } GRAPH <urn:graph:b> { :x :n 3, 4 } }")
    assert (await rdf.count(), await rdf.count(graph_id="a"), await rdf.count(graph_id="b")) == (4, 3, 2)
    assert await rdf.ask("select ?n from <urn:graph:b> { :x :n ?n } order by ?n") == [{"n": 3}, {"n": 4}]
    holders = await rdf.ask("SELECT ?g { GRAPH ?g { :x :n 3 } } ORDER BY ?g")
    assert holders == [{"g": "urn:graph:a"}, {"g": "urn:graph:b"}]
    assert await rdf.ask('SELECT ?from { ?from :n 4 FILTER(?from != "FROM") } # FROM') == [{"from": "http://e.org/x"}]


@sqlite_only
async def test_a_syntax_error_gives_its_place_and_an_example(rdf):
    for tool, sparql, expected in [
        ("query_graph", "SELECT *\nWHERE {\n  ?s ?p }", "line 3"),
        ("query_graph", "SELECT * { ?s foaf:name ?o }", "prefix foaf: is not declared"),
        ("query_graph", "SELECT ?x { ?s ?p ?o } GROUP BY ?s", "variable that is unbound"),
        ("query_graph", "SELECT * { ?s <name> ?o }", "relative"),
        ("query_graph", "SELEC * { GRAPH <urn:graph:a> {} }", "near `SELEC"),
        ("query_graph", "ASK FROM g:a {}", "prefix g: is not declared"),
        ("update_graph", "\n PREFIX e: <name> CLEAR DEFAULT", "line 2, column 2"),
        ("update_graph", "CLEAR DEFAULT;\nPREFIX e: <e:>\nINSERT DATA {\n e:a e:b }", "line 4"),
        ("update_graph", "INSERT DATA { <a:a> <a:b> ?x }", "Variables are not allowed"),
        ("update_graph", "INSERT DATA { <a:a> <a:b> 1 }\nINSERT DATA { <a:a> <a:b> 2 }", "line 2"),
        ("update_graph", "INSERT DATA { <a:a> <a:b> 1", "line 1"),
    ]:
        answer = await failure(rdf, tool, sparql=sparql)
        assert expected in answer["error"]
        await getattr(rdf, tool)(sparql=answer["hint"].removeprefix("A valid example: "))
    with pytest.raises(Failed, match="Send it to update_graph"):
        await rdf.ask("delete where { ?s ?p ?o }")
    with pytest.raises(Failed, match="Send it to query_graph"):
        await rdf.update("SELECT * { ?s ?p ?o }")
    with pytest.raises(Failed, match="nested at most"):
        await rdf.ask("ASK " + "{" * 5000 + "}" * 5000)
    assert await rdf.count() == 1


@sqlite_only
async def test_a_reading_token_can_only_read(rdf):
    await rdf.create("a")
    reader = Mnemosyne(rdf.toolset, Caller(LOCAL.name, profile="read"))
    assert (await reader.manage_graph(graph_id="a", action="stats"))["triple_count"] == await reader.count() == 0
    for write in (
        reader.update("INSERT DATA { :a :b 1 }"),
        reader.create("b"),
        reader.manage_graph(graph_id="a", action="delete"),
    ):
        with pytest.raises(Failed, match="cannot change"):
            await write


@sqlite_only
async def test_the_saving_of_a_lean_list_is_logged(rdf, caplog):
    await rdf.create("a", "b")
    with caplog.at_level(logging.INFO, "memory.rdf"):
        lean, verbose = [
            len(json.dumps(await rdf.list_graphs(verbose=verbose), separators=",:")) // 4 for verbose in (False, True)
        ]
    [message] = caplog.messages
    assert f"saved about {verbose - lean} of {verbose} tokens" in message


def test_listing_the_tools_loads_no_engine_and_starts_no_process():
    program = """
import asyncio, sys, psutil
from gateway import run_records
from hosting.caller import LOCAL
from hosting.storage.database import Database
from memory.backend import Backend
from memory.settings import MemorySettings

async def main():
    settings = MemorySettings.model_validate({"embeddings": {"enabled": False}})
    async with Backend(Database(), settings, run_records) as backend:
        tools = await backend.toolset("mnemosyne").list_tools(LOCAL)
        print(len(tools), psutil.Process().children(), {"pyoxigraph", "lark"} & set(sys.modules))

asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "5 [] set()"
