"""Evaluates the same expressions under the real Node and in the sandbox."""

import functools
import json
import os
import shutil
import subprocess

import pytest
from icu4py import icu_version_info

from sandbox import Sandbox
from tests.support.guests import run_in

NODE = os.environ.get("CODEWEIR_TEST_NODE") or shutil.which("node")
EVALUATE_ALL = """EXPRESSIONS.map((source) => {
  try { return JSON.stringify([(0, eval)(source)]) } catch (error) {
    return /not supported in this sandbox/.test(error.message) ? "refused" : `throws ${error.name}`;
  }
})"""


@functools.cache
def node_versions():
    versions = json.loads(subprocess.check_output([NODE, "-p", "JSON.stringify(process.versions)"]))
    return {name: int(versions[name].split(".")[0]) for name in ("node", "icu")}


needs_same_locale_data = pytest.mark.skipif(
    not NODE or node_versions()["icu"] != icu_version_info[0], reason="This Node has another version of ICU"
)


async def compare_with_node(expressions, zone, cache_dir, monkeypatch):
    """Asserts that each answer is Node's or a refusal, and gives the expressions that were refused."""
    monkeypatch.setenv("TZ", zone)
    program = EVALUATE_ALL.replace("EXPRESSIONS", json.dumps(expressions))
    node = subprocess.run(
        [NODE, "-"],
        input=f"console.log(JSON.stringify({program}))".encode(),
        env={**os.environ, "LC_ALL": "en_US.UTF-8"},
        capture_output=True,
        check=True,
    )
    async with Sandbox(cache_dir, total_memory_mb=1024) as sandbox:
        ours = (await run_in(sandbox, f"return {program}", cpu_s=120)).result
    answers = list(zip(expressions, ours, json.loads(node.stdout), strict=True))
    different = [answer for answer in answers if answer[1] not in ("refused", answer[2])]
    assert not different, "\n".join([f"{len(different)} of {len(answers)} differ", *map(str, different[:15])])
    return [expression for expression, answer, _ in answers if answer == "refused"]
