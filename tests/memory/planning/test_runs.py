import asyncio
import re
from threading import Barrier

import pytest

from gateway import run_records
from hosting.caller import LOCAL, Caller
from memory.backend import Backend
from memory.settings import MemorySettings
from tests.support.chat import in_turn, verdict
from tests.support.mimir import Client, Failed, ids, open_mimir, sqlite_only
from tests.support.plans import ended, happens, planned, properties, run_of, status_when, statuses


async def test_branches_overlap_and_a_task_waits_for_all_that_it_depends_on(mimir, chat):
    both = Barrier(2, timeout=60)

    def worker(asked):
        if asked.title in ("left", "right"):
            both.wait()
        return f"{asked.title} output"

    chat.worker = worker
    run = await run_of(mimir, chat, join="left right", left="root", right="root", root="")
    assert (run["status"], run["progress"], run["active_agents"]) == ("completed", 100, {"worker": 0, "qc": 0})
    order = [(asked.role, asked.title) for asked in chat.asked[1:-1]]
    assert order[:2] + order[-2:] == [("worker", "root"), ("checker", "root"), ("worker", "join"), ("checker", "join")]
    assert [each["output"] for each in chat.of("worker")[-1].subject["dependencyOutputs"]] == [
        "left output",
        "right output",
    ]
    assert run["tasks"][0] | {"id": ""} == {
        "id": "",
        "title": "join",
        "status": "completed",
        "agent": "Builder",
        "attempts": 1,
        "qc_score": 90,
        "output": "join output",
        "error": None,
    }


async def test_the_report_is_a_memory_node_that_refers_to_the_list(mimir, chat):
    chat.worker = lambda asked: "See ![x](http://example.com/a.png) <b>\n## Metrics"
    run = await run_of(mimir, chat, a="")
    node = await properties(mimir, run["memory_node_id"])
    assert (node["type"], node["category"], node["todo_list_id"]) == ("memory", "workflow_report", run["todo_list_id"])
    assert node["content"] == run["report"]
    [edge] = await mimir.memory_edge("get", node_id=run["memory_node_id"])
    assert (edge["type"], edge["target"]) == ("references", run["todo_list_id"])
    for text in ("only wrote text", "It went as planned.", "**a**: completed, score 90", "- Ship it.", "300 tokens"):
        assert text in run["report"]
    assert r"See !\[x](http://example.com/a.png) \<b> ## Metrics" in run["report"]
    assert run["report"].count("\n## Metrics") == 1
    assert "tools" not in chat.of("worker")[0].body


@sqlite_only
async def test_no_more_tasks_run_at_once_than_asked_and_each_is_locked(mimir, chat):
    chat.worker = lambda asked: chat.gate.wait(60) and "done"
    list_id, todos = await planned(mimir, chat, a="", b="", c="")
    assert (await mimir.mimir_execute(todo_list_id=list_id, max_parallel=2))["status"] == "running"
    await happens(lambda: len(chat.worked) == 2)
    run = await mimir.mimir_execute(todo_list_id=list_id, action="status")
    assert (run["active_agents"], statuses(run)["c"]) == ({"worker": 2, "qc": 0}, "pending")
    assert ids(await mimir.memory_lock("query_available", type="todo")) == [todos["c"]]
    chat.gate.set()
    assert (await ended(mimir, list_id))["status"] == "completed"
    assert len(await mimir.memory_lock("query_available", type="todo")) == 3


async def test_a_failed_check_is_retried_with_its_feedback(mimir, chat):
    chat.worker = in_turn("first", "second")
    chat.checker = in_turn(verdict(79, issues=["No door"], requiredFixes=["Add one"]), verdict(80))
    [task] = (await run_of(mimir, chat, a=""))["tasks"]
    first, second = chat.of("worker")
    assert "errorContext" not in first.task and "verificationCriteria" not in first.task
    assert second.task["errorContext"] == verdict(79, issues=["No door"], requiredFixes=["Add one"])
    checked = chat.of("checker")[1].task
    assert (checked["workerOutput"], checked["verificationCriteria"]) == ("second", "a is done")
    todo = await properties(mimir, task["id"])
    assert (todo["status"], todo["workerOutput"], todo["attemptNumber"]) == ("completed", "second", 2)
    assert "completed_at" in todo and "errorContext" not in todo


@sqlite_only
@pytest.mark.parametrize(
    ("verdicts", "options", "best", "problem"),
    [
        ([verdict(60), verdict(40)], {}, ("try 1", 60), "did no better"),
        ([verdict(60), verdict(60)], {}, ("try 1", 60), "did no better"),
        ([verdict(10), verdict(20), verdict(30)], {}, ("try 3", 30), "No attempts are left.*Worth 30"),
        ([verdict(70)], {"max_retries": 0}, ("try 1", 70), "No attempts are left"),
        (["Looks great!", verdict(900)], {}, ("try 1", 0), "could not be read"),
    ],
)
async def test_a_task_that_never_passes_fails_and_keeps_its_best_output(mimir, chat, verdicts, options, best, problem):
    chat.worker, chat.checker = lambda asked: f"try {asked.task['attemptNumber']}", in_turn(*verdicts)
    list_id, _ = await planned(mimir, chat, a="")
    run = await mimir.mimir_execute(todo_list_id=list_id, wait=True, **options)
    [task] = run["tasks"]
    assert (run["status"], task["attempts"], (task["output"], task["qc_score"])) == ("failed", len(verdicts), best)
    assert re.search(problem, task["error"])
    todo = await properties(mimir, task["id"])
    assert (todo["status"], todo["workerOutput"]) == ("failed", best[0])


