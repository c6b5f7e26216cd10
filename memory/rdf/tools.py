"""The five tools of `mnemosyne`."""

import logging
import time

import msgspec

from hosting.text import CHARS_PER_TOKEN
from hosting.toolset import Json
from memory.rdf.messages import DEFAULT_ROWS, ID_PATTERN, MOST_ROWS, SparqlQuery, unknown_graph, uri_of
from memory.rdf.service import RdfGraphs
from memory.rdf.storage import RdfGraph, active
from memory.tools import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    STRING,
    MemoryToolset,
    Tool,
    array,
    closed,
    integer,
    named,
    one_of,
    tool,
)

log = logging.getLogger(__name__)

GRAPH_ID = STRING | {"pattern": ID_PATTERN}
SPARQL = STRING | {"maxLength": 10_000_000}
TIME_OR_NULL = {"type": ["string", "null"]}
LEAN = {
    "graph_id": STRING,
    "title": STRING,
    "status": one_of(["active", "deleted"]),
    "triple_count": INTEGER,
    "updated_at": STRING,
}
VERBOSE = {
    "graph_uri": STRING,
    "description": STRING,
    "created_at": STRING,
    "last_query_at": TIME_OR_NULL,
    "last_update_at": TIME_OR_NULL,
}
STATS = {
    "triple_count": "COUNT(*) AS ?triple_count) { ?s ?p ?o }",
    "subjects": "COUNT(DISTINCT ?s) AS ?subjects) { ?s ?p ?o }",
    "predicates": "COUNT(DISTINCT ?p) AS ?predicates) { ?s ?p ?o }",
    "classes": "COUNT(DISTINCT ?o) AS ?classes) { ?s a ?o }",
}
STATS_QUERY = "SELECT * {" + " ".join(f"{{ SELECT ({count} }}" for count in STATS.values()) + "}"


def rdf_toolset(graphs: RdfGraphs) -> MemoryToolset:
    builders = _list_graphs, _create_graph, _query_graph, _update_graph, _manage_graph
    instructions = "Lasting RDF graphs with SPARQL 1.1, shared by all agents."
    return MemoryToolset("mnemosyne", instructions, [build(graphs) for build in builders])


def _list_graphs(graphs: RdfGraphs) -> Tool:
    async def run(arguments: Json) -> Json:
        stored = await graphs.graphs()
        listed = [
            _described(each) for each in (stored if arguments.get("include_deleted") else active(stored)).values()
        ]
        verbose = {"graphs": listed, "count": len(listed)}
        if arguments.get("verbose"):
            return verbose
        lean = verbose | {"graphs": [{field: graph[field] for field in LEAN} for graph in listed]}
        _log_saving(lean, verbose)
        return lean

    graph = closed(LEAN | {f"{field}?": schema for field, schema in VERBOSE.items()})
    result = closed({"graphs": array(named("RdfGraph", graph)), "count": INTEGER})
    arguments = {"verbose?": BOOLEAN, "include_deleted?": BOOLEAN}
    return tool(
        "list_graphs", "List the RDF graphs. verbose adds the optional fields.", arguments, "reads", result, run
    )


def _create_graph(graphs: RdfGraphs) -> Tool:
    async def run(arguments: Json) -> Json:
        await graphs.create(arguments["graph_id"], arguments["title"], arguments.get("description", ""))
        return {"status": "created", "graph_id": arguments["graph_id"], "title": arguments["title"]}

    return tool(
        "create_graph",
        "Create an empty RDF graph. In SPARQL it is <urn:graph:GRAPH_ID>.",
        {"graph_id": GRAPH_ID, "title": STRING | {"maxLength": 1000}, "description?": STRING | {"maxLength": 100_000}},
        "adds",
        closed({"status": one_of(["created"]), "graph_id": STRING, "title": STRING}),
        run,
    )


