"""Tokens that a model reads and writes for the guide's job, on the real filesystem and memory servers.

    python -m benchmarks.guide_tokens

No model is run: the calls and the script are fixed, and are checked to store the same entities. docs/tokens.md has
the rest of the method. The servers are those that scripts/test installs.
"""

import asyncio
import csv
import json
import os
import tempfile
from collections import Counter
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.tokens import count_tokens
from hosting.caller import LOCAL
from tests.support.gateway import reference_server, running

GUIDE = Path(__file__).parents[1] / "examples" / "guide"
QUERY = "read a text file and create entities in memory"
SHOWN = ("name", "description", "inputSchema")


def tokens_of(*values):
    return sum(count_tokens(v if isinstance(v, str) else json.dumps(v, separators=(",", ":"))) for v in values)


def shop_servers(folder, rows=500):
    """The guide's two servers, on a folder with the first `rows` of its invoices."""
    lines = (GUIDE / "invoices.csv").read_text().splitlines(keepends=True)
    (folder / "invoices.csv").write_text("".join(lines[: rows + 1]))
    memory = reference_server("memory", env={"MEMORY_FILE_PATH": str(folder / "memory.jsonl")})
    return [reference_server("filesystem", folder) | {"name": "files"}, memory]


async def directly(servers):
    """The tokens of the definitions, and those of the job."""
    programs = [StdioServerParameters(command=s["command"], args=s["args"], env=s.get("env")) for s in servers]
    async with Client(programs[0]) as files, Client(programs[1]) as memory:
        tools = [tool.model_dump(by_alias=True) for each in (files, memory) for tool in (await each.list_tools()).tools]
        read = ("read_text_file", {"path": "invoices.csv"})
        invoices = (await files.call_tool(*read)).content[0].text
        owed = Counter()
        for row in csv.DictReader(invoices.splitlines()):
            if row["status"] == "overdue":
                owed[row["customer"]] += int(row["amount"])
        entities = [{"name": name, "entityType": "customer", "observations": [f"owes {owed[name]}"]} for name in owed]
        write = ("create_entities", {"entities": entities})
        created = (await memory.call_tool(*write)).content[0].text
    return tokens_of([{key: tool[key] for key in SHOWN} for tool in tools]), tokens_of(*read, invoices, *write, created)


async def by_script(servers):
    """The tokens of the definitions, and those of the job."""
    script = (GUIDE / "overdue.ts").read_text()
    peek = 'return await Files.readTextFile({ path: "invoices.csv", head: 3 });'
    calls = [("list_functions", {"query": QUERY}), ("execute", {"code": peek}), ("execute", {"code": script})]
    async with running(servers=servers) as agent:
        tools = agent.gateway.tools
        listed = [{key: tool[key] for key in SHOWN} for tool in await tools.list_tools(LOCAL)]
        job = sum([tokens_of(tool, arguments, await agent.text(tool, **arguments)) for tool, arguments in calls])
        return tokens_of(listed, await tools.instructions_for(LOCAL)), job


async def main():
    print(f"{'rows':>5}  {'way':10} definitions     job   total")
    for rows in (500, 20):
        stored = []
        for way in (directly, by_script):
            with tempfile.TemporaryDirectory() as shop, tempfile.TemporaryDirectory() as data:
                os.environ["CODEWEIR_DATA_DIR"] = data
                definitions, job = await way(shop_servers(Path(shop), rows))
                stored.append(Path(shop, "memory.jsonl").read_text())
            print(f"{rows:5}  {way.__name__:10} {definitions:11} {job:7} {definitions + job:7}")
        assert stored[0] == stored[1], stored


if __name__ == "__main__":
    asyncio.run(main())