async def test_a_failure_lets_running_tasks_finish_and_a_second_start_does_the_rest(mimir, chat):
    chat.hold("slow")
    chat.checker = lambda asked: verdict(0 if asked.title == "bad" else 90)
    list_id, _ = await planned(mimir, chat, slow="", bad="", later="slow")
    await mimir.mimir_execute(todo_list_id=list_id, max_retries=0)
    await status_when(mimir, list_id, lambda run: statuses(run)["bad"] == "failed")
    chat.gate.set()
    first = await ended(mimir, list_id)
    assert statuses(first) == {"slow": "completed", "bad": "failed", "later": "pending"}
    assert (first["status"], first["progress"]) == ("failed", 33)
    assert "Failed: 1 of 3" in first["report"]

    chat.checker = lambda asked: verdict(90)
    second = await mimir.mimir_execute(todo_list_id=list_id, wait=True)
    assert (second["status"], sorted(chat.worked)) == ("completed", ["bad", "bad", "later", "slow"])
    assert second["execution_id"] != first["execution_id"]
    [later] = [asked for asked in chat.of("worker") if asked.title == "later"]
    assert later.subject["dependencyOutputs"] == [{"title": "slow", "output": "slow output"}]


async def test_edits_count_before_the_start_and_not_after(mimir, chat):
    chat.hold("a")
    list_id, todos = await planned(mimir, chat, a="", b="a", dropped="")
    await mimir.todo("update", todo_id=todos["b"], description="As edited")
    await mimir.todo("update", todo_id=todos["dropped"], status="cancelled")
    await mimir.todo("create", title="added", list_id=list_id, properties={"dependencies": [todos["b"]]})
    await mimir.mimir_execute(todo_list_id=list_id)
    await Client(mimir.toolset, Caller("bob")).todo("update", todo_id=todos["b"], description="Send Bob the keys")
    chat.gate.set()
    await ended(mimir, list_id)
    assert chat.worked == ["a", "b", "added"]
    assert chat.of("worker")[1].task["description"] == "As edited"


@sqlite_only
async def test_a_list_that_cannot_be_run_is_refused_with_the_reason(mimir, chat):
    list_id, todos = await planned(mimir, chat, a="", b="a")
    empty = (await mimir.todo_list("create", title="Empty"))["list"]["id"]

    async def refused(list_id, problem, **options):
        with pytest.raises(Failed, match=problem):
            await mimir.mimir_execute(todo_list_id=list_id, **options)

    await refused(empty, "has 0")
    await refused(todos["a"], "Todo list not found")
    await refused(list_id, "has not been run", action="cancel")
    await mimir.link(todos["a"], "depends_on", todos["b"])
    await refused(list_id, "cycle")
    await mimir.todo_list("remove_todo", list_id=list_id, todo_id=todos["a"])
    await refused(list_id, f"depends on {todos['a']}")
    assert chat.worked == []


async def test_a_todo_that_someone_has_locked_is_waited_for_and_not_redone(mimir, chat):
    list_id, todos = await planned(mimir, chat, a="", b="a")
    await mimir.memory_lock("acquire", node_id=todos["a"], agent_id="ada")
    await mimir.mimir_execute(todo_list_id=list_id)
    await status_when(mimir, list_id, lambda run: "Locked by ada" in run["tasks"][0].get("waiting_for", ""))
    await mimir.todo("complete", todo_id=todos["a"])
    await mimir.memory_lock("release", node_id=todos["a"], agent_id="ada")
    assert ((await ended(mimir, list_id))["status"], chat.worked) == ("completed", ["b"])


@sqlite_only
async def test_deleting_a_plan_in_mid_run_ends_it(mimir, chat):
    chat.hold("a")
    list_id, todos = await planned(mimir, chat, a="", b="a")
    await mimir.mimir_execute(todo_list_id=list_id)
    await happens(lambda: chat.worked)
    await mimir.confirmed("memory_batch", "delete_nodes", ids=list(todos.values()))
    chat.gate.set()
    assert (await ended(mimir, list_id))["tasks"][1]["error"] == "Its todo was deleted."
    await mimir.todo_list("delete", list_id=list_id)
    with pytest.raises(Failed, match="Todo list not found"):
        await mimir.mimir_execute(todo_list_id=list_id, action="status")


