import asyncio

import pytest
from sqlalchemy import select

from gateway import run_records
from hosting.caller import Caller
from hosting.storage.schema import all_tables
from memory.backend import Backend
from memory.settings import MemorySettings
from tests.support.embeddings import EmbeddingServer
from tests.support.mimir import Client, Failed, ids, sqlite_only

ANN = Caller("ann")
CLAUDE = Caller("ann", "claude", "agent")


@pytest.fixture
def claude(ann):
    return Client(ann.toolset, CLAUDE)


async def visible(personal, word):
    """The ids that a briefing of either mode, a search and the profile show."""
    return [
        (await personal.context(ANN, word))["memory_ids"],
        (await personal.context(ANN, word, budget_mode="fixed"))["memory_ids"],
        ids((await personal.search(ANN, word))["results"]),
        ids((await personal.profile(ANN))["memories"]),
    ]


async def test_a_candidate_shows_nowhere_until_it_is_approved(ann, claude, personal):
    kept = await claude.mimesis_propose_memory(text="Likes oolong", rationale="Ordered it", kind="preference")
    dropped = await claude.mimesis_propose_memory(text="Hates oolong", rationale="A guess", kind="preference")
    await ann.mimesis_reject_candidate(id=dropped["id"], reason="Untrue")
    assert await visible(personal, "oolong") == [[]] * 4
    assert (await ann.mimesis_explain(id=kept["id"], prompt="oolong"))["ranking"]["why"] == "not approved"

    approved = await ann.mimesis_approve_candidate(id=kept["id"])
    assert await visible(personal, "oolong") == [[approved["memory_id"]]] * 4
    assert (await ann.mimesis_list_candidates(status="rejected"))["candidates"][0]["reason"] == "Untrue"


async def test_a_memory_tells_who_proposed_edited_and_approved_it(ann, claude):
    candidate = await claude.mimesis_propose_memory(text="Has a cat", rationale="Mentioned it")
    approved = await ann.mimesis_approve_candidate(id=candidate["id"], text="Has two cats")
    story = await ann.mimesis_explain(id=approved["memory_id"], prompt="cats")
    assert (story["item"]["text"], story["item"]["source"]) == ("Has two cats", {"type": "agent", "agent": "claude"})
    events = [(event["action"], event["actor"]) for event in story["history"]]
    assert events == [("proposed", "claude"), ("edited", "ann"), ("approved", "ann")]
    assert (story["ranking"]["kept"], story["ranking"]["rank"]) == (True, 1)
    assert (await claude.mimesis_remember(text="Dictated"))["source"] == {"type": "user", "agent": "claude"}


async def test_repeating_a_decision_is_harmless_and_reversing_it_is_refused(ann):
    one, other = [(await ann.mimesis_propose_memory(text=text, rationale="r"))["id"] for text in ("one", "other")]
    assert await ann.mimesis_approve_candidate(id=one) == await ann.mimesis_approve_candidate(id=one)
    assert await ann.mimesis_reject_candidate(id=other) == await ann.mimesis_reject_candidate(id=other)
    with pytest.raises(Failed, match="already approved"):
        await ann.mimesis_reject_candidate(id=one)
    with pytest.raises(Failed, match="other text"):
        await ann.mimesis_approve_candidate(id=one, text="a late edit")
    with pytest.raises(Failed, match="was rejected"):
        await ann.mimesis_approve_candidate(id=other)
    assert len((await ann.mimesis_explain(id=one))["history"]) == 2


async def test_known_text_gives_the_known_item_whatever_its_case_and_spacing(ann):
    memory = await ann.mimesis_remember(text="I live in Köln")
    assert await ann.mimesis_remember(text=" i LIVE\n in ko\u0308ln") == memory | {"duplicate": True}
    proposed = await ann.mimesis_propose_memory(text="I live in  Köln", rationale="r")
    assert (proposed["memory_id"], proposed["duplicate"]) == (memory["id"], True)

    candidate = await ann.mimesis_propose_memory(text="Lives by the Rhine", rationale="r")
    approved = await ann.mimesis_approve_candidate(id=candidate["id"], text="I live in Köln")
    assert approved["memory_id"] == memory["id"]
    assert (await ann.mimesis_propose_memory(text="Lives by the Rhine", rationale="r"))["id"] == candidate["id"]


