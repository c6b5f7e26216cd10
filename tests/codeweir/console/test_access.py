"""Who gets in, by plain HTTP."""

import contextlib
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from sqlalchemy import select, update

from codeweir.console import sessions
from codeweir.console.own_runs import PLAYGROUND_CALLER
from codeweir.console.pages.approvals import SHOWN
from codeweir.console.state import LINK_LIFETIME_S, ConsoleLink
from codeweir.console.tables import console_links, console_sessions
from hosting.errors import UserError
from tests.support.console import PAGES, SESSION, as_script, execute, printed_link, spend
from tests.support.gateway import CODEWEIR, codeweir, started, write_config
from tests.support.waiting import eventually

BUNDLED = [{"name": name, "builtin": name} for name in ("mimir", "mimesis")]
KEYWORDS_ONLY = {"embeddings": {"enabled": False}}
CLEAR = 'await Mimir.memoryClear({ type: "ALL" });'
SCRIPT = """const { list } = await Mimir.todoList({ operation: "create", title: "Chores" });
await Mimir.todo({ operation: "create", title: "Sweep", status: "completed", list_id: list.id });
await Mimir.todo({ operation: "create", title: "Dust", list_id: list.id });
await Mimesis.mimesisProposeMemory({ text: "Belongs to local.", rationale: "Said so." });
await Mimir.memoryClear({ type: "ALL" });"""


@pytest.fixture(scope="module")
def server(start):
    with start(servers=BUNDLED, signup="open") as server:
        link = printed_link(server)
        assert httpx2.get(link).status_code == 200  # a preview
        server.session = spend(server.base, link).headers[SESSION]
        server.pause = execute(server, SCRIPT)["paused"]
        yield server


def is_shut_out(client, server):
    pages = [client.get(page).status_code for page in PAGES if page != "personal"]
    fields = {"id": server.pause, "code": "1"}
    actions = [client.post(path, json=fields).status_code for path in ("approvals/approve", "playground/run")]
    return {*pages, *actions} == {401} and "Belongs to local" not in client.get("personal").text


def test_a_request_without_a_session_gets_an_empty_frame_under_a_strict_policy(server):
    answers = [httpx2.get(f"{server.base}/{page}") for page in ("", *PAGES)]
    assert len({answer.text for answer in answers}) == 1
    policy = answers[0].headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert not re.search(r"https?:", answers[0].text)
    with as_script(server.base) as visitor:
        assert is_shut_out(visitor, server)


def test_a_token_opens_nothing_and_a_session_is_no_token(server):
    with as_script(server.base, server.session) as operator:
        made = operator.post("personal/create-token", json={"agent": "scribe", "profile": "agent"})
        token = re.search(r"mt_[\w-]+", made.text)[0]
        assert token not in operator.get("personal?tab=tokens").text
    assert execute(server, "1", token) == {"result": 1}
    with as_script(server.base, token) as agent:
        agent.headers["Authorization"] = f"Bearer {token}"
        assert is_shut_out(agent, server)
        assert agent.post("session/open", json={"link": token}).status_code == 400
    assert httpx2.post(server.url, json={}, headers={"Authorization": f"Bearer {server.session}"}).status_code == 401


def test_an_agent_that_is_named_like_the_console_is_not_resumed_with_its_rights(server):
    with as_script(server.base, server.session) as operator:
        assert operator.post(
            "personal/create-token", json={"agent": PLAYGROUND_CALLER.agent, "profile": "agent"}
        ).is_error
        made = operator.post("personal/create-token", json={"agent": "console", "profile": "agent"})
        pause = execute(server, CLEAR, re.search(r"mt_[\w-]+", made.text)[0])["paused"]
        assert "The agent can now resume it" in operator.post("approvals/deny", json={"id": pause}).text


