"""Correcting, replacing and forgetting."""

import asyncio
import random
from contextlib import suppress

import pytest
from sqlalchemy import select

from gateway import run_records
from hosting.caller import Caller
from hosting.embedding.local import LocalModel
from hosting.storage.schema import all_tables
from memory.backend import Backend
from memory.personal.importers.running import run_import
from memory.personal.importers.sources import ImportSource, SourceRecord, SourceText
from memory.personal.rights import Conflict, NotFound
from memory.personal.store import PersonalMemory
from memory.search.index import SearchIndex
from memory.settings import EmbeddingSettings, MemorySettings
from tests.support.embeddings import EmbeddingServer
from tests.support.mimir import Client, Failed, ids, sqlite_only

ANN = Caller("ann")
CLAUDE = Caller("ann", "claude", "agent")
GUEST = Caller("ann", "guest", "propose")


async def texts(personal):
    return sorted(each["text"] for each in (await personal.memories(ANN))["memories"])


def everything(connection):
    return repr(
        [tuple(row) for table in all_tables().tables.values() for row in connection.execute(select(table))]
    ).lower()


async def import_one(personal, text):
    record = SourceRecord([SourceText(text=text, ref="r", rationale="r")])
    return (await run_import(personal, ANN, ImportSource("hermes", 1, [record])))["created"]


async def test_a_replaced_memory_leaves_briefing_profile_and_search_and_stays_in_the_history(ann, personal):
    old = await ann.mimesis_remember(text="I live in Lisbon")
    new = await ann.mimesis_remember(text="Home is Oslo now", replaces=old["id"])
    assert (new["kind"], new["replaces"]) == ("identity", old["id"])
    assert (await ann.mimesis_context(prompt="Lisbon", budget_mode="fixed"))["memory_ids"] == [new["id"]]
    assert (await personal.profile(ANN))["memories"] == [new]
    assert (await personal.search(ANN, "Lisbon"))["results"] == []

    was = old | {"status": "replaced", "replaced_by": new["id"]}
    history = (await ann.mimesis_explain(id=new["id"]))["history"]
    assert [(each["action"], each.get("was")) for each in history] == [
        ("remembered", None),
        ("replaced", was),
        ("remembered", None),
    ]
    story = await ann.mimesis_explain(id=old["id"], prompt="Lisbon")
    assert (story["item"], story["ranking"]["why"]) == (was, "replaced")
    export = await personal.export(ANN)
    assert (export["memories"], export["candidates"], export["history"][1]["was"]) == ([new], [], was)


@pytest.mark.parametrize("caller", [ANN, CLAUDE])
async def test_only_the_case_or_the_kind_can_change_and_the_old_one_be_deleted(personal, caller):
    candidate = await personal.propose(GUEST, "anna teaches me", "r")
    first = (await personal.approve(ANN, candidate["id"]))["memory_id"]
    second = await personal.remember(caller, "Anna teaches me", replaces=first)
    third = await personal.remember(caller, "Anna teaches me", "identity", second["id"])
    assert await personal.remember(caller, "Anna teaches me", replaces=third["id"]) == third | {"duplicate": True}
    await personal.delete(ANN, second["id"])
    assert (await personal.explain(ANN, first))["item"]["replaced_by"] == third["id"]
    await personal.delete(ANN, first)
    assert [(each["id"], each["text"]) for each in (await personal.profile(ANN))["memories"]] == [
        (third["id"], "Anna teaches me")
    ]


async def test_a_write_names_what_it_may_replace_and_can_then_replace_it(ann, personal):
    await ann.mimesis_remember(text="The boat is blue")
    old = await ann.mimesis_remember(text="My desk is on floor 2")
    new = await ann.mimesis_remember(text="My desk is on floor 5")
    assert "similar" not in old
    assert [(each["id"], each["text"]) for each in new["similar"]] == [(old["id"], old["text"])]
    again = await ann.mimesis_remember(text="My desk is on floor 5", replaces=old["id"])
    assert (again["id"], "similar" in again) == (new["id"], False)
    assert await texts(personal) == ["My desk is on floor 5", "The boat is blue"]


@sqlite_only
async def test_a_write_names_by_keyword_when_the_model_fails(database):
    with EmbeddingServer() as server:
        settings = MemorySettings(embeddings=server.settings())
    async with Backend(database, settings, run_records) as backend:
        old = await backend.personal.remember(ANN, "My desk is on floor 2")
        await backend.personal.remember(ANN, "The boat is blue")
        assert ids((await backend.personal.remember(ANN, "My desk is on floor 5"))["similar"]) == [old["id"]]


