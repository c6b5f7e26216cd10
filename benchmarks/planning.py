"""Plans a request with a real model, runs the plan, and prints what came of it. Fails unless a report is saved.

llama-server -m smollm2.gguf --port 8081 --repeat-penalty 1.1 &    # benchmarks.planning_gguf writes that file
python -m benchmarks.planning --url http://127.0.0.1:8081/v1 --model smollm2 \\
    --parameters '{"max_tokens": 250, "temperature": 0}'
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time

from gateway import run_records
from hosting.caller import LOCAL
from hosting.storage.database import Database
from hosting.toolset import Request
from memory.backend import Backend
from memory.settings import MemorySettings


async def check(options, backend):
    async def call(tool, **arguments):
        began = time.monotonic()
        result = await backend.toolset("mimir").call_tool(tool, arguments, Request(LOCAL))
        print(f"{tool}: {time.monotonic() - began:.1f} s")
        if result.is_error:
            sys.exit(result.content[0]["text"])
        return json.loads(result.content[0]["text"])

    plan = await call("mimir_chain", task=options.request)
    saved = await call("todo_list", operation="get", list_id=plan["todo_list_id"])
    print(f"{saved['stats']['total']} todos saved. {plan['summary']}")
    for task in plan["tasks"]:
        print(f"- {task['title']} ({len(task['dependencies'])} dependencies)")
    run = await call("mimir_execute", todo_list_id=plan["todo_list_id"], wait=True)
    print((await call("memory_node", operation="get", id=run["memory_node_id"]))["properties"]["content"])


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--url", required=True, help="with its key, if any, in PLANNING_API_KEY")
    parser.add_argument("--model", required=True)
    parser.add_argument("--request", default="Build a REST API with user authentication")
    parser.add_argument("--parameters", type=json.loads, default={}, help="JSON for each request")
    options = parser.parse_args()
    planning = {key: getattr(options, key) for key in ("url", "model", "parameters")}
    settings = {"embeddings": {"enabled": False}, "planning": planning | {"api_key": os.getenv("PLANNING_API_KEY")}}
    with tempfile.TemporaryDirectory() as folder:
        database = Database(f"sqlite:///{folder}/planning.db")
        try:
            async with Backend(database, MemorySettings.model_validate(settings), run_records) as backend:
                await check(options, backend)
        finally:
            database.close()


if __name__ == "__main__":
    asyncio.run(main())