def test_approvals_come_a_page_at_a_time_and_again_only_when_others_wait(server):
    with as_script(server.base, server.session) as operator:
        unchanged = {"If-None-Match": operator.get("approvals").headers["ETag"]}
        assert operator.get("approvals", headers=unchanged).status_code == 304
        later = [execute(server, CLEAR)["paused"] for _ in range(SHOWN)]
        pages = [operator.get(f"approvals?from={start}", headers=unchanged).text for start in (0, SHOWN)]
        shown = [re.findall(r'id="approve-(\w+)', page) for page in pages]
        assert shown == [[server.pause, *later[:-1]], later[-1:]]
        for pause in later:
            operator.post("approvals/deny", json={"id": pause})
    with as_script(server.base) as visitor:
        assert visitor.get("approvals", headers=unchanged).status_code == 401


def test_a_personal_login_opens_only_that_persons_page(server):
    with as_script(server.base, server.session) as operator:
        candidate = re.search(r"cand_\w+", operator.get("personal").text)[0]
    with as_script(server.base) as ann:
        fields = {"user": "ann", "email": "ann@example.com", "password": "long enough, surely"}
        ann.headers[SESSION] = ann.post("session/sign-up", json=fields).headers[SESSION]
        assert "<strong>ann</strong>" in ann.get("personal").text
        assert is_shut_out(ann, server)
        assert ann.post("personal/keep", json={"id": candidate}).status_code == 404
        ann.post("session/leave-account", json={})
        assert ann.post("personal/export", json={}).status_code == 401
        assert is_shut_out(ann, server)


