"""HTTP requests to one server: its credentials, proxy and redirects, and what each failure says about a call."""

import asyncio
import base64
import contextlib
import os
import re
import select
import sys
import weakref
from collections.abc import AsyncGenerator, Mapping
from typing import Any

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter
from aiohttp.connector import Connection
from aiohttp.http import StreamWriter
from yarl import URL

from gateway.settings.servers import BearerAuth, HeaderAuth, ServerConfig
from gateway.upstreams.credentials.authorizer import Authorizer
from gateway.upstreams.errors import (
    ConnectionGone,
    HttpRefusal,
    NotSent,
    OutcomeUnknown,
    RateLimited,
    Redirected,
    Rejected,
    Unreachable,
    UpstreamError,
)
from gateway.upstreams.protocol.dispatcher import Exchange
from gateway.upstreams.protocol.messages import rejection
from hosting.network import UnusableProxy, proxy_for, system_trust
from hosting.retry_after import retry_after_s
from hosting.revisions import METHOD_NOT_FOUND, own_version

EVENT_STREAM = "text/event-stream"
CONNECT_TIMEOUT_S = 10
MAX_REDIRECTS = 5
MAX_TOKEN_RETRIES = 2
ERROR_BYTES = 64 * 1024
# aiohttp's own limits are below what cookies and content security policies come to.
HEADER_BYTES = 256 * 1024
MAX_HEADERS = 1000

# These turn a request away before it is read. After any other status, a tool may have done its work.
REFUSALS = (401, 403, 405, 406, 407, 411, 413, 414, 415, 421, 426, 429, 431)
# Only these redirects say that the request was not acted on, and is to be repeated as it is.
REPEAT_THERE = (307, 308)
LONG_BODY_BYTES = 64 * 1024
# A call that meets a closing connection has an unknown outcome, so ours must expire before the server's does:
# after 5 s with Node and uvicorn, and after 60 s or more behind a load balancer.
KEEP_ALIVE_S = {"http": 4, "https": 50}

# The official SDKs' own words, by status. Anything else that speaks of a session may be a tool's.
_UNKNOWN_SESSION = {
    400: re.compile(r'(?:^|")Bad Request: (?:No valid session ID provided|Server not initialized)(?:$|")'),
    404: re.compile(r'^(?:Session not found)?$|"message": ?"Session not found"'),
}