@sqlite_only
async def test_a_write_is_saved_before_it_waits_for_the_model(database, monkeypatch):
    async def never(*_):
        asked.set()
        await asyncio.Event().wait()

    asked = asyncio.Event()
    monkeypatch.setattr(LocalModel, "embed", never)
    monkeypatch.setattr(LocalModel, "load", never)
    personal = PersonalMemory(database, SearchIndex(database, EmbeddingSettings(folder="model")), run_records)
    await personal.remember(ANN, "My desk is on floor 2")
    writing = asyncio.create_task(personal.remember(ANN, "My desk is on floor 5"))
    await asked.wait()
    writing.cancel()
    await asyncio.wait([writing])
    assert (await personal.memories(ANN))["total"] == 2


@sqlite_only
async def test_a_write_does_not_wait_for_a_model_to_be_downloaded(database, monkeypatch):
    monkeypatch.setattr(LocalModel, "load", lambda _: pytest.fail("The write asked for the model."))
    personal = PersonalMemory(database, SearchIndex(database, EmbeddingSettings(model="not/fetched")), run_records)
    old = await personal.remember(ANN, "My desk is on floor 2")
    assert ids((await personal.remember(ANN, "My desk is on floor 5"))["similar"]) == [old["id"]]


async def test_an_agent_that_may_only_propose_can_only_propose_a_correction(ann, personal):
    guest = Client(ann.toolset, GUEST)
    old = await ann.mimesis_remember(text="I drive a Fiat")
    with pytest.raises(Failed, match="may not remember"):
        await guest.mimesis_remember(text="I drive a Volvo", replaces=old["id"])
    proposal = {"text": "I drive a Volvo", "rationale": "r", "replaces": old["id"]}
    candidate = await guest.mimesis_propose_memory(**proposal)
    assert await guest.mimesis_propose_memory(**proposal) == candidate | {"duplicate": True}
    assert await texts(personal) == ["I drive a Fiat"]
    assert (await ann.mimesis_list_candidates())["candidates"] == [candidate | {"replaces_text": "I drive a Fiat"}]
    assert (await ann.mimesis_explain(id=candidate["id"]))["summary"] == "I drive a Volvo\nIn place of: I drive a Fiat"
    await ann.mimesis_approve_candidate(id=candidate["id"], text="I drive a red Volvo")
    assert await texts(personal) == ["I drive a red Volvo"]


async def test_of_corrections_that_race_one_wins_and_the_others_are_told(personal):
    old = await personal.remember(ANN, "Desk 0")
    racing = [personal.remember(ANN, f"Desk {n}", replaces=old["id"]) for n in range(1, 7)]
    outcomes = await asyncio.gather(*racing, return_exceptions=True)
    [winner] = [each for each in outcomes if isinstance(each, dict)]
    assert sum(isinstance(each, Conflict) and winner["id"] in str(each) for each in outcomes) == 5
    assert (await personal.remember(ANN, winner["text"], replaces=old["id"]))["id"] == winner["id"]
    assert await texts(personal) == [winner["text"]]


async def test_a_waiting_correction_does_not_overrule_a_later_one_and_outlives_a_forgotten_target(personal):
    old = await personal.remember(ANN, "Desk 1")
    waiting = await personal.propose(GUEST, "Desk 2", "r", replaces=old["id"])
    await personal.propose(GUEST, "DESK 1", "r", replaces=old["id"])
    await personal.propose(GUEST, "Lamp", "r")
    new = await personal.remember(ANN, "Desk 3", replaces=old["id"])
    with pytest.raises(Conflict, match=new["id"]):
        await personal.approve(ANN, waiting["id"])
    assert await personal.approve_all(ANN) == {"approved": 1, "outdated": 2}
    await personal.delete(ANN, new["id"])
    assert await personal.approve_all(ANN) == {"approved": 1}
    assert await texts(personal) == ["Desk 2", "Lamp"]


async def test_replaces_must_name_one_of_the_callers_own_memories(personal):
    theirs, candidate = await personal.remember(Caller("bob"), "Desk 1"), await personal.propose(ANN, "Desk 2", "r")
    for id, refusal in (theirs["id"], NotFound), ("", NotFound), (candidate["id"], Conflict):
        with pytest.raises(refusal):
            await personal.remember(ANN, "Desk 3", replaces=id)
    assert await texts(personal) == []


async def test_what_was_replaced_can_become_true_again_but_is_not_imported_again(personal):
    await import_one(personal, "I live in Lisbon")
    await personal.approve_all(ANN)
    [old] = (await personal.memories(ANN))["memories"]
    await personal.remember(ANN, "I live in Oslo", replaces=old["id"])
    assert await import_one(personal, "I live in Lisbon") == 0
    assert "status" not in await personal.remember(CLAUDE, "I live in Lisbon")
    assert await texts(personal) == ["I live in Lisbon", "I live in Oslo"]