@pytest.mark.parametrize(
    "foreign",
    [{"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "example.com"}],
    ids=str,
)
def test_even_a_valid_session_is_refused_from_elsewhere(server, foreign):
    with as_script(server.base, server.session) as operator:
        assert operator.post("approvals/approve", json={"id": server.pause}, headers=foreign).status_code in (403, 421)
        assert operator.get("approvals", headers=foreign).status_code in (403, 421)
        assert server.pause in operator.get("approvals").text


@pytest.mark.parametrize(
    ("address", "status", "text"),
    [
        ("runs?id=gone", 404, "no such run"),
        ("runs?before=soon", 400, "must be a number"),
        ("runs?caller=%00nobody", 200, "No run matches"),
        ("memory?node=gone", 400, "not found"),
        ("memory?from=1e99", 400, "must be a number"),
        ("memory?q=%22%28*&type=odd", 200, "Nothing matches"),
        ("functions?q=zzzzqqq&name=No.such", 200, "No function matches"),
        ("playground?run=gone", 400, "no longer kept"),
        ("oauth-gone-x?code=1", 400, "no longer in the configuration"),
        ("assets/..%2Fsite.py", 404, "Not Found"),
    ],
)
def test_a_wrong_address_gets_an_explanation(server, address, status, text):
    with as_script(server.base, server.session) as operator:
        answer = operator.get(address)
    assert (answer.status_code, text in answer.text) == (status, True), answer.text


def test_links_and_sessions_are_hashed_shared_by_replicas_and_end(database, database_url, tmp_path):
    public = "https://gateway.example.com/tools"
    config = write_config(tmp_path, database=database_url, public_url=public, servers=BUNDLED, memory=KEYWORDS_ONLY)

    def stored(table):
        with database.reading() as connection:
            return connection.execute(select(table)).all()

    def new_link(**terms):
        with database.writing() as connection:
            link = ConsoleLink(**terms)
            sessions.add_link(connection, link.secret, link.expires_at)
        return link.at(public)

    with started(config) as first, started(config, command=("memory", "serve")) as second:
        link = printed_link(first)
        assert link.startswith(f"{public}/#")
        eventually(lambda: len(stored(console_links)) == 2)
        assert link.partition("=")[2] not in str(stored(console_links))
        with ThreadPoolExecutor(6) as pool:
            tries = pool.map(lambda _: spend(second.base, link), range(6))
        [session] = [answer.headers[SESSION] for answer in tries if answer.is_success]
        assert session not in str(stored(console_sessions))
        assert spend(first.base, new_link(expires_at=time.time() - 1)).status_code == 400

        pause = execute(first, SCRIPT)["paused"]
        with as_script(first.base, session) as operator:
            operator.headers["Origin"] = "https://gateway.example.com"
            run = re.search(r"runs\?id=\w+", operator.get("runs?caller=local&outcome=paused").text)[0]
            node = re.search(r"memory\?node=[\w-]+", operator.get("memory?type=todoList").text)[0]
            for address, text in {
                "servers": f"{public}/mcp",
                run: "Mimir.memoryClear",
                "approvals": pause,
                "memory?q=sweep": "Sweep",
                "memory?tab=lists": "1 of 2",
                node: "Dust",
                "personal": "Belongs to local.",
                "personal?tab=tokens": "Create token",
                "personal?tab=memories&q=local": "Nothing matches",
            }.items():
                assert text in operator.get(address).text, address
            assert operator.post("approvals/count", json={}).json() == 1
            with database.writing() as connection:
                connection.execute(update(console_sessions).values(expires_at=time.time()))
            assert operator.get("runs").status_code == 401

            operator.headers[SESSION] = spend(second.base, new_link()).headers[SESSION]
            assert operator.get("runs").status_code == 200
            assert "Ended 1 session" in codeweir("console", "--log-out", "--config", config).stdout
            assert operator.get("runs").status_code == 401
            assert spend(second.base, printed_link(second)).status_code == 400


def test_the_command_finds_a_running_gateway_or_else_serves_the_console_without_tools(tmp_path):
    config = write_config(tmp_path, servers=BUNDLED, memory=KEYWORDS_ONLY, logger={"format": "json"})
    with started(config) as gateway:
        pause = execute(gateway, SCRIPT)["paused"]
        link = codeweir("console", "--config", config).stdout.strip()
        assert link.startswith(f"{gateway.base}/#") and spend(gateway.base, link).is_success
        assert "#link" not in gateway.log.read_text()
        gateway.kill()
    with contextlib.ExitStack() as stack:
        own = stack.enter_context(subprocess.Popen([CODEWEIR, "console", "--config", config], stdout=subprocess.PIPE))
        stack.callback(own.terminate)
        link = own.stdout.readline().decode().strip()
        base = link.partition("/#")[0]
        operator = stack.enter_context(as_script(base, spend(base, link).headers[SESSION]))
        assert "--stdio" in operator.get("servers").text
        assert "Approved" in operator.post("approvals/approve", json={"id": pause}).text
        listed = httpx2.post(f"{base}/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
        assert listed.json()["result"]["tools"] == []
    assert own.returncode == 0
    assert "needsConfirmation" in codeweir("run", "--resume", pause, "--config", config).stdout


def test_nothing_of_the_pages_is_imported_until_the_console_is_opened(tmp_path):
    with started(write_config(tmp_path, servers=[]), env={"PYTHONPROFILEIMPORTTIME": "1"}) as gateway:
        printed_link(gateway)
        assert execute(gateway, "1") == {"result": 1}
        assert not re.search(r"jinja2|console\.pages", gateway.log.read_text())
        httpx2.get(gateway.base, timeout=60)
        assert "jinja2" in gateway.log.read_text()
        with as_script(gateway.base, spend(gateway.base, printed_link(gateway)).headers[SESSION]) as operator:
            assert '"builtin": "mimesis"' in operator.get("personal").text  # how to turn it on


def test_logging_out_cancels_a_link_that_was_printed_and_is_not_yet_stored(database):
    def opens(link):
        with database.writing() as connection, contextlib.suppress(UserError):
            sessions.add_printed_link(connection, link.secret, link.expires_at)
            return bool(sessions.spend_link(connection, link.secret, sessions.ConsoleSession()))
        return False

    earlier = ConsoleLink()
    with database.writing() as connection:
        sessions.close_all(connection, LINK_LIFETIME_S)
    assert (opens(earlier), opens(ConsoleLink())) == (False, True)
