"""Personal memory: what a briefing recalls, how long it takes, and how long a vault takes to import.

    python -m benchmarks.personal recall locomo10.json [--conversations 10] [--skip 0]
    python -m benchmarks.personal changes [--part tuning]
    python -m benchmarks.personal briefing locomo10.json [--memories 50000]
    python -m benchmarks.personal vault [--notes 10000]

Each takes `--postgres URL`. LoCoMo is by Maharana and others (ACL 2024), under CC BY-NC 4.0. The briefing was tuned on
its first five conversations, and on the `tuning` and `harder` model-labelled cases in `changing_facts/`.
"""

import argparse
import asyncio
import csv
import json
import math
import random
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager, closing, nullcontext
from datetime import datetime
from pathlib import Path

import numpy as np
from sqlalchemy import select

from benchmarks.locomo import TUNED_ON, load_conversations
from benchmarks.scratch import scratch_url
from codeweir.cli.progress import follow_embedding
from gateway import run_records
from hosting.caller import LOCAL
from hosting.storage.database import Database
from hosting.toolset import Request
from memory.personal.account_rows import space_of
from memory.personal.importers.obsidian import read_vault
from memory.personal.importers.running import run_import
from memory.personal.importers.sources import ImportSource, SourceRecord, SourceText
from memory.personal.items import digest_of
from memory.personal.store import PersonalMemory
from memory.personal.tools import personal_toolset
from memory.search.embedding import queue
from memory.search.embedding.embedder import Embedder
from memory.search.index import SearchIndex
from memory.search.tables import passages
from memory.settings import EmbeddingSettings


@asynccontextmanager
async def empty_store(options, *, embedding=True):
    with scratch_url(options.postgres) as url, closing(Database(url)) as database:
        index = SearchIndex(database, EmbeddingSettings())
        async with index if embedding else nullcontext():
            yield PersonalMemory(database, index, run_records)


async def dictate(personal, conversation):
    """Each turn is remembered alone, with no date and no neighbours."""
    for session in conversation.sessions:
        for turn in session:
            await personal.remember(LOCAL, turn.content)


async def import_as_chats(personal, conversation):
    """Each turn has its session and date, as the chat importers give them."""
    findings = [
        SourceText(text=turn.content, ref=turn.id, rationale="A turn.", thread=f"session {number}", date=date_of(turn))
        for number, session in enumerate(conversation.sessions)
        for turn in session
    ]
    await import_and_approve(personal, findings)


def date_of(turn):
    return datetime.strptime(turn.date, "%I:%M %p on %d %B, %Y").date().isoformat()


async def import_and_approve(personal, findings):
    await run_import(
        personal, LOCAL, ImportSource("honcho", len(findings), [SourceRecord([each]) for each in findings])
    )
    await personal.approve_all(LOCAL)


async def briefing_for(toolset, prompt):
    result = await toolset.call_tool("mimesis_context", {"prompt": prompt}, Request(LOCAL))
    assert not result.is_error, result.content
    return json.loads(result.content[0]["text"])


async def recall(options):
    found = defaultdict(lambda: defaultdict(list))
    for number, conversation in list(enumerate(load_conversations(options.data)))[options.skip : options.conversations]:
        digests = {turn.id: digest_of(turn.content) for session in conversation.sessions for turn in session}
        for way, fill in ("dictated", dictate), ("imported", import_as_chats):
            async with empty_store(options) as personal:
                await fill(personal, conversation)
                await follow_embedding(personal.index, space_of(LOCAL.name))
                stored = {digest_of(each["text"]): each["id"] for each in (await personal.export(LOCAL))["memories"]}
                toolset = personal_toolset(personal)
                for question, evidence in conversation.questions:
                    briefing = await briefing_for(toolset, question)
                    inside = sum(stored.get(digests[id]) in briefing["memory_ids"] for id in evidence)
                    for part in ("all", "tuned on" if number < TUNED_ON else "held out"):
                        found[way][part].append((inside, len(evidence), briefing["estimated_tokens"]))
    for way, parts in found.items():
        for part, questions in parts.items():
            inside, evidence, tokens = zip(*questions, strict=True)
            share = statistics.mean(some / every for some, every in zip(inside, evidence, strict=True))
            print(
                f"{way}, {part:8}  a question's evidence in its briefing {share:.3f}, of all evidence pooled "
                f"{sum(inside) / sum(evidence):.3f}; {statistics.mean(tokens):.0f} tokens (n = {len(questions)})"
            )


def read_cases(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines(), delimiter="\t"))


