"""Servers that are child processes."""

import asyncio
import contextlib
import json
import logging
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from gateway.upstreams.errors import NotSent, OutcomeUnknown
from tests.support.upstreams import pool_of, quirky
from tests.support.waiting import until

SECRET = "sk-0123456789abcdef"
posix = pytest.mark.skipif(os.name != "posix", reason="uses a shell or signals")

HOST = """
import asyncio, json, sys
from gateway.secrets.masking import Masker
from gateway.upstreams.pool import Upstreams
from gateway.settings.servers import ServerConfig
from hosting.caller import LOCAL
from hosting.toolset import Request

async def main():
    async with Upstreams(asyncio.Future, Masker(), None) as upstreams:
        await upstreams.configure([ServerConfig(**json.loads(sys.argv[1]))])
        await upstreams.call("s", "echo", b"{}", Request(LOCAL))
        print(sorted({"mcp", "aiohttp", "opentelemetry", "sqlalchemy"} & set(sys.modules)), flush=True)
        await asyncio.Future()

asyncio.run(main())
"""


def launched(log):
    """A launcher with a stubborn server, a helper in the same group and one that has left it."""
    config = quirky("stubborn", f"log={log}")
    server = shlex.join([config["command"], *config["args"]])
    detached = shlex.join([sys.executable, "-ISc", "import os, time; os.setsid(); time.sleep(120)"])
    return {"name": "s", "command": "sh", "args": ["-c", f"sleep 120 & {detached} & {server}; true"]}


def events(log):
    return [line.split()[0] for line in log.read_text().splitlines()] if log.exists() else []


def living(processes):
    def lives(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if lives(process)]


async def test_a_call_that_meets_an_exit_fails_with_the_cause_and_is_not_repeated(tmp_path):
    async with pool_of(quirky(f"log={tmp_path / 'log'}", env={"API_TOKEN": SECRET})) as pool:
        first = await pool.call("about")
        with pytest.raises(OutcomeUnknown, match=r"^Server s exited with code 7\. Its stderr ends: bad ") as failure:
            await pool.call("exit", {"words": f"bad {SECRET}\n"})
        assert (await pool.call("about"))["pid"] != first["pid"]
        assert events(tmp_path / "log") == ["start", "write", "start"]
        assert "bad" in pool.upstreams.stderr("s")
        assert SECRET not in str(failure.value) + pool.upstreams.stderr("s") + pool.now().instructions


@posix
@pytest.mark.parametrize("size", [1, 1_000_000])
async def test_a_call_that_a_dying_process_never_read_goes_to_its_successor(tmp_path, size):
    async with pool_of(quirky(f"log={tmp_path / 'log'}")) as pool:
        process = psutil.Process((await pool.call("about"))["pid"])
        process.suspend()
        await until(lambda: process.status() == psutil.STATUS_STOPPED)
        asyncio.get_running_loop().call_later(0.2, process.kill)
        await pool.call("write-file", {"text": "x" * size})
        assert events(tmp_path / "log") == ["start", "start", "write"]


async def test_a_server_that_exits_between_calls_is_restarted_unasked(tmp_path):
    async with pool_of(quirky(f"log={tmp_path / 'log'}")) as pool:
        tools = (await pool.state()).tools
        psutil.Process((await pool.call("about"))["pid"]).kill()
        await until(lambda: events(tmp_path / "log") == ["start", "start"] and pool.now().status == "ready")
        assert pool.now().tools is tools


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"command": "no-such-program"}, "command not found: no-such-program"),
        ({"command": "npx -y something"}, "its arguments belong in `args`"),
        ({"command": __file__}, "not executable"),
        ({"command": sys.executable, "cwd": "/no/such/folder"}, "`cwd` is not a folder"),
        ({"command": sys.executable, "args": ["a\0b"]}, "null byte"),
        ({"command": sys.executable, "args": ["-ISc", "raise SystemExit('no config')"]}, "code 1.*no config"),
    ],
)
async def test_a_server_that_cannot_start_says_why(config, cause):
    async with pool_of({"name": "s"} | config) as pool:
        with pytest.raises(NotSent, match=f"^Server s .*{cause}") as failure:
            await pool.call("echo")
        assert (pool.now().status, f"Server s {pool.now().problem}") == ("down", str(failure.value))


