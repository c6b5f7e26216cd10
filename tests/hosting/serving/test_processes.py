"""A server as a process of its own: its streams, its signals and its imports."""

import asyncio
import json
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from hosting.serving.messages import MAX_MESSAGE_BYTES
from hosting.storage.database import Database
from tests.support.serving import call, http_client, request, text_of

COMMAND = [sys.executable, "-m", "tests.support.fixture_tools"]
ROOT = Path(__file__).parents[3]
PIPE = subprocess.PIPE
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")


def lines(*messages):
    return b"".join(json.dumps(message).encode() + b"\r\n" for message in messages)


def by_id(output):
    return {reply["id"]: reply for reply in map(json.loads, output.splitlines()) if "method" not in reply}


@asynccontextmanager
async def running(*arguments):
    process = await asyncio.create_subprocess_exec(*COMMAND, *arguments, cwd=ROOT, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


@pytest.mark.parametrize("through", ["pipes", "files"])
def test_stdio_answers_everything_that_came_before_the_end_of_input(through, tmp_path):
    opening = request("initialize", 0, capabilities={"elicitation": {}})
    sent = b"\xef\xbb\xbf" + lines(opening, call("wait", 1, seconds=0.3), call("chatter", 2), call("ask", 3))
    sent += b"\nnot json\n" + lines(call("echo", 4, text="x" * MAX_MESSAGE_BYTES), call("echo", 5, text="y" * 300_000))
    sent = sent.rstrip()
    if through == "pipes":
        done = subprocess.run([*COMMAND, "--stdio"], cwd=ROOT, input=sent, capture_output=True, check=True)
        output = done.stdout
    else:
        (tmp_path / "in").write_bytes(sent)
        with (tmp_path / "in").open() as source, (tmp_path / "out").open("w") as sink:
            done = subprocess.run([*COMMAND, "--stdio"], cwd=ROOT, stdin=source, stdout=sink, stderr=PIPE, check=True)
        output = (tmp_path / "out").read_bytes()
    replies = by_id(output)
    texts = [replies[id]["result"]["content"][0]["text"] for id in (1, 2, 3, 5)]
    assert texts == ["waited", "quiet", '["cancel"]', f'{{"text":"{"y" * 300_000}"}}']
    assert replies[None]["error"]["code"] == -32700
    assert "32 MiB" in replies[4]["error"]["message"]
    assert done.stderr.decode().splitlines() == ["a stray print", "a child ''"]


@needs_signals
async def test_stdio_finishes_a_call_after_a_doubled_signal_and_exits_cleanly():
    async with running("--stdio") as server:
        server.stdin.write(lines(call("wait", 1, seconds=2), request("ping", 2)))
        await server.stdout.readline()
        server.terminate()
        server.send_signal(signal.SIGINT)
        assert await server.wait() == 0
        assert "waited" in (await server.stdout.read()).decode()


@needs_signals
async def test_http_lets_short_calls_finish_after_sigterm_and_tells_the_rest():
    async with running("0") as server, http_client((await server.stdout.readline()).decode().strip()) as client:
        waits = [asyncio.create_task(client.post("/mcp", json=call("wait", seconds=s))) for s in (3, 600)]
        while json.loads(text_of(await client.post("/mcp", json=call("counts")))).get("wait") != 2:
            await asyncio.sleep(0.02)
        server.terminate()
        while (ready := await client.get("/ready")).is_success:
            await asyncio.sleep(0.02)
        assert ready.status_code == 503
        short, endless = await asyncio.gather(*waits)
        assert "waited" in short.text
        assert "may have partly run" in endless.text
        assert (await server.wait(), await server.stderr.read()) == (0, b"")


async def test_a_first_local_request_loads_no_heavy_library():
    database = Database()
    database.migrate()
    database.close()
    heavy = ["sqlalchemy", "mcp", "httpx2", "jwt", "opentelemetry"]
    async with running("0") as server, http_client((await server.stdout.readline()).decode().strip()) as client:
        traced = {"traceparent": f"00-{'a' * 32}-{'1' * 16}-01"}
        response = await client.post("/mcp", json=call("loaded", modules=[*heavy, "msgspec"]), headers=traced)
        assert text_of(response) == '["msgspec"]'
