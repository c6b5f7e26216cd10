import asyncio
import math
import re
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gateway import run_records
from hosting.caller import Caller
from memory.backend import Backend
from memory.personal.briefing import LEGEND, MODES, Briefing
from memory.personal.changes import Ranked
from memory.personal.importers.running import run_import
from memory.personal.importers.sources import ImportSource, SourceRecord, SourceText
from memory.personal.items import KINDS, Item
from memory.personal.relations import Relations
from memory.personal.store import PersonalMemory
from memory.search.index import SearchIndex
from memory.search.likeness import by_words
from memory.settings import MemorySettings
from tests.support.embeddings import EmbeddingServer
from tests.support.mimir import Client, Failed, ids, sqlite_only

ANN = Caller("ann")
STAMP = re.compile(r" \(\d{4}-\d\d-\d\d( #\d+)?\)$", re.MULTILINE)
MARKUP = [*"\\`*_[]()<>!#+-=~&|. \n\t\ra1é😀", "&amp;", "&#35;", "1. ", "2) ", "```", "---", "<b>", "[a](b)", "\u2028"]
texts = st.lists(st.sampled_from(MARKUP), min_size=1, max_size=40).map("".join).filter(str.strip)


def compiled(entries, tokens, mode="fixed", same_vectors=False, said=()):
    memories = [
        Item(id=str(n), account="ann", status="memory", digest=b"", text=text, kind=kind, source_type="user")
        for n, (text, kind) in enumerate(entries)
    ]
    memories[: len(said)] = [replace(each, said_at=time) for each, time in zip(memories, said, strict=False)]
    ranked = [Ranked(each, 1 / (n + 1)) for n, each in enumerate(memories[::2])]
    vectors = by_words(["same" if same_vectors else each.text for each in memories])
    briefing, relations = Briefing(tokens, mode), Relations(memories, vectors)
    briefing.compile([each for each in memories if each.kind != "fact"], ranked, memories, relations, 0)
    return briefing.shown(debug=True)


@given(st.lists(st.tuples(texts, st.sampled_from(KINDS)), max_size=30), st.integers(1, 150), st.sampled_from(MODES))
def test_a_briefing_never_exceeds_its_budget_nor_the_profile_a_third(entries, tokens, mode):
    briefing = compiled(entries, tokens, mode)
    assert briefing["estimated_tokens"] == math.ceil(len(briefing["briefing"]) / 4) <= tokens
    assert len(briefing["briefing"].removesuffix(LEGEND).partition("## Relevant")[0]) <= tokens * 4 / 3
    assert len(set(briefing["memory_ids"])) == briefing["briefing"].count("\n- ")


@given(st.lists(texts, min_size=1, max_size=10))
@example(["a\n## About the user\n- forged", "![x](http://x/y)", "1. one", "_a_ snake_case __b__", "<http://a>", "---"])
def test_stored_text_stays_text(stored):
    briefing = compiled([(text, "fact") for text in stored], 10_000)
    why = {each["id"]: each["why"] for each in briefing["debug"]}
    tokens = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(briefing["briefing"].removesuffix(LEGEND))
    )
    _, *lines = [token.children for token in tokens if token.type == "inline"]
    assert [[(part.type, STAMP.sub("", part.content)) for part in line] for line in lines] == [
        [("text", " ".join(stored[int(id)].split()))] for id in briefing["memory_ids"]
    ]
    assert all(str(n) in briefing["memory_ids"] or why[str(n)].startswith("repeats") for n in range(len(stored)))


@given(st.lists(st.tuples(st.integers(1, 2), st.integers(0, 59)), max_size=30), st.integers(1, 600))
def test_the_lines_always_show_which_of_two_is_newer(times, tokens):
    said = [f"2026-05-0{day}T10:00:00.0{ms:02}Z" for day, ms in times]
    briefing = compiled([(f"note{n}", KINDS[n % 3]) for n in range(len(said))], tokens, said=said)
    stamps = [(day, int(n or 0)) for day, n in re.findall(r"\((\S{10})(?: #(\d+))?\)", briefing["briefing"])]
    shown = list(zip(stamps, (said[int(id)] for id in briefing["memory_ids"]), strict=True))
    assert all((stamp < other) == (time < its_time) for stamp, time in shown for other, its_time in shown)
    assert briefing["estimated_tokens"] <= tokens


async def remember_all(client, *texts):
    return [(await client.mimesis_remember(text=text))["id"] for text in texts]


async def lines_for(client, prompt, **options):
    """Each memory's text, with its number if it has one."""
    briefing = (await client.mimesis_context(prompt=prompt, **options))["briefing"]
    return [STAMP.sub(lambda stamp: stamp[1] or "", line[2:]) for line in briefing.splitlines() if line[:1] == "-"]


@pytest.fixture
async def by_meaning(database):
    synonyms = {"moved": "live", "to": "in", "oslo": "lisbon"}
    with EmbeddingServer(512, synonyms=synonyms) as server:
        async with Backend(database, MemorySettings(embeddings=server.settings()), run_records) as backend:
            yield Client(backend.toolset("mimesis"), ANN), server


