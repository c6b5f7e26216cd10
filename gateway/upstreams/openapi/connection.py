"""An HTTP API, with the methods of a connection to an MCP server."""

import asyncio
import contextlib
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Self

import aiohttp
from yarl import URL

from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from gateway.upstreams.catalog import ServerCatalog
from gateway.upstreams.credentials.authorizer import Authorizer
from gateway.upstreams.credentials.vault import LoginAccount
from gateway.upstreams.errors import NotSent, OutcomeUnknown, UpstreamError
from gateway.upstreams.openapi.answers import ApiRateLimited, HttpResult, http_result
from gateway.upstreams.openapi.client import ApiClient, address, at_origin, same_origin
from gateway.upstreams.openapi.description import Description, mapping
from gateway.upstreams.openapi.opening import load_description, trusted_base
from gateway.upstreams.openapi.operations import READS, ApiOperation, OperationReader
from gateway.upstreams.openapi.requests import ApiRequest, write_request
from gateway.upstreams.protocol.call import UpstreamCall
from gateway.upstreams.protocol.dispatcher import Signals
from gateway.upstreams.transports.http import MAX_REDIRECTS, MAX_TOKEN_RETRIES, REPEAT_THERE, read_body
from hosting.retry_after import retry_after_s
from hosting.tasks import by_size
from hosting.text import one_line
from hosting.toolset import Json

INSTRUCTIONS = "An HTTP API. A status of 400 or more throws, with `status` and `data`. fn.raw(args) gives `headers`."
SEE_OTHER, NOT_MODIFIED = 303, 304


