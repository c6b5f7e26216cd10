"""Scripts as models write them, and the two ways of running them: under Node, and through a gateway.

In `working/` and `broken/`, a line `=== name` begins each script. A broken one adds `| line | part of the message`.
"""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from stubs.checking.compiler import PROGRAM
from tests.support.gateway import running

HERE = Path(__file__).parent
NAMESPACES = ("Shop", "Tracker", "Files")
MODERN_NODE = 22


class Sample(NamedTuple):
    name: str
    code: str
    line: str = ""
    message: str = ""


def samples(kind):
    found = []
    for path in sorted((HERE / kind).glob("*.txt")):
        _, *pieces = re.split(r"^=== (.*)\n", path.read_text(encoding="utf-8"), flags=re.M)
        for heading, code in zip(pieces[::2], pieces[1::2], strict=True):
            name, *expected = heading.split(" | ")
            found.append(Sample(f"{path.stem}: {name}", code, *expected))
    return found


def within_nodes_reach(working):
    version = subprocess.run(["node", "-p", "parseInt(process.versions.node)"], capture_output=True, check=True).stdout
    return [sample for sample in working if int(version) >= MODERN_NODE or not sample.name.startswith("modern")]


def answers_under_node(working, folder):
    """Shares nothing with the gateway's way of preparing a script: the compiler's command line removes the types."""
    wrapped = {s.name: f'(async () => {{{s.code}\n;if (typeof run === "function") return run()}})()' for s in working}
    typed = {name: folder / f"{n}.ts" for n, name in enumerate(wrapped) if name.startswith("typescript")}
    for name, path in typed.items():
        path.write_text(wrapped[name], encoding="utf-8")
    subprocess.run([PROGRAM, "--noCheck", "--target", "es2022", *typed.values()], cwd=folder, check=True)
    for name, path in typed.items():
        wrapped[name] = path.with_suffix(".js").read_text(encoding="utf-8").removeprefix('"use strict";')
    node = subprocess.run(
        ["node", HERE / "under_node.mjs"],
        input=json.dumps(wrapped).encode(),
        stdout=subprocess.PIPE,
        env=os.environ | {"TZ": "UTC", "LC_ALL": "en_US.UTF-8"},
        check=True,
    )
    return json.loads(node.stdout)


@contextlib.asynccontextmanager
async def gateway_with_fake_tools(call_log):
    call_log.touch()
    servers = [{"name": n, "command": "node", "args": [str(HERE / "serve.mjs"), n, str(call_log)]} for n in NAMESPACES]
    async with running(servers=servers) as agent:
        await agent.value(f"return [{', '.join(NAMESPACES)}].length")  # waits for them all
        yield agent


async def answer_of(agent, sample):
    result = await agent.call("execute", code=sample.code)
    text = result.content[0]["text"]
    return (
        {"failure": text}
        if result.is_error
        else {k: v for k, v in json.loads(text).items() if k in ("result", "notes")}
    )


async def refusal_fault(agent, sample, call_log):
    """What is amiss with the way that a broken script was answered. None if it was refused as it should be."""
    calls = call_log.read_text()
    text = (await answer_of(agent, sample)).get("failure", "It ran.")
    quoted = sample.code.split("\n")[int(sample.line) - 1].strip()
    if call_log.read_text() != calls:
        return f"A tool was called. {text}"
    is_right = text.startswith(f"line {sample.line}: ") and all(
        part in text for part in (quoted, sample.message, "Nothing ran.")
    )
    return None if is_right else text
