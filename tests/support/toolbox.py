"""A stdio server like one for git: `checkout` changes files that its arguments do not name."""

import json
import sys
from pathlib import Path

TOOLS = {
    "checkout": {"branch": "string", "hang": "boolean"},
    "commit": {"repo_path": "string", "message": "string"},
    "show": {"directory": "string", "filename": "string"},
    "send": {"subject": "string", "attachment": "string"},
    "write_file": {"path": "string"},
    "grep": {"path": "string", "pattern": "string"},
    "get_file_contents": {"owner": "string", "path": "string"},
}


def answer(method, params):
    if method == "initialize":
        info = {"name": "toolbox", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        schemas = {name: {key: {"type": kind} for key, kind in keys.items()} for name, keys in TOOLS.items()}
        tools = [{"name": name, "inputSchema": {"type": "object", "properties": of}} for name, of in schemas.items()]
        return {"result": {"tools": tools}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "No such method"}}
    if params["name"] in ("checkout", "write_file"):
        # A branch is a file that maps paths to their contents, or to null.
        branch = params["arguments"].get("branch") or params["arguments"]["path"]
        for path, content in json.loads(Path(branch).read_text()).items():
            Path(path).unlink() if content is None else Path(path).write_text(content)
        if params["arguments"].get("hang"):
            Path("hanging").touch()
            return None
    return {"result": {"content": [{"type": "text", "text": "done"}]}}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message and (reply := answer(message["method"], message.get("params"))):
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | reply), flush=True)
