"""Workers that act, through a real gateway."""

import asyncio
import contextlib
import json
import os
from dataclasses import replace

import mcp
import pytest

from gateway import run_records
from gateway.audit import store
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision
from gateway.secrets.masking import Masker
from gateway.upstreams.credentials.logins import ServerLogin
from hosting.access import accounts, tokens
from hosting.caller import Caller
from hosting.errors import UserError
from tests.support.chat import Raw, Use, in_turn, script, steps, verdict
from tests.support.clients import execute
from tests.support.gateway import CODEWEIR, running, write_config
from tests.support.ledger import Ledger
from tests.support.mimir import KEYWORDS_ONLY, Client, Failed, open_mimir, sqlite_only
from tests.support.plans import ended, happens, planned, run_of, status_when
from tests.support.ports import free_port
from tests.support.serving import served
from tests.support.upstreams import quirky
from tests.support.waiting import until

ASK = [{"match": "Ledger.erase", "caller": "worker", "action": "ask"}]
WRITE = script('await Ledger.write({entry: "one"}); return "written"')
ERASE = script('await Ledger.erase({paths: ["old"]}); return "erased"')


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


@pytest.fixture
def granted(database, database_url, chat, ledger):
    """Opens a gateway and a memory whose workers may use it, as its builtin or as a server apart."""

    @contextlib.asynccontextmanager
    async def opened(where="builtin", policy=()):
        memory = KEYWORDS_ONLY | {"planning": chat.settings(worker_tools=True)}
        servers = [ledger.server(), {"name": "mimir", "builtin": "mimir"}]
        async with running(servers=servers, policy=policy, memory=memory, database=database_url) as agent:
            if where == "builtin":
                yield agent, Client(await agent.gateway.builtins.toolset("mimir"))
                return
            async with (
                served(agent.gateway.tools, database=database_url) as url,
                open_mimir(database, planning=chat.settings(worker_tools=f"{url}/mcp")) as mimir,
            ):
                yield agent, mimir

    return opened


async def pause_of(mimir, list_id):
    run = await status_when(mimir, list_id, lambda run: "waiting_for" in run["tasks"][0])
    return run["tasks"][0]["waiting_for"].split("approve ")[1].split("`")[0]


@pytest.mark.parametrize("where", ["builtin", "apart"])
async def test_a_worker_acts_and_waits_for_a_person_where_policy_asks(granted, where, chat, ledger, database):
    chat.worker = steps(Use("list_functions", {"query": "erase"}), WRITE, ERASE)
    chat.checker = lambda asked: verdict(90, changedFiles=["ledger.txt"])
    async with granted(where, ASK) as (agent, mimir):
        list_id, _ = await planned(mimir, chat, a="")
        await Client(mimir.toolset, Caller("ada")).mimir_execute(todo_list_id=list_id)
        pause_id = await pause_of(mimir, list_id)
        assert (ledger.entries, len(chat.of("worker"))) == (["one"], 3)
        await database.write(stored_pauses.decide, pause_id, Decision(approve=True), by="test")
        run = await ended(mimir, list_id)
        await agent.gateway.audit.flush()
        audited = await database.read(store.find_run, (await database.read(stored_pauses.find, pause_id)).run_id)
    assert (ledger.entries, run["tasks"][0]["output"]) == (["one", "erase"], '{"result":"erased"}')
    assert audited.caller == "worker for ada"
    last = chat.of("worker")[-1]
    assert [tool["function"]["name"] for tool in last.body["tools"]] == [
        *("list_functions", "get_function_details", "execute")
    ]
    assert "Ledger.erase" in last.tool_answers[0]
    assert [each["code"] for each in chat.of("checker")[0].subject["scripts"]] == [
        use.arguments["code"] for use in (WRITE, ERASE)
    ]
    assert "ran 2 scripts" in run["report"] and "## Changed files\n\n- ledger.txt" in run["report"]