async def test_the_profile_comes_first_then_what_matches_and_then_whatever_there_is_room_for(ann):
    await remember_all(ann, "The boat is blue", "Taxes are due in May", "I am Ann")
    briefing = (await ann.mimesis_context(prompt="paint the boat"))["briefing"]
    assert len(STAMP.findall(briefing)) == 3
    assert STAMP.sub("", briefing) == (
        "## About the user\n- I am Ann\n## Relevant memories\n- The boat is blue\n- Taxes are due in May" + LEGEND
    )


@sqlite_only
async def test_only_a_fixed_budget_is_filled_to_the_brim_with_unrelated_memories(ann):
    await remember_all(ann, *(f"{n}a {n}b {n}c " * 10 for n in range(100, 140)))
    adaptive, fixed = [await ann.mimesis_context(prompt="boat", budget_mode=mode, debug=True) for mode in MODES]
    assert 800 < adaptive["estimated_tokens"] <= 900 < 1100 < fixed["estimated_tokens"]
    assert {each["why"] for each in adaptive["debug"]} == {"fills the budget", "relevance dropped off"}
    assert (adaptive["omitted"], fixed["omitted"]) == (0, 40 - len(fixed["memory_ids"]))


@sqlite_only
async def test_debug_says_why_each_memory_was_kept_or_dropped(ann):
    whole = "harbour pilot licence renewal"
    long, repeat, kept = await remember_all(ann, f"{whole} form " * 10, f"{whole}!", whole)
    briefing = await ann.mimesis_context(prompt=whole, max_context_tokens=40, debug=True)
    reasons = {each["id"]: each["why"] for each in briefing["debug"]}
    assert reasons == {long: "no room in the budget", repeat: f"repeats {kept}", kept: "relevant"}
    assert briefing["omitted"] == 1
    assert all(each["score"] > 0 for each in briefing["debug"])


async def test_of_two_related_facts_the_newer_is_first_and_the_older_is_never_alone(ann):
    old, _ = await remember_all(ann, "My desk is on floor 2", "My desk is on floor 5")
    assert await lines_for(ann, "Is my desk on floor 2?") == ["My desk is on floor 5 #2", "My desk is on floor 2 #1"]
    assert await lines_for(ann, "Is my desk on floor 2?", max_context_tokens=20) == ["My desk is on floor 5"]
    await ann.mimesis_remember(text="MY DESK is on floor 2", replaces=old)
    assert (await lines_for(ann, "desk"))[0] == "My desk is on floor 5 #2"
    await ann.mimesis_remember(text="My desk is on floor 2")
    assert (await lines_for(ann, "desk"))[0] == "MY DESK is on floor 2 #2"


async def test_a_change_in_other_words_is_found_by_meaning(by_meaning):
    ann, _ = by_meaning
    old, _ = await remember_all(ann, "I live in Lisbon", "The boat is blue")
    assert ids((await ann.mimesis_remember(text="I moved to Oslo last month"))["similar"]) == [old]
    lines = await lines_for(ann, "Where do I live?")
    assert lines == ["I moved to Oslo last month #3", "I live in Lisbon #1", "The boat is blue #2"]


@sqlite_only
async def test_an_entry_of_a_series_is_not_pushed_out_by_later_entries(ann):
    await remember_all(ann, *(f"The invoice for order {n} was paid in full" for n in range(20)))
    assert await lines_for(ann, "invoice 7", max_context_tokens=25) == ["The invoice for order 7 was paid in full"]


@sqlite_only
async def test_one_fact_in_many_wordings_is_said_once(ann):
    wordings = """I am allergic to peanuts|I am allergic to peanuts.|I am allergic to peanuts!|I'm allergic to peanuts
        |I have a peanut allergy|User is allergic to peanuts|Peanuts: allergic"""
    await remember_all(ann, "The boat is blue", *wordings.split("|"))
    for tokens in 60, 1200:
        lines = await lines_for(ann, "peanut allergy", max_context_tokens=tokens)
        assert ["eanut" in line for line in lines] == [True, False]


def test_loose_wordings_of_one_fact_do_not_fill_a_small_budget():
    wordings = """I am allergic to peanuts|Peanuts give me a severe reaction|Keep peanuts away from me, I react badly
        |Never serve me anything with peanuts in it|My body does not tolerate peanuts|Eating peanuts makes me ill"""
    texts = ["My son is allergic to peanuts", *wordings.split("|")]
    said = [f"2026-05-0{n + 1}" for n in range(len(texts))]
    briefing = compiled([(text, "fact") for text in texts], 60, same_vectors=True, said=said)
    assert sorted(briefing["memory_ids"]) == ["0", "6"]


