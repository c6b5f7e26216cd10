"""What a server leaves behind when it dies, and what it is heard to say."""

import asyncio
import contextlib
import subprocess
import sys

import psutil
import pytest

from gateway.upstreams.errors import OutcomeUnknown
from gateway.upstreams.transports.descendants import Descendants
from tests.support.gateway import NODE_SERVERS
from tests.support.upstreams import QUIRKY, pool_of
from tests.support.waiting import eventually, until

SLEEPER = [sys.executable, "-IS", "-c", "import time; time.sleep(120)"]


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


async def test_a_crash_ends_what_the_server_started_in_another_session_and_nothing_else():
    code = f"import runpy, subprocess as s; s.Popen({SLEEPER}, start_new_session=True, stdin=-3, stdout=-3, stderr=-3);"
    code += f"runpy.run_path({str(QUIRKY)!r}, run_name='__main__')"
    server = {"command": sys.executable, "args": ["-IS", "-c", code]}
    async with pool_of(server | {"name": "s"}, server | {"name": "other"}) as pool:
        abouts = await asyncio.gather(pool.call("about"), pool.call("about", server="other"))
        [browser], [others] = (psutil.Process(about["pid"]).children() for about in abouts)
        with pytest.raises(OutcomeUnknown):
            await pool.call("exit")
        await until(lambda: is_gone(browser))
        assert not is_gone(others)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's children")
def test_a_descendant_with_no_mark_is_known_by_having_been_seen():
    code = (
        f"import subprocess as s; print(s.Popen({SLEEPER}, start_new_session=True, env={{}}, stdout=-3).pid); input()"
    )
    descendants = Descendants()
    with subprocess.Popen([sys.executable, "-uIS", "-c", code], stdin=-1, stdout=-1) as server:
        browser = psutil.Process(int(server.stdout.readline()))
        descendants.look(server.pid)
        server.kill()
    descendants.kill()
    eventually(lambda: is_gone(browser))


@pytest.mark.skipif(not NODE_SERVERS.exists(), reason="tests/node is not installed")
@pytest.mark.parametrize(
    "code",
    [
        "throw new Error(words)",
        "throw Object.assign(new TypeError(words), {a: 1, b: 2, c: 3, d: 4, e: 5, f: 6, g: 'x'.repeat(900)})",
        "Promise.reject(new Error('Cannot start', {cause: new Error(words)}))",
        "console.error('Fatal:', new Error(words)); process.exit(1)",
        "const error = new Error(words); error.stack += '\\n    at f (g.js:1:1)'.repeat(500); throw error",
    ],
)
async def test_a_node_servers_message_is_shown_and_its_stack_is_not(tmp_path, code):
    (tmp_path / "server.js").write_text(f"const words = 'X_API_KEY is required';\n{code}")
    async with pool_of({"name": "s", "command": "node", "args": [str(tmp_path / "server.js")]}) as pool:
        problem = (await pool.state()).problem
    assert "X_API_KEY is required" in problem
    assert "node:internal" not in problem
