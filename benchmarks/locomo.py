"""Evidence recall@10 on LoCoMo, through the `vector_search_nodes` tool.

    python -m benchmarks.locomo locomo10.json [--postgres URL] [--conversations 10]

LoCoMo is by Maharana and others (ACL 2024), under CC BY-NC 4.0. The ranking was tuned on its first five conversations.
"""

import argparse
import asyncio
import itertools
import json
import re
import statistics
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.scratch import scratch_url
from gateway import run_records
from hosting.caller import LOCAL
from hosting.storage.database import Database
from hosting.toolset import Request
from memory.backend import Backend
from memory.settings import MemorySettings

TUNED_ON = 5
UNANSWERABLE = 5


class Turn(NamedTuple):
    id: str
    content: str
    date: str


class Conversation(NamedTuple):
    sessions: list[list[Turn]]
    questions: list[tuple[str, set[str]]]
    """Each with the ids of its evidence. Those whose evidence names no turn are left out."""


def load_conversations(path: Path) -> list[Conversation]:
    conversations = []
    for sample in json.loads(path.read_bytes()):
        talk = sample["conversation"]
        names = sorted((key for key in talk if re.fullmatch(r"session_\d+", key)), key=lambda key: int(key[8:]))
        sessions = [
            [Turn(t["dia_id"], f"{t['speaker']}: {t['text']}", talk[f"{name}_date_time"]) for t in talk[name]]
            for name in names
        ]
        ids = {turn.id for session in sessions for turn in session}
        questions = [
            (item["question"], evidence)
            for item in sample["qa"]
            if item["category"] != UNANSWERABLE
            and (evidence := ids.intersection(re.findall(r"D\d+:\d+", " ".join(item["evidence"]))))
        ]
        conversations.append(Conversation(sessions, questions))
    return conversations


async def recalls(backend: Backend, conversation: Conversation) -> dict[str, list[float]]:
    """For each way of storing and searching, the share of each question's evidence that is in the top ten."""

    async def call(tool, **arguments):
        while True:
            result = await backend.toolset("mimir").call_tool(tool, arguments, Request(LOCAL))
            answer = json.loads(result.content[0]["text"])
            if result.is_error:
                raise RuntimeError(answer["error"])
            if "pending_embeddings" not in answer:
                return answer

    async def ask(**options):
        shares = []
        for question, evidence in conversation.questions:
            hits = (await call("vector_search_nodes", query=question, limit=10, **options))["results"]
            shares.append(len(evidence.intersection(hit["id"] for hit in hits)) / len(evidence))
        return shares

    turns = [turn for session in conversation.sessions for turn in session]
    nodes = [{"type": "memory", "properties": {"id": turn.id, "content": turn.content}} for turn in turns]
    await call("memory_batch", operation="add_nodes", nodes=nodes)
    found = {"RRF, k = 60": await ask(rrf_k=60), "plain": await ask()}
    dates = [{"id": turn.id, "properties": {"date": turn.date}} for turn in turns]
    await call("memory_batch", operation="update_nodes", updates=dates)
    edges = [
        {"source": later.id, "target": earlier.id, "type": "follows"}
        for session in conversation.sessions
        for earlier, later in itertools.pairwise(session)
    ]
    await call("memory_batch", operation="add_edges", edges=edges)
    return found | {"linked and dated": await ask()}


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--postgres", metavar="URL", help="a server on which to make scratch databases")
    parser.add_argument("--conversations", type=int, default=10)
    options = parser.parse_args()
    shares = defaultdict(lambda: defaultdict(list))
    for number, conversation in enumerate(load_conversations(options.data)[: options.conversations]):
        with scratch_url(options.postgres) as url, closing(Database(url)) as database:
            async with Backend(database, MemorySettings(), run_records) as backend:
                for way, found in (await recalls(backend, conversation)).items():
                    for part in ("all", "tuned on" if number < TUNED_ON else "held out"):
                        shares[way][part] += found
    for way, parts in shares.items():
        figures = (f"{part} {statistics.mean(found):.3f} (n = {len(found)})" for part, found in parts.items())
        print(f"{way:18}", "   ".join(figures))


if __name__ == "__main__":
    asyncio.run(main())
