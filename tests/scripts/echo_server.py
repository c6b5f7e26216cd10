"""A stdio server whose tools answer with whatever they are told to, and which notes its writes in a file."""

import json
import sys
from pathlib import Path

TEXT = {"type": "string"}
TODO = {"type": "object", "properties": {"title": TEXT, "status": TEXT, "due": TEXT}, "required": ["title", "status"]}
TODOS = {"type": "object", "properties": {"todos": {"type": "array", "items": TODO}}, "required": ["todos"]}
LIMIT = {"type": "integer", "default": 3}
TOLD_LIMIT = {"type": "integer", "description": "How many (default: 3)"}
READS = {
    "inputSchema": {"type": "object", "properties": {"blocks": {"type": "array"}, "state": TEXT}},
    "annotations": {"readOnlyHint": True},
}
TOOLS = [
    {"name": "get", **READS},
    {"name": "read_file", **READS},
    {"name": "list_names", **READS},
    {"name": "read_multiple", **READS},
    {"name": "search", **READS, "inputSchema": {"type": "object", "properties": {"blocks": {}, "limit": LIMIT}}},
    {"name": "log", **READS, "inputSchema": {"type": "object", "properties": {"blocks": {}, "max_count": TOLD_LIMIT}}},
    {"name": "todos", "outputSchema": TODOS, **READS},
    {"name": "write", "inputSchema": {"type": "object", "properties": {"content": TEXT, "path": TEXT, "rows": {}}}},
]


def call(name, arguments):
    if name == "todos":
        todos = [{"title": "a", "status": "completed"}, {"title": "b", "status": "open"}]
        return {"content": [], "structuredContent": {"todos": todos}}
    if name == "write":
        with Path(sys.argv[1]).open("a") as writes:
            print(json.dumps(arguments), file=writes)
    blocks = arguments.get("blocks", ["done"])
    return {"content": [{"type": "text", "text": b if isinstance(b, str) else json.dumps(b)} for b in blocks]}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        match request["method"]:
            case "initialize":
                about = {"name": "echo", "version": "1"}
                answer = {
                    "result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
                }
            case "tools/list":
                answer = {"result": {"tools": TOOLS}}
            case "tools/call":
                answer = {"result": call(request["params"]["name"], request["params"].get("arguments", {}))}
            case _:
                answer = {"error": {"code": -32601, "message": "no such method"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
