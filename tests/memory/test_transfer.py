import io
import json

import pytest

from gateway import run_records
from hosting.errors import UserError
from hosting.storage.database import Database
from memory.backend import Backend
from memory.settings import MemorySettings
from memory.transfer import read_import, write_export
from tests.support.mimir import ids, indexed, open_mimir, write_files


def exported(database):
    write_export(database, Backend(database, MemorySettings(), run_records).record_kinds(), output := io.BytesIO())
    return output.getvalue()


def imported(database, data):
    backend = Backend(database, MemorySettings(), run_records)
    return read_import(database, backend.search, backend.record_kinds(), io.BytesIO(data))


def node(id, **more):
    return json.dumps({"kind": "node", "id": id, "type": "todo"} | more).encode()


def edge(source, target):
    return json.dumps({"kind": "edge", "id": "e", "source": source, "target": target, "type": "calls"}).encode()


async def test_a_graph_comes_back_whole_from_its_export(database, tmp_path):
    write_files(tmp_path / "notes", {"a.md": "walrus"})
    source = Database(f"sqlite:///{tmp_path}/source.db")
    async with open_mimir(source, folders={"allowed": [str(tmp_path / "notes")]}) as mimir:
        await mimir.index_folder(path=str(tmp_path / "notes"), wait=True)
        first = await mimir.add("todo", title="é\n\u2028\0", nested={"z": [2**70, None], "a": 0.1})
        await mimir.memory_node("update", id=first, properties={"status": "done"})
        last = await mimir.add("person", id="ada")
        await mimir.memory_edge("add", source=first, target=last, type="assigned_to", properties={"since": 2020})
        before = await mimir.memory_node("query"), await mimir.memory_edge("get", node_id=first)
    data = exported(source)
    source.close()

    as_windows_saves_it = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b"\r\n"
    assert imported(database, as_windows_saves_it) == ({"node": 4, "edge": 2}, 0)
    assert imported(database, data)[1] == 6
    assert exported(database) == data
    async with open_mimir(database) as mimir:
        assert (await mimir.memory_node("query"), await mimir.memory_edge("get", node_id=first)) == before
        assert ids(await mimir.memory_node("query", filters={"nested.a": 0.1})) == [first]
        assert (await mimir.vector_search_nodes(query="walrus"))["results"][0]["path"] == "a.md"
        assert await indexed(mimir) == {"a.md": "walrus"} and (await mimir.list_folders())["total"] == 0


def test_a_bad_line_is_named_and_nothing_is_imported(database):
    imported(database, node("old"))
    before = exported(database)
    for line, problem in [
        (node("c")[:-3], "one JSON object"),
        (b"\xff\xfe{\0", "UTF-8"),
        (b'{"kind":"note"}', "kind"),
        (b'{"id":"c","type":"todo"}', "kind"),
        (node("c", type=""), "type"),
        (node("c", title="misplaced"), "title"),
        (node("c", created="yesterday"), "created"),
        (node("c", created="0001-01-01T00:00:00+01:00"), "created"),
        (node("c", properties={"version": "1.2"}), "read-only"),
        (node("a", properties={"x": 1}), "already"),
        (node("old", properties={"x": 1}), "other content"),
        (edge("a", "nope"), "Node not found: nope"),
    ]:
        with pytest.raises(UserError, match=f"Line 4: .*{problem}"):
            imported(database, b"\n".join([node("a"), node("old"), b"", line, node("z")]))
        assert exported(database) == before
