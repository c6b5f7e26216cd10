import json
import sqlite3
from contextlib import closing

import pytest

from hosting.caller import Caller
from hosting.errors import UserError
from memory.personal.importers import hermes, honcho
from memory.personal.importers.obsidian import read_vault
from memory.personal.importers.running import run_import
from memory.personal.importers.sources import ImportSource, SourceRecord, SourceText, statements
from tests.support.deadlocks import deadlock_once, postgres_only
from tests.support.mimir import sqlite_only, write_files

ANN = Caller("ann")
SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
NOTE = """---
tags: [Travel, preference]
aliases: Lisboa, LX
---
Went with [[People/Rui|Rui]] and [[Ana#Work]], see [[Plan#^a1]]. ![[map.png]] ^intro

## Food ##
%%
# a hidden heading
%%
> [!tip]- Best bakery
> Manteigaria %%too sweet%%#Food/pastry #2024

## Empty

Script
------
```sh
# not a heading, nor a #tag or [[link]]
```
"""


def findings(source):
    return [finding for record in source.records for finding in record.findings]


def texts(source):
    return [finding.text for finding in findings(source)]


@pytest.mark.parametrize("saved", [NOTE, "\ufeff" + NOTE.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_a_note_gives_the_visible_text_under_each_heading(tmp_path, saved):
    write_files(tmp_path, {"Trips/Lisbon.md": saved})
    found = findings(read_vault(tmp_path))
    assert {each.ref: each.text.removeprefix("Lisbon (Lisboa, LX)") for each in found} == {
        "Trips/Lisbon.md": ": Went with Rui and Ana > Work, see Plan.",
        "Trips/Lisbon.md#Food": " > Food: Best bakery\nManteigaria #Food/pastry #2024",
        "Trips/Lisbon.md#Script": " > Script: ```sh\n# not a heading, nor a #tag or [[link]]\n```",
    }
    assert found[1].rationale == "From an Obsidian note, tagged #travel #preference #food/pastry."
    assert (found[2].kind, "#tag" in found[2].rationale) == ("preference", False)


@pytest.mark.parametrize(
    "properties", ["tags: [open", "a: !!python/object/apply:os.getcwd []", "tags: {a: b}", "a: " + "[" * 50_000, ""]
)
def test_odd_properties_leave_the_body(tmp_path, properties):
    write_files(tmp_path, {"N.md": f"---\n{properties}\n---\n# N\nBody"})
    assert texts(read_vault(tmp_path)) == ["N: Body"]


async def test_an_import_counts_bad_notes_and_a_second_run_adds_nothing(personal, tmp_path, caplog):
    notes = {f"{name}.md": f"About {name}" for name in ("kept", "edited", "rejected", "deleted", ".hidden")}
    ignored = {".obsidian/a.md": "no", ".trash/b.md": "no", "c.png": "no"}
    bad = {"blank.md": "", "latin.md": b"caf\xe9", "key.MD": f"Use {SECRET}", f"{SECRET}.md": "In the name"}
    write_files(tmp_path, notes | ignored | bad)
    counts = await run_import(personal, ANN, read_vault(tmp_path))
    assert counts == {"scanned": 8, "created": 4, "duplicates": 0, "skipped": 2, "refused": 2}
    assert "latin.md is not UTF-8" in caplog.text
    export = await personal.export(ANN)
    assert (export["memories"], SECRET in f"{export}{caplog.text}") == ([], False)

    id = {each["source"]["ref"]: each["id"] for each in export["candidates"]}
    await personal.approve(ANN, id["edited.md"], "Other words")
    await personal.reject(ANN, id["rejected.md"])
    await personal.delete(ANN, (await personal.approve(ANN, id["deleted.md"]))["memory_id"])
    assert await run_import(personal, ANN, read_vault(tmp_path)) == counts | {"created": 0, "duplicates": 4}
    assert await run_import(personal, Caller("bob"), read_vault(tmp_path)) == counts


@sqlite_only
async def test_a_very_long_section_is_split_and_nothing_is_lost(personal, tmp_path):
    words = [f"word{n}" for n in range(6000)]
    write_files(tmp_path, {"Long.md": " ".join(words)})
    assert (await run_import(personal, ANN, read_vault(tmp_path)))["created"] == 3
    parts = (await personal.candidates(ANN))["candidates"]
    assert " ".join(part["text"] for part in parts).split() == ["Long:", *words]


def test_only_first_person_statements_are_taken_from_a_message():
    message = (
        "Hi! My name is Ann. I see Dr. Lee, e.g. on Mondays. Can I book one? Fix my code. Tell me a joke.\n"
        "I am vegetarian.\n"
        "- I don't like olives\n> I am a quotation\n```\ni = 0\n```\nIt is I/O bound. Ich wohne in Bonn. 我住在北京。"
    )
    assert [(each.text, each.kind) for each in statements(message, ref="r", rationale="r", thread="t", date=None)] == [
        ("My name is Ann.", "identity"),
        ("I see Dr. Lee, e.g. on Mondays.", "fact"),
        ("I am vegetarian.", "preference"),
        ("I don't like olives", "preference"),
        ("Ich wohne in Bonn.", "fact"),
        ("我住在北京。", "fact"),
    ]


MESSAGES = [
    {"id": "m1", "content": "I keep bees.", "peer_id": "ann", "created_at": "2025-03-04T05:06:07.123456Z"},
    {"id": "m2", "content": "I am an assistant.", "peer_id": "bot"},
]
V1 = [{key: each[key] for key in ("id", "content")} | {"is_user": each["peer_id"] == "ann"} for each in MESSAGES]
CONCLUSIONS = [
    {"id": "c1", "content": "I keep bees.", "observer_id": "bot", "observed_id": "ann"},
    {"id": "c2", "content": "Bot is terse", "observer_id": "ann", "observed_id": "bot"},
]


def honcho_file(folder, content, encoding="utf-8"):
    (folder / "export.json").write_text(json.dumps(content), encoding)
    return folder / "export.json"


@pytest.mark.parametrize(
    "content",
    [
        MESSAGES,
        {"items": MESSAGES, "total": 2, "page": 1, "size": 50, "pages": 1},
        [{"items": MESSAGES[:1]}, {"items": MESSAGES[1:]}],
        {"messages": [*MESSAGES, None, {"peer_id": "ann", "content": 5}]},
        {"sessions": [{"id": "s", "messages": MESSAGES}]},
        {"items": V1},
        {"conclusions": CONCLUSIONS},
    ],
)
def test_each_honcho_shape_gives_the_humans_words_alone(tmp_path, content):
    assert texts(honcho.read_export(honcho_file(tmp_path, content), ["nobody", "Ann"])) == ["I keep bees."]


def test_a_honcho_finding_has_its_session_and_date(tmp_path):
    file = honcho_file(tmp_path, {"sessions": [{"id": "s", "messages": MESSAGES}]}, "utf-16")
    assert [(each.ref, each.date) for each in findings(honcho.read_export(file, ["ann"]))] == [
        ("s/m1", "2025-03-04T05:06:07.123456+00:00")
    ]


@pytest.mark.parametrize(("content", "cause"), [(MESSAGES, "--peer. They are: 'ann', 'bot'"), ({"a": 1}, "no Honcho")])
def test_a_honcho_file_without_the_human_is_refused(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        honcho.read_export(honcho_file(tmp_path, content), ["user"])


@pytest.fixture
def hermes_db(tmp_path):
    """Stays open, as it does while Hermes runs, so that its rows are in the write-ahead log alone."""
    with closing(sqlite3.connect(tmp_path / "state.db", isolation_level=None)) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE sessions (id TEXT PRIMARY KEY, source TEXT);
            CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id, role, content, timestamp REAL);
            INSERT INTO sessions VALUES ('chat', 'cli'), ('job', 'cron');
        """)
        yield database


def say(database, content, **columns):
    row = {"session_id": "chat", "role": "user", "content": content, "timestamp": 1.7e9} | columns
    database.execute(f"INSERT INTO messages ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])


def test_hermes_sessions_give_only_what_the_human_said(hermes_db, tmp_path):
    say(hermes_db, "I row on Sundays.")
    assert texts(hermes.read_sessions(tmp_path)) == ["I row on Sundays."]
    hermes_db.executescript("ALTER TABLE messages ADD active DEFAULT 1; ALTER TABLE messages ADD compacted DEFAULT 0")
    parts = [{"type": "text", "text": "I drew this."}, {"type": "image_url", "image_url": {"url": "I am a picture"}}]
    say(hermes_db, "\0json:" + json.dumps(parts))
    say(hermes_db, "I was compacted.", active=0, compacted=1)
    say(hermes_db, '[Replying to: "I am the assistant.\nI said [this]."]\n\nI agree with that.')
    say(hermes_db, '[The user sent a voice message~ Here\'s what they said: "I sing tenor."]')
    say(hermes_db, "I was undone.", active=0)
    say(hermes_db, "I am the assistant.", role="assistant")
    say(hermes_db, "I am a schedule.", session_id="job")
    say(hermes_db, "[CONTEXT COMPACTION] I am a summary.")
    say(hermes_db, None)
    say(hermes_db, "\0json:[broken")
    said = ["I row on Sundays.", "I drew this.", "I was compacted.", "I agree with that.", "I sing tenor."]
    assert texts(hermes.read_sessions(tmp_path)) == said


async def test_a_later_run_reads_only_new_messages(personal, hermes_db, tmp_path):
    async def since_last_run(caller):
        last = await personal.read(caller, "read", lambda rows: rows.bookmark(hermes.bookmark_of(tmp_path)))
        counts = await run_import(personal, caller, hermes.read_sessions(tmp_path, last))
        return counts["scanned"], counts["created"]

    say(hermes_db, "I row on Sundays.")
    say(hermes_db, "Noted.", role="assistant")
    assert await since_last_run(ANN) == (2, 1)
    assert await since_last_run(ANN) == (0, 0)
    say(hermes_db, "I sing tenor.")
    assert await since_last_run(ANN) == (1, 1)
    assert await since_last_run(Caller("bob")) == (3, 2)


def test_a_hermes_export_is_read_past_a_bad_line(tmp_path):
    messages = [{"role": "user", "content": [{"type": "text", "text": "I row.\u2028"}]}, 5]
    lines = [json.dumps({"id": source, "source": source, "messages": messages}) for source in ("cli", "cron")]
    write_files(tmp_path, {"all.jsonl": "\r\n".join(["{broken", *lines]), "other.txt": "Some notes"})
    source = hermes.read_sessions(tmp_path / "all.jsonl")
    assert [(each.ref, each.text) for each in findings(source)] == [("cli/1", "I row.")]
    assert "Line 1" in source.records[0].problem
    with pytest.raises(UserError, match="neither"):
        hermes.read_sessions(tmp_path / "other.txt")


def test_a_retyped_hermes_export_reads_the_same(tmp_path):
    said = {"role": "User", "content": "I\xa0row.", "timestamp": "1700000000000", "active": "1"}
    messages = [said, said | {"content": "I was undone.", "active": "0"}]
    write_files(tmp_path, {"all.json": json.dumps([{"id": "s", "messages": messages}], indent=2)})
    found = findings(hermes.read_sessions(tmp_path / "all.json"))
    assert [(each.text, each.date) for each in found] == [("I row.", "2023-11-14T22:13:20+00:00")]


def test_each_entry_of_hermes_memory_is_a_finding(tmp_path):
    user = "Name: Ann\r\n§\r\nPrefers short answers,\r\nsee § 4\r\n§\r\n"
    write_files(tmp_path, {"memories/USER.md": user, "memories/MEMORY.md": "The server runs Debian"})
    assert [(each.ref, each.kind, each.text) for each in findings(hermes.read_memory(tmp_path))] == [
        ("USER.md#1", "identity", "Name: Ann"),
        ("USER.md#2", "preference", "Prefers short answers,\nsee § 4"),
        ("MEMORY.md#1", "fact", "The server runs Debian"),
    ]


@postgres_only
async def test_an_import_that_loses_a_deadlock_counts_and_links_each_candidate_once(personal, database):
    has_struck = deadlock_once(database, "INSERT ON personal_bookmarks")
    said = [SourceText(text=text, ref="s/1", rationale="Said.", thread="s") for text in ("I row.", "I sing.")]
    counts = await run_import(personal, ANN, ImportSource("hermes", 1, [SourceRecord(said)], "state.db"))
    first, second = await personal.read(ANN, "read", lambda rows: rows.page())
    assert (has_struck(), counts["created"], counts["duplicates"]) == (True, 2, 0)
    assert (first.follows, second.follows) == (None, first.id.replace("cand", "mem"))
