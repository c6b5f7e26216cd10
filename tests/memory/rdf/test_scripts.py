"""What the model learns of a query's cut."""

from tests.support.gateway import running

FILL = """const values = Array.from({ length: 400 }, (_, n) => n).join(", ");
await Mnemosyne.updateGraph({ sparql: `INSERT DATA { <urn:a> <urn:token> ${values} }` });"""


async def test_only_a_cut_that_nobody_asked_for_is_noted():
    async with running(servers=[{"name": "mnemosyne", "builtin": "mnemosyne"}]) as agent:
        await agent.answer(FILL)

        async def answer(limit="", more="", use="r.count"):
            query = f'sparql: "SELECT ?o {{ ?s <urn:token> ?o }} {limit}", {more}'
            return await agent.answer(f"const r = await Mnemosyne.queryGraph({{ {query} }});\nreturn {use};")

        assert await answer("LIMIT 300") == {"result": 300}
        assert await answer(more="max_results: 5") == {"result": 5}
        assert await answer(use="r.truncated") == {"result": True}
        [note] = (await answer())["notes"]
        assert "only the first 10 rows" in note and "LIMIT" in note
