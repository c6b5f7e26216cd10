"""Search over the graph: turns the index's ranking into nodes and hits."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from hosting.toolset import Json
from memory.graph import edges, nodes, queries
from memory.graph.documents import prose_of, text_of
from memory.graph.model import Node, own_properties
from memory.graph.nodes import SPACE
from memory.graph.rows import batches
from memory.graph.selection import selection_of
from memory.graph.store import Graph
from memory.search.index import Hit, Results, Rrf, SearchIndex
from memory.search.results import Meaning
from memory.search.sql import Statement

PREVIEW_CHARS = 200
EXPANDED_HITS = 5
MAX_CONTEXT_PAIRS = 1000
RRF_ARGUMENTS = ("k", "vector_weight", "bm25_weight", "min_score")

_FOLLOWS = Statement(f"""
    SELECT source, target FROM graph_edges WHERE source IN :ids AND type = 'follows' UNION ALL
    SELECT source, target FROM graph_edges WHERE target IN :ids AND type = 'follows' LIMIT {MAX_CONTEXT_PAIRS}
""")


@dataclass
class Match:
    """A node that was found. A file stands for its chunks, and ranks where its best one does."""

    node: Node
    file: Node | None = None
    score: float = 0
    similarity: float = 0
    chunk: Node | None = None
    chunks_matched: int = 0


async def search_nodes(graph: Graph, arguments: Json) -> list[Node]:
    options = arguments.get("options", {})
    await graph.catch_up()
    selection = await selection_of(graph, arguments.get("filters"))
    results = await graph.index.search(
        SPACE,
        arguments["query"],
        kinds=_kinds(options.get("types") or ([arguments["type"]] if "type" in arguments else None)),
        limit=int(options.get("limit", 100)),
        offset=int(options.get("offset", 0)),
        min_similarity=options.get("minSimilarity"),
        context=_followers,
        selection=selection,
    )
    found = await graph.database.read(nodes.get_many, [hit.id for hit in results.hits])
    return [found[hit.id] for hit in results.hits if hit.id in found]


async def search_hits(graph: Graph, arguments: Json) -> Json:
    kinds, limit = _kinds(arguments.get("types")), arguments.get("limit", 10)
    fusion = {name: arguments[f"rrf_{name}"] for name in RRF_ARGUMENTS if f"rrf_{name}" in arguments}
    await graph.catch_up()
    selection = await selection_of(graph, arguments.get("filters"))
    # The chunks of one file make one hit, so more are ranked until there are enough.
    asked = limit
    while True:
        results = await graph.index.search(
            SPACE,
            arguments["query"],
            kinds=kinds,
            limit=asked,
            spare=3 * asked,
            min_similarity=arguments.get("min_similarity"),
            rrf=Rrf(**fusion) if fusion else None,
            context=_followers,
            selection=selection,
        )
        matches = await graph.database.read(_matches, results.hits, kinds, limit)
        if len(matches) == limit or len(results.hits) < 4 * asked:
            break
        asked *= 4
    if results.meaning and any(match.file for match in matches):
        await graph.database.read(_measure_files, graph.index, matches, results.meaning)
    if (hops := arguments.get("depth", 1) - 1) and matches:
        matches += await graph.database.read(_nearby, matches, hops, 2 * limit)
    return _answer(arguments["query"], [_hit(match) for match in matches], results, graph.index.why_keywords_only)


async def embedding_stats(graph: Graph, arguments: Json) -> Json:
    counts = await graph.index.stats(SPACE)
    return {
        "status": "success",
        "embeddings_enabled": graph.index.embeddings_enabled,
        "total_nodes_with_embeddings": sum(counts.values()),
        "breakdown_by_type": counts,
    }


def _kinds(types: Collection[str] | None) -> set[str] | None:
    if not types:
        return None
    return {*types, "file_chunk"} if "file" in types else set(types)


def _followers(connection: Connection, ids: Sequence[str]) -> Iterable[tuple[str, str]]:
    return _FOLLOWS.tuples(connection, ids=list(ids))


def _matches(connection: Connection, hits: Sequence[Hit], kinds: Collection[str] | None, limit: int) -> list[Match]:
    chunks = [hit for hit in hits if hit.kind == "file_chunk"]
    others = [hit for hit in hits if hit.kind != "file_chunk"]
    found = nodes.get_many(connection, (hit.id for hit in chunks + others[:limit]))
    file_ids = {id: text_of(node.properties.get("file_id")) for id, node in found.items() if node.type == "file_chunk"}
    files = {id: node for id, node in nodes.get_many(connection, file_ids.values()).items() if node.type == "file"}
    matches: dict[str, Match] = {}
    for hit in (hit for hit in hits if hit.id in found):
        node = found[hit.id]
        file = node if node.type == "file" else files.get(file_ids.get(node.id, ""))
        shown = file if file and (kinds is None or "file" in kinds) else node
        match = matches.setdefault((file or node).id, Match(shown, file, hit.score, hit.similarity))
        match.similarity = max(match.similarity, hit.similarity)
        if file and file is not node:
            match.chunk = match.chunk or node
            match.chunks_matched += 1
    best = list(matches.values())[:limit]
    for match in best:
        if match.file and not match.chunk:  # found by its name alone
            opening = queries.find(connection, "file_chunk", {"file_id": match.file.id, "chunk_index": 0}, limit=1)
            match.chunk = next(iter(opening), None)
    return best


def _measure_files(connection: Connection, index: SearchIndex, matches: Sequence[Match], meaning: Meaning) -> None:
    """A file is as similar as its nearest chunk, which need not be among those that were ranked for this page."""
    by_file = {match.file.id: match for match in matches if match.file}
    files = nodes.chunk_ids_of(connection, by_file) | {id: id for id, match in by_file.items() if match.node.id == id}
    for id, similarity in index.similarities(connection, SPACE, files, meaning).items():
        match = by_file[files[id]]
        match.similarity = max(match.similarity, similarity)


def _nearby(connection: Connection, matches: Sequence[Match], hops: int, limit: int) -> list[Match]:
    listed = {match.node.id for match in matches}
    reached = edges.reach(connection, [match.node.id for match in matches[:EXPANDED_HITS]], hops)
    nearby: list[Match] = []
    for batch in batches((id for id in reached if id not in listed), limit):
        found = nodes.get_many(connection, batch)
        nearby += (Match(found[id]) for id in batch if id in found and found[id].type != "file_chunk")
        if len(nearby) >= limit:
            break
    return nearby[:limit]


def _hit(match: Match) -> Json:
    properties = match.node.properties
    chunk = match.chunk.properties if match.chunk else {}
    texts = (chunk.get("text"), *map(properties.get, ("content", "text", "description")))
    preview = next(filter(None, texts), None) or prose_of(match.node.type, own_properties(properties))
    hit = {
        "id": match.node.id,
        "type": match.node.type,
        "title": text_of(properties.get("title") or properties.get("name")),
        "description": text_of(properties.get("description")),
        "content_preview": text_of(preview or properties.get("title") or properties.get("name"))[:PREVIEW_CHARS],
        "properties": properties,
        "similarity": round(match.similarity, 6),
        "score": match.score,
    }
    if match.file is None:
        return hit
    file = {key: text_of(match.file.properties.get(key)) for key in ("path", "absolute_path", "name", "language")}
    return hit | {
        "path": file["path"],
        "absolute_path": file["absolute_path"],
        "chunk_text": text_of(chunk.get("text")),
        "chunk_index": chunk.get("chunk_index", 0),
        "chunks_matched": match.chunks_matched,
        "parent_file": file,
    }


def _answer(query: str, hits: list[Json], results: Results, why_keywords_only: str) -> Json:
    answer = {
        "status": "success",
        "query": query,
        "results": hits,
        "total_candidates": results.total_candidates,
        "returned": len(hits),
        "search_method": results.method,
        "fallback_triggered": results.method == "fulltext",
    }
    if results.method == "fulltext":
        answer["message"] = f"{why_keywords_only}: keywords only, similarity is 0."
    if results.pending:
        answer["pending_embeddings"] = results.pending
    if results.incomplete:
        answer["incomplete"] = results.incomplete
    return answer