class ApiConnection:
    """Each operation is a tool. Any answer of the API is a result; no answer raises `UpstreamError`."""

    def __init__(self, config: ServerConfig, description: Description, client: ApiClient, auth: Authorizer) -> None:
        """Reads every operation, so it belongs on a thread."""
        self.signals = Signals()
        self._config = config
        self._client = client
        self._authorizer = auth
        cookies = next((value for name, value in client.headers.items() if name.lower() == "cookie"), "")
        self._supplied: Collection[tuple[str, str]] = {
            *(("header", name.lower()) for name in client.headers),
            *(("cookie", name.lower()) for name in re.findall(r"([^;\s=]+)=", cookies)),
            *(("query", name.lower()) for name, _ in client.query),
            *([("header", "authorization")] if config.takes_token else []),
        }
        self._operations = OperationReader(description, self._supplied).read(config.name)
        self._described_server = description.server(description.root) or "/"
        title = one_line(str(mapping(description.root.get("info")).get("title") or ""), 80).rstrip(".")
        self._instructions = f"{title}. {INSTRUCTIONS}" if title else INSTRUCTIONS

    @classmethod
    async def open(cls, config: ServerConfig, account: LoginAccount, masker: Masker) -> Self:
        authorizer = Authorizer(config, account, masker)
        description = await load_description(config, authorizer)
        client = await ApiClient.open(config, await trusted_base(config, description, account.vault))
        try:
            connection = await asyncio.to_thread(cls, config, description, client, authorizer)
            if not connection._operations:
                raise NotSent("has a description with no operation under `paths` that can be called")
            await authorizer.token()  # so that a missing login shows before the first call
        except BaseException:
            await client.close()
            raise
        return connection

    async def catalog(self) -> ServerCatalog:
        return ServerCatalog(tuple(operation.definition for operation in self._operations.values()), self._instructions)

    async def call_tool(self, name: str, arguments: bytes, call: UpstreamCall) -> HttpResult:
        if (operation := self._operations.get(name)) is None:
            raise NotSent(f"no longer has the operation {name}")
        request = await by_size(len(arguments), lambda: write_request(operation, arguments, self._supplied))
        url = at_origin(self._client.url, self._base_path(operation) + request.path, request.query)
        return await self._follow(operation.method, url, request, call)

    async def request(self, method: str, params: Json, call: UpstreamCall) -> Json:
        raise NotSent("offers nothing but tools")

    async def close(self) -> None:
        await self._client.close()

    def _base_path(self, operation: ApiOperation) -> str:
        base = self._client.url
        if operation.server not in (None, self._described_server):
            own = address(str(operation.server), "an operation with an address", base)
            usual = address(self._described_server, "a server", base)
            if not (same_origin(own, base) or same_origin(own, usual)):
                raise NotSent(
                    f"was not called: this operation is at {own.origin()}, another origin. "
                    "If you trust that address, add the description again, with it in `url`"
                )
            base = own
        return base.raw_path.rstrip("/")

    async def _follow(self, method: str, url: URL, request: ApiRequest, call: UpstreamCall) -> HttpResult:
        """Sends it again only after an answer which says that it was not acted on."""
        token = await self._authorizer.token()
        redirects = refusals = 0
        while True:
            headers = request.headers | ({"Authorization": f"Bearer {token}"} if token else {})
            async with await self._client.send(method, url, headers, request.body, call) as response:
                result = await self._read(response, request)
            if result.status == 429 and (wait_s := retry_after_s(response.headers)) is not None:
                raise ApiRateLimited(result, wait_s)
            if token and result.status == 401 and (refusals := refusals + 1) <= MAX_TOKEN_RETRIES:
                challenge = result.headers.get("www-authenticate", "")
                token = await self._authorizer.after_refusal(token, result.status, challenge, may_retry=True)
                continue
            if result.status == 401 and self._config.auth:
                self.signals.lose()  # a new connection reads its secrets anew
            target = self._redirect_target(url, result)
            if target is None or (redirects := redirects + 1) > MAX_REDIRECTS:
                return result
            if method in READS or (result.status in REPEAT_THERE and target != url):
                url = target
            elif result.status == SEE_OTHER:
                return await self._outcome_at(target, request, call) or result
            else:
                return result

    async def _outcome_at(self, target: URL, request: ApiRequest, call: UpstreamCall) -> HttpResult | None:
        """The write is done, so a failure to read about it must not look like its own."""
        with contextlib.suppress(UpstreamError):
            reading = replace(request, headers={"Accept": request.headers["Accept"]}, body=b"")
            result = await self._follow("GET", target, reading, call)
            return None if result.is_error else result
        return None

    def _redirect_target(self, url: URL, result: HttpResult) -> URL | None:
        if result.status in (301, 302, SEE_OTHER, *REPEAT_THERE) and "location" in result.headers:
            with contextlib.suppress(NotSent):
                target = address(result.headers["location"], "a redirect", url)
                return target if same_origin(target, url) else None
        return None

    async def _read(self, response: aiohttp.ClientResponse, request: ApiRequest) -> HttpResult:
        status, limit_mb = response.status, self._config.max_result_mb
        body = await read_body(response, int(limit_mb * 2**20))
        if len(body) > limit_mb * 2**20:
            raise OutcomeUnknown(f"answered HTTP {status} with more than {limit_mb:g} MB, its `max_result_mb`")
        # A cookie may be a session, which is a credential that the masker does not know.
        names = (name for name in map(str.lower, response.headers) if name != "set-cookie")
        headers = {name: _well_formed(", ".join(response.headers.getall(name))) for name in names}
        failure = ""
        if status >= 300 and status != NOT_MODIFIED and (status != SEE_OTHER or response.method in READS):
            failure = _well_formed(f"HTTP {status} {response.reason or ''}".strip())
            if status < 400:
                failure += f", a redirect to {headers.get('location', 'nowhere').partition('?')[0]}, was not followed"
        read = partial(http_result, status, headers, body, response.charset, failure, expects_json=request.expects_json)
        return await by_size(len(body), read)


def _well_formed(text: str) -> str:
    """aiohttp keeps a header's stray bytes as surrogates, which JSON cannot carry."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
