"""The shipped examples, and the scripts of Mimir's guide, with the real embedding model."""

import json
import re
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from gateway.config.loading import load_config
from hosting.storage.database import Database
from tests.support.gateway import codeweir, running, started, write_config
from tests.support.mimir import ids, open_mimir
from tests.support.ports import free_port

EXAMPLES = Path(__file__).parents[1] / "examples"
MIMIR = [{"name": "mimir", "builtin": "mimir"}]
ANSWERS = {
    "remember.ts": "Invoices over 5,000 euros need a second signature.",
    "next-task.ts": {"rounds": [["Run the tests", "Write the notes"], ["Tag it"], ["Announce"]], "percent": 100},
    "count-and-clean-up.ts": {"failures": {"api": 24, "web": 24, "data": 24}, "deleted": 500},
}


def test_the_first_example_is_right_on_a_new_installation(tmp_path):
    done = codeweir("run", EXAMPLES / "remember.ts", cwd=tmp_path)
    assert json.loads(done.stdout) == {"result": ANSWERS["remember.ts"]}, done.stderr


async def test_every_example_gives_its_answer_each_time():
    assert {path.name for path in EXAMPLES.glob("*.ts")} == set(ANSWERS)
    async with running(servers=MIMIR) as agent:
        for name, answer in [*ANSWERS.items()] * 2:
            assert await agent.quiet_value((EXAMPLES / name).read_text()) == answer


TODOS = {
    "login": ("Add authentication to the login page", "pending"),
    "tokens": ("Review the authentication tokens", "pending"),
    "schema": ("Design the database schema", "completed"),
    "endpoint": ("Implement the API endpoint", "in_progress"),
    "seed": ("Load the sample data", "blocked"),
    "launch": ("Announce the launch", "blocked"),
}
LINKS = [
    ("seed", "depends_on", "schema"),
    ("launch", "depends_on", "seed"),
    ("launch", "depends_on", "schema"),
    ("login", "implements", "auth"),
    ("login", "assigned_to", "ada"),
    ("endpoint", "assigned_to", "ada"),
]


@pytest.fixture
async def seeded():
    with closing(Database()) as database:
        async with open_mimir(database) as mimir:
            for id, (title, status) in TODOS.items():
                await mimir.add("todo", id=id, title=title, status=status, description="Agreed at the weekly meeting.")
            await mimir.add("concept", id="auth", title="Authentication")
            await mimir.add("person", id="ada", name="Ada")
            for link in LINKS:
                await mimir.link(*link)
            yield mimir


async def check_guide_scripts(agent, shared, mimir):
    async def run(name):
        return await agent.quiet_value((shared / "guide-scripts" / f"{name}.ts").read_text())

    async def having(**filters):
        return ids(await mimir.memory_node("query", filters=filters))

    assert "Node not found: unknown-id" in (await run("catch-error"))["error"]
    types = {"concept": 1, "todo": 1, "person": 1}
    assert await run("explore-subgraph") == {"total_nodes": 3, "total_edges": 2, "node_types": types}
    assert await run("batch-priorities") == {"found": 6, "updated": 1}
    assert await having(priority="high", sprint="current") == ["endpoint"]
    assert await run("start-pending") == {"updated": 2}
    assert await having(status="in_progress") == ["login", "tokens", "endpoint"]
    assert await run("unblock-tasks") == {"checked": 2, "unblocked": 1}
    assert await having(status="ready") == ["seed"]


async def test_the_guides_scripts_run_in_process(shared, seeded):
    async with running(servers=MIMIR) as agent:
        await check_guide_scripts(agent, shared, seeded)


async def test_the_guides_scripts_run_with_its_pctx_json_against_memory_serve(shared, seeded, tmp_path):
    port = free_port()
    guide = (shared / "briefs" / "code-mode-guide.txt").read_text()
    pctx = tmp_path / "pctx.json"
    pctx.write_text(re.search(r"```json(.*?)```", guide)[1].replace("9042", str(port)))
    with started(write_config(tmp_path), command=("memory", "serve"), port=port) as server:
        health = httpx2.get(f"{server.base}/health").json()
        assert health["status"] == "healthy" and health["version"] and health["tools"] >= 13
        assert httpx2.post(server.url, json={}, headers={"Origin": "http://elsewhere.example"}).status_code == 403
        config = load_config(pctx).config
        async with running(servers=config.servers) as agent:
            await check_guide_scripts(agent, shared, seeded)
