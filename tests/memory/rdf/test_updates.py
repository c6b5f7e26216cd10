import random

import pytest
from pyoxigraph import NamedNode, Store
from sqlalchemy import func, select

from memory.rdf.storage import MAX_LOG_CHARS, all_graphs, lines_of
from memory.rdf.tables import rdf_removals
from tests.support.mimir import Failed, sqlite_only
from tests.support.rdf import PREFIX, open_mnemosyne

XSD = "http://www.w3.org/2001/XMLSchema#"


def stored(database):
    with database.reading() as connection:
        return [line for lines in lines_of(connection, all_graphs(connection)["default"]) for line in lines]


def random_operation(chance):
    def graph():
        return f"<urn:graph:{chance.choice('abc')}>"

    def triples():
        values = ["1", "01", "2", '"2"^^xsd:int', "1.50", ":x", ":y", '"}"', '"# ;"@en']
        return " . ".join(f":{chance.choice('xy')} :{chance.choice('pq')} {chance.choice(values)}" for _ in range(3))

    return chance.choice(
        [
            *[f"INSERT DATA {{ GRAPH {graph()} {{ {triples()} }} . GRAPH {graph()} {{ {triples()} }} }}"] * 5,
            f"DELETE DATA {{ GRAPH {graph()} {{ {triples()} }} }}",
            f"delete where {{ graph {graph()} {{ ?s :p ?o ; :q 1 }} }}",
            "DELETE WHERE { GRAPH ?g { :x :q ?o } }",
            f"WITH {graph()} DELETE {{ ?s :p ?o }} INSERT {{ ?s :p ?n }} WHERE {{ ?s :p ?o BIND(?o + 1 AS ?n) }}",
            f"WITH {graph()} INSERT {{ ?o :q ?s . ?s :q ?none }} WHERE {{ ?s :p ?o }}",
            f"INSERT {{ GRAPH {graph()} {{ ?s :q ?o }} }} USING {graph()} WHERE {{ ?s :p ?o }}",
            f"INSERT {{ GRAPH ?g {{ :y :p ?g }} }} USING NAMED {graph()} WHERE {{ GRAPH ?g {{ ?s :q ?o }} }}",
            f"WITH {graph()} INSERT {{ :x :q ?n }} WHERE {{ SELECT (COUNT(*) AS ?n) {{ ?s ?p ?o }} }}",
            f"ADD {graph()} TO {graph()}",
            f"COPY GRAPH {graph()} TO {graph()}",
            f"CLEAR GRAPH {graph()}",
        ]
    )


async def test_random_updates_do_what_the_engine_would_do_by_itself(rdf, database):
    chance, engine = random.Random(7), Store()
    await rdf.create(*"abc")
    async with open_mnemosyne(database) as other:
        for _ in range(40):
            sparql = " ; ".join(random_operation(chance) for _ in range(chance.randint(1, 4)))
            size = len(engine)
            for name in "abc":
                engine.add_graph(NamedNode(f"urn:graph:{name}"))
            engine.update(PREFIX + sparql, prefixes={"xsd": XSD})
            writer, reader = chance.sample([rdf, other], 2)
            assert await writer.update(sparql, allow_wipe=True) == len(engine) - size, sparql
            rows = await reader.ask("SELECT ?g ?s ?p (STR(?o) AS ?text) { GRAPH ?g { ?s ?p ?o } }")
            expected = [(each.graph_name, *each.triple) for each in engine]
            assert sorted(tuple(row.values()) for row in rows) == sorted(
                tuple(term.value for term in quad) for quad in expected
            ), sparql
            assert await reader.count() == len({quad.triple for quad in engine}), sparql


