"""The test's side of a server that notes each write as it arrives, and a bare client of a gateway on stdio."""

import asyncio
import contextlib
import itertools
import json
import os
import subprocess
from pathlib import Path

from tests.support.gateway import CODEWEIR
from tests.support.ports import free_port

SCRIPT = str(Path(__file__).with_suffix(".mjs"))


class Witness:
    def __init__(self, folder):
        self.path = folder / "witness.txt"
        self.path.touch()

    @property
    def ids(self):
        return self.path.read_text().split()

    def on_stdio(self, name, **more):
        return {"name": name, "command": "node", "args": [SCRIPT, str(self.path)]} | more

    @contextlib.contextmanager
    def on_http(self, name, **more):
        port = free_port()
        with subprocess.Popen(["node", SCRIPT, self.path, str(port)], stdout=subprocess.PIPE) as server:
            try:
                server.stdout.readline()
                yield {"name": name, "url": f"http://127.0.0.1:{port}/mcp"} | more
            finally:
                server.kill()


class PipeClient:
    """It can do what the SDKs' clients cannot: signal the gateway, or close its pipes, in mid-run."""

    def __init__(self, process, output, pipe):
        self.process = process
        self._pipe = pipe
        self._answers = {}
        self._ids = itertools.count(1)
        self._reading = asyncio.create_task(self._read(output))

    def execute(self, code, **more):
        """Gives the request's id, and a future of its result."""
        request_id = next(self._ids)
        answer = self._answers[request_id] = asyncio.get_running_loop().create_future()
        self.send("tools/call", {"name": "execute", "arguments": {"code": code, **more}}, id=request_id)
        return request_id, answer

    def send(self, method, params, **more):
        self.process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode() + b"\n"
        )

    def hang_up(self):
        self._pipe.close()
        self.process.stdin.close()

    async def _read(self, output):
        async for line in output:
            if (message := json.loads(line)).get("id") in self._answers:
                self._answers[message["id"]].set_result(message.get("result") or message)


@contextlib.asynccontextmanager
async def piped(config, env=None):
    reading, writing = os.pipe()
    process = await asyncio.create_subprocess_exec(
        *(CODEWEIR, "start", "--stdio", "--config", config),
        stdin=subprocess.PIPE,
        stdout=writing,
        stderr=subprocess.DEVNULL,
        env=os.environ | (env or {}),
    )
    os.close(writing)
    output = asyncio.StreamReader(2**24)
    with open(reading, "rb", buffering=0) as file:
        loop = asyncio.get_running_loop()
        pipe, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(output), file)
        client = PipeClient(process, output, pipe)
        try:
            yield client
        finally:
            client.hang_up()
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
