import asyncio
import io
import shutil

import docx
import pypdf
import pytest
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from tests.support.embeddings import EmbeddingServer
from tests.support.mimir import Failed, becomes, ids, indexed, open_mimir, sqlite_only, write_files
from tests.support.waiting import until

LONG = "".join(f"Paragraph {n} is about walruses. {'More words here. ' * 25}\n\n" for n in range(6))


async def test_a_file_becomes_a_node_with_chunks_and_one_hit(mimir, root):
    write_files(root, {"docs/long.md": LONG, "short.py": "walruses = 1\nseals = 2", "empty.txt": ""})
    done = await mimir.index_folder(path=str(root), wait=True)
    assert (done["path"], done["files_indexed"]) == (str(root), 3)

    [file] = await mimir.memory_node("query", type="file", filters={"name": "long.md"})
    facts = {"path": "docs/long.md", "extension": ".md", "language": "markdown", "size_bytes": len(LONG)}
    assert file["properties"].items() >= (facts | {"line_count": 12}).items()
    chunks = [node["properties"] for node in await mimir.memory_edge("neighbors", node_id=file["id"])]
    assert [chunk["chunk_index"] for chunk in chunks] == list(range(6))
    assert all(LONG[chunk["start_offset"] : chunk["end_offset"]] == chunk["text"] for chunk in chunks)

    hits = (await mimir.vector_search_nodes(query="walruses", types=["file"]))["results"]
    assert sorted((hit["path"], hit["chunks_matched"]) for hit in hits) == [("docs/long.md", 6), ("short.py", 1)]
    [hit] = (await mimir.vector_search_nodes(query="seals"))["results"]
    assert hit["chunk_text"] == "walruses = 1\nseals = 2"
    path = str(root / "short.py")
    assert hit["parent_file"] == {"path": "short.py", "absolute_path": path, "name": "short.py", "language": "python"}
    [by_name] = (await mimir.vector_search_nodes(query="long"))["results"]
    assert (by_name["id"], by_name["chunks_matched"], by_name["chunk_text"]) == (file["id"], 0, LONG.split("\n")[0])

    await mimir.index_folder(path=f"{root}/docs/..", wait=True)
    [watch] = (await mimir.list_folders())["watches"]
    assert (watch["folder"], watch["files_indexed"], watch["active"], watch["indexing"]) == (str(root), 3, True, False)
    assert await mimir.memory_node("get", id=file["id"]) == file

    removed = await mimir.remove_folder(path=str(root))
    assert (removed["files_removed"], removed["chunks_removed"]) == (3, 7)
    assert await mimir.memory_node("query") == [] and (await mimir.list_folders())["total"] == 0
    with pytest.raises(Failed, match="Not watched"):
        await mimir.remove_folder(path=str(root))


async def test_changes_are_followed_and_a_changed_file_keeps_its_edges(mimir, root):
    write_files(root, {"a.txt": "one", "sub/b.txt": "two", "c.txt": "three"})
    await mimir.index_folder(path=str(root), debounce_ms=10)
    await becomes(mimir, {"a.txt": "one", "sub/b.txt": "two", "c.txt": "three"})
    [file] = ids(await mimir.memory_node("query", filters={"path": "a.txt"}))
    note = await mimir.add(title="about a")
    await mimir.link(note, "references", file)

    write_files(root, {"a.txt": "uno", "d.txt": "four"})
    (root / "c.txt").unlink()
    await becomes(mimir, {"a.txt": "uno", "sub/b.txt": "two", "d.txt": "four"})
    (root / "sub").rename(root / "moved")
    write_files(root, {"new/deep/e.txt": "five", ".gitignore": "d.txt\n.gitignore"})
    await becomes(mimir, {"a.txt": "uno", "moved/b.txt": "two", "new/deep/e.txt": "five"})
    shutil.rmtree(root / "new")
    write_files(root, {"new/deep/e.txt": "again"})
    await becomes(mimir, {"a.txt": "uno", "moved/b.txt": "two", "new/deep/e.txt": "again"})
    write_files(root, {"new/deep/e.txt": b"\0binary now"})
    await becomes(mimir, {"a.txt": "uno", "moved/b.txt": "two"})
    assert ids(await mimir.memory_edge("neighbors", node_id=note)) == [file]
    assert len(await mimir.memory_node("query", type="file_chunk")) == 2


async def test_a_watch_survives_a_restart_and_a_vanished_folder_turns_inactive(database, root):
    async def watch_is(active):
        return (await mimir.list_folders())["watches"][0]["active"] == active

    folders = {"allowed": [str(root)]}
    write_files(root, {"a.txt": "one"})
    async with open_mimir(database, folders=folders) as mimir:
        await mimir.index_folder(path=str(root), wait=True, debounce_ms=10)
    write_files(root, {"b.txt": "two"})
    async with open_mimir(database, folders=folders) as mimir:
        await becomes(mimir, {"a.txt": "one", "b.txt": "two"})
        away = root.rename(root.with_name("away"))
        await until(lambda: watch_is(False))
        assert await indexed(mimir) == {"a.txt": "one", "b.txt": "two"}
        (away / "a.txt").unlink()
        away.rename(root)
        await becomes(mimir, {"b.txt": "two"})
        await until(lambda: watch_is(True))


