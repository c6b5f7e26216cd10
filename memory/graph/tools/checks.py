"""What is settled before a graph tool runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps

from hosting.toolset import Json, Request
from memory.graph.filters import choices_and_bounds
from memory.graph.store import Graph
from memory.graph.type_names import ALL, BUILT_IN, Noun, refuse_slips
from memory.tools import Tool

Builder = Callable[[Graph], Tool]


def checking_types(noun: Noun) -> Callable[[Builder], Builder]:
    """Makes a tool refuse a slip of a built-in type. `noun` is what its argument `type` is the type of."""

    def decorate(build: Builder) -> Builder:
        @wraps(build)
        def build_checked(graph: Graph) -> Tool:
            tool = build(graph)

            async def run(arguments: Json, request: Request) -> object:
                await check_types(graph, arguments, noun)
                return await tool.run(arguments, request)

            return replace(tool, run=run)

        return build_checked

    return decorate


async def check_types(graph: Graph, arguments: Json, noun: Noun = "node") -> None:
    named: dict[Noun, list[str | None]] = {
        "node": [
            *arguments.get("types", ()),
            *arguments.get("options", {}).get("types", ()),
            *(node.get("type") for node in arguments.get("nodes", ())),
        ],
        "edge": [arguments.get("edge_type"), *(edge["type"] for edge in arguments.get("edges", ()))],
    }
    if noun == "node" and "type" in arguments.get("filters", {}):
        choices, _ = choices_and_bounds("type", arguments["filters"]["type"])
        named["node"] += (choice for choice in choices or () if isinstance(choice, str))
    is_clearing_all = arguments.get("type") == ALL and "operation" not in arguments
    named[noun].append(None if is_clearing_all else arguments.get("type"))
    for each, names in named.items():
        if own := [name for name in dict.fromkeys(names) if name is not None and name not in BUILT_IN[each]]:
            await graph.database.read(refuse_slips, each, own)
