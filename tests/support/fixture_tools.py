"""A toolset that exercises every part of the protocol.

Run as a module, it serves them: `python -m tests.support.fixture_tools [--stdio | PORT [HOST]]`.
"""

import asyncio
import subprocess
import sys
from collections import Counter

import msgspec

from hosting.caller import LOCAL
from hosting.errors import UserError
from hosting.lazy import LazyDatabase
from hosting.serving.client import ToolChanges
from hosting.serving.loop import run
from hosting.serving.questions import IF_LOST
from hosting.settings import HostingSettings
from hosting.toolset import ToolResult


def form(message, **properties):
    schema = {"type": "object", "properties": properties or {"name": {"type": "string"}}}
    return {"message": message, "requestedSchema": schema}


def as_json(value):
    return ToolResult.text(msgspec.json.encode(value).decode())


class FixtureTools:
    name = "fixture"
    instructions = "Tools for tests."

    def __init__(self):
        self.changes = ToolChanges()
        self.calls = Counter()
        self.started = asyncio.Event()
        self.cancelled = asyncio.Event()
        self.release = asyncio.Event()

    async def list_tools(self, caller):
        names = [name.removeprefix("tool_") for name in dir(self) if name.startswith("tool_")]
        return [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in names]

    async def call_tool(self, name, arguments, request):
        self.calls[name] += 1
        tool = getattr(self, f"tool_{name}", None)
        if tool is None:
            return ToolResult.text(f"There is no {name}. Try echo.", is_error=True)
        try:
            return await tool(request, **arguments)
        except asyncio.CancelledError:
            self.calls["cancelled"] += 1
            self.cancelled.set()
            raise

    async def tool_echo(self, request, **arguments):
        return as_json(arguments)

    async def tool_whoami(self, request):
        return as_json(request.caller)

    async def tool_counts(self, request):
        return as_json(dict(self.calls))

    async def tool_loaded(self, request, modules):
        return as_json([module for module in modules if module in sys.modules])

    async def tool_structured(self, request, json):
        return ToolResult([{"type": "text", "text": json}], msgspec.Raw(json.encode()))

    async def tool_wait(self, request, seconds=600):
        self.started.set()
        if request.progress:
            await request.progress(0, None, "started")
        await asyncio.wait([released := asyncio.ensure_future(self.release.wait())], timeout=seconds)
        released.cancel()
        return ToolResult.text("waited")

    async def tool_ask(self, request, questions=("Who?",), together=False, note=None):
        if request.elicit is None:
            return as_json("cannot ask")

        async def ask(question):
            answer = await request.elicit(form(question) | ({IF_LOST: note} if note else {}))
            if request.progress:
                await request.progress(1, None, f"answered {question}")
            return answer.get("content", {}).get("name", answer["action"])

        return as_json(await asyncio.gather(*map(ask, questions)) if together else [await ask(q) for q in questions])

    async def tool_crash(self, request, for_user=False):
        raise (UserError if for_user else RuntimeError)("the private cause")

    async def tool_chatter(self, request):
        print("a stray print", flush=True)
        subprocess.run([sys.executable, "-Sc", "import sys; print('a child', repr(sys.stdin.read()))"], check=True)
        return ToolResult.text("quiet")

    async def tool_trace(self, request):
        from opentelemetry import trace

        return as_json(f"{trace.get_current_span().get_span_context().trace_id:x}")

    async def tool_test_trigger_tool_change(self, request):
        self.changes.announce()
        return ToolResult.text("announced")


async def main(where, host="127.0.0.1"):
    tools = FixtureTools()
    if where == "--stdio":
        from hosting.serving.stdio import serve_stdio

        return await serve_stdio(tools, LOCAL, changes=tools.changes)
    from hosting.serving.http.server import serve_http

    return await serve_http(
        tools,
        HostingSettings(),
        LazyDatabase(),
        host=host,
        port=int(where),
        health=dict,
        changes=tools.changes,
        on_ready=lambda url: print(url, flush=True),
    )


if __name__ == "__main__":
    run(main(*sys.argv[1:]))