async def changes(options):
    """All hundred facts and their changes are in one store, at random places among the others. None is a correction."""
    folder, chance = Path(__file__).with_name("changing_facts"), random.Random(0)
    cases = read_cases(folder / "cases.tsv")
    if options.part == "harder":
        cases = [case for case in cases if case["part"] == "tuning"] + read_cases(folder / "harder.tsv")
    times = {text: chance.random() for text in (folder / "others.txt").read_text("utf-8").splitlines()}
    for case in cases:
        times[case["older"]], times[case["newer"]] = sorted([chance.random(), chance.random()])
    async with empty_store(options) as personal:
        saved = {text: await personal.remember(LOCAL, text) for text in sorted(times, key=times.get)}
        toolset, counts = personal_toolset(personal), defaultdict(Counter)
        for case in (case for case in cases if case["part"] == options.part):
            older, newer = saved[case["older"]], saved[case["newer"]]
            shown = (await briefing_for(toolset, case["prompt"]))["memory_ids"]
            places = [shown.index(each["id"]) if each["id"] in shown else math.inf for each in (newer, older)]
            outcome = {
                "cases": True,
                "has the newer": newer["id"] in shown,
                "the older alone": older["id"] in shown and newer["id"] not in shown,
                "the newer first": places[0] < places[1],
                "its write named the older": any(each["id"] == older["id"] for each in newer.get("similar", ())),
            }
            for wording in "all", case["wording"]:
                counts[wording].update({name: int(holds) for name, holds in outcome.items()})
    for wording, counted in counts.items():
        print(f"{wording:9}", ", ".join(f"{name} {count}" for name, count in counted.items()))
    changed = {case["newer"] for case in cases}
    print(
        "other writes that named a memory:", sum("similar" in saved[text] for text in saved.keys() - changed), "of 600"
    )


async def embed_copies(database):
    """Each numbered copy of a turn gets the turn's own vector with some noise, which spares most of the embedding."""
    embedder = Embedder(database, EmbeddingSettings())
    with database.reading() as connection:
        originals = {
            n: text.rpartition(" (")[0] for n, text in connection.execute(select(passages.c["number", "text"]))
        }
    distinct, known = sorted(set(originals.values()), key=len), {}
    for start in range(0, len(distinct), 32):
        model, vectors = await embedder.embed(distinct[start : start + 32])
        known.update(zip(distinct[start : start + 32], vectors, strict=True))
    numbers, noise = list(originals), np.random.default_rng(0)
    for start in range(0, len(numbers), 1000):
        batch = numbers[start : start + 1000]
        vectors = np.array([known[originals[number]] for number in batch])
        vectors += 0.02 * noise.standard_normal(vectors.shape, np.float32)
        await database.write(queue.store, model, batch, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


async def briefing(options):
    conversations = load_conversations(options.data)
    turns = [turn.content for each in conversations for session in each.sessions for turn in session]
    questions = [question for each in conversations for question, _ in each.questions][::5]
    findings = [
        SourceText(
            text=f"{turns[n % len(turns)]} ({n // len(turns)})",
            ref=str(n),
            rationale="A turn.",
            thread=f"session {n // 20}",
            kind="preference" if n % 20 == 0 else "fact",
        )
        for n in range(options.memories)
    ]
    async with empty_store(options, embedding=False) as personal:
        await import_and_approve(personal, findings)
        await embed_copies(personal.database)
        toolset, times = personal_toolset(personal), []
        started = time.process_time()
        for question in questions:
            start = time.perf_counter()
            await briefing_for(toolset, question)
            times.append(1000 * (time.perf_counter() - start))
        cpu = 1000 * (time.process_time() - started) / len(times)
    print(
        f"{options.memories} memories: first {times[0]:.0f} ms, median {statistics.median(times):.1f} ms, "
        f"p95 {statistics.quantiles(times, n=20)[-1]:.1f} ms; {cpu:.1f} ms of this process's CPU each"
    )


async def vault(options):
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghiklmnoprstu", k=chance.randint(2, 9))) for _ in range(5000)]
    with tempfile.TemporaryDirectory() as folder:
        for n in range(options.notes):
            sections = "".join(
                f"## {chance.choice(words)}\n\n{' '.join(chance.choices(words, k=80))} [[Note {n - 1}|see]] #tag\n\n"
                for _ in range(3)
            )
            note = Path(folder, f"folder {n % 50}", f"Note {n}.md")
            note.parent.mkdir(exist_ok=True)
            note.write_text(f"---\ntags: [one, two]\ncreated: 2024-05-01\n---\n{sections}")
        async with empty_store(options) as personal:
            for run in "first", "second":
                start, cpu = time.perf_counter(), time.process_time()
                counts = await run_import(personal, LOCAL, read_vault(Path(folder)))
                print(f"{run}: {time.perf_counter() - start:.1f} s ({time.process_time() - cpu:.1f} s of CPU) {counts}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["recall", "changes", "briefing", "vault"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--postgres", metavar="URL", help="a server on which to make scratch databases")
    parser.add_argument("--conversations", type=int, default=10)
    parser.add_argument("--skip", type=int, default=0, help="leave out this many conversations at the start")
    parser.add_argument("--part", choices=["tuning", "harder", "held out"], default="held out")
    parser.add_argument("--memories", type=int, default=50_000)
    parser.add_argument("--notes", type=int, default=10_000)
    options = parser.parse_args()
    if options.what in ("recall", "briefing") and not options.data:
        parser.error("give the path of locomo10.json")
    asyncio.run({"recall": recall, "changes": changes, "briefing": briefing, "vault": vault}[options.what](options))