async def test_noise_on_either_stream_does_no_harm(caplog):
    caplog.set_level(logging.INFO)
    async with pool_of(quirky("banner")) as pool:
        assert await pool.call("noise", {"a": 1}) == {"a": 1}
        await until(lambda: pool.upstreams.stderr("s").endswith("xthe end\n"))
        assert len(pool.upstreams.stderr("s")) < 10_000
    assert "Server s printed a line that is not a message: ready!" in caplog.messages


@pytest.mark.parametrize(
    ("flags", "settings", "starts"),
    [
        (["probe=ignore"], {}, 1),
        (["probe=die"], {}, 2),
        (["probe=die"], {"protocol": "legacy"}, 1),
        (["modern", "handshake=1.2"], {}, 1),
        (["modern"], {"protocol": "modern"}, 1),
    ],
)
async def test_the_protocol_era_is_found_whatever_the_server_makes_of_the_probe(tmp_path, flags, settings, starts):
    async with pool_of(quirky(*flags, f"log={tmp_path / 'log'}", **settings)) as pool:
        assert ((await pool.call("about"))["meta"] is not None) == ("modern" in flags)
        assert events(tmp_path / "log") == ["start"] * starts


async def test_a_server_that_jams_on_the_probe_is_next_started_without_it():
    async with pool_of(quirky("probe=jam", connect_timeout_s=1.5)) as pool:
        await until(lambda: pool.now().status == "ready")


async def test_a_server_sees_its_own_environment_and_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("A_TOKEN", SECRET)
    a, b = quirky(name="a", env={"TOKEN": "${env:A_TOKEN}"}), quirky(name="b", env={"MODE": "b"}, cwd=str(tmp_path))
    async with pool_of(a, b) as pool:
        assert (await pool.call("about", server="a"))["env"]["TOKEN"] == SECRET
        about = await pool.call("about", server="b")
    assert (about["env"]["MODE"], about["env"]["PATH"], about["cwd"]) == ("b", os.environ["PATH"], str(tmp_path))
    assert SECRET not in json.dumps(about)
    assert not any(name.startswith("CODEWEIR") for name in about["env"])


async def test_a_server_gets_the_time_to_end_by_itself(tmp_path):
    async with pool_of(quirky(f"log={tmp_path / 'log'}")) as pool:
        await pool.call("echo")
    assert events(tmp_path / "log") == ["start", "end"]


@posix
async def test_no_descendant_or_descriptor_outlasts_a_stop(tmp_path):
    ourselves = psutil.Process()
    earlier, descriptors = set(ourselves.children(recursive=True)), ourselves.num_fds()
    async with pool_of(launched(tmp_path / "log")) as pool:
        await pool.call("echo")
        family = set(ourselves.children(recursive=True)) - earlier
        assert len(family) >= 4
    await until(lambda: not living(family) and ourselves.num_fds() <= descriptors)


@posix
async def test_a_launcher_that_dies_takes_its_server_with_it(tmp_path):
    config = quirky("stubborn")
    server = shlex.join([config["command"], *config["args"]])
    async with pool_of({"name": "s", "command": "sh", "args": ["-c", f"{server}; true"]}) as pool:
        process = psutil.Process((await pool.call("about"))["pid"])
        process.parent().kill()
        await until(lambda: not living([process]))
        assert (await pool.call("about"))["pid"] != process.pid


@posix
async def test_no_descendant_outlasts_a_killed_gateway_which_imported_nothing_heavy(tmp_path):
    command = [sys.executable, "-c", HOST, json.dumps(launched(tmp_path / "log"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as gateway:
        try:
            assert gateway.stdout.readline() == "[]\n"
            family = psutil.Process(gateway.pid).children(recursive=True)
        finally:
            os.killpg(gateway.pid, signal.SIGKILL)
    assert len(family) >= 4
    await until(lambda: not living(family))