@sqlite_only
async def test_several_from_or_using_clauses_read_a_merge_that_follows_every_change(rdf):
    chance, held = random.Random(5), {name: set() for name in "abc"}
    await rdf.create(*held, "tally")
    for _ in range(60):
        name, number, adding = chance.choice("abc"), chance.randrange(4), chance.random() < 0.6
        (held[name].add if adding else held[name].discard)(number)
        change = f"{'INSERT' if adding else 'DELETE'} DATA {{ GRAPH g:{name} {{ :x :n {number} }} }}"
        used, read = chance.choices("abc", k=3), chance.choices("abc", k=3)
        await rdf.update(
            f"PREFIX g: <urn:graph:> {change}; DELETE WHERE {{ ?s ?p ?o }}; INSERT {{ :x :count ?n }} "
            f"{' '.join(f'USING g:{each}' for each in used)} WHERE {{ SELECT (COUNT(*) AS ?n) {{ :x :n ?o }} }}",
            graph_id="tally",
        )
        assert await rdf.ask("SELECT ?n { :x :count ?n }") == [{"n": len({n for each in used for n in held[each]})}]
        sources = " ".join(f"FROM g:{each}" for each in read)
        rows = await rdf.ask(f"PREFIX g: <urn:graph:> SELECT ?n {sources} {{ :x :n ?n }}")
        assert sorted(row["n"] for row in rows) == sorted({n for each in read for n in held[each]})
        assert len(await rdf.ask("SELECT ?g { GRAPH ?g {} }")) == 4
        assert len(await rdf.ask("SELECT ?n { :x :n ?n }")) == len(set().union(*held.values()))
    twice = await rdf.ask("SELECT ?g FROM NAMED <urn:graph:tally> FROM NAMED <urn:graph:tally> { GRAPH ?g {?s ?p ?o} }")
    assert twice == [{"g": "urn:graph:tally"}]


@sqlite_only
async def test_a_collection_may_stand_alone(rdf):
    assert (
        await rdf.update("INSERT DATA { (1 (2)) . :a :b (3) . (4) :c 1.5.(5) GRAPH <urn:graph:default> {(6)} }") == 16
    )
    assert await rdf.update("INSERT { (?n) } WHERE { ?list :c ?n }") == 2
    assert await rdf.ask("ASK { (1 (2)) . (5) . (6) . (1.5) }")
    assert len(await rdf.ask("SELECT DISTINCT ?p { ?s ?p ?o }")) == 4


async def test_an_update_that_fails_part_way_changes_nothing(rdf):
    await rdf.update("INSERT DATA { :a :n 1 }")
    for ending in ("DROP GRAPH <urn:graph:nope>", "INSERT { :a :n ?x } WHERE { BIND(:nope(1) AS ?x) }"):
        with pytest.raises(Failed, match="nope"):
            await rdf.update(
                f"CREATE GRAPH <urn:graph:new>; DELETE WHERE {{ :a :n ?n }}; INSERT DATA {{ :a :n 2 }}; {ending}"
            )
        assert await rdf.ask("SELECT ?g ?n { GRAPH ?g { OPTIONAL { :a :n ?n } } }") == [
            {"g": "urn:graph:default", "n": 1}
        ]
        assert await rdf.sizes() == {"default": 1}


async def test_every_kind_of_term_survives_a_restart(rdf, database):
    long = "é" * 1_000_000
    await rdf.update(
        f'INSERT DATA {{ :a :p "a\\u0000b", "{long}", "chat"@fr, "007"^^xsd:int, "x"^^:own, """two\r\nlines""" ; '
        ":friend _:b . _:b :age 3 }"
    )
    [before] = await rdf.ask("SELECT ?b { :a :friend ?b }")
    async with open_mnemosyne(database) as restarted:
        assert await restarted.ask("SELECT ?b { :a :friend ?b . ?b :age 3 }") == [before]
        rows = await restarted.ask("SELECT ?o (LANG(?o) AS ?l) (DATATYPE(?o) AS ?t) { :a :p ?o }")
        assert {row["o"] for row in rows} == {"a\0b", long, "chat", 7, "x", "two\r\nlines"}
        assert {"fr", "http://e.org/own"} <= {value for row in rows for value in row.values()}
        assert f'<http://e.org/a> <http://e.org/p> "007"^^<{XSD}int>' in stored(database)
        assert await restarted.update("INSERT DATA { :a :p 7 }") == 0
        assert await restarted.update("DELETE WHERE { ?s ?p ?o }") == -8
    assert stored(database) == [] and await rdf.count() == 0


