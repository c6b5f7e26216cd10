"""Runs that lose their process."""

import json

from sqlalchemy import delete, update

from gateway import run_records
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision
from hosting.caller import Caller
from hosting.storage.tables import claims
from memory.backend import Backend
from memory.planning.runs import store
from memory.planning.tables import plan_runs
from memory.settings import MemorySettings
from tests.support.chat import script, steps
from tests.support.deadlocks import deadlock_once, postgres_only
from tests.support.gateway import codeweir, running, started, write_config
from tests.support.ledger import Ledger
from tests.support.mimir import KEYWORDS_ONLY, Client, open_mimir, sqlite_only
from tests.support.plans import ended, happens, planned, properties, status_when, statuses


async def expire_leases(database):
    """As time would, ten seconds later."""
    await database.write(lambda connection: connection.execute(delete(claims)))


async def test_a_kill_in_mid_run_loses_nothing_and_repeats_no_write(database, database_url, chat, tmp_path):
    ledger = Ledger(tmp_path)
    slow_write = script('await Ledger.write({entry: "cut", wait_ms: 50000})')
    workers = {
        "first": steps(script('await Ledger.write({entry: "first"})')),
        "cut": steps(slow_write, slow_write),
        "paused": steps(script("await Ledger.erase({})")),
        "last": steps(script('await Ledger.write({entry: "last"})')),
    }
    chat.worker = lambda asked: workers[asked.title](asked)
    config = {
        "servers": [ledger.server(), {"name": "mimir", "builtin": "mimir"}],
        "policy": [
            {"match": "Ledger.erase", "action": "ask"},
            {"match": "Ledger.write", "caller": "ada", "arguments": {"entry": "last"}, "action": "deny"},
        ],
        "memory": KEYWORDS_ONLY | {"planning": chat.settings(worker_tools=True)},
        "database": database_url,
    }
    async with running(**config) as agent:
        mimir = Client(await agent.gateway.builtins.toolset("mimir"), Caller("ada"))
        list_id, _ = await planned(mimir, chat, first="", cut="first", paused="first", last="cut paused")
        await agent.gateway.builtins.stop_plans()
        await mimir.mimir_execute(todo_list_id=list_id)

    async with open_mimir(database) as mimir:
        with started(write_config(tmp_path, **config)) as process:
            await status_when(mimir, list_id, lambda run: "waiting_for" in run["tasks"][2] and "cut" in ledger.entries)
            process.kill()
        [pause] = await database.read(stored_pauses.waiting)
        await database.write(stored_pauses.decide, pause.id, Decision(approve=True), by="test")
        await expire_leases(database)
        async with running(**config) as agent:
            (await agent.gateway.builtins.backend()).planning.continue_runs()
            run = await ended(mimir, list_id)

    assert (run["status"], [task["attempts"] for task in run["tasks"]]) == ("completed", [1, 1, 1, 1])
    assert ledger.entries == ["first", "cut", "erase"]  # "last" is still beyond the starter's rights
    assert chat.worked.count("first") == 2
    told, refused = [asked for asked in chat.of("worker") if asked.title == "cut"][-1].tool_answers
    assert told.startswith("The outcome is unknown") and refused.startswith("Not run again")
    assert "The outcome of 1 of its scripts is unknown" in run["report"]


async def test_a_process_that_has_lost_a_run_can_write_nothing_more_to_it(database, mimir, chat):
    answers = iter(["stale", "fresh"])
    chat.worker = lambda asked: (answer := next(answers)) and chat.gate.wait(60) and answer
    list_id, _ = await planned(mimir, chat, a="")
    run = await mimir.mimir_execute(todo_list_id=list_id)
    await happens(lambda: chat.worked)
    await database.write(store.take_up, run["execution_id"])
    chat.gate.set()
    assert (await ended(mimir, list_id))["tasks"][0]["output"] == "fresh"
    assert [asked.task["workerOutput"] for asked in chat.of("checker")] == ["fresh"]


