"""How workers reach the gateway: as a caller of their own, who acts for whoever started the run."""

import asyncio
import time
from typing import TYPE_CHECKING

import msgspec
from sqlalchemy import Connection

from hosting.access import tokens
from hosting.caller import Caller
from hosting.openai_endpoint import json_client
from hosting.revisions import request_meta, routing_headers
from hosting.storage.database import Database
from hosting.toolset import Json, Request, ToolResult, Toolset
from memory.planning.chat import TaskError
from memory.planning.runs.lifecycle import has_writing_token
from memory.planning.runs.run_lease import clean_up
from memory.planning.runs.state import Terms

if TYPE_CHECKING:
    import httpx2

TOOLS = ("list_functions", "get_function_details", "execute")
AGENT = "worker"
# A killed process cannot revoke its token.
TOKEN_LIFETIME_S = 900
CALL_TIMEOUT_S = 3600


class ScriptNotSent(TaskError):
    """The gateway did nothing."""


class GatewayUnreachable(ScriptNotSent):
    """It may be back soon."""


class AnswerLost(TaskError):
    """The gateway may have acted."""


class GatewayClient:
    """An MCP client that cannot be asked questions, so that nothing on this side can approve a call.

    A failure is `ScriptNotSent` or `AnswerLost`, by whether the gateway may have acted.
    """

    def __init__(self, target: Toolset | str, database: Database, terms: Terms) -> None:
        self._target = target
        self._database = database
        self._terms = terms
        self._identity: tuple[str, Caller] | None = None
        self._renew_at = 0.0
        self._client: httpx2.AsyncClient | None = None
        self._preparing = asyncio.Lock()

    async def tools(self) -> list[Json]:
        secret, caller = await self._prepared()
        if isinstance(self._target, str):
            listed = (await self._post(self._target, secret, "tools/list", {}))["tools"]
        else:
            listed = await self._target.list_tools(caller)
        if len(found := [tool for tool in listed if tool["name"] in TOOLS]) < len(TOOLS):
            raise ScriptNotSent("memory.planning.worker_tools names a server that is not a Codeweir gateway.")
        return found

    async def call(self, name: str, arguments: Json) -> ToolResult:
        secret, caller = await self._prepared()
        if not isinstance(self._target, str):
            return await self._target.call_tool(name, arguments, Request(caller))
        result = await self._post(self._target, secret, "tools/call", {"name": name, "arguments": arguments})
        return ToolResult(result["content"], is_error=result.get("isError", False))

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
        if identity := self._identity:
            await clean_up(self._database, lambda connection: tokens.revoke_secret(connection, identity[0]))

    async def _prepared(self) -> tuple[str, Caller]:
        """The workers' token and caller, for as long as the starter could still have started the run."""
        starter = self._terms.starter
        if self._terms.starter_had_token and not await self._database.read(has_writing_token, starter):
            raise ScriptNotSent(f"{starter.name} started this run, and no longer has a token that may write.")
        async with self._preparing:
            if isinstance(self._target, str):
                self._client = self._client or await asyncio.to_thread(json_client)
            if self._identity is None or time.time() > self._renew_at:
                self._identity = await self._database.write(_issue, starter)
                self._renew_at = time.time() + TOKEN_LIFETIME_S / 2
            return self._identity

    async def _post(self, url: str, secret: str, method: str, params: Json) -> Json:
        import httpx2

        assert self._client
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": request_meta({})}}
        body = msgspec.json.encode(request)
        headers = {"Authorization": f"Bearer {secret}", "Accept": "application/json"} | routing_headers(method, params)
        gateway = "The gateway in memory.planning.worker_tools"
        # Only a script can have acted, so anything else may be asked again.
        cut_off = AnswerLost if params.get("name") == "execute" else GatewayUnreachable
        try:
            async with asyncio.timeout(CALL_TIMEOUT_S):
                response = await self._client.post(
                    f"{url.rstrip('/').removesuffix('/mcp')}/mcp", content=body, headers=headers
                )
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.InvalidURL, httpx2.ProxyError):
            raise GatewayUnreachable(f"{gateway} cannot be reached.") from None
        except (httpx2.HTTPError, TimeoutError):
            raise cut_off(f"{gateway} did not answer.") from None
        if response.status_code == 401:
            raise ScriptNotSent(
                f"{gateway} does not know the workers' token. It must use the same database as the memory."
            )
        if response.status_code == 429:
            raise GatewayUnreachable(f"{gateway} is busy.")
        if response.is_server_error:
            raise cut_off(f"{gateway} answered {response.status_code}.")
        if response.is_client_error or response.is_redirect:
            raise ScriptNotSent(f"{gateway} answered {response.status_code}: {response.text[:300]}")
        try:
            result: Json = msgspec.json.decode(response.content, type=Json)["result"]
        except (ValueError, KeyError):
            raise AnswerLost(f"{gateway} answered {response.status_code}: {response.text[:300]}") from None
        return result


def _issue(connection: Connection, starter: Caller) -> tuple[str, Caller]:
    secret = tokens.issue_for_worker(connection, starter, agent=AGENT, lifetime_s=TOKEN_LIFETIME_S).secret
    found = tokens.find(connection, secret)
    assert found
    return secret, found[0]
