"""What the user adds to a file's node outlives whatever happens to the file."""

import contextlib
import shutil

import pytest
from sqlalchemy import delete, update

from memory.folders import folder_sync
from memory.folders.tables import folder_files, folder_origins
from tests.support.embeddings import EmbeddingServer
from tests.support.mimir import becomes, ids, indexed, open_mimir, sqlite_only, write_files
from tests.support.waiting import until


def essay(subject, lines=12):
    return "".join(f"Line {n} says that the {subject} number {n} has {n * 7} {subject} parts.\n" for n in range(lines))


class Annotated:
    """An indexed file with a property and an edge of the user's."""

    def __init__(self, mimir, root):
        self.mimir, self.root = mimir, root

    async def start(self, files, path):
        write_files(self.root, files)
        await self.scan()
        [self.id] = ids(await self.mimir.memory_node("query", filters={"path": path}))
        self.note = await self.mimir.add(title="a remark")
        self.edge = await self.mimir.link(self.note, "references", self.id)
        await self.mimir.memory_node("update", id=self.id, properties={"owner": "ada"})

    async def scan(self):
        await self.mimir.index_folder(path=str(self.root), wait=True, debounce_ms=20)

    async def place(self):
        """Its path, or None while it is missing."""
        await self.scan()
        [edge] = await self.mimir.memory_edge("get", node_id=self.note)
        assert (edge["id"], edge["target"]) == (self.edge, self.id)
        properties = (await self.mimir.memory_node("get", id=self.id))["properties"]
        assert properties["owner"] == "ada"
        return None if properties.get("missing") else properties["path"]


@pytest.fixture
def file(mimir, root):
    return Annotated(mimir, root)


@pytest.fixture
def unwatched(monkeypatch):
    """No change is reported, as when a disk is mounted. A scan then sees many changes at once."""
    monkeypatch.setattr(folder_sync, "_watching", lambda *_: contextlib.nullcontext())


async def test_it_follows_a_rename_as_the_folder_is_watched(mimir, root, file):
    await file.start({"a.md": essay("walrus"), "b.md": "other"}, "a.md")
    (root / "a.md").rename(root / "c.md")
    await becomes(mimir, {"c.md": essay("walrus"), "b.md": "other"})
    assert await file.place() == "c.md"
    [hit] = (await mimir.vector_search_nodes(query="walrus"))["results"]
    assert (hit["id"], hit["absolute_path"]) == (file.id, str(root / "c.md"))

    write_files(root, {"a.md": "a newcomer"})
    assert await file.place() == "c.md"
    assert await indexed(mimir) == {"c.md": essay("walrus"), "b.md": "other", "a.md": "a newcomer"}


@sqlite_only
async def test_it_follows_a_move_with_edits_and_a_copy_that_comes_before_the_deletion(root, file):
    await file.start({"a.md": essay("walrus")}, "a.md")
    (root / "a.md").unlink()
    write_files(root, {"sub/b.md": essay("walrus", 14), "sub/unlike.md": essay("seal")})
    assert await file.place() == "sub/b.md"
    shutil.copy(root / "sub/b.md", root / "c.md")
    assert await file.place() == "sub/b.md"
    (root / "sub/b.md").unlink()
    assert await file.place() == "c.md"


@sqlite_only
async def test_among_files_of_one_text_it_follows_its_own(root, file):
    await file.start({f"old/{name}/__init__.py": "" for name in "abc"}, "old/b/__init__.py")
    (root / "old").rename(root / "new")
    assert await file.place() == "new/b/__init__.py"
    (root / "new/b/__init__.py").unlink()
    assert await file.place() is None


async def test_it_follows_a_swap_a_chain_and_a_rename_whose_old_name_is_used_again(mimir, root, file, unwatched):
    async def after(*renames, **new):
        for old, name in renames:
            (root / old).rename(root / name)
        write_files(root, new)
        place = await file.place()
        assert await indexed(mimir) == {path.name: path.read_text() for path in root.iterdir()}
        return place

    await file.start({"a": essay("walrus"), "b": essay("seal", 3), "c": "An otter."}, "a")
    assert await after(("a", "x"), ("b", "a"), ("x", "b")) == "b"
    assert await after(("b", "d"), ("c", "b")) == "d"
    assert await after(("d", "e"), d="A new day.") == "e"
    assert await after(("e", "d")) == "d"
    assert await after(("b", "d")) == "d"


@sqlite_only
async def test_a_disk_that_is_mounted_as_the_folder_is_watched_is_read(mimir, root, file, unwatched, monkeypatch):
    monkeypatch.setattr(folder_sync, "LOOK_FOR_MOUNTS_S", 0.05)
    await file.start({"disk/a.md": essay("walrus")}, "disk/a.md")
    disk = (root / "disk").rename(root.parent / "unplugged")
    (root / "disk").mkdir()
    assert await file.place() is None
    disk.replace(root / "disk")
    await becomes(mimir, {"disk/a.md": essay("walrus")})
    assert await file.place() == "disk/a.md"


