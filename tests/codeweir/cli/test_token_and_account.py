import asyncio
import json

import pytest
from click.testing import CliRunner
from starlette.exceptions import HTTPException

from codeweir.cli.main import main
from hosting.access import accounts, logins, tokens
from tests.support.fixture_tools import FixtureTools
from tests.support.serving import bearer, connected, whoami

PASSWORD = "a long enough password"


@pytest.fixture
def codeweir(database_url, tmp_path):
    config = tmp_path / "codeweir.json"
    config.write_text(json.dumps({"database": database_url}))
    return lambda *words, input=None: CliRunner().invoke(main, [*words, "--config", str(config)], input=input)


async def test_a_created_token_is_all_that_is_printed_and_turns_authentication_on_for_good(codeweir, database_url):
    [secret] = codeweir("token", "create", "ann", "--agent", "editor", "--days", "1").stdout.splitlines()
    [listed] = json.loads(codeweir("token", "list", "--json").stdout)
    assert (listed["account"], listed["agent"]) == ("ann", "editor")
    assert listed["expires_at"] > listed["created_at"]
    shown = codeweir("token", "list").stdout
    assert listed["id"] in shown
    assert secret not in shown
    async with connected(FixtureTools(), database=database_url) as client:
        assert (await whoami(client, bearer(secret)))["name"] == "ann"

    assert codeweir("token", "revoke", listed["id"]).exit_code == 0
    assert "No token has that id" in codeweir("token", "revoke", listed["id"]).stderr
    async with connected(FixtureTools(), database=database_url) as client:
        assert [await whoami(client, bearer(secret)), await whoami(client)] == [401, 401]


def test_revoking_by_name_takes_all_of_that_callers_tokens(codeweir, database):
    for name in ("ann", "ANN", "bob"):
        codeweir("token", "create", name)
    assert codeweir("token", "revoke", "Ann").stdout == "Revoked 2 tokens.\n"
    with database.reading() as connection:
        assert [token.account for token in tokens.active(connection)] == ["bob"]


def test_a_strangers_account_gets_a_token_only_once_it_is_admitted(codeweir, database):
    with database.writing() as connection:
        accounts.register(connection, "ann", "stranger@example.com", "hash")
    refused = codeweir("token", "create", "ann")
    assert (refused.stdout, "account admit ann" in refused.stderr) == ("", True)
    assert "personal memory only" in codeweir("account", "list").stdout
    codeweir("account", "admit", "ann")
    secret = codeweir("token", "create", "ann").stdout.strip()
    with database.reading() as connection:
        assert not tokens.find(connection, secret)[0].personal_only


async def test_an_account_logs_in_until_it_is_locked_and_leaves_loopback_open(codeweir, database, database_url):
    def run(*words, input=None):
        return asyncio.to_thread(codeweir, "account", *words, input=input)

    assert "at least 12" in (await run("create", "ann", input="short\n")).stderr
    await run("create", "ann", "--email", "ann@example.com", input="the first password\n")
    await run("password", "ann", input=f"{PASSWORD}\r\n")
    login = await logins.log_in(database, "here", email="ann@example.com", password=PASSWORD)
    async with connected(FixtureTools(), database=database_url) as client:
        assert (await whoami(client))["name"] == "local"
        assert (await whoami(client, bearer(login.issued.secret)))["personal_only"] is False

    await run("lock", "ann")
    assert await database.read(tokens.active) == []
    with pytest.raises(HTTPException):
        await logins.log_in(database, "here", user="ann", password=PASSWORD)
