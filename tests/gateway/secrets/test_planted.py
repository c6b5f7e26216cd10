"""A planted secret, followed through the real `codeweir start`."""

import json
import sqlite3
import sys
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from mcp_types import ElicitResult

from gateway.pauses.pausing import PausedRun
from gateway.secrets.masking import MARKER
from tests.support.clients import connected
from tests.support.gateway import started, write_config
from tests.support.upstream_http import quirky_http
from tests.support.upstream_leaky import WAYS, Leaky, encodings

SECRET = 'Pl4nted"9f8/e7+d6c5b4a39281'
# A script that could see the secret could also disguise it.
DISGUISED = [SECRET[-10:], SECRET[-10:][::-1]]
GATHER = f"""
const seen = [];
for (const name of {json.dumps([*WAYS, "listResources"])}) seen.push(await S[name]({{}}).catch(error => error.message));
seen.push(await S.readResource({{uri: "a"}}));
const text = JSON.stringify(seen);
console.log(text.slice(0, 3000));
"""
SCRIPTS = [
    GATHER + "return [seen, [...text].reverse().join('')]",
    GATHER + "return text.repeat(20)",
    GATHER + "throw new Error(text)",
    GATHER + "await S.text({key: 'ask'})",
    "await S.failure({})",
    "await S.rejection({})",
]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_secret_appears_in_no_answer_log_or_stored_row(transport, tmp_path, data_dir):
    answers, progress, questions = [], [], []

    async def report(done, total, message):
        progress.append(message)

    async def person(_, question):
        questions.append(question.message)
        return ElicitResult(action="cancel")

    async with quirky_http() as site:
        site.server = Leaky(SECRET)
        program = {"command": sys.executable, "args": ["-Sm", Leaky.__module__], "cwd": str(Path(__file__).parents[3])}
        server = {
            "stdio": {"name": "s", **program, "env": {"API_TOKEN": "${env:PLANTED}"}},
            "http": site.config(auth={"type": "bearer", "token": "${env:PLANTED}"}),
        }[transport]
        config = write_config(
            tmp_path,
            servers=[server | {"expose": list(WAYS)}],
            policy=[{"arguments": {"key": "ask"}, "action": "ask"}],
            logger={"level": "debug"},
        )
        calls = [("execute", {"code": code}) for code in SCRIPTS + ["await S.exit({})"] * (transport == "stdio")]
        calls += [(name, {}) for name in (*WAYS, "list_functions")]
        calls += [("get_function_details", {"functions": [f"S.{name}" for name in WAYS]})]
        with started(config, env={"PLANTED": SECRET}) as gateway:
            async with connected(gateway.url, elicitation_callback=person) as client:
                for tool, arguments in calls:
                    answers.append(
                        (await client.call_tool(tool, arguments, progress_callback=report)).model_dump_json()
                    )
                answers.append((await client.list_tools()).model_dump_json())

    with closing(sqlite3.connect(data_dir / "codeweir.db")) as database:
        tables = ("runs", "run_calls", "stored_results", "observed_shapes", "upstream_catalogs")
        places = {table: str(database.execute(f"SELECT * FROM {table}").fetchall()) for table in tables}
        [(state,)] = database.execute("SELECT state FROM pauses")
    places |= {"paused run": str(state) + memory_of(state), "progress": str(progress), "questions": str(questions)}
    places |= {"log": gateway.log.read_text()} if transport == "stdio" else {}
    assert [name for name, text in places.items() if "leaked" not in text] == []
    assert sum(MARKER in answer for answer in answers) >= len(answers) - 2
    files = b"".join(path.read_bytes() for path in data_dir.rglob("*") if path.is_file())
    places |= {"files": files.decode("latin-1"), "log": gateway.log.read_text(), "answers": str(answers)}
    assert [
        (name, form) for name, text in places.items() for form in encodings(SECRET) + DISGUISED if form in text
    ] == []


def memory_of(state):
    """The script's own memory, which is stored compressed."""
    return zlib.decompress(msgspec.msgpack.decode(state, type=PausedRun).image).decode("latin-1")