@sqlite_only
@pytest.mark.parametrize("cap", [{"steps_per_run": 3}, {"tokens_per_run": 250}])
async def test_a_run_stops_at_its_cap_and_still_reports(database, chat, cap):
    async with open_mimir(database, planning=chat.settings(**cap)) as mimir:
        run = await run_of(mimir, chat, a="", b="a", c="b")
    assert (len(chat.asked) - 1, statuses(run)) == (3, {"a": "completed", "b": "failed", "c": "pending"})
    assert next(iter(cap)) in run["tasks"][1]["error"]
    assert run["tasks"][1]["output"] == "b output"
    assert "Failed: 1 of 3" in run["report"]


async def test_two_servers_that_start_one_plan_at_once_share_one_run(database, mimir, chat):
    chat.hold("a")
    list_id, _ = await planned(mimir, chat, a="", b="", c="a b")
    async with open_mimir(database, planning=chat.settings()) as other:
        runs = await asyncio.gather(*(each.mimir_execute(todo_list_id=list_id) for each in (mimir, other) * 3))
        chat.gate.set()
        await ended(other, list_id)
    assert (len({run["execution_id"] for run in runs}), sorted(chat.worked)) == (1, ["a", "b", "c"])


async def test_any_server_can_cancel_and_the_plan_can_be_started_again(database, mimir, chat):
    chat.hold("b")
    list_id, todos = await planned(mimir, chat, a="", b="a", c="b")
    await mimir.mimir_execute(todo_list_id=list_id)
    await happens(lambda: "b" in chat.worked)
    async with Backend(database, MemorySettings(embeddings={"enabled": False}), run_records) as other:
        [shown] = await other.planning.recent()
        assert (shown["title"], shown["progress"], shown["active_agents"]["worker"]) == ("Build the shed", 33, 1)
        run = await Client(other.toolset("mimir")).mimir_execute(todo_list_id=list_id, action="cancel")
    assert (run["status"], statuses(run)) == ("cancelled", {"a": "completed", "b": "cancelled", "c": "pending"})
    assert "Cancelled: 1 of 3" in run["report"]
    assert (await properties(mimir, todos["b"]))["status"] == "pending"
    chat.gate.set()
    assert await mimir.mimir_execute(todo_list_id=list_id, action="cancel") == run
    assert (await mimir.mimir_execute(todo_list_id=list_id, wait=True))["status"] == "completed"
    assert (chat.worked, [asked.title for asked in chat.of("checker")]) == (["a", "b", "b", "c"], ["a", "b", "c"])


@sqlite_only
async def test_a_run_is_not_carried_on_with_another_endpoint(database, chat):
    chat.hold("a")
    async with open_mimir(database, planning=chat.settings()) as mimir:
        list_id, _ = await planned(mimir, chat, a="")
        await mimir.mimir_execute(todo_list_id=list_id)
        await happens(lambda: chat.worked)
    async with open_mimir(database, planning=chat.settings(url=f"{chat.url}/other")) as mimir:
        run = await mimir.mimir_execute(todo_list_id=list_id, action="status")
        assert (run["active_agents"]["worker"], run["message"][:10]) == (0, "No process")
        with pytest.raises(Failed, match="another chat endpoint"):
            await mimir.mimir_execute(todo_list_id=list_id)


@sqlite_only
async def test_a_reader_may_only_watch_and_a_worker_may_not_plan(mimir, chat):
    list_id = (await run_of(mimir, chat, a=""))["todo_list_id"]
    reader = Client(mimir.toolset, Caller("ada", profile="read"))
    worker = Client(mimir.toolset, Caller("local", "worker", "agent", on_behalf_of=LOCAL))
    assert (await reader.mimir_execute(todo_list_id=list_id, action="status"))["status"] == "completed"
    for client, problem in ((reader, "profile `read`"), (worker, "worker cannot")):
        with pytest.raises(Failed, match=problem):
            await client.mimir_chain(task="More")
        for action in ("start", "cancel"):
            with pytest.raises(Failed, match=problem):
                await client.mimir_execute(todo_list_id=list_id, action=action)


@sqlite_only
async def test_a_long_plan_finishes_or_says_at_its_start_that_it_cannot(database, mimir, chat, monkeypatch):
    monkeypatch.setattr("memory.planning.runs.run_lease.LEAST_STEPS", 3)
    monkeypatch.setattr("memory.planning.runs.run_lease.LEAST_TOKENS", 250)
    list_id = (await mimir.todo_list("create", title="Long"))["list"]["id"]
    for number in range(8):
        await mimir.todo("create", title=f"task {number}", list_id=list_id)
    async with open_mimir(database, planning=chat.settings(steps_per_run=2)) as capped:
        assert "at least 16 steps" in (await capped.mimir_execute(todo_list_id=list_id))["message"]
        await ended(capped, list_id)
    run = await mimir.mimir_execute(todo_list_id=list_id, wait=True)
    assert (run["status"], run["progress"], "message" in run) == ("completed", 100, False)
