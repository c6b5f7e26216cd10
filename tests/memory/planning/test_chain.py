import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory.planning.planner import check_order
from tests.support.chat import in_turn, plan
from tests.support.mimir import Failed, ids, open_mimir, sqlite_only
from tests.support.plans import planned, properties, run_of


async def test_a_plan_is_saved_as_a_list_of_todos_with_their_dependencies(mimir, chat):
    chat.planner = lambda asked: plan(a="", b="a", c="a b")
    made = await mimir.mimir_chain(task="Build the shed", agent_type="pm", create_todos=True)
    a, b, c = ids(made["tasks"])
    assert made["tasks"][2] == {
        "id": c,
        "title": "c",
        "description": "Do c",
        "status": "pending",
        "dependencies": [a, b],
        "workerRole": "Builder",
        "qcRole": "Inspector",
        "verificationCriteria": "c is done",
        "maxRetries": 2,
    }
    assert (made["summary"], made["pm_output"]) == ("The plan.", "Small steps.")
    saved = await mimir.todo_list("get", list_id=made["todo_list_id"])
    assert (saved["list"]["title"], ids(saved["todos"])) == ("Build the shed", [a, b, c])
    assert ids(await mimir.memory_edge("neighbors", node_id=c, edge_type="depends_on")) == [a, b]


@sqlite_only
async def test_a_plan_that_is_not_to_be_saved_leaves_nothing(mimir):
    made = await mimir.mimir_chain(task="Build the shed", create_todos=False)
    assert (made["todo_list_id"], len(made["tasks"]), await mimir.memory_node("query")) == (None, 1, [])


@sqlite_only
@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ("Sure, I can help.", "no JSON object"),
        ('{"tasks": [{"id": 1, "title": "a"', "Expecting"),
        ({"tasks": []}, "length >= 1"),
        ({"tasks": [{"id": 1}]}, "missing required field `title`"),
        ({"tasks": [{"id": 1, "title": "a"}, {"id": "1", "title": "b"}]}, "2 tasks have the id 1"),
        (plan(a="z"), "a depends on z"),
        (plan(a="a"), "cycle: a needs a"),
        (plan(a="c", b="a", c="b"), "cycle: a needs c needs b needs a"),
    ],
)
async def test_a_bad_plan_is_asked_for_once_more_and_then_refused(mimir, chat, answer, problem):
    chat.planner = lambda asked: answer
    with pytest.raises(Failed, match=problem):
        await mimir.mimir_chain(task="Build the shed")
    _, second = chat.asked
    assert problem in second.body["messages"][-1]["content"]
    assert await mimir.memory_node("query") == []


@sqlite_only
async def test_a_corrected_plan_is_read_through_thoughts_and_a_fence(mimir, chat):
    wrapped = f'<think>Maybe {{"tasks": []}}</think>Here:\n```json\n{json.dumps(plan(a="", b="a"))}\n```\nEnjoy {{it}}'
    chat.planner = in_turn(plan(a="a"), wrapped)
    assert len((await mimir.mimir_chain(task="Build the shed"))["tasks"]) == 2


@given(st.dictionaries(st.sampled_from("abcde"), st.lists(st.sampled_from("abcde"), max_size=2)))
def test_an_order_is_accepted_exactly_when_every_task_can_be_reached(dependencies):
    done = set()
    for _ in dependencies:
        done |= {task for task, needed in dependencies.items() if done.issuperset(needed)}
    if done == set(dependencies):
        check_order(dependencies)
    else:
        with pytest.raises(ValueError, match=r"cycle|neither"):
            check_order(dependencies)


async def test_a_later_plan_is_shown_an_earlier_report(mimir, chat):
    await run_of(mimir, chat, roof="")
    await mimir.mimir_chain(task="Paint the shed")
    [related] = chat.of("planner")[-1].subject["relatedMemory"]
    assert related["title"] == "Report: Build the shed"
    assert "roof output" in related["text"]


@sqlite_only
async def test_preambles_are_written_once_a_role_and_given_to_worker_and_checker(mimir, chat):
    def planner(asked):
        return f"Be a fine {asked.subject['role']}." if "role" in asked.subject else plan(a="", b="")

    chat.planner = planner
    for _ in range(2):
        made = await mimir.mimir_chain(task="Build the shed", generate_preambles=True)
    assert len(chat.asked) == 4
    assert len(await mimir.memory_node("query", type="preamble")) == 2
    await mimir.mimir_execute(todo_list_id=made["todo_list_id"], wait=True)
    assert chat.of("worker")[0].body["messages"][0]["content"].startswith("Be a fine Builder.")
    assert chat.of("checker")[0].body["messages"][0]["content"].startswith("Be a fine Inspector.")


async def test_text_that_a_database_could_refuse_survives_a_run(mimir, chat):
    chat.worker = lambda asked: "a\0b 🙂"
    list_id, todos = await planned(mimir, chat, **{"x\0y": ""})
    assert (await mimir.mimir_execute(todo_list_id=list_id, wait=True))["status"] == "completed"
    assert (await properties(mimir, todos["x\0y"]))["workerOutput"] == "a\0b 🙂"
    with pytest.raises(Failed, match="Todo list not found"):
        await mimir.mimir_execute(todo_list_id="no\0such", action="status")


@sqlite_only
async def test_with_no_endpoint_both_tools_name_the_setting(database):
    async with open_mimir(database) as mimir:
        with pytest.raises(Failed, match=r"memory\.planning\.url"):
            await mimir.mimir_chain(task="Build the shed")
        with pytest.raises(Failed, match=r"memory\.planning\.url"):
            await mimir.mimir_execute(todo_list_id="todoList-1")
