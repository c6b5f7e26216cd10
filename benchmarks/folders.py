"""How often search finds the right file of a public repository, beside plain BM25 over whole files.

    python -m benchmarks.folders [--held-out] [--keep DIR] [--misses]

It fetches source distributions with pip. The questions, in folder_questions.toml, are model-labelled.
"""

import argparse
import asyncio
import json
import math
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections import Counter
from contextlib import closing
from pathlib import Path

from gateway import run_records
from hosting.caller import LOCAL
from hosting.storage.database import Database
from hosting.toolset import Request
from memory.backend import Backend
from memory.settings import MemorySettings

QUESTIONS = tomllib.loads(Path(__file__).with_name("folder_questions.toml").read_text())
NOTES = QUESTIONS.pop("notes")
HELD_OUT = "flask==3.1.0"
K1, B = 1.2, 0.75


def fetch(requirement: str, into: Path) -> Path:
    name, version = requirement.split("==")
    folder = into / f"{name}-{version}"
    if not folder.exists():
        download = ["download", "--quiet", "--no-deps", "--no-binary", name, "--dest", str(into), requirement]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with tarfile.open(f"{folder}.tar.gz") as archive:
            archive.extractall(into, filter="data")
    return folder


class WholeFiles:
    """Textbook BM25. A file's words are those of its path and its text, and `word` says what a word is."""

    def __init__(self, folder: Path, paths: list[str], word: str) -> None:
        self._word = re.compile(word)
        texts = {path: f"{path} {(folder / path).read_text(errors='replace')}" for path in paths}
        self._counts = {path: Counter(self._word.findall(text.lower())) for path, text in texts.items()}
        self._usual_length = statistics.mean(counts.total() for counts in self._counts.values())

    def best(self, query: str) -> list[str]:
        scores = Counter()
        for word in set(self._word.findall(query.lower())):
            holding = {path: counts for path, counts in self._counts.items() if word in counts}
            rarity = math.log1p((len(self._counts) - len(holding) + 0.5) / (len(holding) + 0.5))
            for path, counts in holding.items():
                damping = K1 * (1 - B + B * counts.total() / self._usual_length)
                scores[path] += rarity * counts[word] * (K1 + 1) / (counts[word] + damping)
        return [path for path, _ in scores.most_common(10)]


async def measure_notes(call, folder: Path) -> None:
    nodes = [{"properties": {"content": note}} for note in NOTES.values()]
    ids = [node["id"] for node in (await call("memory_batch", operation="add_nodes", nodes=nodes))["nodes"]]
    await until_embedded(call)
    found = 0
    for question, id in zip(NOTES, ids, strict=True):
        found += id in [hit["id"] for hit in (await call("vector_search_nodes", query=question, limit=5))["results"]]
    print(f"{folder.name:14}{'notes':13}{'Codeweir':36}top five {found:2}   of {len(NOTES)}")
    preview = await call("memory_clear", type="memory")
    await call("memory_clear", type="memory", confirm=True, confirmationId=preview["confirmationId"])


async def until_embedded(call) -> None:
    while "pending_embeddings" in await call("vector_search_nodes", query="pending"):
        await asyncio.sleep(1)


async def measure(backend: Backend, folder: Path, questions: dict, show_misses: bool) -> None:
    async def call(tool, **arguments):
        result = await backend.toolset("mimir").call_tool(tool, arguments, Request(LOCAL))
        if result.is_error:
            raise RuntimeError(result.content[0]["text"])
        return json.loads(result.content[0]["text"])

    await call("index_folder", path=str(folder), wait=True)
    await until_embedded(call)
    paths = [node["properties"]["path"] for node in await call("memory_node", operation="query", type="file")]
    baselines = {
        "BM25, identifiers whole": WholeFiles(folder, paths, r"\w+"),
        "BM25, identifiers split": WholeFiles(folder, paths, r"[^\W_]+"),
    }
    sizes = []
    for kind, labelled in questions.items():
        answers = {question: await call("vector_search_nodes", query=question) for question in labelled}
        sizes += (len(json.dumps(answer, separators=(",", ":"), ensure_ascii=False)) for answer in answers.values())
        found = {name: {question: bm25.best(question) for question in labelled} for name, bm25 in baselines.items()}
        found["Codeweir"] = {question: [hit["path"] for hit in answers[question]["results"]] for question in labelled}
        for name, ranked in found.items():
            first, five = (sum(bool({*ranked[q][:top]} & {*labelled[q]}) for q in labelled) for top in (1, 5))
            print(f"{folder.name:14}{kind:13}{name:25}first {first:2}   top five {five:2}   of {len(labelled)}")
        for question, ranked in found["Codeweir"].items():
            if show_misses and not {*ranked[:5]} & {*labelled[question]}:
                print(f"    missed: {question}: {' '.join(ranked[:5])}")
    await measure_notes(call, folder)
    print(f"{folder.name:14}ten hits are {statistics.mean(sizes):.0f} characters")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--held-out", action="store_true", help="score the questions that nothing is tuned on")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the sources and their index here, for next time")
    parser.add_argument("--misses", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.keep or Path(scratch)).resolve()
        for requirement, questions in QUESTIONS.items():
            if (requirement == HELD_OUT) == options.held_out:
                folder = fetch(requirement, work)
                settings = MemorySettings.model_validate({"folders": {"allowed": [str(folder)]}})
                with closing(Database(f"sqlite:///{folder}.db")) as database:
                    async with Backend(database, settings, run_records) as backend:
                        await measure(backend, folder, questions, options.misses)


if __name__ == "__main__":
    asyncio.run(main())
