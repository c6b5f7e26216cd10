"""HTTP clients that follow `hosting.network`. Importing this and making the first client both block."""

from typing import Any, Generic, TypeVar

import httpx2

from hosting.network import UnusableProxy, proxy_for, system_trust

Transport = TypeVar("Transport", httpx2.HTTPTransport, httpx2.AsyncHTTPTransport)


def blocking_client(**options: Any) -> httpx2.Client:
    return httpx2.Client(transport=_BlockingRoutes(httpx2.HTTPTransport), trust_env=False, **options)


def async_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=_AsyncRoutes(httpx2.AsyncHTTPTransport), trust_env=False, **options)


class _Routes(Generic[Transport]):
    """A transport for each proxy. It is chosen for each request, as a redirect may lead to another host."""

    def __init__(self, kind: type[Transport]) -> None:
        self._kind: type[Transport] = kind
        self._trust = system_trust()
        self._by_proxy: dict[str | None, Transport] = {None: kind(verify=self._trust)}

    def _route(self, request: httpx2.Request) -> Transport:
        try:
            address = proxy_for(str(request.url))
        except UnusableProxy as error:
            raise httpx2.ProxyError(str(error), request=request) from None
        if address and address not in self._by_proxy:
            proxy = httpx2.Proxy(address, ssl_context=self._trust if address.lower().startswith("https:") else None)
            self._by_proxy[address] = self._kind(verify=self._trust, proxy=proxy)
        return self._by_proxy[address]


class _BlockingRoutes(_Routes[httpx2.HTTPTransport], httpx2.BaseTransport):
    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return self._route(request).handle_request(request)

    def close(self) -> None:
        for transport in self._by_proxy.values():
            transport.close()


class _AsyncRoutes(_Routes[httpx2.AsyncHTTPTransport], httpx2.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await self._route(request).handle_async_request(request)

    async def aclose(self) -> None:
        for transport in list(self._by_proxy.values()):
            await transport.aclose()