async def test_a_file_under_two_watches_is_one_node_until_both_are_gone(mimir, root):
    write_files(root, {"top.txt": "top", "sub/both.txt": "both"})
    await asyncio.gather(*(mimir.index_folder(path=str(path), wait=True) for path in (root, root / "sub")))
    assert sorted((await indexed(mimir)).values()) == ["both", "top"]
    assert (await mimir.remove_folder(path=str(root)))["files_removed"] == 1
    assert list((await indexed(mimir)).values()) == ["both"]


async def test_deleting_a_file_node_deletes_its_chunks(mimir, root):
    write_files(root, {"a.md": LONG, "b.md": LONG})
    await mimir.index_folder(path=str(root), wait=True)
    [file] = ids(await mimir.memory_node("query", filters={"path": "a.md"}))
    await mimir.confirmed("memory_node", "delete", id=file)
    assert (await mimir.memory_clear(type="file"))["preview"]["types"] == {"file": 1, "file_chunk": 6}
    assert (await mimir.confirmed("memory_clear", type="file"))["deletedNodes"] == 7
    assert (await mimir.vector_search_nodes(query="walruses"))["results"] == []
    assert (await mimir.index_folder(path=str(root), wait=True))["files_indexed"] == 2


@sqlite_only
async def test_options_choose_the_files(mimir, root):
    write_files(root, dict.fromkeys(["a.py", "b.md", "src/c.ts", "src/d.js", "src/gen/e.ts"], "x"))
    for options, expected in [
        ({"recursive": False}, {"a.py", "b.md"}),
        ({"file_patterns": ["*.{ts,py}"]}, {"a.py", "src/c.ts", "src/gen/e.ts"}),
        ({"file_patterns": ["./src/**/*.ts"], "ignore_patterns": ["gen/"]}, {"src/c.ts"}),
        ({"ignore_patterns": ["src/**", "*.md"]}, {"a.py"}),
    ]:
        await mimir.index_folder(path=str(root), wait=True, **options)
        assert set(await indexed(mimir)) == expected, options
    for pattern in ("*a" * 20, "{a,b}" * 20, "!"):
        with pytest.raises(Failed, match="file_patterns"):
            await mimir.index_folder(path=str(root), file_patterns=[pattern])


@sqlite_only
async def test_only_changed_chunks_are_embedded_again_and_embedding_can_be_left_out(database, root):
    async def embedded():
        return "pending_embeddings" not in await mimir.vector_search_nodes(query="q")

    write_files(root, {"a.md": LONG})
    with EmbeddingServer() as server:
        async with open_mimir(database, embeddings=server.config(), folders={"allowed": [str(root)]}) as mimir:
            await mimir.index_folder(path=str(root), wait=True, generate_embeddings=False)
            await until(embedded)
            assert (await mimir.get_embedding_stats())["total_nodes_with_embeddings"] == 0
            await mimir.index_folder(path=str(root), wait=True)
            await until(embedded)
            assert (await mimir.get_embedding_stats())["breakdown_by_type"] == {"file": 1, "file_chunk": 6}
            server.texts.clear()
            write_files(root, {"a.md": LONG.replace("3 is about walruses", "3 is about narwhals")})
            await mimir.index_folder(path=str(root), wait=True)
            await until(embedded)
            assert ["narwhals" in text for text in server.texts if text != "q"] == [True]


@sqlite_only
async def test_documents_are_read_and_what_cannot_be_is_counted(database, root):
    word = docx.Document()
    word.add_paragraph("A letter")
    word.add_table(1, 1).cell(0, 0).text = "A cell"
    word.save(saved := io.BytesIO())
    write_files(
        root,
        {
            "letter.docx": saved.getvalue(),
            "paper.PDF": pdf_saying("A paper"),
            "windows.txt": b"\xef\xbb\xbfone\r\ntwo",
            "broken.pdf": "not a PDF",
            "blob": b"\0\1",
            "big.txt": "x" * 2**20,
        },
    )
    async with open_mimir(database, folders={"allowed": [str(root)], "max_file_mb": 0.5}) as mimir:
        done = await mimir.index_folder(path=str(root), wait=True)
        texts = {name: text.strip() for name, text in (await indexed(mimir)).items()}
    assert texts == {"letter.docx": "A letter\n\nA cell", "paper.PDF": "A paper", "windows.txt": "one\ntwo"}
    assert "1 damaged or encrypted; 1 not UTF-8 text; 1 over memory.folders.max_file_mb" in done["message"]


def pdf_saying(words):
    writer = pypdf.PdfWriter()
    page = writer.add_blank_page(200, 200)
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}

    def pdf(value):
        if isinstance(value, str):
            return NameObject(value)
        return DictionaryObject({pdf(key): pdf(member) for key, member in value.items()})

    page[pdf("/Resources")] = pdf({"/Font": {"/F": font}})
    content = ContentStream(None, writer)
    content.set_data(f"BT /F 12 Tf 10 10 Td ({words}) Tj ET".encode())
    page.replace_contents(content)
    writer.write(saved := io.BytesIO())
    return saved.getvalue()
