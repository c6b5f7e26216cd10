import json

import pytest
from click.testing import CliRunner

from codeweir.cli.main import main
from hosting.access import accounts
from hosting.caller import Caller
from tests.support.gateway import Agent, running, write_config
from tests.support.mimir import KEYWORDS_ONLY, sqlite_only, write_files


@pytest.fixture
def run(tmp_path):
    """`codeweir personal --user ann ...`: its JSON, or the text of its failure."""
    config = write_config(tmp_path, memory=KEYWORDS_ONLY)

    def invoke(*arguments, user="ann"):
        line = ["personal", "--user", user, *arguments, "--config", str(config)]
        env = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path), "HERMES_HOME": "~/hermes"}
        result = CliRunner().invoke(main, line, env=env, catch_exceptions=False)
        return result.stderr if result.exit_code else json.loads(result.stdout)

    return invoke


def test_a_user_keeps_reviews_and_exports_memories_with_no_server(run):
    assert run("init") == {"user": "ann", "memories": 0, "pending_candidates": 0}
    memory = run("remember", "I am Ann", "--kind", "identity")
    kept, dropped = run("propose", "Keeps bees"), run("propose", "Keeps wasps", "--rationale", "A guess")
    assert run("candidates", user="ANN")["total"] == 2
    assert run("candidates", user="bob")["total"] == 0
    id = run("approve", kept["id"], "--text", "Keeps honey bees")["memory_id"]
    assert run("reject", dropped["id"])["status"] == "rejected"
    assert [each["id"] for each in run("context", "bees", "--debug")["debug"]] == [memory["id"], id]
    assert run("search", "honey")["results"][0]["id"] == run("explain", id)["item"]["id"]
    corrected = run("remember", "Keeps Honey Bees", "--replaces", id)
    assert run("propose", "Keeps hens", "--replaces", corrected["id"])["replaces"] == corrected["id"]
    run("delete", id)
    assert [each["text"] for each in run("export")["memories"]] == ["I am Ann", "Keeps Honey Bees"]
    run("forget", corrected["id"])
    assert run("export")["memories"] == [memory]
    assert "credential" in run("remember", "password=hunter2")
    assert "Give an ID" in run("approve")


@sqlite_only
def test_nothing_goes_to_a_stranger_who_signed_up_under_the_users_name(run, database):
    with database.writing() as connection:
        accounts.register(connection, "Ann", "someone@example.com", "a hash")
    assert "codeweir account admit Ann" in run("remember", "A private note")
    with database.writing() as connection:
        accounts.admit(connection, "Ann")
    assert run("export")["memories"] == []


def test_each_importer_finds_its_source_from_a_quoted_tilde(run, tmp_path):
    session = {"id": "s", "messages": [{"role": "user", "content": "I sing tenor."}]}
    files = {
        "My Vault/Bees.md": "Two hives",
        "honcho.json": json.dumps([{"id": "m", "peer_id": "user", "content": "I row."}]),
        "sessions.jsonl": json.dumps(session),
        "hermes/memories/USER.md": "Name: Ann",
    }
    write_files(tmp_path, files)
    for line in (
        ("import-obsidian", "--vault", "~/My Vault"),
        ("import-honcho-json", "~/honcho.json"),
        ("import-hermes-sessions", "--path", "~/sessions.jsonl", "--since-last-run"),
        ("import-hermes-memory",),
    ):
        assert run(*line) == {"scanned": 1, "created": 1, "duplicates": 0, "skipped": 0, "refused": 0}
    assert "state.db" in run("import-hermes-sessions")
    assert run("approve", "--all", "--source", "hermes") == {"approved": 2}
    assert run("init") == {"user": "ann", "memories": 2, "pending_candidates": 2}


async def test_through_the_gateway_each_caller_has_a_store_and_approval_waits_for_the_person():
    async with running(servers=[{"name": "mimesis", "builtin": "mimesis"}], memory=KEYWORDS_ONLY) as local:
        ann = Agent(local.gateway, Caller("ann", "claude"))
        id = await ann.value('return (await Mimesis.mimesisProposeMemory({text: "Keeps bees", rationale: "r"})).id')
        listing = "return (await Mimesis.mimesisListCandidates({})).candidates.map(c => c.source.agent)"
        assert (await ann.value(listing), await local.value(listing)) == (["claude"], [])
        assert "paused" in await ann.text("execute", code=f'await Mimesis.mimesisApproveCandidate({{id: "{id}"}})')
        assert await ann.value('return (await Mimesis.mimesisContext({prompt: "bees"})).memory_ids') == []
