"""Functions: search, and what the model reads about them."""

import asyncio
import json
from collections.abc import Iterable, Mapping
from functools import lru_cache

from starlette.responses import Response

from codeweir.console.page_request import PageRequest
from codeweir.console.paging import Paging
from gateway.tools import Listing
from hosting.caller import LOCAL
from hosting.text import estimate_tokens
from stubs.catalog import Catalog

PAGE = 50
# As o200k counts, on average over real servers' tools.
JSON_CHARS_A_TOKEN = 4.5


async def show(request: PageRequest) -> Response:
    tools, query = request.gateway.tools, request.text("q")
    view = await request.gateway.catalogs.for_browsing(LOCAL)
    catalog, namespace = view.catalog, request.text("namespace")
    if query:
        closeness = await tools.closeness(query, LOCAL)
        found = [function for function, _ in await asyncio.to_thread(catalog.search, query, closeness)]
    else:
        found = list(catalog.functions.values())
    found = [function for function in found if namespace in ("", function.namespace)]
    if name := request.text("name"):
        answer = await tools.details([name], LOCAL)
    else:
        answer = await tools.list_functions(Listing(query or None, namespace or None), LOCAL)
    instructions = await tools.instructions_for(LOCAL)
    return await request.render(
        "functions.html",
        catalog=catalog,
        denied=len(view.denied),
        found=found,
        paging=Paging.of(request, PAGE, len(found)),
        chosen=catalog.functions.get(name),
        answer=answer,
        answer_tokens=estimate_tokens(answer),
        gateway_tokens=estimate_definitions(await tools.list_tools(LOCAL)) + estimate_tokens(instructions),
        direct_tokens=await asyncio.to_thread(_listed_directly, catalog),
    )


def estimate_definitions(definitions: Iterable[Mapping[str, object]]) -> int:
    """Of the parts that a client passes on to its model."""
    parts = [{key: tool.get(key) for key in ("name", "description", "inputSchema")} for tool in definitions]
    return round(len(json.dumps(parts, separators=(",", ":"), ensure_ascii=False)) / JSON_CHARS_A_TOKEN)


@lru_cache(maxsize=1)
def _listed_directly(catalog: Catalog) -> int:
    return estimate_definitions(function.definition for function in catalog.functions.values())


ACTIONS: dict[str, object] = {}
