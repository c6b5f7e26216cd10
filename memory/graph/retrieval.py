"""Search over the graph: turns the index's ranking into nodes and hits."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, repeat

from sqlalchemy import Connection

from hosting.text import clip
from hosting.toolset import Json
from memory.graph import edges, file_ranking, nodes, queries
from memory.graph.documents import prose_of, text_of
from memory.graph.excerpts import excerpt_of
from memory.graph.file_ranking import Match
from memory.graph.model import Node, own_properties
from memory.graph.nodes import SPACE
from memory.graph.rows import batches
from memory.graph.selection import files_of_other_folders, selection_of
from memory.graph.store import Graph
from memory.search.index import MAX_QUERY_CHARS, Results, Rrf, SearchIndex
from memory.search.results import Extras, Meaning
from memory.search.sql import Statement
from memory.search.terms import query_terms

PREVIEW_CHARS = 200
# A file's hit has `chunk_text` too.
FILE_PREVIEW_CHARS = 60
# The room for `chunk_text` in the first hit, the second, and so on.
EXCERPT_CHARS = (800, 300, 300, 160)
# The hit has these elsewhere, or they say nothing of what was found.
UNSAID_OF_A_FILE = (
    "absolute_path",
    "name",
    "extension",
    "language",
    "size_bytes",
    "line_count",
    "last_modified",
    "type",
    "version",
)
FILE_KINDS = ("file", "file_chunk")
# So many documents are ranked at least, so that a short page is the start of a longer one.
POOL = 100
EXPANDED_HITS = 5
MAX_CONTEXT_PAIRS = 1000
RRF_ARGUMENTS = ("k", "vector_weight", "bm25_weight", "min_score")

_FOLLOWS = Statement(f"""
    SELECT source, target FROM graph_edges WHERE source IN :ids AND type = 'follows' UNION ALL
    SELECT source, target FROM graph_edges WHERE target IN :ids AND type = 'follows' LIMIT {MAX_CONTEXT_PAIRS}
