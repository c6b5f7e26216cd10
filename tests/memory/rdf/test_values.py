"""Every row that was asked for, and values that stay what they were."""

import pytest
from sqlalchemy import select

from memory.rdf.engine.numbers import is_unusable
from memory.rdf.tables import rdf_triples
from tests.support.mimir import Failed, sqlite_only
from tests.support.rdf import PREFIX

XSD = "http://www.w3.org/2001/XMLSchema#"
FINE = "0.0012345679012345679"


def objects(database, predicate):
    """As stored, by subject."""
    with database.reading() as connection:
        triples = [line.split(" ", 2) for line in connection.scalars(select(rdf_triples.c.line))]
    return {
        subject[14:-1]: value.replace(XSD, "")
        for subject, name, value in triples
        if name == f"<http://e.org/{predicate}>"
    }


@sqlite_only
async def test_a_query_gives_the_rows_that_were_asked_for_and_tells_of_any_other_cut(rdf):
    await rdf.update("INSERT DATA { " + " ".join(f":a :n {number} ." for number in range(400)) + " }")
    for query, arguments, count, says in [
        ("SELECT * { ?s ?p ?o } limit 300", {}, 300, None),
        ("SELECT * { ?s ?p ?o } LIMIT 5000 OFFSET 1", {}, 399, None),
        ("SELECT * { ?s ?p ?o } LIMIT 300 VALUES ?s { :a }", {"result_format": "csv"}, 300, None),
        ("CONSTRUCT { ?s :x ?o; :y ?o } { ?s ?p ?o } LIMIT 100", {}, 200, None),
        ("SELECT * { ?s ?p ?o }", {"max_results": 1000}, 400, None),
        ("SELECT * { ?s ?p ?o }", {"max_results": 5}, 5, None),
        ("SELECT * { ?s ?p ?o }", {}, 10, "first 10 rows"),
        ("SELECT ?limit { ?s ?p ?limit FILTER(?s != 'LIMIT') } # LIMIT 300", {}, 10, "first 10 rows"),
        ("SELECT * { { SELECT ?s { ?s ?p ?o } LIMIT 1 } ?s ?p ?o }", {}, 10, "first 10 rows"),
        ("SELECT * { ?s ?p ?o } LIMIT 300", {"max_results": 100}, 100, "below the query's LIMIT"),
    ]:
        answer = await rdf.query_graph(sparql=PREFIX + query, **arguments)
        assert answer["count"] == count, query
        assert says in answer["incomplete"] if says else "incomplete" not in answer, query


async def test_values_that_an_update_moves_or_copies_keep_their_spelling(rdf, database):
    await rdf.create("other")
    await rdf.update(
        'INSERT DATA { :a :p0 1.10 . :b :p0 "5"^^xsd:int; :near 5 . :c :p0 1.1 . :d :p0 "PT60M"^^xsd:duration . '
        ':e :p0 "1"^^xsd:boolean . :f :p0 1.0E2 . :g :p0 "two words" . GRAPH <urn:graph:other> { :a :p0 1.100 } }'
    )
    written = objects(database, "p0") | {"a": '"1.10"^^<decimal>'}
    for number, update in enumerate(
        [
            "DELETE { ?s OLD ?o } INSERT { ?s NEW ?o } WHERE { ?s OLD ?o }",
            "INSERT { ?s NEW ?o } WHERE { OPTIONAL { ?s :far ?n } FILTER(true) ?s OLD ?o OPTIONAL { ?s :near ?m } }",
            "INSERT { ?s NEW ?v } WHERE { ?s ?p ?o FILTER(?p = OLD) BIND(COALESCE(?none, ?o) AS ?v) }",
            "INSERT { ?s :by ?o } WHERE { ?s OLD ?o }; DELETE { ?s :by ?o } INSERT { ?s NEW ?o } WHERE { ?s :by ?o }",
            "INSERT { ?s NEW ?o } WHERE { GRAPH ?g { ?s OLD ?o } }",
        ]
    ):
        await rdf.update(update.replace("OLD", f":p{number}").replace("NEW", f":p{number + 1}"))
        assert objects(database, f"p{number + 1}") == written, update
    await rdf.update("INSERT { ?s :q ?o } USING <urn:graph:other> WHERE { ?s :p0 ?o }")
    await rdf.update("INSERT { :b :q ?o . :c :q ?n . :d :q ?cast } WHERE { :b :near ?n; :p1 ?o BIND(?o + 0 AS ?cast) }")
    await rdf.update('INSERT { ?s :q ?o } WHERE { VALUES (?s ?o) { (:e -2.50) (:x UNDEF) (:f "7"^^xsd:byte) } }')
    await rdf.update("INSERT { :g :q ?o } WHERE { BIND(3.0 AS ?o) }")
    assert objects(database, "q") == {
        "a": '"1.100"^^<decimal>',
        "b": '"5"^^<int>',
        "c": '"5"^^<integer>',
        "d": '"5"^^<integer>',
        "e": '"-2.50"^^<decimal>',
        "f": '"7"^^<byte>',
        "g": '"3.0"^^<decimal>',
    }