async def test_forgetting_erases_every_wording_and_no_import_brings_one_back(database):
    with EmbeddingServer() as server:
        async with Backend(database, MemorySettings(embeddings=server.settings()), run_records) as backend:
            personal = backend.personal
            await import_one(personal, "Flew to Zanzibar")
            await personal.approve_all(ANN)
            [first] = (await personal.memories(ANN))["memories"]
            second = await personal.propose(GUEST, "Sailed to Zanzibar", "Zanzibar", replaces=first["id"])
            await personal.approve(ANN, second["id"])
            third = await personal.remember(ANN, "Swam to Zanzibar", replaces=second["id"])
            refused = await personal.propose(GUEST, "Rowed to Zanzibar", "r", replaces=third["id"])
            await personal.reject(ANN, refused["id"])
            await personal.search(ANN, "zanzibar")
            assert await Client(backend.toolset("mimesis"), ANN).mimesis_forget(id=third["id"]) == {"ok": True}
            assert await import_one(personal, "Flew to Zanzibar") == 0
            left = await database.read(everything)
            assert ("zanzibar" in left, "mem_" in left, await backend.search.stats("personal:ann")) == (
                False,
                False,
                {},
            )


@sqlite_only
@pytest.mark.parametrize("seed", range(3))
async def test_any_run_of_changes_leaves_each_text_once_and_no_link_dangling(personal, seed):
    chance, known = random.Random(seed), [None]
    for _ in range(80):
        text, id, kind = (
            chance.choice(["x", "X", "y", "z"]),
            chance.choice(known[-6:]),
            chance.choice([None, "identity"]),
        )
        with suppress(Conflict, NotFound):
            match chance.randrange(7):
                case 0 | 1:
                    made = await personal.remember(chance.choice([ANN, CLAUDE]), text, kind, chance.choice([id, None]))
                case 2 | 3:
                    made = await personal.propose(GUEST, text, "r", kind, chance.choice([id, None]))
                case step:
                    made = await (personal.approve, personal.reject, personal.delete)[step - 4](ANN, id or "")
            known.append(made.get("memory_id") or made.get("id"))
        export = await personal.export(ANN)
        items = [*export["memories"], *export["candidates"], *(e["was"] for e in export["history"] if "was" in e)]
        links = {each[name] for each in items for name in ("replaces", "replaced_by", "memory_id") if name in each}
        assert links <= set(ids(items))
        assert len({each["text"].lower() for each in export["memories"]}) == len(export["memories"])
        assert set(ids((await personal.search(ANN, "x y z"))["results"])) == set(ids(export["memories"]))


@sqlite_only
async def test_the_routes_take_corrections_and_fill_the_profile_without_a_kind(http, token_for):
    headers, _ = token_for("ann")
    old = (await http.post("/api/remember", json={"text": "I am vegetarian"}, headers=headers)).json()
    assert (await http.get("/api/profile", headers=headers)).json()["memories"] == [old]
    correction = {"text": "I eat fish again", "replaces": old["id"], "rationale": "r"}
    assert (await http.post("/api/propose-memory", json=correction, headers=headers)).json()["replaces"] == old["id"]
    new = (await http.post("/api/remember", json=correction, headers=headers)).json()
    assert (await http.get("/api/profile", headers=headers)).json()["memories"] == [new]
    assert (await http.post("/api/remember", json=correction | {"text": "x"}, headers=headers)).status_code == 409


WORDINGS = {
    "identity": """My name is Ann|I’m allergic to peanuts|I have a severe nut allergy|I am a nurse
        |I moved to Oslo last month|User lives in Porto|Remember that I speak Polish|I'm 41|I have two kids
        |My pronouns are she/her|I am Danish""",
    "preference": """I am vegetarian|I'm a vegan|Prefers aisle seats|I don't eat pork|Always answer in metric units
        |My favourite colour is green|I can't stand jazz|The user likes short answers|I'd rather take the train""",
    "fact": """My desk is on floor 2|I told Bo that I love Oslo|I am meeting Bo at noon|I'm a bit late|Taxes are due
        |Bo is vegetarian|I am tired|Likely rain on Monday|I have a dentist appointment""",
}


@sqlite_only
async def test_without_a_kind_the_wording_decides(personal):
    for kind, wordings in WORDINGS.items():
        for text in wordings.split("|"):
            assert (await personal.remember(ANN, text))["kind"] == kind, text
    assert (await personal.remember(ANN, "I love rain", "fact"))["kind"] == "fact"
