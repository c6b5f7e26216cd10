"""Sends requests to one origin with its credentials, and says what each failure means for a call."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Self
from urllib.parse import urlencode

import aiohttp
from yarl import URL

from gateway.settings.servers import QueryAuth, ServerConfig
from gateway.upstreams.errors import ConnectionGone, NotSent, OutcomeUnknown, Unreachable
from gateway.upstreams.protocol.call import UpstreamCall
from gateway.upstreams.protocol.dispatcher import Exchange
from gateway.upstreams.transports.http import (
    CONNECT_TIMEOUT_S,
    HEADER_BYTES,
    MAX_HEADERS,
    RequestBody,
    Sockets,
    describe_failure,
    merged_headers,
    own_headers,
)
from hosting.network import UnusableProxy, proxy_for, system_trust


class ApiClient:
    """Sends no request twice, and follows no redirect. It keeps no cookies, as callers share it."""

    def __init__(self, config: ServerConfig, url: URL) -> None:
        self.url = url
        self.headers = own_headers(config, url)
        self.query = [*url.query.items()]
        if isinstance(config.auth, QueryAuth):
            self.query.append((config.auth.name, config.auth.token.strip()))
        try:
            self._proxy = proxy_for(str(url))
        except UnusableProxy as error:
            raise NotSent(f"cannot be reached: {error}") from None
        trace = aiohttp.TraceConfig()
        trace.on_request_headers_sent.append(_before_headers)
        self._session = aiohttp.ClientSession(
            connector=Sockets(url.scheme),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            trace_configs=[trace],
            max_line_size=HEADER_BYTES,
            max_field_size=HEADER_BYTES,
            max_headers=MAX_HEADERS,
        )

    @classmethod
    async def open(cls, config: ServerConfig, url: URL) -> Self:
        if url.scheme == "https":
            await asyncio.to_thread(system_trust)  # slow the first time
        return cls(config, url)

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes = b"", call: UpstreamCall | None = None
    ) -> aiohttp.ClientResponse:
        """The caller releases the response. What the configuration supplies wins over `headers`."""
        assert same_origin(url, self.url)
        if self._session.closed:
            raise ConnectionGone("was disconnected")
        exchange = Exchange(0, method, body, headers, call, asyncio.get_running_loop().create_future())
        sent = merged_headers(headers, self.headers)
        if cookies := [value for name, value in (*self.headers.items(), *headers.items()) if name.lower() == "cookie"]:
            sent = merged_headers(sent, {"Cookie": "; ".join(cookies)})

        async def only_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            # aiohttp repeats a GET, PUT or DELETE whose connection breaks, unless the error is none of its own.
            with self._failures(exchange):
                return await send(request)

        with self._failures(exchange):
            return await self._session.request(
                method,
                self._with_own_query(url),
                headers=sent,
                skip_auto_headers=("Content-Type",),
                data=RequestBody(exchange) if body else None,
                proxy=self._proxy,
                allow_redirects=False,
                middlewares=(only_once,),
                trace_request_ctx={"exchange": exchange},
            )

    async def close(self) -> None:
        await self._session.close()

    def _with_own_query(self, url: URL) -> URL:
        missing = urlencode([pair for pair in self.query if pair[0] not in url.query]) if self.query else ""
        query = "&".join(filter(None, [url.raw_query_string, missing]))
        return at_origin(self.url, url.raw_path, query)

    @contextlib.contextmanager
    def _failures(self, exchange: Exchange) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            through = " through the proxy" if self._proxy else ""
            raise Unreachable(f"cannot be reached at {self.url.origin()}{through}: {describe_failure(error)}") from None
        except (aiohttp.ClientError, OSError) as error:
            kind = OutcomeUnknown if exchange.sent else ConnectionGone
            raise kind(f"dropped the connection: {describe_failure(error)}") from None


async def _before_headers(_: object, context: SimpleNamespace, __: object) -> None:
    """Comes once there is a connection. A request that has a body is marked as sent by that."""
    if not (exchange := context.trace_request_ctx["exchange"]).body:
        exchange.sending()


def address(text: str, what: str, relative_to: URL | None = None) -> URL:
    """Raises NotSent, saying that the server has `what`, and what is wrong with it."""
    try:
        url = relative_to.join(URL(text)) if relative_to else URL(text)
    except ValueError:
        raise NotSent(f"has {what} that is not valid") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise NotSent(f"has {what} that is not an http:// or https:// address")
    return url


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def at_origin(url: URL, path: str, query: str) -> URL:
    """Takes the path and the query as they are, already escaped."""
    authority = url.origin().raw_authority
    return URL.build(scheme=url.scheme, authority=authority, path=path, query_string=query, encoded=True)
