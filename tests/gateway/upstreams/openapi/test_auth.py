"""The kinds of `auth` that need more than a header, with an API that knows nothing of MCP's discovery."""

import asyncio
import itertools

from aiohttp import web
from click.testing import CliRunner

from codeweir.cli.main import main
from tests.support.gateway import running, write_config
from tests.support.http_apis import description, operation, recording_api

WHO = description({"/who": {"get": operation("who")}})


def authorization_server():
    """Answers for `recording_api`. Its tokens are numbered."""
    numbers = itertools.count(1)

    def metadata(request):
        if "protected-resource" in request.path:
            return web.Response(status=404)
        base = str(request.url.origin())
        endpoints = {"issuer": base, "token_endpoint": f"{base}/token", "authorization_endpoint": f"{base}/authorize"}
        offers = {"grant_types_supported": ["client_credentials"], "response_types_supported": ["code"]}
        return web.json_response(endpoints | offers)

    def token(request):
        return web.json_response({"access_token": f"token-number-{next(numbers)}", "token_type": "Bearer"})

    return {".well-known": metadata, "token": token}


async def test_client_credentials_get_a_token_and_a_new_one_after_a_refusal():
    def who(request):
        is_stale = request.headers["Authorization"].endswith("-1")
        return web.json_response({"as": request.headers["Authorization"]}, status=401 if is_stale else 200)

    absent = {".well-known": lambda _: web.Response(status=404)}
    async with recording_api(**authorization_server()) as issuer, recording_api(WHO, who=who, **absent) as api:
        auth = {"type": "client_credentials", "issuer": issuer.url, "client_id": "c", "client_secret": "the-secret-123"}
        async with running(servers=[api.server | {"url": api.url, "auth": auth}]) as agent:
            assert "token-number" not in (await agent.value("return await Api.who()"))["as"]
    sent = [request.headers["Authorization"] for request in api.requests if request.target == "/who"]
    assert sent == ["Bearer token-number-1", "Bearer token-number-2"]


async def test_a_caller_sends_a_key_of_their_own(tmp_path):
    async with recording_api(WHO) as api:
        server = api.server | {"auth": {"type": "caller_key", "header": "X-Key"}}
        async with running(servers=[server]) as agent:
            assert "codeweir login api" in await agent.failure("await Api.who()")
        login = ["login", "api", "--config", write_config(tmp_path, servers=[server])]
        assert (await asyncio.to_thread(CliRunner().invoke, main, login, input="a-key-of-my-own\n")).exit_code == 0
        async with running(servers=[server]) as agent:
            await agent.value("return await Api.who()")
    assert [request.headers["X-Key"] for request in api.requests] == ["a-key-of-my-own"]