@sqlite_only
async def test_a_worker_cannot_pass_a_denial_its_starters_rights_or_start_a_plan(granted, chat, ledger, database):
    plans = script('return await Mimir.mimirChain({task: "More"})')
    chat.worker = steps(ERASE, Use("execute", {"resume": "p_1"}), WRITE, plans, Use("approve", {}))
    policy = [*ASK, {"match": "Ledger.write", "caller": "ada", "action": "deny"}]
    async with granted(policy=policy) as (_, mimir):
        list_id, _ = await planned(mimir, chat, a="")
        await Client(mimir.toolset, Caller("ada")).mimir_execute(todo_list_id=list_id)
        pause_id = await pause_of(mimir, list_id)
        await mimir.mimir_execute(todo_list_id=list_id)  # by a caller who may write, which must change nothing
        await database.write(stored_pauses.decide, pause_id, Decision(approve=False), by="test")
        await ended(mimir, list_id)
    denied, resumed, written, chained, unknown = chat.of("worker")[-1].tool_answers
    assert "No call was made." in denied
    assert all("Nothing ran." in answer for answer in (written, chained))
    assert ("resumed for you" in resumed, "no such tool" in unknown) == (True, True)
    assert (ledger.entries, len(chat.of("planner"))) == ([], 1)


@sqlite_only
async def test_a_retry_and_a_later_run_are_told_what_was_already_done(granted, chat):
    chat.worker = lambda asked: "Done" if "earlierScripts" in asked.subject or asked.tool_answers else WRITE
    chat.checker = in_turn(verdict(10), verdict(5), verdict(0), verdict(90))
    async with granted() as (_, mimir):
        list_id = (await run_of(mimir, chat, a=""))["todo_list_id"]
        await mimir.mimir_execute(todo_list_id=list_id, wait=True, max_retries=0)
        await Client(mimir.toolset, Caller("bob")).mimir_execute(todo_list_id=list_id, wait=True)
    retry, again, by_bob = (asked.subject["earlierScripts"] for asked in chat.of("worker")[2:])
    assert retry == again == [WRITE.arguments | {"outcome": '{"result":"written"}'}]
    assert len(by_bob) == 1 and "written" not in json.dumps(by_bob) and "Ledger" not in json.dumps(by_bob)


async def test_workers_stop_acting_when_their_starter_loses_the_last_token(granted, chat, ledger, database):
    chat.worker = steps(WRITE)
    chat.hold("a")
    await database.write(accounts.ensure, "ada")
    issued = await database.write(tokens.issue, "ada")
    async with granted() as (_, mimir):
        list_id, _ = await planned(mimir, chat, a="")
        await Client(mimir.toolset, Caller("ada", profile="agent")).mimir_execute(todo_list_id=list_id)
        await happens(lambda: chat.worked)
        await database.write(tokens.revoke, issued.token.id)
        chat.gate.set()
        run = await ended(mimir, list_id)
    assert (ledger.entries, "no longer has a token" in run["tasks"][0]["error"]) == ([], True)


@sqlite_only
async def test_a_cancel_ends_a_script_in_flight_and_the_report_says_so(granted, chat, ledger):
    chat.worker = steps(
        script('await Ledger.write({entry: "one", wait_ms: 50000}); await Ledger.write({entry: "two"})')
    )
    async with granted() as (agent, mimir):
        code = 'const { todo_list_id } = await Mimir.mimirChain({task: "Build"});'
        list_id = await agent.value(f"{code} return (await Mimir.mimirExecute({{todo_list_id}})).todo_list_id")
        await happens(lambda: ledger.entries)
        run = await mimir.mimir_execute(todo_list_id=list_id, action="cancel")
        await until(lambda: mimir.memory_lock("query_available", type="todo"), 30)
        assert "can take minutes" in await agent.text("get_function_details", functions=["Mimir.mimirChain"])
    assert (ledger.entries, "The outcome of 1 of its scripts is unknown" in run["report"]) == (["one"], True)


async def test_a_cancel_withdraws_the_request_for_approval(granted, chat, database):
    chat.worker = steps(ERASE)
    async with granted(policy=ASK) as (_, mimir):
        list_id, _ = await planned(mimir, chat, a="")
        await mimir.mimir_execute(todo_list_id=list_id)
        pause_id = await pause_of(mimir, list_id)
        await mimir.mimir_execute(todo_list_id=list_id, action="cancel")
        assert await database.read(stored_pauses.waiting) == []
        with pytest.raises(UserError, match="expired"):
            await database.write(stored_pauses.decide, pause_id, Decision(approve=True), by="test")


