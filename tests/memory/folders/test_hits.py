"""Hits in files: their lines, their order, and their place beside notes."""

import json

import pytest

from memory.graph.file_ranking import identifiers_in
from tests.support.embeddings import EmbeddingServer
from tests.support.mimir import Failed, ids, open_mimir, sqlite_only, write_files
from tests.support.waiting import until

FILLER = "".join(f"def step_{n}(value):\n    return value + {n}\n\n\n" for n in range(40))


async def search(mimir, query, **arguments):
    return (await mimir.vector_search_nodes(query=query, **arguments))["results"]


async def paths(mimir, query, **arguments):
    return [hit.get("path") for hit in await search(mimir, query, **arguments)]


async def test_a_hit_is_a_few_whole_lines_with_their_numbers(mimir, root):
    files = {f"m{n}.py": f"{FILLER[: n * 97]}\n# The walrus is counted here.\n{FILLER}" for n in range(10)}
    write_files(root, {name: text.replace("\n", "\r\n") for name, text in files.items()})
    await mimir.index_folder(path=str(root), wait=True)
    hits = await search(mimir, "walrus")
    assert len(hits) == 10
    for hit in hits:
        lines = files[hit["path"]].split("\n")
        assert hit["chunk_text"] == "\n".join(lines[hit["start_line"] - 1 : hit["end_line"]])
        assert hit["content_preview"] == "# The walrus is counted here." and hit["content_preview"] in hit["chunk_text"]
    assert len(json.dumps(hits, separators=(",", ":")).replace(str(root), "")) < 8000
    assert await search(mimir, "walrus", limit=2) == hits[:2]


async def test_the_definition_of_an_identifier_comes_first(mimir, root):
    uses = {f"use{n}.py": "load_rows(load_rows(rows))\n" * 9 for n in range(120)}
    write_files(root, uses | {"lib/io.py": f"{FILLER}def load_rows(path):\n    pass\n{FILLER}"})
    await mimir.index_folder(path=str(root), wait=True)
    for query in ("load_rows", "io.load_rows()", "where is load_rows defined?", "does load_rows skip blank rows"):
        hits = await search(mimir, query)
        assert (hits[0]["path"], hits[0]["content_preview"]) == ("lib/io.py", "def load_rows(path):")
        assert [hit["score"] for hit in hits] == sorted((hit["score"] for hit in hits), reverse=True)
    assert await paths(mimir, "load_rows", path="use7.py") == ["use7.py"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("echo", ["echo"]),
        ("class Config", ["Config"]),
        ("type", ["type"]),
        ("std::io::read_line", ["read_line"]),
        ("why does `run` call parseHeader and close()", ["run", "parseHeader", "close"]),
        ("how are errors logged", []),
    ],
)
def test_identifiers_are_told_from_prose(query, names):
    assert identifiers_in(query) == names


@sqlite_only
async def test_tests_rank_below_the_code_unless_they_are_asked_for(mimir, root):
    write_files(root, {"a/pool.py": "# test: retry a connection", "tests/pool.py": "# test: retry connection, retry"})
    await mimir.index_folder(path=str(root), wait=True)
    assert await paths(mimir, "retry connection") == ["a/pool.py", "tests/pool.py"]
    assert await paths(mimir, "tests that retry connection") == ["tests/pool.py", "a/pool.py"]


async def test_path_narrows_a_search_before_it_is_ranked(mimir, root):
    deep = f"src/{'long/' * 25}a.md"
    few = ["src/a.py", "src/sub/b.md", "src2/c.py", "app/[id]/d.ts", deep]
    write_files(root, {f"many/{n}.txt": "walrus walrus" for n in range(120)} | dict.fromkeys(few, "a walrus and more"))
    await mimir.index_folder(path=str(root), wait=True)
    await mimir.add(content="walrus")
    for path, expected in {
        "src": {"src/a.py", "src/sub/b.md", deep},
        "./src/sub/": {"src/sub/b.md"},
        "*.{py,ts}": {"src/a.py", "src2/c.py", "app/[id]/d.ts"},
        "src/**/*.md": {"src/sub/b.md", deep},
        "app/[id]": {"app/[id]/d.ts"},
        deep: {deep},
        str(root / "src2"): {"src2/c.py"},
        f"{root}/src/*.py": {"src/a.py"},
        "nowhere": set(),
    }.items():
        assert set(await paths(mimir, "walrus", path=path)) == expected, path
    assert await paths(mimir, "walrus", path="src", filters={"language": "python"}) == ["src/a.py"]
    with pytest.raises(Failed, match="path takes up to"):
        await search(mimir, "walrus", path="*a" * 20)


async def test_code_does_not_bury_notes_and_unrelated_notes_do_not_push_in(database, root):
    async def embedded():
        return "pending_embeddings" not in await mimir.vector_search_nodes(query="q")

    write_files(root / "code", {f"m{n}.py": f"retry timeout {n}" for n in range(130)})
    write_files(root / "vault", {"Outage.md": "retry timeout was short", "Lunch.md": "soup and bread"})
    with EmbeddingServer() as server:
        async with open_mimir(database, embeddings=server.config(), folders={"allowed": [str(root)]}) as mimir:
            await mimir.index_folder(path=str(root / "code"), wait=True)
            note, other = [await mimir.add(content=text) for text in ("we chose retry timeout 30", "buy milk")]
            await until(embedded)
            assert ids(await search(mimir, "retry timeout")).index(note) == 2
            assert ids(await mimir.memory_node("search", query="retry timeout")).index(note) == 2
            assert other not in ids(await search(mimir, "retry timeout"))

            await mimir.index_folder(path=str(root / "vault"), wait=True)
            await until(embedded)
            found = await paths(mimir, "retry timeout")
            assert {None, "Outage.md"} < set(found[:5]) and "Lunch.md" not in found


@sqlite_only
async def test_a_stored_node_that_is_nearer_than_every_chunk_comes_before_the_files(database, root):
    async def embedded():
        return "pending_embeddings" not in await mimir.vector_search_nodes(query="q")

    write_files(root, {"a.md": "walrus walrus walrus seal"})
    with EmbeddingServer(synonyms={"pinniped": "walrus"}) as server:
        async with open_mimir(database, embeddings=server.config(), folders={"allowed": [str(root)]}) as mimir:
            await mimir.index_folder(path=str(root), wait=True)
            node = await mimir.add(text="walrus")
            await until(embedded)
            hits = (await mimir.vector_search_nodes(query="pinniped"))["results"]
            assert [hit.get("path", hit["id"]) for hit in hits] == [node, "a.md"]
