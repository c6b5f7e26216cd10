"""What the pages work out for themselves."""

import json
import os
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.discovery import load_servers
from benchmarks.tokens import count_tokens
from codeweir.console.clients import snippets
from codeweir.console.pages.runs import timeline
from codeweir.console.saved_form import as_saved_script
from gateway.audit.records import CallRecord, RunRecord
from hosting.text import estimate_tokens
from memory.graph.neighbourhood import MOST_NODES, neighbourhood_of
from stubs.catalog import Catalog
from stubs.details import details
from tests.support.gateway import CODEWEIR, running
from tests.support.mimir import open_mimir


def bars(run_ms, *calls):
    records = [CallRecord(number, "S.f", "{}", at, duration_ms=ms) for number, (at, ms) in enumerate(calls, 1)]
    return [(left, width) for _, left, width in timeline(RunRecord("r", "local", None, 0, "", run_ms), records)]


def test_a_timeline_is_to_scale_and_leaves_out_the_wait_for_a_person():
    assert bars(4000, (1, 1000), (1, 2000)) == [(25, 25), (25, 50)]
    assert bars(2000, (0, 1000), (3600, 1000)) == [(0, 50), (50, 50)]


@given(st.floats(0, 1e7), st.lists(st.tuples(st.floats(-1, 1e5), st.floats(0, 1e7)), max_size=8))
def test_every_bar_is_visible_and_inside_the_timeline(run_ms, calls):
    assert all(left >= 0 and width >= 1 and left + width <= 100.001 for left, width in bars(run_ms, *calls))


def test_token_estimates_are_near_a_real_tokenizers_count(shared):
    catalog = Catalog(load_servers(shared / "catalogs"))
    texts = [details(catalog, [name]) for name in catalog.functions]
    errors = sorted(abs(estimate_tokens(text) / count_tokens(text) - 1) for text in texts)
    assert errors[len(errors) * 9 // 10] < 0.15


@pytest.mark.parametrize("url", ["http://127.0.0.1:8080/mcp", None])
def test_snippets_are_valid_in_their_formats_whatever_the_path(url):
    path = Path('/a "b"\\é/codeweir.json')
    for client, where, text in snippets(url, path, needs_token=True)[1:]:
        parsed = (tomllib.loads if "toml" in where else json.loads)(text)
        [server] = next(iter(parsed.values())).values()
        assert ("TOKEN" in text and url in server.values()) or server["args"][-1] == str(path.absolute()), client
        assert url in server.values() or server["env"]["CODEWEIR_DATA_DIR"] == os.environ["CODEWEIR_DATA_DIR"], client


def test_a_desktop_client_is_given_this_installation_even_if_it_is_not_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", "")
    [cursor] = [each for each in snippets(None, None, needs_token=False) if each.client == "Cursor"]
    server = json.loads(cursor.text)["mcpServers"]["codeweir"]
    folders = {name: os.environ[name] for name in ("CODEWEIR_DATA_DIR", "CODEWEIR_CONFIG_DIR")}
    assert server == {"type": "stdio", "command": CODEWEIR, "args": ["start", "--stdio"], "env": folders}


async def test_the_neighbourhood_of_a_hub_is_bounded_and_shows_both_directions(database):
    async with open_mimir(database) as mimir:
        await mimir.memory_batch("add_nodes", nodes=[{"properties": {"id": f"n{n}"}} for n in range(100)])
        pairs = [("n0", f"n{n}") for n in range(1, 98)] + [("n98", "n0"), ("n99", "n98")]
        await mimir.memory_batch("add_edges", edges=[{"source": a, "target": b, "type": "calls"} for a, b in pairs])
    hub, leaf = [await database.read(neighbourhood_of, id) for id in ("n0", "n99")]
    assert (hub.is_cut, len(hub.own_edges), "n98" in hub.nodes) == (True, MOST_NODES, True)
    assert (leaf.is_cut, list(leaf.nodes)) == (False, ["n99", "n98", "n0"])


async def test_a_script_gives_the_same_result_once_it_is_in_the_saved_form():
    async with running(servers=[]) as agent:
        for script in (
            "```ts\nconst lines = `one\ntwo`;\nlines // the last\n```",
            "async function main() { return 7 }",
            "async () => { return 'called' }",
            "const result = [1, 2].length;",
            "if (Date.now()) { 'yes' } else { 'no' }",
            "async function main() { return 8 }\nmain().then(console.log).catch(console.error);",
            "const twice = () => 2;\ntwice",
            "export const n: number = 4;\nexport default function () { return n }",
            'const { basename } = await import("node:path");\nvoid basename("a/b")',
            "const count = async () => 3;\nreturn await count();",
            "/** Has the form already. */\nexport default async () => 5;",
        ):
            saving = json.dumps({"name": "again", "code": as_saved_script(script, "Again.")})
            await agent.value(f"await Gateway.save({saving})")
            assert await agent.value("Saved.again()") == await agent.value(script), script