@sqlite_only
async def test_workers_act_and_wait_for_approval_in_a_gateway_on_stdio(chat, ledger, database, tmp_path):
    chat.worker = steps(WRITE, ERASE)
    memory = KEYWORDS_ONLY | {"planning": chat.settings(worker_tools=True)}
    servers = [ledger.server(), {"name": "mimir", "builtin": "mimir"}]
    config = write_config(tmp_path, servers=servers, policy=ASK, memory=memory)
    command = mcp.StdioServerParameters(
        command=CODEWEIR, args=["start", "--stdio", "--config", str(config)], env=dict(os.environ)
    )
    code = """const { todo_list_id } = await Mimir.mimirChain({task: "Build"});
    return (await Mimir.mimirExecute({todo_list_id, wait: true})).status"""
    async with mcp.Client(command) as client:
        running_plan = asyncio.create_task(execute(client, code))
        [pause] = await until(lambda: database.read(stored_pauses.waiting))
        assert (pause.caller, ledger.entries) == ("worker for local", ["one"])
        await database.write(stored_pauses.decide, pause.id, Decision(approve=True), by="test")
        assert (await running_plan, ledger.entries) == ({"result": "completed"}, ["one", "erase"])


@sqlite_only
async def test_a_grant_that_cannot_work_is_explained(database, chat, tmp_path):
    async def outcome(grant):
        async with open_mimir(database, planning=chat.settings(worker_tools=grant, timeout_s=0.01)) as mimir:
            list_id = (await mimir.todo_list("create", title="Plan"))["list"]["id"]
            await mimir.todo("create", title="a", list_id=list_id)
            return (await mimir.mimir_execute(todo_list_id=list_id, wait=True))["tasks"][0]["error"]

    with pytest.raises(Failed, match="not inside a gateway"):
        await outcome(True)
    assert "cannot be reached" in await outcome(f"http://127.0.0.1:{free_port()}")
    async with open_mimir(database) as mimir:
        async with served(mimir.toolset, database=f"sqlite:///{tmp_path}/other.db") as url:
            assert "same database" in await outcome(url)
        async with served(mimir.toolset) as url:
            assert "not a Codeweir gateway" in await outcome(url)


@sqlite_only
async def test_a_worker_waits_for_a_gateway_that_is_down_or_hangs_up(granted, database, chat, ledger):
    chat.worker, port = steps(WRITE), free_port()
    settings = chat.settings(worker_tools=f"http://127.0.0.1:{port}")
    async with granted() as (agent, _), open_mimir(database, planning=settings) as mimir:
        list_id, _ = await planned(mimir, chat, a="")
        await mimir.mimir_execute(todo_list_id=list_id)
        await status_when(mimir, list_id, lambda run: "cannot be reached" in run["tasks"][0].get("waiting_for", ""))
        async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", port):
            await status_when(mimir, list_id, lambda run: "did not answer" in run["tasks"][0].get("waiting_for", ""))
        async with served(agent.gateway.tools, port=port):
            assert ((await ended(mimir, list_id))["status"], ledger.entries) == ("completed", ["one"])


@sqlite_only
async def test_an_approved_script_that_cannot_resume_yet_is_not_given_up(granted, database, chat, ledger, monkeypatch):
    seen, look = [], run_records.pause_standing

    def noting(*arguments):
        seen.append(found := look(*arguments))
        return found

    monkeypatch.setattr(run_records, "pause_standing", noting)
    chat.worker = steps(ERASE)
    async with granted(policy=ASK) as (agent, mimir):
        list_id, _ = await planned(mimir, chat, a="")
        await mimir.mimir_execute(todo_list_id=list_id)
        pause_id = await pause_of(mimir, list_id)
        config = agent.gateway.loaded.config
        full = config.model_copy(update={"limits": config.limits.model_copy(update={"runs": 1, "queue": 0})})
        await agent.gateway.reconfigure(replace(agent.gateway.loaded, config=full))
        with await agent.gateway.admission.admit(agent.request.caller):
            await database.write(stored_pauses.decide, pause_id, Decision(approve=True), by="test")
            # The worker looks before it tries to resume, and again once it has been turned away.
            await happens(lambda: seen.count((pause_id, "decided")) >= 2)
        run = await ended(mimir, list_id)
    assert (ledger.entries, run["tasks"][0]["output"]) == (["erase"], '{"result":"erased"}')


@sqlite_only
@pytest.mark.parametrize("where", ["builtin", "apart"])
@pytest.mark.parametrize("ending", ["cancel", "delete and cancel", "delete", "clear"])
async def test_workers_stop_when_another_server_cancels_or_deletes_the_plan(
    granted, where, ending, chat, ledger, database
):
    chat.worker = steps(script("for (let n = 0; n < 900; n++) await Ledger.write({entry: `${n}`, wait_ms: 30})"))
    async with granted(where) as (_, mimir), open_mimir(database) as other:
        list_id, _ = await planned(mimir, chat, a="")
        await mimir.mimir_execute(todo_list_id=list_id)
        await happens(lambda: ledger.entries)
        if "delete" in ending:
            await other.todo_list("delete", list_id=list_id)
        if ending == "clear":
            await other.confirmed("memory_clear", type="ALL")
        if "cancel" in ending:
            run = await other.mimir_execute(todo_list_id=list_id, action="cancel")
        else:
            run = await ended(other, list_id)
        written = ledger.entries
        await asyncio.sleep(0.3)
    assert (run["status"], "memory_node_id" in run) == ("cancelled", ending == "cancel")
    assert ledger.entries == written