async def test_it_waits_without_its_text_for_a_file_that_is_gone_or_left_out(mimir, root, file):
    await file.start({"a.md": f"---\nmood: walrus\n---\n{essay('walrus')}"}, "a.md")
    for leave in (lambda: (root / "a.md").unlink(), lambda: write_files(root, {"a.md": b"\0"})):
        leave()
        assert await file.place() is None
        assert (await mimir.vector_search_nodes(query="walrus"))["results"] == []
        write_files(root, {"a.md": "Another walrus."})
        assert await file.place() == "a.md"

    (root / "a.md").unlink()
    await mimir.memory_edge("delete", edge_id=file.edge)
    await mimir.memory_node("update", id=file.id, properties={"owner": None})
    await file.scan()
    assert await indexed(mimir) == {}


@sqlite_only
async def test_it_survives_a_start_on_an_empty_mount_point_and_nothing_is_embedded_again(database, root):
    async def embedded():
        return "pending_embeddings" not in await file.mimir.vector_search_nodes(query="q")

    files = {"a.md": essay("walrus", 40), "b.md": essay("seal", 40)}
    with EmbeddingServer() as server:
        settings = {"embeddings": server.config(), "folders": {"allowed": [str(root)]}}
        async with open_mimir(database, **settings) as mimir:
            await (file := Annotated(mimir, root)).start(files, "a.md")
            await until(embedded)
            before = await mimir.get_embedding_stats()
        shutil.rmtree(root)
        root.mkdir()
        async with open_mimir(database, **settings) as file.mimir:
            assert await file.place() is None
            await until(embedded)
            server.texts.clear()
            write_files(root, files)
            assert await file.place() == "a.md"
            await until(embedded)
            assert set(server.texts) == {"q"}
            assert await file.mimir.get_embedding_stats() == before
            [hit] = (await file.mimir.vector_search_nodes(query="seal parts", limit=1))["results"]
            assert hit["path"] == "b.md" and hit["similarity"] > 0.3


@sqlite_only
async def test_it_follows_a_folder_that_is_moved_and_indexed_anew(mimir, root):
    await (file := Annotated(mimir, root / "old")).start({"a.md": essay("walrus"), "b.md": "b"}, "a.md")
    file.root = file.root.rename(root / "new")
    removed = await mimir.remove_folder(path=str(root / "old"))
    assert (removed["files_removed"], removed["nodes_kept"]) == (2, 1)
    assert await file.place() == "a.md"
    assert await indexed(mimir) == {"a.md": essay("walrus"), "b.md": "b"}


@sqlite_only
async def test_it_follows_a_rename_under_two_watches(mimir, root, file):
    await file.start({"sub/a.md": essay("walrus")}, "sub/a.md")
    await mimir.index_folder(path=str(root / "sub"), wait=True)
    (root / "sub/a.md").rename(root / "sub/b.md")
    await file.scan()
    await mimir.index_folder(path=str(root / "sub"), wait=True)
    assert (await file.place()).endswith("b.md")
    assert [watch["files_indexed"] for watch in (await mimir.list_folders())["watches"]] == [1, 1]


async def test_what_was_added_to_a_chunk_passes_to_its_file(mimir, root):
    write_files(root, {"a.md": "first words"})
    await mimir.index_folder(path=str(root), wait=True)
    [chunk], note = ids(await mimir.memory_node("query", type="file_chunk")), await mimir.add(title="a remark")
    await mimir.link(note, "references", chunk)
    await mimir.memory_node("update", id=chunk, properties={"checked": True})
    write_files(root, {"a.md": "other words"})
    await mimir.index_folder(path=str(root), wait=True)
    [linked] = await mimir.memory_edge("neighbors", node_id=note)
    assert linked["properties"].items() >= {"path": "a.md", "checked": True}.items()


@sqlite_only
async def test_a_node_that_has_moved_is_known_again_after_an_import(database, root):
    folders = {"allowed": [str(root)]}
    async with open_mimir(database, folders=folders) as mimir:
        await (file := Annotated(mimir, root)).start({"a.md": essay("walrus")}, "a.md")
        (root / "a.md").rename(root / "b.md")
        assert await file.place() == "b.md"
    with database.writing() as connection:  # an export has neither table
        connection.execute(delete(folder_origins))
        connection.execute(delete(folder_files))
    write_files(root, {"a.md": "a newcomer"})
    async with open_mimir(database, folders=folders) as file.mimir:
        assert await file.place() == "b.md"
        assert len(await file.mimir.memory_node("query", type="file")) == 2


@sqlite_only
async def test_a_file_that_was_renamed_before_an_upgrade_is_followed(database, root):
    folders = {"allowed": [str(root)]}
    async with open_mimir(database, folders=folders) as mimir:
        await (file := Annotated(mimir, root)).start({"a.md": essay("walrus", 40)}, "a.md")
    with database.writing() as connection:
        connection.execute(delete(folder_origins))
        connection.execute(update(folder_files).values(stamp="of an earlier release"))
    (root / "a.md").rename(root / "b.md")
    async with open_mimir(database, folders=folders) as file.mimir:
        assert await file.place() == "b.md"
