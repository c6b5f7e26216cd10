"""What the gateway itself offers: its three tools, and the functions for stored results and servers' resources."""

from hosting.toolset import Json

TEXT = {"type": "string"}
READ_ONLY = {"readOnlyHint": True}

# A model reads these in each conversation, so every word is paid for. `introduction` adds the namespaces.
DEFINITIONS: list[Json] = [
    {
        "name": "list_functions",
        "description": "Start here: search functions.",
        "inputSchema": {"type": "object", "properties": {"query": TEXT, "namespace": TEXT, "cursor": TEXT}},
        "annotations": READ_ONLY,
    },
    {
        "name": "get_function_details",
        "description": "Full docs of each Ns.fn.",
        "inputSchema": {
            "type": "object",
            "properties": {"functions": {"type": "array", "items": TEXT}},
            "required": ["functions"],
        },
        "annotations": READ_ONLY,
    },
    {
        "name": "execute",
        "description": "Type-check and run TypeScript: `return (await Ns.fn({...})).length`. "
        "Do the whole job in one script; return only what you need. "
        "JSON results come parsed, or as sent by Ns.fn.raw; errors throw; notes warn of wrong results. "
        "Has CSV, YAML, DOMParser, Buffer, sleep, node:crypto/zlib/path; no fetch or fs. "
        "Gateway.keep stores data, Gateway.save scripts; Gateway.runs lists past writes. "
        "Default limits: 10 s CPU, 300 s total. "
        "resume: ID continues a run.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "code": TEXT,
                "timeout_s": {"type": "number"},
                "resume": TEXT,
                "cancel": {"type": "boolean"},
            },
        },
        "annotations": {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True},
    },
]

TOOL_NAMES = tuple(definition["name"] for definition in DEFINITIONS)


OWN_SERVER = "Gateway"


def _object(required: Json, optional: Json | None = None) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


_WRITE = _object({"function": TEXT, "arguments": {}, "outcome": TEXT})
_RUN = _object(
    dict.fromkeys(("id", "startedAt", "outcome", "script"), TEXT)
    | {"writeCount": {"type": "integer"}, "writes": {"type": "array", "items": _WRITE}},
    {"error": TEXT},
)

# The functions of the `Gateway` namespace. `CallPath.own` has what answers each.
OWN_TOOLS: list[Json] = [
    {
        "name": "result",
        "description": "A kept value by its name, or a truncated result by its result_id.",
        "inputSchema": _object({"id": TEXT}),
        "_meta": {"codeweir/bare": "id"},
        "annotations": READ_ONLY,
    },
    {
        "name": "keep",
        "description": "Keeps a value for your later scripts. Gateway.result(name) reads it until it expires.",
        "inputSchema": _object({"name": TEXT | {"minLength": 1, "maxLength": 200}, "value": {}}),
        "_meta": {"codeweir/bare": "name"},
        "annotations": READ_ONLY,
    },
    {
        "name": "save",
        "description": "Saves a script, for later ones to call as Saved.name(args). Its code is a doc comment, then "
        "`export default async (args: {...}) => ...`. It replaces your script of that name.",
        "inputSchema": _object({"name": TEXT, "code": TEXT}),
        "annotations": {"readOnlyHint": False},
    },
    {
        "name": "remove",
        "description": "Removes a script that you saved.",
        "inputSchema": _object({"name": TEXT}),
        "_meta": {"codeweir/bare": "name"},
        "annotations": {"readOnlyHint": False},
    },
    {
        "name": "runs",
        "description": "Your latest runs, newest first, each with its outcome and last writes. With id, that run and "
        "all its writes.",
        "inputSchema": _object({}, {"limit": {"type": "integer", "minimum": 1, "maximum": 100}, "id": TEXT}),
        "outputSchema": {"type": "array", "items": _RUN},
        "annotations": READ_ONLY,
    },
]

ABOUT = {"description": TEXT, "mimeType": TEXT}
PROMPT_ARGUMENTS = {
    "type": "array",
    "items": _object({"name": TEXT}, {"description": TEXT, "required": {"type": "boolean"}}),
}
PROMPT_BLOCK = _object(
    {"type": TEXT}, {**ABOUT, "text": TEXT, "data": TEXT, "uri": TEXT, "resource": {"type": "object"}}
)
PROMPT_MESSAGE = _object({"role": TEXT, "content": PROMPT_BLOCK})


def _resource_tool(name: str, description: str, arguments: Json, result: Json) -> Json:
    schemas = {"inputSchema": arguments, "outputSchema": result}
    return {"name": name, "description": description, **schemas, "annotations": READ_ONLY}


def _page(key: str, item: Json) -> Json:
    return _object({key: {"type": "array", "items": item}}, {"nextCursor": TEXT})


# Offered as tools of the server itself, so that its stubs, policy and audit cover them.
RESOURCE_TOOLS: dict[str, Json] = {
    "resources/list": _resource_tool(
        "list_resources",
        "List this server's MCP resources.",
        _object({}, {"cursor": TEXT}),
        _page("resources", _object({"uri": TEXT, "name": TEXT}, ABOUT)),
    ),
    "resources/templates/list": _resource_tool(
        "list_resource_templates",
        "List this server's MCP resource URI templates.",
        _object({}, {"cursor": TEXT}),
        _page("resourceTemplates", _object({"uriTemplate": TEXT, "name": TEXT}, ABOUT)),
    ),
    "resources/read": _resource_tool(
        "read_resource",
        "Read an MCP resource by its URI.",
        _object({"uri": TEXT}),
        _object(
            {
                "contents": {
                    "type": "array",
                    "items": _object({"uri": TEXT}, {"mimeType": TEXT, "text": TEXT, "blob": TEXT}),
                }
            }
        ),
    ),
    "prompts/list": _resource_tool(
        "list_prompts",
        "List this server's MCP prompts.",
        _object({}, {"cursor": TEXT}),
        _page("prompts", _object({"name": TEXT}, {"description": TEXT, "arguments": PROMPT_ARGUMENTS})),
    ),
    "prompts/get": _resource_tool(
        "get_prompt",
        "Get an MCP prompt's messages, with its arguments filled in.",
        _object({"name": TEXT}, {"arguments": {"type": "object", "additionalProperties": TEXT}}),
        _object({"messages": {"type": "array", "items": PROMPT_MESSAGE}}, {"description": TEXT}),
    ),
}


_RESOURCE_METHODS = {id(tool): method for method, tool in RESOURCE_TOOLS.items()}


def resource_method(definition: object) -> str | None:
    """By identity, since a server may have a tool of the same name."""
    return _RESOURCE_METHODS.get(id(definition))
