import pytest

from tests.support.mimir import Failed, sqlite_only


@sqlite_only
async def test_a_pattern_that_cannot_be_used_is_refused_and_others_work(rdf):
    await rdf.update("INSERT DATA { :a :name 'Anna', 'Bo (b), c' }")
    for test in (
        "REGEX(?n, '^(?!B)')",
        r"regex(CONCAT(?n, ','), '(n)\\1', 'i')",
        "REPLACE(?n, '(', '') = ''",
        "!REGEX(?n, 'a', 'g')",
    ):
        with pytest.raises(Failed, match="regular expression"):
            await rdf.ask(f"SELECT ?n {{ :a :name ?n FILTER({test}) }}")
        with pytest.raises(Failed, match="regular expression"):
            await rdf.update(f"DELETE {{ :a :name ?n }} WHERE {{ :a :name ?n FILTER({test}) }}")
    for test in (
        "REGEX(?n, '(', 'q')",
        "REGEX(?n, '(', LCASE('Q'))",
        "REGEX(?n, CONCAT('(', 'b', ')'))",
        r"REGEX(?n, '^b.*\\)', 'i')",
        "REPLACE(?n, 'B', '(?!') != ?n",
    ):
        assert await rdf.ask(f"SELECT ?n {{ :a :name ?n FILTER({test}) }}") == [{"n": "Bo (b), c"}]