@sqlite_only
async def test_blank_nodes_are_new_for_each_update_and_each_solution(rdf):
    for _ in range(2):
        assert await rdf.update("INSERT DATA { _:b :n 1 . _:b :m (1) }") == 4
    assert await rdf.update("INSERT { ?s :tag _:t . _:t :of ?s } WHERE { ?s :n 1 }") == 4
    assert await rdf.ask("SELECT (COUNT(DISTINCT ?t) AS ?n) { ?s :tag ?t . ?t :of ?s }") == [{"n": 2}]


@sqlite_only
async def test_declarations_may_come_between_operations(rdf):
    await rdf.update(
        "BASE <http://b.org/x/> INSERT DATA { :a :p <y> };\r\n# note\r\n"
        "PREFIX : <z/> PREFIX g: <urn:graph:> CREATE GRAPH g:new;"
        "INSERT { GRAPH g:new { :a :p ?o } } WHERE { ?s ?p ?o };"
    )
    assert await rdf.ask("SELECT * { ?s ?p ?o }", graph_id="new") == [
        {"s": "http://b.org/x/z/a", "p": "http://b.org/x/z/p", "o": "http://b.org/x/y"}
    ]


async def test_wiping_a_graph_needs_allow_wipe(rdf):
    await rdf.create("big", "small")
    await rdf.update("INSERT DATA { :a :n " + ", ".join(map(str, range(100))) + " }", graph_id="big")
    await rdf.update("INSERT DATA { :a :n 1 . GRAPH <urn:graph:small> { :a :n 1 } }")
    sizes = await rdf.sizes()
    for sparql in (
        *("DROP ALL", "clear named", "CLEAR DEFAULT", "DROP SILENT GRAPH <urn:graph:small>"),
        *(
            "COPY DEFAULT TO <urn:graph:big>",
            "MOVE DEFAULT TO <urn:graph:big>",
            "DELETE WHERE { GRAPH ?g { ?s ?p ?o } }",
        ),
    ):
        with pytest.raises(Failed, match="allow_wipe"):
            await rdf.update(sparql)
    with pytest.raises(Failed, match="beyond the graph small"):
        await rdf.update("DROP ALL", graph_id="small", allow_wipe=True)
    assert await rdf.sizes() == sizes

    assert await rdf.update("DELETE WHERE { ?s ?p ?o }; DROP SILENT GRAPH <urn:graph:nope>", graph_id="small") == -1
    assert await rdf.update("MOVE <urn:graph:big> TO <urn:graph:moved>") == 0
    assert await rdf.sizes() == {"default": 1, "moved": 100, "small": 0}
    assert await rdf.update("DROP DEFAULT", graph_id="moved", allow_wipe=True) == -100
    assert await rdf.update("DROP NAMED") == 0
    assert await rdf.sizes() == {"default": 1}
    assert await rdf.update("DROP ALL", allow_wipe=True) == -1
    assert await rdf.sizes() == {} and await rdf.count() == 0


async def test_the_log_of_removals_is_bounded_and_a_copy_left_behind_is_loaded_again(rdf, database):
    await rdf.update("INSERT DATA { :a :old 1; :kept 2 }")
    async with open_mnemosyne(database) as behind:
        assert await behind.count() == 2
        await rdf.update("DELETE DATA { :a :old 1 }")
        for number in range(4):
            data = f'DATA {{ :a :text "{number}{"x" * (MAX_LOG_CHARS // 3)}" }}'
            await rdf.update(f"INSERT {data}")
            await rdf.update(f"DELETE {data}")
        with database.reading() as connection:
            assert 0 < connection.scalar(select(func.sum(func.length(rdf_removals.c.line)))) <= MAX_LOG_CHARS
        assert await behind.ask("SELECT ?p { :a ?p ?o }") == [{"p": "http://e.org/kept"}]


@sqlite_only
async def test_mangled_sparql_gets_an_answer_from_the_same_process(rdf):
    chance = random.Random(3)
    await rdf.create(*"abc")
    for _ in range(150):
        text = list(random_operation(chance))
        text[chance.randrange(len(text))] = chance.choice(["", *"{}<>\"'#?$:;.\\@(\n\0é", " GRAPH "])
        for call in (rdf.update, rdf.ask):
            try:
                await call("".join(text))
            except Failed as error:
                assert "process ended" not in str(error) and "inside the memory" not in str(error), text