class HttpClient:
    """Sends a request again only when the server provably did not act on it. Else it raises `UpstreamError`."""

    def __init__(self, config: ServerConfig, authorizer: Authorizer) -> None:
        self.limit_bytes = int(config.max_result_mb * 2**20)
        self._authorizer = authorizer
        try:
            url = URL(config.url or "")
        except ValueError as error:
            raise NotSent(f"has a `url` that is not valid: {error}") from None
        if url.scheme not in ("http", "https") or not url.host:
            raise NotSent("has a `url` that is not an http:// or https:// address")
        self.url = url.with_user(None)
        self._headers = own_headers(config, url)
        try:
            self._proxy = proxy_for(str(url))
        except UnusableProxy as error:
            raise NotSent(f"cannot be reached: {error}") from None
        self._moved: dict[tuple[str, URL], URL] = {}
        self._session = aiohttp.ClientSession(
            connector=Sockets(url.scheme),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT_S),
            # Load balancers keep a session on one replica by a cookie. `unsafe` only admits hosts given as addresses.
            cookie_jar=aiohttp.CookieJar(unsafe=True),
            max_line_size=HEADER_BYTES,
            max_field_size=HEADER_BYTES,
            max_headers=MAX_HEADERS,
        )

    async def send(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None = None,
        exchange: Exchange | None = None,
    ) -> aiohttp.ClientResponse:
        """Gives a response with a status of success, which the caller releases."""
        token = await self._authorizer.token()
        target = self._moved.get((method, url), url) if self._moved else url
        redirects = refusals = 0
        is_call = exchange is not None and exchange.call is not None
        while True:
            sent = merged_headers(self._headers, headers, {"Authorization": f"Bearer {token}"} if token else {})
            response = await self._request(method, target, sent, body, exchange)
            if response.status < 300:
                return response
            async with response:
                challenge = ", ".join(response.headers.getall("WWW-Authenticate", ()))
                if response.status == 401 or (response.status == 403 and "insufficient_scope" in challenge):
                    refusals += 1
                    may_retry = refusals <= MAX_TOKEN_RETRIES
                    token = await self._authorizer.after_refusal(token, response.status, challenge, may_retry=may_retry)
                elif response.status < 400 and "Location" in response.headers and redirects < MAX_REDIRECTS:
                    redirects += 1
                    target = self._moved[method, url] = self._redirected(response, is_call=is_call)
                else:
                    text, answer = await _read_failure(response)
                    cause = f"answered HTTP {response.status} {response.reason or ''}".strip() + (text and f": {text}")
                    in_session = "Mcp-Session-Id" in headers or url != self.url
                    if in_session and await self._has_lost_session(response, text, sent, is_call=is_call):
                        raise ConnectionGone(f"no longer knows the session: it {cause}")
                    if (wait_s := retry_after_s(response.headers)) is not None:
                        if response.status == 429:
                            raise RateLimited(cause, wait_s)
                        cause += f" (Retry-After: {wait_s:.0f} s)"
                    may_have_run = response.status >= 500 or (is_call and response.status not in REFUSALS)
                    raise answer or (OutcomeUnknown(cause) if may_have_run else HttpRefusal(cause, response.status))

    def on_this_origin(self, base: URL, reference: str, verb: str) -> URL:
        """Credentials are for one origin, and so are a call's arguments."""
        try:
            target = base.join(URL(reference)).with_user(None)
        except ValueError:
            raise NotSent(f"{verb} an address that is not valid") from None
        if (target.scheme, target.host, target.port) != (self.url.scheme, self.url.host, self.url.port):
            shown = target.with_query(None)
            raise NotSent(f"{verb} {shown}, on another origin. If you trust that address, put it in `url`")
        return target

    async def close(self) -> None:
        await self._session.close()

    async def _request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, exchange: Exchange | None = None
    ) -> aiohttp.ClientResponse:
        if self._session.closed:
            raise ConnectionGone("was disconnected")
        data = RequestBody(exchange) if exchange else body
        try:
            return await self._session.request(
                method, url, headers=headers, data=data, proxy=self._proxy, allow_redirects=False
            )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            through = " through the proxy" if self._proxy else ""
            raise Unreachable(f"cannot be reached at {url.origin()}{through}: {describe_failure(error)}") from None
        except (aiohttp.ClientError, OSError) as error:
            kind = ConnectionGone if exchange and not exchange.sent else OutcomeUnknown
            raise kind(f"dropped the connection: {describe_failure(error)}") from None

    def _redirected(self, response: aiohttp.ClientResponse, *, is_call: bool) -> URL:
        in_doubt = Redirected(f"answered with a redirect (HTTP {response.status}) in place of a result")
        if (is_call and response.status not in REPEAT_THERE) or (response.status, response.method) == (303, "POST"):
            raise in_doubt
        target = self.on_this_origin(response.url, response.headers["Location"], "redirects to")
        if is_call and target == response.url:
            raise in_doubt
        return target

    async def _has_lost_session(
        self, response: aiohttp.ClientResponse, text: str, headers: Mapping[str, str], *, is_call: bool
    ) -> bool:
        """A call is repeated only on proof. If the words give none, a ping that fails in the same way does."""
        if response.status not in _UNKNOWN_SESSION:
            return False
        if response.content_type != "text/html" and _UNKNOWN_SESSION[response.status].search(text):
            return True
        if not is_call:
            return response.status == 404 or "session" in text.lower()
        with contextlib.suppress(UpstreamError, TimeoutError):
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                ping = b'{"jsonrpc":"2.0","id":0,"method":"ping"}'
                async with await self._request("POST", response.url, headers, ping) as probe:
                    said, answer = await _read_failure(probe)
                    knows_no_ping = answer is not None and answer.code == METHOD_NOT_FOUND
                    return probe.status == response.status and not knows_no_ping and _alike(said, text)
        return False


