import json
from contextlib import closing

import pytest

from hosting.storage.database import Database
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import codeweir, write_config
from tests.support.memory_processes import StdioMemory
from tests.support.mimir import Failed, indexed, open_mimir, write_files


async def test_index_allows_a_folder_and_embeds_it_until_it_is_withdrawn(tmp_path):
    write_files(tmp_path / "notes", {"a.md": "walrus", "b.txt": "seal", "sub/c.md": "otter"})
    with EmbeddingServer() as server, closing(Database()) as database:
        write_config(tmp_path, memory={"embeddings": server.config()})
        done = codeweir("memory", "index", "notes", "--ignore", "*.txt", "--skipped", cwd=tmp_path)
        assert done.returncode == 0 and "notes: 2 files" in done.stdout, done.stderr
        assert "Skipped: 1 in ignore_patterns.\nb.txt\tin ignore_patterns\n" in done.stdout
        assert {"walrus", "otter"} <= set(server.texts)
        async with open_mimir(database) as mimir:
            assert await indexed(mimir) == {"a.md": "walrus", "sub/c.md": "otter"}
            assert (await mimir.index_folder(path=str(tmp_path / "notes/sub"), wait=True))["files_indexed"] == 1
            assert "2 files dropped" in codeweir("memory", "index", "notes", "--remove", cwd=tmp_path).stdout
            assert await indexed(mimir) == {}
            with pytest.raises(Failed, match="no allowed folder"):
                await mimir.index_folder(path=str(tmp_path / "notes"))


def test_index_does_not_say_indexed_before_the_files_are_embedded(tmp_path):
    write_files(tmp_path / "notes", {"a.md": "walrus"})
    write_config(tmp_path, memory={"embeddings": {"folder": str(tmp_path / "no-model")}})
    done = codeweir("memory", "index", "notes", cwd=tmp_path)
    assert done.returncode == 1 and "Read 1 file. Embedding" in done.stderr
    assert "Indexed" not in done.stdout + done.stderr


def test_what_a_stdio_server_wrote_moves_to_another_store_by_export_and_import(tmp_path, monkeypatch):
    config = write_config(tmp_path, memory={"embeddings": {"enabled": False}})
    with closing(StdioMemory(config, "--user", "ada", "--agent", "editor")) as server:
        node = server.call("memory_node", operation="add", properties={"title": "é"})
    assert "Exported 1 node." in codeweir("memory", "export", "out.jsonl", cwd=tmp_path).stderr
    text = (tmp_path / "out.jsonl").read_text("utf-8")
    assert json.loads(text)["id"] == node["id"]

    monkeypatch.setenv("CODEWEIR_DATA_DIR", str(tmp_path / "other"))
    refused = codeweir("memory", "import", input=text + "oops", cwd=tmp_path)
    assert refused.returncode == 1 and "Line 2" in refused.stderr and "Traceback" not in refused.stderr
    assert codeweir("memory", "import", "out.jsonl", cwd=tmp_path).stdout == "Imported 1 node.\n"
