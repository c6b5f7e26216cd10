"""`codeweir login`."""

import asyncio
import os
import shlex
import sys

import aiohttp
import pytest
from click.testing import CliRunner

from codeweir.cli.main import main
from hosting.caller import Caller
from hosting.toolset import Request
from tests.support.gateway import CODEWEIR, write_config
from tests.support.upstreams import consent, pool_of, quirky
from tests.support.waiting import until


async def invoke(config, *arguments, **options):
    return await asyncio.to_thread(CliRunner().invoke, main, ["login", *arguments, "--config", config], **options)


@pytest.mark.parametrize("headless", [False, True])
async def test_a_person_logs_in_with_a_browser_or_by_pasting(provider, sqlite, tmp_path, headless):
    server, opened = {"name": "s", "url": provider.url}, tmp_path / "opened"
    browser = [sys.executable, "-ISc", f"import sys; open({str(opened)!r}, 'w').write(sys.argv[1])", "%s"]
    command = await asyncio.create_subprocess_exec(
        *[CODEWEIR, "login", "S", "--config", write_config(tmp_path, servers=[server]), *["--no-browser"] * headless],
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        env=os.environ | {"BROWSER": shlex.join(browser)},
    )
    try:
        printed = (await command.stdout.readuntil(b"Paste that page")).decode()
        callback = await consent(next(word for word in printed.split() if word.startswith("http")), "ann")
        if headless:
            command.stdin.write(f"oops\n{callback}\r\n".encode())
        else:
            assert await until(lambda: opened.exists() and opened.read_text()) in printed
            async with aiohttp.request("GET", callback) as page:
                assert "close this tab" in await page.text()
        rest = (await command.stdout.read()).decode()
        assert (await command.wait(), rest.splitlines()[-1]) == (0, "Logged in to s.")
        assert ("That is not the address" in rest, opened.exists()) == (headless, not headless)
    finally:
        if command.returncode is None:
            command.kill()
    async with pool_of(server, database=sqlite) as pool:
        assert (await pool.call("whoami"))["person"] == "ann"


async def test_a_key_is_read_from_standard_input(sqlite, tmp_path):
    server = quirky(auth={"type": "caller_key", "env": "KEY"})
    config = write_config(tmp_path, servers=[server])
    for caller in ("ann", "https://issuer.example#42"):
        result = await invoke(config, "s", "--caller", caller, input=f"\ufeffkey-of-{caller}\r\n")
        assert result.output == f"Logged in to s as {caller}.\n"
        async with pool_of(server, database=sqlite) as pool:
            assert (await pool.call("about", request=Request(Caller(caller))))["env"]["KEY"] == f"key-of-{caller}"
    assert (await invoke(config, "s", "--caller", "Ann", "--remove")).output == "Logged out of s as ann.\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nope"], "There is no server nope. Those that take a login: shared, keyed."),
        (["plain"], "Server plain takes no login"),
        (["shared", "--caller", "ann"], "All callers share the credentials of shared"),
        (["keyed"], "A key is one line"),
    ],
)
async def test_a_mistake_is_named(tmp_path, arguments, words):
    servers = [
        quirky(name="plain"),
        {"name": "shared", "url": "https://upstream.invalid/mcp"},
        quirky(name="keyed", auth={"type": "caller_key", "env": "KEY"}),
    ]
    result = await invoke(write_config(tmp_path, servers=servers), *arguments, input="two\nlines")
    assert (result.exit_code, words in result.output) == (1, True)