class RequestBody(aiohttp.Payload):
    """Marks its request as sent only once there is a connection, and all but its last byte has gone."""

    _autoclose = True

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(exchange.body)
        self._exchange = exchange
        self._size = len(exchange.body)

    async def write(self, writer: AbstractStreamWriter) -> None:
        rest = self._exchange.body
        if len(rest) > LONG_BODY_BYTES and isinstance(writer, StreamWriter) and writer.transport:
            writer.transport.set_write_buffer_limits(1, 0)
            await writer.write(memoryview(rest)[:-1])
            await writer.drain()
            rest = rest[-1:]
        self._exchange.sending()
        await writer.write(rest)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._exchange.body.decode(encoding, errors)


async def chunks(response: aiohttp.ClientResponse) -> AsyncGenerator[bytes]:
    try:
        while chunk := await response.content.readany():
            yield chunk
    except (aiohttp.ClientError, OSError) as error:
        raise OutcomeUnknown(f"dropped the connection: {describe_failure(error)}") from None


async def read_body(response: aiohttp.ClientResponse, limit_bytes: int) -> bytes:
    """Stops a little past the limit."""
    parts, size = [], 0
    async with contextlib.aclosing(chunks(response)) as stream:
        async for chunk in stream:
            parts.append(chunk)
            size += len(chunk)
            if size > limit_bytes:
                break
    return b"".join(parts)


async def _read_failure(response: aiohttp.ClientResponse) -> tuple[str, Rejected | None]:
    """The response's text, and the JSON-RPC error in it that answers the request, if there is one."""
    body = b""
    with contextlib.suppress(OutcomeUnknown, TimeoutError):
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            body = await read_body(response, ERROR_BYTES)
    text = "" if response.content_type == "text/html" else body.decode(errors="replace").strip()
    with contextlib.suppress(ValueError, RecursionError):
        match msgspec.json.decode(body):
            case {"id": int(), "error": {"code": int()} as error} if response.status not in (403, 405, 429):
                return text, rejection(error)
    return text, None


def _alike(one: str, other: str) -> bool:
    """Apart from request ids, times and the like."""
    return re.sub(r"\w*\d\w*", "", one) == re.sub(r"\w*\d\w*", "", other)


def own_headers(config: ServerConfig, url: URL) -> dict[str, str]:
    headers = {"User-Agent": f"codeweir/{own_version()}"}
    if url.user or url.password:
        login = base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
    given = config.headers | (config.auth.headers if isinstance(config.auth, HeaderAuth) else {})
    if isinstance(config.auth, BearerAuth):
        given = merged_headers(given, {"Authorization": f"Bearer {config.auth.token.strip()}"})
    for name, value in given.items():
        if not (name + value.strip()).isprintable():
            raise NotSent(f"has a line break or a control character in its header {name!r}")
    return merged_headers(headers, {name: value.strip() for name, value in given.items()})


def merged_headers(*layers: Mapping[str, str]) -> dict[str, str]:
    """A later header replaces an earlier one, in whatever case their names are written."""
    return dict({name.lower(): (name, value) for layer in layers for name, value in layer.items()}.values())


class Sockets(aiohttp.TCPConnector):
    """Passes over a kept connection that the server has closed, even if the event loop has not yet seen that."""

    def __init__(self, scheme: str) -> None:
        super().__init__(limit=0, ssl=scheme == "http" or system_trust(), keepalive_timeout=KEEP_ALIVE_S[scheme])
        self._used: weakref.WeakSet[object] = weakref.WeakSet()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        while (connection := await super().connect(*args, **kwargs)).protocol in self._used and _hung_up(connection):
            connection.close()
        self._used.add(connection.protocol)
        return connection


def describe_failure(error: Exception) -> str:
    """Never aiohttp's own text for a request, which quotes the whole URL."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            return str(error.certificate_error)
        case aiohttp.ClientConnectorDNSError() | aiohttp.ClientSSLError():
            return str(error.strerror)
        case aiohttp.ClientResponseError():
            return error.message
        case TimeoutError():
            return "timed out"
        case OSError(errno=int(number)):
            return os.strerror(number)
    return "the response ended early"


def _hung_up(connection: Connection) -> bool:
    if sys.platform != "linux" or connection.transport is None:
        return False
    poll = select.poll()
    poll.register(connection.transport.get_extra_info("socket").fileno(), select.POLLRDHUP)
    return bool(poll.poll(0))