async def test_only_the_owners_own_remember_overrides_a_rejection(ann, claude, personal):
    candidate = await claude.mimesis_propose_memory(text="Plays chess", rationale="r")
    await ann.mimesis_reject_candidate(id=candidate["id"])
    for again in (
        await claude.mimesis_propose_memory(text="plays chess", rationale="r"),
        await claude.mimesis_remember(text="plays chess"),
        await Client(ann.toolset, Caller("ann", "claude")).mimesis_remember(text="plays chess"),
    ):
        assert (again["id"], again["status"], again["duplicate"]) == (candidate["id"], "rejected", True)
    assert await visible(personal, "chess") == [[]] * 4

    memory = await ann.mimesis_remember(text="plays chess")
    assert (await ann.mimesis_context(prompt="chess"))["memory_ids"] == [memory["id"]]
    assert (await ann.mimesis_explain(id=candidate["id"]))["item"]["memory_id"] == memory["id"]


async def test_writers_that_race_make_one_item_and_one_decision(personal):
    proposals = await asyncio.gather(*(personal.propose(ANN, "Rows on Sundays", "r") for _ in range(8)))
    [id] = set(ids(proposals))
    decisions = [decide(ANN, id) for decide in (personal.approve, personal.reject) * 4]
    outcomes = await asyncio.gather(*decisions, return_exceptions=True)
    assert len({each["status"] for each in outcomes if isinstance(each, dict)}) == 1
    assert len((await personal.export(ANN))["history"]) == 2


async def test_candidates_come_in_pages_oldest_first(ann):
    made = [(await ann.mimesis_propose_memory(text=f"fact {n}", rationale="r"))["id"] for n in range(5)]
    page = await ann.mimesis_list_candidates(limit=2.0, offset=1)
    assert (ids(page["candidates"]), page["total"]) == (made[1:3], 5)


async def test_a_deleted_memory_leaves_no_trace_in_any_table(database):
    def traces(connection):
        tables = all_tables().tables.values()
        return {table.name for table in tables for row in connection.execute(select(table)) if trace(str(row))}

    def trace(row):
        return "zanzibar" in row.lower() or candidate["id"][5:] in row

    with EmbeddingServer() as server:
        async with Backend(database, MemorySettings(embeddings=server.settings()), run_records) as backend:
            personal = backend.personal
            candidate = await personal.propose(CLAUDE, "Flew to Zanzibar", "Talked of Zanzibar")
            id = (await personal.approve(ANN, candidate["id"], "Sailed to Zanzibar"))["memory_id"]
            assert ids((await personal.search(ANN, "zanzibar"))["results"]) == [id]
            assert {"personal_items", "personal_history", "search_passages"} <= await database.read(traces)

            await personal.delete(ANN, id)
            assert await visible(personal, "zanzibar") == [[]] * 4
            assert await database.read(traces) == set()
            assert await backend.search.stats("personal:ann") == {}


async def test_the_export_holds_everything_that_was_stored(personal):
    memory = await personal.remember(ANN, "Two lines,\nand a NUL\0here", "identity")
    candidates = [await personal.propose(CLAUDE, f"guess {n}", f"because {n}") for n in range(3)]
    candidates[0] = await personal.approve(ANN, candidates[0]["id"])
    candidates[1] = await personal.reject(ANN, candidates[1]["id"], "wrong")
    token = await personal.create_token(ANN, "claude")
    export = await personal.export(ANN)
    assert list(export) == ["user", "email", "exported_at", "memories", "candidates", "history", "tokens"]
    assert (export["memories"][0], export["memories"][1]["text"]) == (memory, "guess 0")
    assert export["candidates"] == candidates
    assert [event["action"] for event in export["history"]] == ["remembered", *["proposed"] * 3, "approved", "rejected"]
    assert ids(export["tokens"]) == [token["id"]]
    assert token["token"] not in str(export)


@sqlite_only
@pytest.mark.parametrize(("text", "problem"), [(" \n", "empty"), ("x" * 20_001, "longer"), ("\ud83d", "Unicode")])
async def test_text_that_cannot_be_kept_is_refused_with_the_cause(ann, text, problem):
    with pytest.raises(Failed, match=problem):
        await ann.mimesis_remember(text=text)


async def test_a_memory_stays_if_its_traces_cannot_be_erased(personal, monkeypatch):
    def fail(*_):
        raise RuntimeError("no erasure")

    saved = await personal.remember(ANN, "Likes oolong")
    monkeypatch.setattr(run_records, "erase", fail)
    with pytest.raises(RuntimeError, match="no erasure"):
        await personal.delete(ANN, saved["id"])
    assert ids((await personal.search(ANN, "oolong"))["results"]) == [saved["id"]]
