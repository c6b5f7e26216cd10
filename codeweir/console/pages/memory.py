"""Memory: search, a node's neighbourhood, todo lists and plans. It only reads."""

import asyncio

from sqlalchemy import Connection
from starlette.responses import Response

from codeweir.console.matches import MOST_HITS, Weighed, matches_among
from codeweir.console.page_request import PageRequest
from codeweir.console.paging import Paging
from hosting.errors import UserError
from hosting.toolset import Json
from memory.graph import nodes, queries, retrieval, todos
from memory.graph.documents import prose_of, text_of
from memory.graph.model import Node, own_properties
from memory.graph.neighbourhood import count_edges, neighbourhood_of, page_of_edges
from memory.search import contents

PAGE = 30
LISTS_A_PAGE = 12
TODOS_IN_A_CARD = 8
TODOS_A_PAGE = 200
PLANS_A_PAGE = 10


async def show(request: PageRequest) -> Response:
    if not request.has_builtin("mimir"):
        return await request.render("absent.html", builtin="mimir")
    if node_id := request.fields.get("node"):
        return await _render(request, "node.html", await request.database.read(_node, request, node_id))
    if request.text("tab") == "lists":
        return await _render(request, "lists.html", await request.database.read(_lists, request))
    if request.text("tab") == "plans":
        return await _show_plans(request)
    return await _show_nodes(request)


def label(node: Node) -> str:
    keys = ("title", "name", "path", "content", "text", "description")
    return next((text for key in keys if (text := text_of(node.properties.get(key)).strip())), node.id)


def excerpt(node: Node) -> str:
    texts = (text_of(node.properties.get(key)).strip() for key in ("description", "content", "text"))
    said = next((text for text in texts if text and text != label(node)), "")
    return said or prose_of(node.type, own_properties(node.properties))


async def _render(request: PageRequest, template: str, values: Json) -> Response:
    return await request.render(template, label=label, excerpt=excerpt, **values)


async def _show_nodes(request: PageRequest) -> Response:
    """Until the graph changes, a poll neither counts its nodes again nor searches, which may cost a call to a model."""
    version = request.version_of(await request.database.read(contents.version_of, nodes.SPACE))
    if request.has(version):
        return Response(status_code=304)
    counts = await request.database.read(contents.count_by_kind, nodes.SPACE)
    values = await _matching(request) if request.text("q") else await request.database.read(_newest, request, counts)
    response = await _render(request, "memory.html", values | {"counts": counts})
    if not (values["matches"] and values["matches"].incomplete):
        response.headers["ETag"] = version
    return response


def _newest(connection: Connection, request: PageRequest, counts: dict[str, int]) -> Json:
    node_type = request.text("type")
    paging = Paging.of(request, PAGE, counts.get(node_type, 0) if node_type else sum(counts.values()))
    found: list[tuple[Node, Json]] = [(node, {}) for node in queries.newest(connection, node_type, paging.start, PAGE)]
    return {"found": found, "paging": paging, "matches": None}


async def _matching(request: PageRequest) -> Json:
    query, node_type = request.text("q"), request.text("type")
    arguments = {"query": query, "types": node_type and [node_type], "limit": MOST_HITS}
    answer = await retrieval.search_hits((await request.console.backend()).graph, arguments)
    hits, however_far = map(_weighed, answer["results"]), bool(request.text("all"))
    matches = await asyncio.to_thread(matches_among, hits, query, answer.get("incomplete"), however_far=however_far)
    paging = Paging.of(request, PAGE, len(matches.found))
    shown = paging.cut(matches.found)
    by_id = await request.database.read(nodes.get_many, [hit["id"] for hit in shown])
    found = [(by_id[hit["id"]], hit) for hit in shown if hit["id"] in by_id]
    return {"found": found, "paging": paging, "matches": matches}


def _weighed(hit: Json) -> Weighed:
    return Weighed(hit, text_of([hit.get("chunk_text"), own_properties(hit["properties"])]), hit["similarity"])


def _node(connection: Connection, request: PageRequest, node_id: str) -> Json:
    properties = own_properties(_existing(connection, node_id, "node").properties)
    counts = count_edges(connection, node_id)
    paging = Paging.of(request, PAGE, sum(counts))
    links = page_of_edges(connection, node_id, counts, paging.start, PAGE)
    return {"near": neighbourhood_of(connection, node_id), "properties": properties, "links": links, "paging": paging}


def _lists(connection: Connection, request: PageRequest) -> Json:
    if list_id := request.fields.get("list"):
        todo_list = _existing(connection, list_id, "todo list")
        paging = Paging.of(request, TODOS_A_PAGE, todos.list_page(connection, todo_list, 0, 0)["total"])
        return {"lists": [todos.list_page(connection, todo_list, paging.start, TODOS_A_PAGE)], "paging": paging}
    paging = Paging.of(request, LISTS_A_PAGE, queries.count_of_type(connection, "todoList"))
    lists = queries.newest(connection, "todoList", paging.start, LISTS_A_PAGE)
    return {"lists": [todos.list_page(connection, each, 0, TODOS_IN_A_CARD) for each in lists], "paging": paging}


async def _show_plans(request: PageRequest) -> Response:
    """One more than is shown is read, to learn whether a page follows."""
    planning = (await request.console.backend()).planning
    plans = await planning.recent(int(request.number("from")) + PLANS_A_PAGE + 1)
    paging = Paging.of(request, PLANS_A_PAGE, len(plans))
    return await request.render("plans.html", plans=paging.cut(plans), paging=paging)


def _existing(connection: Connection, id: str, noun: str) -> Node:
    if node := nodes.get_many(connection, [id]).get(id):
        return node
    raise UserError(f"That {noun} was not found. It may have been deleted.")


ACTIONS: dict[str, object] = {}
