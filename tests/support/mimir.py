"""Calls a memory toolset as a client does, and holds every answer to the type that the tool declares."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from operator import itemgetter

import jsonschema_rs
import pytest

from gateway import run_records
from hosting.caller import LOCAL
from hosting.toolset import Request
from memory.backend import Backend
from memory.settings import MemorySettings

KEYWORDS_ONLY = {"embeddings": {"enabled": False}}


class Failed(Exception):
    """A tool answered with `isError`."""


class Client:
    def __init__(self, toolset, caller=LOCAL):
        self.toolset = toolset
        self.caller = caller

    def __getattr__(self, tool):
        """`await client.memory_node("get", id=...)`"""

        async def call(operation=None, **arguments):
            if operation:
                arguments["operation"] = operation
            result = await self.toolset.call_tool(tool, arguments, Request(self.caller))
            [block] = result.content
            value = json.loads(block["text"])
            if result.is_error:
                raise Failed(value["error"])
            declared = self.toolset.tools[tool].definition["_meta"]["codeweir/results"]
            jsonschema_rs.validate(declared.get("schema") or declared["schemas"][arguments[declared["by"]]], value)
            return value

        return call

    async def add(self, type="memory", **properties):
        return (await self.memory_node("add", type=type, properties=properties))["id"]

    async def link(self, source, type, target):
        return (await self.memory_edge("add", source=source, target=target, type=type))["id"]

    async def confirmed(self, tool, *operation, **arguments):
        call = getattr(self, tool)
        preview = await call(*operation, **arguments)
        return await call(*operation, **arguments, confirm=True, confirmationId=preview["confirmationId"])


@asynccontextmanager
async def open_mimir(database, **settings):
    async with Backend(database, MemorySettings.model_validate(KEYWORDS_ONLY | settings), run_records) as backend:
        yield Client(backend.toolset("mimir"))


def ids(items):
    return [item["id"] for item in items]


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


async def indexed(mimir):
    """The text of each indexed file's chunks, by its path."""
    nodes = await mimir.memory_node("query")
    chunks = sorted(
        (node["properties"] for node in nodes if node["type"] == "file_chunk"), key=itemgetter("chunk_index")
    )
    return {
        node["properties"]["path"]: "".join(chunk["text"] for chunk in chunks if chunk["file_id"] == node["id"])
        for node in nodes
        if node["type"] == "file"
    }


async def becomes(mimir, expected):
    with suppress(TimeoutError):
        async with asyncio.timeout(60):
            while await indexed(mimir) != expected:
                await asyncio.sleep(0.03)
    assert await indexed(mimir) == expected


# For behaviour that does not depend on the database.
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
