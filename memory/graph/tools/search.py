"""The tools for search."""

from functools import partial

from memory.graph import retrieval
from memory.graph.store import Graph
from memory.graph.tools.checks import checking_types
from memory.graph.tools.schemas import COUNTS, FILTERS, NODE_TYPE, SUCCESS
from memory.tools import BOOLEAN, INTEGER, NUMBER, RECORD, STRING, Tool, array, closed, integer, named, one_of, tool

MAX_HITS = 10_000

HIT = named(
    "Hit",
    closed(
        {
            "id": STRING,
            "type": NODE_TYPE,
            "title": STRING,
            "description": STRING,
            "content_preview": STRING,
            "properties": RECORD,
            "similarity": NUMBER | {"description": "Cosine."},
            "score": NUMBER,
            "path?": STRING,
            "absolute_path?": STRING,
            "chunk_text?": STRING,
            "start_line?": INTEGER,
            "end_line?": INTEGER,
            "chunk_index?": INTEGER,
            "chunks_matched?": INTEGER,
            "parent_file?": closed(dict.fromkeys(("path", "absolute_path", "name", "language"), STRING)),
        }
    ),
)


@checking_types("node")
def vector_search_nodes(graph: Graph) -> Tool:
    return tool(
        "vector_search_nodes",
        "Search nodes and indexed files by meaning and keyword, best first. Any rrf_ argument selects rank fusion.",
        {
            "query": STRING,
            "types?": array(NODE_TYPE),
            "filters?": FILTERS,
            "path?": STRING | {"maxLength": 4096, "description": "Only this file, folder or glob."},
            "limit?": integer(1, MAX_HITS, 10),
            "min_similarity?": NUMBER,
            "depth?": integer(1, 3, 1) | {"description": "Above 1, also gives nodes linked to the best hits."},
            **{f"rrf_{name}?": NUMBER | {"minimum": 0} for name in retrieval.RRF_ARGUMENTS},
        },
        "reads",
        closed(
            {
                "status": SUCCESS,
                "query": STRING,
                "results": array(HIT),
                "total_candidates": INTEGER,
                "returned": INTEGER,
                "search_method": one_of(["hybrid", "rrf_hybrid", "fulltext"]),
                "fallback_triggered": BOOLEAN,
                "message?": STRING,
                "pending_embeddings?": INTEGER,
                "incomplete?": STRING,
            }
        ),
        partial(retrieval.search_hits, graph),
    )


def get_embedding_stats(graph: Graph) -> Tool:
    counts = {"total_nodes_with_embeddings": INTEGER, "breakdown_by_type": COUNTS}
    return tool(
        "get_embedding_stats",
        "Count the nodes that have embeddings, by type.",
        {},
        "reads",
        closed({"status": SUCCESS, "embeddings_enabled": BOOLEAN, **counts}),
        partial(retrieval.embedding_stats, graph),
    )
