"""Memory: search, a node's neighbourhood, todo lists and plans. It only reads."""

from typing import get_args

from sqlalchemy import Connection, func, select
from starlette.responses import Response

from codeweir.console import neighbourhood
from codeweir.console.page_request import PageRequest
from hosting.toolset import Json
from memory.graph import nodes, retrieval
from memory.graph.documents import text_of
from memory.graph.model import Node, NodeType, node_from, own_properties
from memory.graph.tables import graph_edges, graph_nodes, graph_terms
from memory.graph.terms import term

PAGE = 30
LISTS_A_PAGE = 12
TODOS_IN_A_CARD = 8
TODOS_A_PAGE = 200
PLANS = 10


async def show(request: PageRequest) -> Response:
    if not request.has_builtin("mimir"):
        return await request.render("absent.html", builtin="mimir")
    tab = request.text("tab")
    if node_id := request.fields.get("node"):
        near = await request.database.read(neighbourhood.around, node_id)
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
        found = [(node, None) for node in await request.database.read(_newest, node_type, start, PAGE + 1)]
    return await request.render(
        "memory.html", found=found, start=start, page=PAGE, types=get_args(NodeType), label=label, excerpt=excerpt
    )


async def _show_lists(request: PageRequest) -> Response:
    start, list_id = int(request.number("from")), request.fields.get("list")

    def look(connection: Connection) -> list[Json]:
        if list_id:
            return [_todo_list(connection, nodes.get(connection, list_id), start, TODOS_A_PAGE)]
        lists = _newest(connection, "todoList", start, LISTS_A_PAGE + 1)
        return [_todo_list(connection, each, 0, TODOS_IN_A_CARD) for each in lists]

    page = TODOS_A_PAGE if list_id else LISTS_A_PAGE
    return await request.render(
        "lists.html", lists=await request.database.read(look), start=start, page=page, label=label
    )


def label(node: Node) -> str:
    keys = ("title", "name", "path", "content", "text", "description")
    return next((text for key in keys if (text := text_of(node.properties.get(key)).strip())), node.id)


def excerpt(node: Node) -> str:
    texts = (text_of(node.properties.get(key)).strip() for key in ("description", "content", "text"))
    return next((text for text in texts if text and text != label(node)), "")


def _newest(connection: Connection, node_type: str, offset: int, limit: int) -> list[Node]:
    page = select(graph_nodes.c.seq).order_by(graph_nodes.c.seq.desc())
    if node_type:
        of_type = graph_terms.c.term == term("type", node_type)
        page = select(graph_terms.c.node).where(of_type).order_by(graph_terms.c.node.desc())
    seqs = connection.scalars(page.offset(offset).limit(limit)).all()
    statement = select(graph_nodes).where(graph_nodes.c.seq.in_(seqs)).order_by(graph_nodes.c.seq.desc())
    return [node_from(row) for row in connection.execute(statement)]


def _todo_list(connection: Connection, todo_list: Node, offset: int, limit: int) -> Json:
    """Counts in the database and reads one page, since a list may be long and several are shown."""
    in_list = select(graph_edges.c.target).where(graph_edges.c.source == todo_list.id, graph_edges.c.type == "contains")
    members = select(graph_nodes).where(graph_nodes.c.id.in_(in_list))
    is_done = select(graph_terms).where(
        graph_terms.c.term == term("status", "completed"), graph_terms.c.node == graph_nodes.c.seq
    )
    total, done = connection.execute(
        members.with_only_columns(func.count(), func.count().filter(is_done.exists()), maintain_column_froms=True)
    ).one()
    rows = connection.execute(members.order_by(graph_nodes.c.seq).offset(offset).limit(limit))
    return {"node": todo_list, "total": total, "done": done, "todos": [node_from(row) for row in rows]}


ACTIONS: dict[str, object] = {}
