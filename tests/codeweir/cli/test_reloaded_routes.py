import asyncio
import os
import urllib.error
import urllib.request

from gateway.config import instances
from gateway.config.reloading import ReloadPort
from tests.support.gateway import codeweir, started, write_config
from tests.support.waiting import eventually, until


def status(url):
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_personal_memorys_routes_follow_the_configuration(tmp_path):
    config = write_config(tmp_path, servers=[], memory={"embeddings": {"enabled": False}})
    with started(config) as gateway:
        eventually(lambda: instances.running(ReloadPort))
        assert status(f"{gateway.base}/llms.txt") == 404
        codeweir("add", "mimesis", "--builtin", "mimesis", "--force", "--config", config, check=True)
        assert status(f"{gateway.base}/llms.txt") == 200
        codeweir("remove", "mimesis", "--config", config, check=True)
        assert [status(gateway.base + path) for path in ("/llms.txt", "/api/remember", "/auth/signup")] == [404] * 3


async def test_a_gateway_that_could_not_list_itself_does_once_it_can(data_dir):
    (data_dir / "running").write_text("in the way")
    entry = ReloadPort(os.getpid(), 1, "key", [])
    async with instances.listed(entry):
        await asyncio.to_thread((data_dir / "running").unlink)
        await until(lambda: instances.running(ReloadPort) == [entry])
    assert instances.running(ReloadPort) == []