@sqlite_only
async def test_a_decimal_that_would_be_no_number_is_refused_and_the_remedy_works(rdf):
    for update in (
        f"INSERT DATA {{ :a :n 0.5, {FINE} }}",
        'INSERT DATA { :a :n "1e-7"^^xsd:decimal }',
        f"INSERT {{ :a :n -{FINE} }} WHERE {{}}",
        f"INSERT {{ :a :n ?o }} WHERE {{ VALUES ?o {{ {FINE} }} }}",
        f"DELETE {{ ?s ?p ?o }} WHERE {{ ?s ?p ?o FILTER(?o > {FINE}) }}",
    ):
        with pytest.raises(Failed, match="at most 18 places"):
            await rdf.update(update)
    with pytest.raises(Failed, match=FINE):
        await rdf.ask(f"SELECT * {{ ?s ?p ?o FILTER(?o > {FINE}) }}")
    await rdf.update(f"INSERT DATA {{ :a :n 0.50000000000000000000, {FINE}e0, 0.000081380208333333 }}")
    [row] = await rdf.ask(f"SELECT (COUNT(*) AS ?n) (SUM(?o) AS ?sum) {{ ?s ?p ?o FILTER(?o > -{FINE}e0) }}")
    assert row == {"n": 3, "sum": pytest.approx(1 / 2 + 1 / 810 + 1 / 4096 / 3)}


@sqlite_only
async def test_a_query_that_computes_with_a_stored_number_too_long_for_it_says_so(rdf):
    async def lacks(query):
        return (await rdf.query_graph(sparql=PREFIX + query)).get("incomplete", "")

    await rdf.update(f"INSERT DATA {{ :a :big 1, {10**20}; :small 2 }}")
    for query in ("SELECT (SUM(?o) AS ?n) { ?s :big ?o }", "ASK { ?s ?p ?o FILTER(5 <= ?o) }"):
        assert str(10**20) in await lacks(query)
    for query in ("SELECT * { ?s ?p ?o }", "SELECT (SUM(?o) AS ?n) { ?s :big ?b; :small ?o }"):
        assert not await lacks(query)
    remedy = "SELECT (SUM(xsd:double(STR(?o))) AS ?n) { ?s :big ?o }"
    assert (await lacks(remedy), await rdf.ask(remedy)) == ("", [{"n": 1e20}])
    await rdf.update(f"DELETE DATA {{ :a :big {10**20} }}")
    assert not await lacks("SELECT (SUM(?o) AS ?n) { ?s :big ?o }")


def test_the_bounds_of_a_number_are_the_engines():
    from pyoxigraph import Literal, NamedNode, Store

    decimals = ["0." + "1" * 18, "0." + "1" * 19, "1." + "0" * 30, "170141183460469231731.6", "170141183460469231731.7"]
    integers = [str(number) for number in (2**63 - 1, 2**63, -(2**63), -(2**63) - 1)]
    for datatype, texts in {"decimal": [*decimals, "1e-7"], "integer": [*integers, "1e+21"]}.items():
        for term in (Literal(text, datatype=NamedNode(XSD + datatype)) for text in texts):
            assert is_unusable(term) != bool(Store().query(f"ASK {{ FILTER(isNumeric({term})) }}")), term