@pytest.mark.parametrize(
    ("policy", "reads"),
    [
        ([], False),
        ([{"caller": "worker", "action": "allow"}, {"match": "Mimesis.*", "action": "allow"}], False),
        ([{"match": "Mimesis.*", "caller": "worker", "action": "allow"}], True),
    ],
)
async def test_a_worker_reads_its_starters_personal_memory_only_if_a_rule_says_just_that(chat, policy, reads):
    chat.worker = steps(script('return (await Mimesis.mimesisContext({prompt: "health"})).briefing'))
    memory = KEYWORDS_ONLY | {"planning": chat.settings(worker_tools=True)}
    servers = [{"name": name, "builtin": name} for name in ("mimir", "mimesis")]
    async with running(servers=servers, memory=memory, policy=policy) as agent:
        await agent.value('await Mimesis.mimesisRemember({text: "My health: I have asthma"})')
        run = await run_of(Client(await agent.gateway.builtins.toolset("mimir")), chat, a="")
    assert ("asthma" in json.dumps(run)) == reads


DENIED_TO_BOB = {"match": "Ledger.*", "caller": "bob", "action": "deny"}


@sqlite_only
@pytest.mark.parametrize(
    ("policy", "reads"),
    [
        ([DENIED_TO_BOB], False),
        ([{"caller": ["local", "worker"], "action": "allow"}, {"match": "Ledger.*", "action": "deny"}], False),
        ([DENIED_TO_BOB, {"match": "Ledger.*", "caller": "worker", "action": "allow"}], True),
        ([{"caller": "bob", "action": "deny"}], True),
        ([{"caller": ["local", "worker"], "action": "allow"}, {"action": "deny"}], True),
    ],
)
async def test_a_worker_reads_nothing_that_is_denied_to_someone_who_can_read_its_output(granted, chat, policy, reads):
    chat.worker = steps(WRITE, script("return await Ledger.sleep({ms: 1})"))
    async with granted(policy=policy) as (_, mimir):
        await run_of(mimir, chat, a="")
    written, read = chat.of("worker")[-1].tool_answers
    assert (written, "denied" in read) == ('{"result":"written"}', not reads)


@pytest.mark.parametrize("policy", [[], [{"match": "Own.*", "caller": "worker", "action": "allow"}]])
async def test_a_worker_uses_its_starters_own_key_only_if_a_rule_says_just_that(chat, policy):
    chat.worker = steps(script("await Own.about({}); return 'reached'"))
    own = quirky('tools=[{"name": "about"}]', name="own", auth={"type": "caller_key", "env": "KEY"})
    memory = KEYWORDS_ONLY | {"planning": chat.settings(worker_tools=True)}
    async with running(servers=[own, {"name": "mimir", "builtin": "mimir"}], memory=memory, policy=policy) as agent:
        login = ServerLogin(agent.gateway.loaded.config.servers[0], "local", agent.gateway.database, Masker())
        await login.store_key("the-starters-key-123")
        await agent.value("await Own.about({})")
        await run_of(Client(await agent.gateway.builtins.toolset("mimir")), chat, a="")
    [answer] = chat.of("worker")[-1].tool_answers
    assert (answer == '{"result":"reached"}') if policy else ("denied" in answer)


@sqlite_only
async def test_a_thinking_model_gets_its_message_back_as_it_came(granted, chat):
    function = {"name": "execute", "arguments": '{"code": "return 1"}'}
    call = {
        "id": "a",
        "type": "function",
        "function": function,
        "extra_content": {"google": {"thought_signature": "x"}},
    }
    message = {"role": "assistant", "content": "", "reasoning_content": "First a script.", "tool_calls": [call]}
    chat.worker = steps(Raw(200, json.dumps({"choices": [{"message": message}]})))
    async with granted() as (_, mimir):
        list_id, _ = await planned(mimir, chat, a="")
        await mimir.mimir_execute(todo_list_id=list_id)
        await ended(mimir, list_id)
    assert chat.of("worker")[-1].body["messages"][-2] == message
