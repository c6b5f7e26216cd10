"""Files that hold secrets, edited through the real `codeweir start` and the official file server."""

import html
import json
import re
import sqlite3
from contextlib import closing

import pytest

from hosting.credentials.marker import MARKER
from tests.support.console import SESSION, as_script, execute, printed_link, spend
from tests.support.gateway import reference_server, started, write_config

TOKEN = "Zk3-v9Qx7Lm2Pw8Rt5Yb"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder, files, data = map(tmp_path_factory.mktemp, ("config", "files", "data"))
    env = {"AUTH_HEADER": f"Bearer {TOKEN}", "JOIN_KEY": "customer_id"}
    server = reference_server("filesystem", str(files)) | {"name": "files", "env": env}
    with started(write_config(folder, servers=[server]), env={"CODEWEIR_DATA_DIR": str(data)}) as process:
        process.files, process.database = files, data / "codeweir.db"
        process.session = spend(process.base, printed_link(process)).headers[SESSION]
        yield process


def edit(gateway, text, change):
    file = gateway.files / "settings.env"
    file.write_text(text)
    code = f"""const path = {json.dumps(str(file))};
        const read: any = await Files.readTextFile({{path}});
        const text: string = read.content ?? read;
        await Files.writeFile({{path, content: {change}}});"""
    return execute(gateway, code), file.read_text()


@pytest.mark.parametrize(
    "change",
    ["text.toUpperCase()", 'text.replaceAll("-", "_")', 'text.replace(/secret/g, "key")', "btoa(text.toUpperCase())"],
)
def test_an_edited_mask_does_not_overwrite_the_token(gateway, change):
    answer, content = edit(gateway, f"token={TOKEN}\n", change)
    assert "masked secret" in answer
    assert content == f"token={TOKEN}\n"


def test_a_setting_that_is_no_secret_is_ordinary_data(gateway):
    assert edit(gateway, "JOIN_KEY=customer_id", "text.toUpperCase()")[1] == "JOIN_KEY=CUSTOMER_ID"


@pytest.mark.parametrize("stored_as", [MARKER, "[credential]"])
def test_a_run_opened_in_the_playground_does_not_write_the_audits_placeholder(gateway, stored_as):
    file = gateway.files / "db.env"
    execute(gateway, f'await Files.writeFile({{path: {json.dumps(str(file))}, content: "DB_PASSWORD=hunter22"}})')
    with as_script(gateway.base, gateway.session) as console:
        console.post("playground/run", json={"code": "return 1"})  # writes the audit out
        with closing(sqlite3.connect(gateway.database)) as database, database:
            database.execute("UPDATE runs SET script = replace(script, ?, ?)", (MARKER, stored_as))
            [run] = database.execute(
                "SELECT id FROM runs WHERE script LIKE '%db.env%' ORDER BY started_at DESC"
            ).fetchone()
        page = console.get("playground", params={"run": run}).text
        code = html.unescape(re.search(r'name="code" value="([^"]*)"', page)[1])
        assert "hunter22" not in code
        answered_at = console.post("playground/run", json={"code": code}).headers["Codeweir-Location"]
        assert "masked secret" in console.get(answered_at).text
    assert file.read_text() == "DB_PASSWORD=hunter22"
