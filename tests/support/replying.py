"""An MCP server on stdio whose tools answer as they are told to. The answer comes in hex, so that it is no echo."""

import json
import sys

TOOLS = {"read": {"readOnlyHint": True}, "write": {}, "tail_file": {}}


def replying(**more):
    return {"name": "s", "command": sys.executable, "args": ["-IS", __file__]} | more


def told(result=None, *, error=None, **arguments):
    """The arguments, as JavaScript, that make a tool give this result: a text, or the whole of it."""
    if isinstance(result, str):
        result = {"content": [{"type": "text", "text": result}]}
    answer = {"error": error} if error else {"result": result}
    return json.dumps({"answer": json.dumps(answer).encode().hex()} | arguments)


def answer(request):
    match request["method"]:
        case "initialize":
            about = {"name": "replying", "version": "1"}
            return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
        case "tools/list":
            tools = [{"name": name, "inputSchema": {"type": "object"}, "annotations": of} for name, of in TOOLS.items()]
            return {"result": {"tools": tools}}
        case "tools/call":
            return json.loads(bytes.fromhex(request["params"]["arguments"]["answer"]))
    return {"error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer(request)), flush=True)
