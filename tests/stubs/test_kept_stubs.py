"""A large namespace's declarations are kept on disk."""

from stubs.catalog import Catalog, ServerListing
from stubs.namespace_stubs import KEPT_FROM_FUNCTIONS


def declarations(kind):
    schema = {"properties": {"id": {"type": kind}}}
    tools = [{"name": f"tool{n}", "inputSchema": schema} for n in range(KEPT_FROM_FUNCTIONS)]
    return Catalog([ServerListing("large", tools)]).declarations


def test_kept_declarations_are_used_only_while_they_are_whole_and_true(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEWEIR_CACHE_DIR", str(tmp_path))
    first = declarations("string")
    [file] = tmp_path.rglob("made-*")
    written_at = file.stat().st_mtime_ns
    assert declarations("string") == first and file.stat().st_mtime_ns == written_at
    file.write_bytes(file.read_bytes().replace(b"string", b"number"))
    assert declarations("string") == first
    assert declarations("boolean") == first.replace("id?: string", "id?: boolean") != first
