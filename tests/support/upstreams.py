"""A real `Upstreams` for tests, and ways to use it as one caller."""

import contextlib
import json
import sys
from pathlib import Path

import aiohttp

from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from gateway.upstreams.credentials.logins import ServerLogin
from gateway.upstreams.pool import Upstreams
from hosting.caller import LOCAL
from hosting.errors import DatabaseUnavailable
from hosting.lazy import LazyDatabase
from hosting.toolset import Request
from tests.support.waiting import PATIENCE_S

QUIRKY = Path(__file__).with_name("upstream_quirky.py")


def quirky(*flags, name="s", **more):
    """The configuration of a quirky server over stdio."""
    return {"name": name, "command": sys.executable, "args": ["-IS", str(QUIRKY), *map(str, flags)]} | more


class Pool:
    def __init__(self, upstreams, database, masker):
        self.upstreams, self.database, self.masker = upstreams, database, masker

    async def configure(self, *servers):
        await self.upstreams.configure([ServerConfig.model_validate(server) for server in servers])

    def now(self, server="s", caller=LOCAL):
        return next(state for state in self.upstreams.states(caller) if state.config.name == server)

    async def state(self, server="s", caller=LOCAL):
        await self.upstreams.settled(caller, [server], PATIENCE_S)
        return self.now(server, caller)

    async def tools(self, server="s", caller=LOCAL):
        return [tool["name"] for tool in (await self.state(server, caller)).tools]

    async def result(self, tool, arguments=None, *, server="s", request=None, **options):
        encoded = arguments if isinstance(arguments, bytes) else json.dumps(arguments or {}).encode()
        return await self.upstreams.call(server, tool, encoded, request or Request(LOCAL), **options)

    async def call(self, tool, arguments=None, **options):
        """The JSON in the result's text."""
        return json.loads((await self.result(tool, arguments, **options)).content[0]["text"])

    def login(self, server="s", caller=LOCAL):
        return ServerLogin(self.now(server, caller).config, caller.name, self.database, Masker())

    async def log_in(self, server="s", caller=LOCAL, redirect_uri="http://127.0.0.1:9/{issuer_hash}/back"):
        """Plays the person, whose name is the caller's."""
        login = self.login(server, caller)
        await login.finish(await consent(await login.start(redirect_uri, "session"), caller.name), "session")


@contextlib.asynccontextmanager
async def pool_of(*servers, database=None, builtin=None, **options):
    """With no `database`, it is as if that were unavailable, which saves making one."""
    database, masker = database or _NoDatabase(), Masker()
    async with Upstreams(database, masker, builtin, **options) as upstreams:
        pool = Pool(upstreams, database, masker)
        await pool.configure(*servers)
        yield pool


def opener(database):
    lazy = LazyDatabase()
    lazy.opened = database
    return lazy


class _NoDatabase(LazyDatabase):
    async def __call__(self):
        raise DatabaseUnavailable("This test has no database.")


async def consent(authorization_url, person):
    """Visits an authorization server that agrees at once. Gives the address that it sends the browser to."""
    async with (
        aiohttp.ClientSession(cookies={"person": person}) as browser,
        browser.get(authorization_url, allow_redirects=False) as response,
    ):
        assert "Location" in response.headers, await response.text()
        return response.headers["Location"]
