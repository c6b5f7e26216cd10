"""The functions that the gateway adds: stored results, and each server's resources."""

from hosting.toolset import Json

OWN_SERVER = "Gateway"
READ_ONLY = {"readOnlyHint": True}

STORED_RESULT: Json = {
    "name": "result",
    "description": "The whole of a truncated result, by its result_id.",
    "inputSchema": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
    "_meta": {"codeweir/bare": "id"},
    "annotations": READ_ONLY,
}


def _object(required: Json, optional: Json | None = None) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


TEXT = {"type": "string"}
ABOUT = {"description": TEXT, "mimeType": TEXT}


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
}


def resource_method(definition: object) -> str | None:
    """By identity, since a server may have a tool of the same name."""
    return next((method for method, tool in RESOURCE_TOOLS.items() if tool is definition), None)