""")


async def search_nodes(graph: Graph, arguments: Json) -> list[Node]:
    options = arguments.get("options", {})
    start = int(options.get("offset", 0))
    end = start + int(options.get("limit", 100))
    await graph.catch_up()
    selection = selection_of(arguments.get("filters"))
    results = await graph.index.search(
        SPACE,
        arguments["query"],
        kinds=_kinds(options.get("types") or ([arguments["type"]] if "type" in arguments else None)),
        limit=end,
        spare=max(POOL - end, 0),
        min_similarity=options.get("minSimilarity"),
        context=_followers,
        borrow_words=True,
        selection=selection,
        extras=Extras(FILE_KINDS),
    )
    ranked = [*results.hits, *results.extras]
    page = file_ranking.with_kept_places(ranked, lambda hit: hit.kind in FILE_KINDS or None, lambda hit: [hit])[
        start:end
    ]
    found = await graph.database.read(nodes.get_many, [hit.id for hit in page])
    return [found[hit.id] for hit in page if hit.id in found]


async def search_hits(graph: Graph, arguments: Json) -> Json:
    kinds, limit = _kinds(arguments.get("types")), arguments.get("limit", 10)
    fusion = {name: arguments[f"rrf_{name}"] for name in RRF_ARGUMENTS if f"rrf_{name}" in arguments}
    await graph.catch_up()
    selection = selection_of(arguments.get("filters"), arguments.get("path"))
    query, terms = arguments["query"], query_terms(arguments["query"][:MAX_QUERY_CHARS])
    names = [] if fusion else file_ranking.identifiers_in(query)
    definitions = await graph.database.read(file_ranking.definitions_of, names) if names else {}

    def best_of(connection: Connection, results: Results) -> list[Match]:
        matches = _matches(connection, results, kinds, limit, definitions)
        if not any(match.file for match in matches):
            return matches
        best = (matches if fusion else file_ranking.ranked(matches, terms, results.hits[-1]))[:limit]
        _add_excerpts(connection, best, terms)
        if results.meaning:
            _measure_files(connection, graph.index, best, results.meaning)
        return best

    # The chunks of one file make one hit, so more are ranked until there are enough.
    pool = max(4 * limit, POOL)
    while True:
        results = await graph.index.search(
            SPACE,
            query,
            kinds=kinds,
            limit=limit,
            spare=pool - limit,
            min_similarity=arguments.get("min_similarity"),
            rrf=Rrf(**fusion) if fusion else None,
            context=_followers,
            borrow_words=True,
            selection=selection,
            extras=None if fusion else Extras(FILE_KINDS, definitions, files_of_other_folders),
        )
        matches = await graph.database.read(best_of, results)
        if len(matches) >= limit or len(results.hits) < pool:
            break
        pool *= 4
    if (hops := arguments.get("depth", 1) - 1) and matches:
        matches += await graph.database.read(_nearby, matches, hops, 2 * limit)
    return _answer(query, [_hit(match) for match in matches], results, graph.index.why_keywords_only)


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


def _matches(
    connection: Connection, results: Results, kinds: Collection[str] | None, limit: int, definitions: dict[str, str]
) -> list[Match]:
    """In the order of each one's best hit."""
    hits = [*results.hits, *results.extras]
    of_files = [hit for hit in hits if hit.kind in FILE_KINDS]
    others = [hit for hit in hits if hit.kind not in FILE_KINDS][: None if of_files else limit]
    found = nodes.get_many(connection, (hit.id for hit in of_files + others))
    file_ids = {id: text_of(node.properties.get("file_id")) for id, node in found.items() if node.type == "file_chunk"}
    files = {id: node for id, node in nodes.get_many(connection, file_ids.values()).items() if node.type == "file"}
    matches: dict[str, Match] = {}
    for hit in (hit for hit in hits if hit.id in found):
        node = found[hit.id]
        file = node if node.type == "file" else files.get(file_ids.get(node.id, ""))
        match = matches.setdefault((file or node).id, Match(file or node, file, [], hit.score, hit.similarity))
        match.hits.append(hit)
        match.similarity = max(match.similarity, hit.similarity)
        if file and file is not node and not match.defines and (not match.chunk or node.id in definitions):
            match.chunk, match.defines = node, definitions.get(node.id)
            match.node = file if kinds is None or "file" in kinds else node
    return list(matches.values())


def _add_excerpts(connection: Connection, matches: Sequence[Match], terms: Collection[str]) -> None:
    for match, room in zip(matches, chain(EXCERPT_CHARS, repeat(EXCERPT_CHARS[-1])), strict=False):
        if match.file and not match.chunk:  # found by its name or its properties alone
            opening = queries.find(connection, "file_chunk", {"file_id": match.file.id, "chunk_index": 0}, limit=1)
            match.chunk = next(iter(opening), None)
        if match.chunk:
            match.excerpt = excerpt_of(text_of(match.chunk.properties.get("text")), terms, match.defines, room)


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
    texts = map(properties.get, ("content", "text", "description"))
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
    return hit | _about_file(match, match.file) if match.file else hit


def _about_file(match: Match, file: Node) -> Json:
    names = {key: text_of(file.properties.get(key)) for key in ("path", "absolute_path", "name", "language")}
    chunk = match.chunk.properties if match.chunk else {}
    about: Json = {"path": names["path"], "absolute_path": names["absolute_path"], "chunk_text": ""}
    if excerpt := match.excerpt:
        about |= {"content_preview": clip(excerpt.best_line, FILE_PREVIEW_CHARS), "chunk_text": excerpt.text}
        if isinstance(start := chunk.get("start_line"), int):
            about |= {"start_line": start + excerpt.first, "end_line": start + excerpt.last}
        if match.node is file:
            about["properties"] = {key: value for key, value in file.properties.items() if key not in UNSAID_OF_A_FILE}
    return about | {
        "chunk_index": chunk.get("chunk_index", 0),
        "chunks_matched": sum(hit.kind == "file_chunk" for hit in match.hits),
        "parent_file": names,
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