def _query_graph(graphs: RdfGraphs) -> Tool:
    async def run(arguments: Json) -> Json:
        started = time.perf_counter()
        answer = await graphs.query(SparqlQuery(**arguments))
        result = {"results": msgspec.Raw(answer.results), "count": answer.count, "duration_ms": _ms_since(started)}
        lacks = {"truncated": answer.truncated, "incomplete": answer.incomplete}
        return result | {field: value for field, value in lacks.items() if value}

    def result(results: Json) -> Json:
        lacks = {"truncated?": BOOLEAN, "incomplete?": STRING}
        return closed({"results": results, "count": INTEGER, "duration_ms": NUMBER} | lacks)

    rows = array({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}})
    return tool(
        "query_graph",
        "Run a SPARQL query on one RDF graph, or on the union of all. SELECT gives rows {variable: value}, "
        "CONSTRUCT and DESCRIBE rows {s, p, o}, ASK a boolean, csv and xml one string. "
        "rdf:, rdfs:, xsd: and owl: are predeclared.",
        {
            "sparql": SPARQL,
            "graph_id?": GRAPH_ID,
            "max_results?": integer(1, MOST_ROWS)
            | {"description": f"By default the query's LIMIT, or else {DEFAULT_ROWS}."},
            "result_format?": one_of(["json", "csv", "xml"]) | {"default": "json"},
        },
        "reads",
        result({"anyOf": [rows, BOOLEAN, STRING]}),
        run,
    )


def _update_graph(graphs: RdfGraphs) -> Tool:
    async def run(arguments: Json) -> Json:
        started = time.perf_counter()
        allow_wipe = arguments.get("allow_wipe", False)
        delta = await graphs.update(arguments["sparql"], arguments.get("graph_id"), allow_wipe=allow_wipe)
        return {"status": "success", "result": {"triple_delta": delta}, "duration_ms": _ms_since(started)}

    return tool(
        "update_graph",
        "Run a SPARQL update, all or nothing, on one RDF graph; without graph_id, on the graph `default`.",
        {
            "sparql": SPARQL,
            "graph_id?": GRAPH_ID,
            "allow_wipe?": BOOLEAN | {"description": "Needed to discard a whole graph's triples, as by DROP or CLEAR."},
        },
        "changes",
        closed({"status": one_of(["success"]), "result": closed({"triple_delta": INTEGER}), "duration_ms": NUMBER}),
        run,
    ).declaring("ask", {"by": "allow_wipe", "values": [True]})


def _manage_graph(graphs: RdfGraphs) -> Tool:
    async def run(arguments: Json) -> Json:
        graph_id = arguments["graph_id"]
        if arguments["action"] == "delete":
            await graphs.delete(graph_id)
            return {"status": "deleted", "graph_id": graph_id}
        if arguments["action"] == "stats":
            answer = await graphs.query(SparqlQuery(STATS_QUERY, graph_id), mark=False)
            [counts] = msgspec.json.decode(answer.results)
            return {"graph_id": graph_id} | {field: counts[field] for field in STATS}
        if graph := active(await graphs.graphs()).get(graph_id):
            return _described(graph)
        raise unknown_graph(graph_id)

    results = {
        "read": closed(LEAN | VERBOSE),
        "stats": closed({"graph_id": STRING} | dict.fromkeys(STATS, INTEGER)),
        "delete": closed({"status": one_of(["deleted"]), "graph_id": STRING}),
    }
    description = "Read an RDF graph's details, count what it holds, or delete it with its triples."
    plain = tool("manage_graph", description, {"graph_id": GRAPH_ID, "action": one_of(results)}, "changes", {}, run)
    return (
        plain.declaring("results", {"by": "action", "schemas": results})
        .declaring("reads", {"by": "action", "values": ["read", "stats"]})
        .declaring("ask", {"by": "action", "values": ["delete"]})
    )


def _described(graph: RdfGraph) -> Json:
    fields = vars(graph) | {"graph_uri": uri_of(graph.graph_id)}
    return {field: fields[field] for field in LEAN | VERBOSE}


def _log_saving(lean: Json, verbose: Json) -> None:
    sent, full = (len(msgspec.json.encode(answer)) // CHARS_PER_TOKEN for answer in (lean, verbose))
    log.info("list_graphs saved about %d of %d tokens (%.0f%%)", full - sent, full, 100 * (full - sent) / full)


def _ms_since(started: float) -> int:
    return round((time.perf_counter() - started) * 1000)