@sqlite_only
async def test_a_run_outlives_the_command_that_started_it(mimir, chat, tmp_path):
    chat.hold("b")
    list_id, _ = await planned(mimir, chat, a="", b="a")
    memory = KEYWORDS_ONLY | {"planning": chat.settings()}
    config = write_config(tmp_path, servers=[{"name": "mimir", "builtin": "mimir"}], memory=memory)
    code = f"""const todo_list_id = "{list_id}";
    let run = await Mimir.mimirExecute({{todo_list_id}});
    while (run.progress < 50) {{
      await new Promise((done) => setTimeout(done, 50));
      run = await Mimir.mimirExecute({{todo_list_id, action: "status"}});
    }}
    return run.status"""
    command = codeweir("run", "-", "--config", config, input=code)
    assert (json.loads(command.stdout), command.stderr) == ({"result": "running"}, "")
    left = await mimir.mimir_execute(todo_list_id=list_id, action="status")
    assert (statuses(left)["a"], left["message"][:10]) == ("completed", "No process")
    chat.gate.set()
    run = await mimir.mimir_execute(todo_list_id=list_id, wait=True)
    assert (run["execution_id"], run["status"], chat.worked.count("a")) == (left["execution_id"], "completed", 1)


@sqlite_only
async def test_a_script_that_is_cut_off_after_its_approval_is_not_sent_again(database, chat, tmp_path):
    ledger = Ledger(tmp_path)
    slow = script('await Ledger.erase({}); await Ledger.write({entry: "cut", wait_ms: 50000})')
    chat.worker = steps(slow, slow)
    config = {
        "servers": [ledger.server(), {"name": "mimir", "builtin": "mimir"}],
        "policy": [{"match": "Ledger.erase", "action": "ask"}],
        "memory": KEYWORDS_ONLY | {"planning": chat.settings(worker_tools=True)},
    }
    async with running(**config) as agent:
        mimir = Client(await agent.gateway.builtins.toolset("mimir"))
        list_id, _ = await planned(mimir, chat, a="")
        await mimir.mimir_execute(todo_list_id=list_id)
        await status_when(mimir, list_id, lambda run: "waiting_for" in run["tasks"][0])
        [pause] = await database.read(stored_pauses.waiting)
        await database.write(stored_pauses.decide, pause.id, Decision(approve=True), by="test")
        await happens(lambda: "cut" in ledger.entries)
        going = await mimir.mimir_execute(todo_list_id=list_id, action="status")
        assert ("waiting_for" in going["tasks"][0], going["active_agents"]["worker"]) == (False, 1)
    async with running(**config) as agent:
        mimir = Client(await agent.gateway.builtins.toolset("mimir"))
        await mimir.mimir_execute(todo_list_id=list_id)
        run = await ended(mimir, list_id)
    told, refused = chat.of("worker")[-1].tool_answers
    assert told.startswith("The outcome is unknown") and refused.startswith("Not run again")
    assert (ledger.entries, "The outcome of 1 of its scripts is unknown" in run["report"]) == (["erase", "cut"], True)


@sqlite_only
async def test_a_server_goes_on_looking_for_runs_after_a_look_has_failed(database, chat, caplog):
    chat.hold("a")
    async with open_mimir(database, planning=chat.settings()) as mimir:
        list_id, _ = await planned(mimir, chat, a="")
        await mimir.mimir_execute(todo_list_id=list_id)
        await happens(lambda: chat.worked)
    chat.gate.set()
    await database.write(lambda connection: connection.execute(update(plan_runs).values(terms="!" + plan_runs.c.terms)))
    settings = MemorySettings.model_validate(KEYWORDS_ONLY | {"planning": chat.settings()})
    async with Backend(database, settings, run_records) as backend:
        backend.planning.continue_runs()
        await happens(lambda: "will be repeated" in caplog.text)
        await database.write(
            lambda connection: connection.exec_driver_sql("UPDATE plan_runs SET terms = substr(terms, 2)")
        )
        assert (await ended(Client(backend.toolset("mimir")), list_id))["status"] == "completed"


@postgres_only
async def test_a_task_whose_start_loses_a_deadlock_still_marks_its_todo(database, mimir, chat):
    chat.hold("a")
    list_id, todos = await planned(mimir, chat, a="")
    has_struck = deadlock_once(database, "UPDATE ON plan_tasks")
    await mimir.mimir_execute(todo_list_id=list_id)
    await happens(lambda: chat.worked)
    assert (has_struck(), (await properties(mimir, todos["a"]))["status"]) == (True, "in_progress")
