"""The network under calls to HTTP servers: kept connections, and what went wrong with one."""

import os
import select
import sys
import weakref
from typing import Any

import aiohttp
from aiohttp.connector import Connection

from hosting.network import system_trust

# A call that meets a closing connection has an unknown outcome, so ours must expire before the server's does:
# after 5 s with Node and uvicorn, and after 60 s or more behind a load balancer.
KEEP_ALIVE_S = {"http": 4, "https": 50}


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


def describe(error: Exception) -> str:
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
