"""The search index at size: writes, searches, the first search of a process, its memory, and the shortlist's recall.

    python -m benchmarks.search [--documents 100000] [--postgres URL]

A document is 20 words: half from a Zipf distribution, half from one of 2,000 topics. Its vector is the sum of its
words' random vectors. Queries are embedded by a loopback endpoint, whose time is included.
"""

import argparse
import asyncio
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import numpy as np
import psutil
from sqlalchemy import func, select

from benchmarks.scratch import scratch_url
from hosting.storage.database import Database
from memory.search.embedding import queue
from memory.search.embedding.embedder import Embedder
from memory.search.index import Document, Rrf, SearchIndex
from memory.search.tables import passages
from memory.settings import EmbeddingSettings
from tests.support.embeddings import EmbeddingServer

SPACE = "graph"
DIMENSIONS = 384
VOCABULARY = 20_000
BATCH = 1000
QUERIES = 40
KINDS = {"memory": 0.6, "todo": 0.39, "person": 0.01}
ZIPF = 1 / np.arange(1, VOCABULARY + 1) / (1 / np.arange(1, VOCABULARY + 1)).sum()
TOPICS = np.random.default_rng(0).integers(VOCABULARY, size=(2000, 60))


def draw_words(rng, count, each):
    general = rng.choice(VOCABULARY, (count, each // 2), p=ZIPF)
    topical = TOPICS[rng.integers(len(TOPICS), size=(count, 1)), rng.integers(TOPICS.shape[1], size=(count, each // 2))]
    return np.hstack([general, topical])


def spell(words, letter="w"):
    return " ".join(f"{letter}{word}" for word in words)


async def fill(url, server, count, paraphrases):
    """Gives the ids of the ten documents that are truly nearest to each paraphrase."""
    rng = np.random.default_rng(1)
    word_vectors = np.array([server.vector(f"w{word}") for word in range(VOCABULARY)], np.float32)
    asked = np.array([server.vector(text) for text in paraphrases], np.float32)
    cosines, put_ms = [], []
    with closing(Database(url)) as database:
        index = SearchIndex(database, server.settings())
        model = await Embedder(database, server.settings()).model_number(DIMENSIONS)
        for start in range(0, count, BATCH):
            words = draw_words(rng, BATCH, 20)
            kinds = rng.choice(list(KINDS), BATCH, p=list(KINDS.values())).tolist()
            texts = list(map(spell, words.tolist()))
            documents = [Document(str(start + n), kinds[n], text, [text]) for n, text in enumerate(texts)]
            vectors = sum(word_vectors[column] for column in words.T)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            cosines.append(np.einsum("qd,nd->qn", asked, vectors))
            with database.writing() as connection:
                put_ms.append(milliseconds(index.put, connection, SPACE, documents))
                last = connection.scalar(select(func.max(passages.c.number)))
                queue.store(connection, model, list(range(last - BATCH + 1, last + 1)), vectors)
    print(f"{f'put of {BATCH}':34}{statistics.median(put_ms):8.1f} ms")
    return [{str(n) for n in np.argsort(-row)[:10]} for row in np.hstack(cosines)]


def milliseconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1000


async def measure(url, settings, paraphrases, nearest):
    rng = np.random.default_rng(2)
    database = Database(url)
    database.migrate()
    before = psutil.Process().memory_info().rss

    async def timed(label, queries, between=None, **options):
        times, answers = [], []
        for query in queries:
            if between:
                await between()
            started = time.perf_counter()
            answers.append(await index.search(SPACE, query, limit=10, **options))
            times.append((time.perf_counter() - started) * 1000)
        print(f"{label:34}{statistics.median(times):8.1f} ms   slowest {max(times):.1f}")
        return answers

    def questions():
        return list(map(spell, draw_words(rng, QUERIES, 6)))

    def new_document():
        text = spell(draw_words(rng, 1, 20)[0])
        return Document(f"new-{rng.integers(2**62)}", "todo", text, [text])

    async with SearchIndex(database, EmbeddingSettings(**settings)) as index:
        await timed("first search of a process", questions()[:1])
        await timed("six words", questions())
        await timed("a common word, the first time", [f"w{word}" for word in range(40) if word % 4 == 3])
        await timed("four of the ten commonest words", [spell(rng.permutation(10)[:4]) for _ in range(QUERIES)])
        for kind, share in KINDS.items():
            await timed(f"a kind that {share:.0%} have", questions(), kinds=[kind])
        await timed("reciprocal rank fusion", questions(), rrf=Rrf())
        answers = await timed("no word in common", paraphrases)
        await timed("right after a write", questions(), lambda: database.write(index.put, SPACE, [new_document()]))
        with database.writing() as connection:
            added = [new_document() for _ in range(200)]
            changed = [Document(old.id, old.kind, f"{old.keywords} done", old.passages) for old in added]
            for label, documents in ("put of one", added), ("put of one, with its text kept", changed):
                times = [milliseconds(index.put, connection, SPACE, [document]) for document in documents]
                print(f"{label:34}{statistics.median(times):8.2f} ms")
    found = [len(true & {hit.id for hit in answer.hits}) / 10 for true, answer in zip(nearest, answers, strict=True)]
    print(f"{'recall of the ten nearest':34}{statistics.mean(found):8.3f}")
    print(f"{'memory gained by searching':34}{(psutil.Process().memory_info().rss - before) / 2**20:8.0f} MB")
    database.close()


def measure_in_this_process(*arguments):
    asyncio.run(measure(*arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--postgres", metavar="URL", help="a server on which to make a scratch database")
    options = parser.parse_args()
    # These match no keyword, so that what they find is the work of the vector index alone.
    paraphrases = [spell(words, "p") for words in draw_words(np.random.default_rng(3), QUERIES, 8)]
    synonyms = {f"p{word}": f"w{word}" for word in range(VOCABULARY)}
    with scratch_url(options.postgres) as url, EmbeddingServer(DIMENSIONS, synonyms=synonyms) as server:
        nearest = asyncio.run(fill(url, server, options.documents, paraphrases))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            fresh.submit(measure_in_this_process, url, server.config(), paraphrases, nearest).result()


if __name__ == "__main__":
    main()
