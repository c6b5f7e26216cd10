"""An MCP server on stdio that reads an SQLite file. Run it with the file's path."""

import contextlib
import json
import sqlite3
import sys

TOOL = {
    "name": "read_query",
    "inputSchema": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
    "annotations": {"readOnlyHint": True},
}


def answer(method, params):
    if method == "initialize":
        info = {"name": "sqlite", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    with contextlib.closing(sqlite3.connect(sys.argv[1])) as database:
        database.row_factory = sqlite3.Row
        rows = [dict(row) for row in database.execute(params["arguments"]["query"])]
    # A Python literal, as mcp-server-sqlite sends.
    return {"result": {"content": [{"type": "text", "text": str(rows)}]}}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = answer(request["method"], request.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
