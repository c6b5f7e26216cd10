"""Memory: search, a node's neighbourhood, todo lists and plans. It only reads."""

from dataclasses import dataclass

from sqlalchemy import Connection
from starlette.responses import Response

from codeweir.console.page_request import PageRequest
from hosting.toolset import Json
from memory.graph import edges, nodes, queries, retrieval, todos
from memory.graph.model import Edge, Node, own_properties
from memory.graph.nodes import text_of
from memory.graph.type_names import NODE_TYPES

PAGE = 30
LISTS_A_PAGE = 12
TODOS_IN_A_CARD = 8
TODOS_A_PAGE = 200
PLANS = 10
MOST_NODES = 30
MOST_EDGES_OF_A_NEIGHBOUR = 5


async def show(request: PageRequest) -> Response:
    if not request.has_builtin("mimir"):
        return await request.render("absent.html", builtin="mimir")
    tab = request.text("tab")
    if node_id := request.fields.get("node"):
        near = await request.database.read(neighbourhood_of, node_id)
        properties = own_properties(near.centre.properties)
        return await request.render("node.html", near=near, properties=properties, label=label)
    if tab == "lists":
        return await _show_lists(request)
    if tab == "plans":
        return await request.render("plans.html", plans=await (await request.console.backend()).planning.recent(PLANS))
    return await _show_nodes(request)


async def _show_nodes(request: PageRequest) -> Response:
    query, node_type, start = request.text("q"), request.text("type"), int(request.number("from"))
    if query:
        arguments = {"query": query, "types": node_type and [node_type], "limit": PAGE}
        hits = (await retrieval.search_hits((await request.console.backend()).graph, arguments))["results"]
        by_id = await request.database.read(nodes.get_many, [hit["id"] for hit in hits])
        found = [(by_id[hit["id"]], hit.get("chunk_text")) for hit in hits if hit["id"] in by_id]
    else:
        found = [(node, None) for node in await request.database.read(queries.newest, node_type, start, PAGE + 1)]
    return await request.render(
        "memory.html", found=found, start=start, page=PAGE, types=NODE_TYPES, label=label, excerpt=excerpt
    )


async def _show_lists(request: PageRequest) -> Response:
    start, list_id = int(request.number("from")), request.fields.get("list")

    def read_lists(connection: Connection) -> list[Json]:
        if list_id:
            return [todos.list_page(connection, nodes.get(connection, list_id), start, TODOS_A_PAGE)]
        lists = queries.newest(connection, "todoList", start, LISTS_A_PAGE + 1)
        return [todos.list_page(connection, each, 0, TODOS_IN_A_CARD) for each in lists]

    page = TODOS_A_PAGE if list_id else LISTS_A_PAGE
    return await request.render(
        "lists.html", lists=await request.database.read(read_lists), start=start, page=page, label=label
    )


def label(node: Node) -> str:
    keys = ("title", "name", "path", "content", "text", "description")
    return next((text for key in keys if (text := text_of(node.properties.get(key)).strip())), node.id)


def excerpt(node: Node) -> str:
    texts = (text_of(node.properties.get(key)).strip() for key in ("description", "content", "text"))
    return next((text for text in texts if text and text != label(node)), "")


@dataclass(frozen=True)
class Neighbourhood:
    """As much of the graph around one node as a picture can hold, however many edges that node has."""

    centre: Node
    nodes: dict[str, Node]
    """The centre first."""
    own_edges: list[Edge]
    further_edges: list[Edge]
    is_cut: bool
    """Whether the centre has edges that are left out."""


def neighbourhood_of(connection: Connection, node_id: str) -> Neighbourhood:
    centre = nodes.get(connection, node_id)
    outgoing, incoming = edges.sample(connection, node_id, MOST_NODES + 1)
    # Each direction gets half of the room, and what the other leaves.
    taken = outgoing[: max(MOST_NODES // 2, MOST_NODES - len(incoming))]
    taken += incoming[: MOST_NODES - len(taken)]
    own = {edge.id: edge for edge in taken}
    ids = dict.fromkeys([node_id, *(end for edge in taken for end in (edge.source, edge.target))])
    further: dict[str, Edge] = {}
    for neighbour in list(ids)[1:]:
        for side in edges.sample(connection, neighbour, MOST_EDGES_OF_A_NEIGHBOUR):
            for edge in side:
                ends = dict.fromkeys((edge.source, edge.target))
                if node_id not in ends and (len(ids) < MOST_NODES or ends.keys() <= ids.keys()):
                    ids |= ends
                    further[edge.id] = edge
    found = nodes.get_many(connection, ids)

    def with_both_ends(some: dict[str, Edge]) -> list[Edge]:
        """On PostgreSQL a node may be deleted between two of these statements."""
        return [edge for edge in some.values() if edge.source in found and edge.target in found]

    shown = {id: found[id] for id in ids if id in found}
    is_cut = len(taken) < len(outgoing) + len(incoming)
    return Neighbourhood(centre, shown, with_both_ends(own), with_both_ends(further), is_cut)


ACTIONS: dict[str, object] = {}
