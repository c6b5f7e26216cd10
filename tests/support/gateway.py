"""Real gateways for tests: in this process, or as the `codeweir` command."""

import contextlib
import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

from gateway.app import Gateway
from gateway.config.loading import LoadedConfig
from gateway.settings.config import Config
from hosting.caller import LOCAL
from hosting.toolset import Request
from tests.support.ports import free_port
from tests.support.waiting import eventually

CODEWEIR = str(Path(sys.executable).with_name("codeweir"))
NODE_SERVERS = Path(__file__).parents[1] / "node" / "node_modules" / "@modelcontextprotocol"


def loaded(**config):
    # Tests share their cores, so only those that are about a limit should meet one.
    config["limits"] = {"timeout_s": 60} | config.get("limits", {})
    return LoadedConfig(Config.model_validate(config))


class Agent:
    """Calls the gateway's tools as one caller."""

    def __init__(self, gateway, caller=LOCAL, **request):
        self.gateway = gateway
        self.request = Request(caller, **request)

    async def call(self, tool, **arguments):
        return await self.gateway.tools.call_tool(tool, arguments, self.request)

    async def text(self, tool, **arguments):
        return (await self.call(tool, **arguments)).content[0]["text"]

    async def answer(self, code=None, **arguments):
        """The JSON of a run that must not fail."""
        result = await self.call("execute", code=code, **arguments)
        assert not result.is_error, result.content[0]["text"]
        return json.loads(result.content[0]["text"])

    async def value(self, code=None, **arguments):
        return (await self.answer(code, **arguments))["result"]

    async def quiet_value(self, code):
        """The result of a run that must have no note."""
        answer = await self.answer(code)
        assert "notes" not in answer, answer["notes"]
        return answer["result"]

    async def failure(self, code=None, **arguments):
        """The text of a run that must fail."""
        result = await self.call("execute", code=code, **arguments)
        assert result.is_error, result.content[0]["text"]
        return result.content[0]["text"]


@contextlib.asynccontextmanager
async def running(**config):
    """A gateway in this process, with its local caller. The keywords are the configuration's keys."""
    async with Gateway(loaded(**config)) as gateway:
        yield Agent(gateway)


def reference_server(name, *args, **more):
    return {
        "name": name,
        "command": "node",
        "args": [f"{NODE_SERVERS}/server-{name}/dist/index.js", *map(str, args)],
    } | more


def write_config(folder, **config):
    config["limits"] = {"timeout_s": 60} | config.get("limits", {})
    path = folder / "codeweir.json"
    path.write_text(json.dumps(config))
    return path


def codeweir(*arguments, program=(CODEWEIR,), **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


@contextlib.contextmanager
def started(config_path, *, command=("start",), port=None, env=None, program=(CODEWEIR,)):
    """`codeweir start` as a process, once it answers. It has `base`, `url` (of /mcp) and `log` (a path)."""
    port = port or free_port()
    log = config_path.with_name(f"log-{port}")
    with log.open("a") as output:
        process = subprocess.Popen(
            [*program, *command, "--config", config_path, "--port", str(port)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | (env or {}),
        )
    process.base, process.url, process.log = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port}/mcp", log
    try:
        eventually(lambda: process.poll() is not None or _answers(f"{process.base}/health"))
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def _answers(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False
