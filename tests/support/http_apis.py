"""HTTP APIs on loopback for tests: one that records its requests, a FastAPI application, and a real Gitea."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import subprocess
from types import SimpleNamespace

import pytest
import uvicorn
from aiohttp import web

from tests.support.ports import free_port
from tests.support.waiting import eventually


def description(paths, **more):
    return {"openapi": "3.0.3", "info": {"title": "Test", "version": "1"}, "paths": paths} | more


def operation(name, *parameters, **more):
    return {"operationId": name, "parameters": list(parameters), "responses": {"200": {"description": ""}}} | more


def parameter(name, place="query", **more):
    return {"name": name, "in": place, "schema": {}} | more


@contextlib.asynccontextmanager
async def recording_api(described=None, **answers):
    """Serves `described` at /openapi.json. `answers` has a function of the request for each first path segment."""
    api = SimpleNamespace(described=described, requests=[], fetches=[])

    async def handle(request):
        seen = SimpleNamespace(method=request.method, target=request.raw_path, headers=request.headers)
        seen.body = await request.read()
        if request.path == "/openapi.json":
            api.fetches.append(seen)
            return web.json_response(api.described)
        api.requests.append(seen)
        answer = answers.get(request.path.split("/")[1])
        return answer(request) if answer else web.json_response({"target": request.raw_path})

    runner = web.ServerRunner(web.Server(handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    api.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    api.server = {"name": "api", "openapi": f"{api.url}/openapi.json"}
    try:
        yield api
    finally:
        await runner.cleanup()


@contextlib.asynccontextmanager
async def served_app(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


@contextlib.contextmanager
def gitea(folder):
    """Gives its address and the token of its user `owner`. Skips the test if there is no Gitea."""
    program = os.environ.get("CODEWEIR_TEST_GITEA") or shutil.which("gitea")
    if not program:
        pytest.skip("needs Gitea, in CODEWEIR_TEST_GITEA or on PATH")
    port = free_port()
    (folder / "app.ini").write_text(
        "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n"
        f"[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n"
        "DISABLE_SSH = true\nOFFLINE_MODE = true\n"
        f"[database]\nDB_TYPE = sqlite3\nPATH = {folder}/gitea.db\nSQLITE_JOURNAL_MODE = WAL\n"
        "[security]\nINSTALL_LOCK = true\n[cron.update_checker]\nENABLED = false\n"
        "[indexer]\nISSUE_INDEXER_TYPE = db\n[oauth2]\nENABLED = false\n[log]\nLEVEL = Error\n"
    )
    command = [program, "--work-path", folder, "--config", folder / "app.ini"]
    env = os.environ | {"HOME": str(folder)}
    subprocess.run([*command, "migrate"], check=True, capture_output=True, env=env)
    user = ["--username", "owner", "--email", "owner@example.com", "--random-password", "--must-change-password=false"]
    made = subprocess.check_output([*command, "admin", "user", "create", *user, "--access-token"], text=True, env=env)
    token = next(line for line in made.splitlines() if "Access token" in line).split()[-1]
    with subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL, env=env) as process:
        try:
            eventually(lambda: process.poll() is not None or _listens(port))
            yield f"http://127.0.0.1:{port}", token
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def written(path, described):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(described))
    return str(path)