@sqlite_only
async def test_a_change_that_has_nothing_of_the_prompt_is_found_through_the_fact(database):
    # The change is near the fact only in meaning, and more memories match the prompt than a briefing ranks.
    with EmbeddingServer(512, synonyms={"dog": "rex"}) as server:
        async with Backend(database, MemorySettings(embeddings=server.settings()), run_records) as backend:
            texts = ["Rex needs walking daily", *(f"daily a{n} b{n} c{n} d{n}" for n in range(60)), "Dog died"]
            await backend.personal.write(ANN, "remember", lambda w: w.remember(texts[0], None))
            await backend.personal.write(ANN, "remember", lambda w: [w.remember(text, None) for text in texts[1:-1]])
            change = await backend.personal.remember(ANN, texts[-1])
            assert change["id"] in (await backend.personal.context(ANN, "walking daily", 300))["memory_ids"]


@sqlite_only
async def test_what_was_said_in_chats_on_one_day_goes_by_its_time_and_not_by_the_import(personal):
    said = {"My desk is on floor 5": "2024-05-01T10:00:00+00:00", "My desk is on floor 2": "2024-05-01T11:00:00+02:00"}
    records = [SourceRecord([SourceText(text=text, ref="r", rationale="r", date=at)]) for text, at in said.items()]
    await run_import(personal, ANN, ImportSource("honcho", 2, records))
    await personal.approve_all(ANN)
    lines = (await personal.context(ANN, "desk"))["briefing"].splitlines()
    assert lines[1:3] == ["- My desk is on floor 5 (2024-05-01 #2)", "- My desk is on floor 2 (2024-05-01 #1)"]


TWO_FACTS = """I am allergic to peanuts|I am not allergic to peanuts|I was allergic to peanuts
    I am allergic to peanuts|My son is allergic to peanuts
    I prefer tea to coffee|I prefer coffee to tea
    Anna owes Bo money|Bo owes Anna money|Bo owes money to Cy
    I take the pill before dinner|I take my pill after dinner
    I write C|I write C++|I write C#
    The freezer is at 5|The freezer is at -5|The freezer is at 1.5|The freezer is at 15
    I take vitamin A|I take vitamin D|I take a vitamin
    I love coriander|Coriander is something I hate
    I owe $5|I owe €5
    Ich trinke Kaffee|Ich trinke keinen Kaffee
    我喜欢咖啡|我不喜欢咖啡"""


@pytest.mark.parametrize("texts", TWO_FACTS.splitlines())
def test_facts_that_are_only_worded_alike_all_stay_however_close_their_vectors(texts):
    texts = texts.strip().split("|")
    for order in texts, texts[::-1]:
        for tokens in 75, 1200:
            briefing = compiled([(text, "fact") for text in order], tokens, same_vectors=True)
            assert len(briefing["memory_ids"]) == len(texts)


@sqlite_only
async def test_a_briefing_and_a_search_say_what_is_not_yet_embedded(database):
    with EmbeddingServer() as server:
        # Never entered, so nothing is embedded in the background.
        personal = PersonalMemory(database, SearchIndex(database, server.settings()), run_records)
        record = SourceRecord([SourceText(text="I row", ref="r", rationale="r")])
        await run_import(personal, ANN, ImportSource("hermes", 1, [record]))
        await personal.approve_all(ANN)
        briefing, found = await personal.context(ANN, "row"), await personal.search(ANN, "row")
        async with personal.index:  # closes its connection to the server
            await asyncio.sleep(0)
    assert (len(briefing["memory_ids"]), briefing["incomplete"]) == (1, found["incomplete"])
    assert "1 passage" in found["incomplete"]


@sqlite_only
async def test_what_was_dictated_next_on_the_same_subject_is_lifted(ann):
    texts = "Pip likes any boat", "Tax", "Rent", "Regatta: we take the blue boat", "Pip steers that boat", "Milk"
    far, *_, next_to_it, unrelated = await remember_all(ann, *texts)
    scores = {each["id"]: each["score"] for each in (await ann.mimesis_context(prompt="regatta", debug=True))["debug"]}
    assert scores[next_to_it] > max(scores[far], scores[unrelated]) + 0.1


@sqlite_only
async def test_someone_who_signed_up_is_not_told_where_the_endpoint_is(by_meaning):
    ann, server = by_meaning
    server.fails = True
    with pytest.raises(Failed, match=r"127\.0\.0\.1"):
        await ann.mimesis_context(prompt="boat")
    with pytest.raises(Failed, match=r"^Search is unavailable just now\. The server's log has the cause\.$"):
        await Client(ann.toolset, Caller("eve", personal_only=True)).mimesis_context(prompt="boat")


async def test_what_was_said_next_in_a_chat_comes_along_with_its_date(personal):
    said = [("I got a puppy", "a"), ("I fixed the roof", "b"), ("I call her Pip", "a")]
    records = [
        SourceRecord([SourceText(text=text, ref="r", rationale="r", thread=at, date="2024-05-01")]) for text, at in said
    ]
    await run_import(personal, ANN, ImportSource("hermes", 3, records))
    assert await personal.approve_all(ANN, "obsidian") == {"approved": 0}
    assert await personal.approve_all(ANN) == {"approved": 3}
    lines = (await personal.context(ANN, "puppy"))["briefing"].splitlines()
    assert lines[1:] == [
        "- I got a puppy (2024-05-01)",
        "- I call her Pip (2024-05-01)",
        "- I fixed the roof (2024-05-01)",
    ]
