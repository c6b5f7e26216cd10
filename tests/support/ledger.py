"""A small MCP server on stdio whose writes can be counted. Run it with the file to write to."""

import base64
import json
import os
import sys
import threading
import time
from pathlib import Path

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 200).decode()
TEXT, NUMBER = {"type": "string"}, {"type": "number"}
TOOLS = {
    "write": ({"entry": TEXT, "wait_ms": NUMBER, "kind": TEXT | {"default": "note"}}, {"destructiveHint": False}),
    "erase": ({"paths": {"type": "array", "items": TEXT}}, {}),
    "sleep": ({"ms": NUMBER}, {"readOnlyHint": True}),
    "meet": ({"parties": NUMBER}, {"readOnlyHint": True}),
    "answer_with": ({"result": TEXT}, {"readOnlyHint": True}),
    "picture": ({}, {"readOnlyHint": True}),
    "trace": ({}, {"readOnlyHint": True}),
    "crash": ({}, {}),
    "ask": ({}, {}),
}


class Ledger:
    """The test's side: the server's configuration, and what it has written."""

    def __init__(self, folder):
        self.path = folder / "ledger.txt"
        self.path.touch()

    def server(self, **more):
        return {"name": "ledger", "command": sys.executable, "args": ["-IS", __file__, str(self.path)]} | more

    def release(self):
        """Lets a write of the kind "held" answer."""
        self.path.with_suffix(".released").touch()

    @property
    def entries(self):
        return self.path.read_text().splitlines()


output, barriers, questions = threading.Lock(), {}, {}


def send(message):
    with output:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}]}


def call(name, arguments, meta):
    if name in ("write", "erase", "crash"):
        with Path(sys.argv[1]).open("a") as ledger:
            ledger.write(arguments.get("entry", name) + "\n")
    match name:
        case "write" if arguments.get("kind") == "held":
            while not Path(sys.argv[1]).with_suffix(".released").exists():
                time.sleep(0.02)
        case "crash":
            os._exit(3)
        case "answer_with":
            return json.loads(arguments["result"])
        case "picture":
            return {
                "content": [
                    {"type": "text", "text": "A chart"},
                    {"type": "image", "data": PNG, "mimeType": "image/png"},
                ]
            }
        case "meet":
            barriers.setdefault("all", threading.Barrier(arguments["parties"])).wait()
        case "trace":
            return text(meta.get("traceparent"))
        case "ask":
            questions["q"] = answered = threading.Event()
            form = {"type": "object", "properties": {"colour": TEXT}}
            send({"id": "q", "method": "elicitation/create", "params": {"message": "Which?", "requestedSchema": form}})
            answered.wait()
            return text(answered.result)
    if "progressToken" in meta:
        send({"method": "notifications/progress", "params": {"progressToken": meta["progressToken"], "progress": 1}})
    time.sleep(arguments.get("ms", arguments.get("wait_ms", 0)) / 1000)
    return text(arguments)


def answer(request):
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            about = {"name": "ledger", "version": "1"}
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            result = {
                "tools": [
                    {"name": name, "inputSchema": {"type": "object", "properties": keys}, "annotations": hints}
                    for name, (keys, hints) in TOOLS.items()
                ]
            }
        case "tools/call":
            result = call(params["name"], params.get("arguments", {}), params.get("_meta", {}))
        case _:
            return send({"id": request["id"], "error": {"code": -32601, "message": "Method not found"}})
    return send({"id": request["id"], "result": result})


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "method" not in message:
            questions[message["id"]].result = message["result"]
            questions[message["id"]].set()
        elif "id" in message:
            threading.Thread(target=answer, args=(message,), daemon=True).start()
