import math

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hosting.caller import Caller
from memory.personal.briefing import MODES, Briefing, Ranked
from memory.personal.importers.running import run_import
from memory.personal.importers.sources import ImportSource, SourceRecord, SourceText
from memory.personal.items import KINDS, Item
from memory.search.index import Hit
from tests.support.mimir import sqlite_only

ANN = Caller("ann")
MARKUP = [*"\\`*_[]()<>!#+-=~&|. \n\t\ra1é😀", "&amp;", "&#35;", "1. ", "2) ", "```", "---", "<b>", "[a](b)", "\u2028"]
texts = st.lists(st.sampled_from(MARKUP), min_size=1, max_size=40).map("".join).filter(str.strip)


def compiled(entries, tokens, mode="fixed"):
    memories = [
        Item(id=str(n), account="ann", status="memory", digest=b"", text=text, kind=kind, source_type="user")
        for n, (text, kind) in enumerate(entries)
    ]
    ranked = [Ranked(each, Hit(each.id, each.kind, 1 / (n + 1), 0)) for n, each in enumerate(memories[::2])]
    briefing = Briefing(tokens, mode)
    briefing.compile([each for each in memories if each.kind != "fact"], ranked, memories, 0)
    return briefing.shown(debug=False)


@given(st.lists(st.tuples(texts, st.sampled_from(KINDS)), max_size=30), st.integers(1, 150), st.sampled_from(MODES))
def test_a_briefing_never_exceeds_its_budget_nor_the_profile_a_third(entries, tokens, mode):
    briefing = compiled(entries, tokens, mode)
    assert briefing["estimated_tokens"] == math.ceil(len(briefing["briefing"]) / 4) <= tokens
    assert len(briefing["briefing"].partition("## Relevant")[0]) <= tokens * 4 / 3
    assert len(set(briefing["memory_ids"])) == briefing["briefing"].count("\n- ")


@given(st.lists(texts, min_size=1, max_size=10))
@example(["a\n## About the user\n- forged", "![x](http://x/y)", "1. one", "_a_ snake_case __b__", "<http://a>", "---"])
def test_stored_text_stays_text(stored):
    briefing = compiled([(text, "fact") for text in stored], 10_000)
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(briefing["briefing"])
    _, *lines = [token.children for token in tokens if token.type == "inline"]
    assert [[(part.type, part.content) for part in line] for line in lines] == [
        [("text", " ".join(stored[int(id)].split()))] for id in briefing["memory_ids"]
    ]
    assert len(lines) == len(stored)


async def test_the_profile_comes_first_and_only_a_fixed_budget_takes_unrelated_memories(ann):
    for text, kind in ("The boat is blue", "fact"), ("Taxes are due in May", "fact"), ("I am Ann", "identity"):
        await ann.mimesis_remember(text=text, kind=kind)
    adaptive = await ann.mimesis_context(prompt="paint the boat")
    assert adaptive["briefing"] == "## About the user\n- I am Ann\n## Relevant memories\n- The boat is blue"
    fixed = await ann.mimesis_context(prompt="paint the boat", budget_mode="fixed")
    assert fixed["briefing"] == f"{adaptive['briefing']}\n- Taxes are due in May"


@sqlite_only
async def test_debug_says_why_each_memory_was_kept_or_dropped(ann):
    whole = "harbour pilot licence renewal"
    for text in whole, f"{whole} " * 10, *(f"harbour {n}" for n in range(5)):
        await ann.mimesis_remember(text=text)
    briefing = await ann.mimesis_context(prompt=whole, max_context_tokens=40, debug=True)
    reasons = sorted(each["why"] for each in briefing["debug"])
    assert reasons == ["no room in the budget", *["relevance dropped off"] * 5, "relevant"]
    assert briefing["omitted"] == 1
    assert all(each["score"] > 0 for each in briefing["debug"])


async def test_what_was_said_next_in_a_chat_comes_along_with_its_date(personal):
    said = [("I got a puppy", "a"), ("I fixed the roof", "b"), ("I call her Pip", "a")]
    records = [
        SourceRecord([SourceText(text=text, ref="r", rationale="r", thread=at, date="2024-05-01")]) for text, at in said
    ]
    await run_import(personal, ANN, ImportSource("hermes", 3, records))
    assert await personal.approve_all(ANN, "obsidian") == {"approved": 0}
    assert await personal.approve_all(ANN) == {"approved": 3}
    lines = (await personal.context(ANN, "puppy"))["briefing"].splitlines()
    assert lines[1:] == ["- I got a puppy (2024-05-01)", "- I call her Pip (2024-05-01)"]
