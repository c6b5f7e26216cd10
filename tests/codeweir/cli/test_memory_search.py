import json

import pytest
from click.testing import CliRunner

from codeweir.cli.main import main
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import write_config

NODES = {
    "choice": ("decision", {"text": "We chose Postgres \x1b[2J today", "tags": ["weekly"], "votes": 4, "room": "12"}),
    "chore": ("todo", {"title": "Upgrade Postgres", "description": "Before May", "votes": 1}),
}


@pytest.fixture
def command(tmp_path, data_dir):
    def call(*arguments, status=0, **options):
        result = CliRunner().invoke(main, [*arguments, "--config", str(config)], catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    with EmbeddingServer(synonyms={"database": "postgres"}) as server:
        config = write_config(tmp_path, servers=[], memory={"embeddings": server.config()})
        records = [{"kind": "node", "id": id, "type": type, "properties": own} for id, (type, own) in NODES.items()]
        call("memory", "import", input="\n".join(map(json.dumps, records)))
        yield call


def test_it_shows_nodes_files_and_ones_own_personal_memories(command, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "plan.md").write_text("Postgres needs more disk.")
    command("memory", "index", str(notes))
    command("personal", "remember", "I am fond of Postgres")
    command("personal", "--user", "ada", "remember", "Postgres bores Ada")

    shown = command("memory", "search", "the", "database")
    for text in ("Upgrade Postgres  (todo, chore)", "Before May", "We chose Postgres", "plan.md:1", "needs more disk"):
        assert text in shown
    assert "I am fond of Postgres" in shown.partition("Personal memory")[2]
    assert "bores" not in shown and "\x1b" not in shown
    assert command("memory", "search", "database", "--path", "*.md").count("Postgres") == 1
    assert "bores" in command("memory", "search", "database", "--user", "ada")


def test_an_imported_observation_is_found_by_meaning_at_once(command):
    entities = [{"type": "entity", "name": f"Number{n}", "observations": [f"Keeps bees in hive{n}"]} for n in range(20)]
    entities.append({"type": "entity", "name": "Ada", "observations": ["Postgres postgres postgres postgres"]})
    command("memory", "import", input="\n".join(map(json.dumps, entities)))
    answer = json.loads(command("memory", "search", "database", "--json"))
    assert answer["results"][0]["title"] == "Ada" and "incomplete" not in answer


def test_types_and_filters_narrow_it(command):
    def found(*options):
        return sorted(
            hit["id"] for hit in json.loads(command("memory", "search", "database", "--json", *options))["results"]
        )

    assert found() == found("--filter", "votes=1", "--filter", "votes=4") == ["choice", "chore"]
    assert found("--type", "todo") == found("--filter", "votes<4", "--filter", "created>=2020") == ["chore"]
    for filter in ("tags=weekly", "votes >= 2", "room=12", '{"votes": {"$in": [4]}}'):
        assert found("--filter", filter) == ["choice"]
    assert command("memory", "search", "database", "--filter", "tags=none") == "Nothing was found.\n"
    for options, problem in [
        (("--filter", "tags"), "neither KEY=VALUE"),
        (("--filter", "votes!=1"), "neither KEY=VALUE"),
        (("--filter", "created>yesterday"), "ISO 8601"),
        (("--type", "todos"), 'did you mean "todo"'),
    ]:
        assert problem in command("memory", "search", "database", *options, status=1)
