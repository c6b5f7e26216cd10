"""The folders that servers are told to work in."""

import contextlib
import json
import os

import pytest
from mcp import Client, StdioServerParameters
from mcp_types import ListRootsResult, Root

from tests.support.gateway import CODEWEIR, NODE_SERVERS, codeweir, reference_server, write_config

pytestmark = pytest.mark.skipif(not NODE_SERVERS.exists(), reason="tests/node is not installed")


@pytest.fixture
def folders(tmp_path):
    for name in ("one é", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "note.txt").write_text(f"in {name}")
    return tmp_path / "one é", tmp_path / "two"


def reading(path, namespace="Filesystem"):
    return f"return await {namespace}.readTextFile({{path: {json.dumps(str(path))}}})"


@contextlib.asynccontextmanager
async def client_in(folders, config):
    async def list_roots(_):
        return ListRootsResult(roots=[Root(uri=folder.as_uri()) for folder in folders])

    command = StdioServerParameters(
        command=CODEWEIR, args=["start", "--stdio", "--config", str(config)], env=dict(os.environ)
    )
    async with Client(command, mode="legacy", list_roots_callback=list_roots) as client:
        yield client


async def said(client, code):
    return (await client.call_tool("execute", {"code": code})).content[0].text


def test_roots_in_the_configuration_start_from_its_folder(tmp_path, folders):
    config = write_config(tmp_path, servers=[reference_server("filesystem", roots=["one é"])])
    code = f"const own = await (async () => {{ {reading('note.txt')} }})();"
    code += f"try {{ {reading(folders[1] / 'note.txt')} }} catch (error) {{ return [own, error.message] }}"
    output = codeweir("run", "--config", config, "-", input=code).stdout
    assert "in one" in output
    assert "outside allowed directories" in output


@pytest.mark.filterwarnings("ignore:.*[Rr]oots")
async def test_a_stdio_clients_roots_reach_only_a_server_that_names_no_folder(tmp_path, folders):
    one, two = folders
    servers = [reference_server("filesystem"), reference_server("filesystem", two) | {"name": "fixed"}]
    roots = [one]
    async with client_in(roots, write_config(two, servers=servers)) as client:
        assert "in one" in await said(client, reading("note.txt"))
        assert "outside allowed directories" in await said(client, reading(one / "note.txt", "Fixed"))
        roots[:] = [two]
        await client.send_roots_list_changed()
        assert "in two" in await said(client, reading("note.txt"))


@pytest.mark.filterwarnings("ignore:.*[Rr]oots")
async def test_the_gateways_own_files_are_guarded_within_a_clients_roots(folders):
    one, two = folders
    config = write_config(two, servers=[reference_server("filesystem", cwd=str(one))])
    async with client_in([two], config) as client:
        assert "Codeweir's own" in await said(client, reading("codeweir.json"))
