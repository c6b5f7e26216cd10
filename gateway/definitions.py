"""The three tools as a model reads them. Every word here is paid for in each conversation."""

from hosting.toolset import Json

TEXT = {"type": "string"}
LOOKS_ONLY = {"readOnlyHint": True}

DEFINITIONS: list[Json] = [
    {
        "name": "list_functions",
        "description": "Start here: find functions for execute. A query in plain words gives the best matches "
        "with signatures.",
        "inputSchema": {"type": "object", "properties": {"query": TEXT, "namespace": TEXT, "cursor": TEXT}},
        "annotations": LOOKS_ONLY,
    },
    {
        "name": "get_function_details",
        "description": 'Full types and docs of functions, named as "Namespace.fn".',
        "inputSchema": {
            "type": "object",
            "properties": {"functions": {"type": "array", "items": TEXT}},
            "required": ["functions"],
        },
        "annotations": LOOKS_ONLY,
    },
    {
        "name": "execute",
        "description": "Type-check and run TypeScript that calls functions: "
        "`const r = await Namespace.fn({...}); return r.items.length`. "
        "Do the whole job in one script, with loops and Promise.all; return only what you need. "
        "JSON results are parsed and other text stays a string; `fn.raw(args)` gives the reply as sent. "
        "Reported errors throw. `notes` warn that the result may be wrong. "
        "No imports, fetch or files, and no state between runs. "
        "If it pauses for approval, later send only resume.",
        "inputSchema": {
            "type": "object",
            "properties": {"code": TEXT, "timeout_s": {"type": "number"}, "resume": TEXT},
        },
        "annotations": {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True},
    },
]

TOOL_NAMES = tuple(definition["name"] for definition in DEFINITIONS)
