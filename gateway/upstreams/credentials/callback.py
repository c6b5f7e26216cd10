"""Waits for the end of a login in a terminal: the browser's return to this machine, or its address pasted."""

import asyncio
import contextlib
import socket
import sys
import webbrowser
from collections.abc import Callable
from typing import Self
from urllib.parse import parse_qs, urlsplit

from aiohttp import web

from gateway.settings.servers import OAuth
from hosting.addresses import is_loopback
from hosting.errors import UserError
from hosting.tasks import in_background

WAIT_S = 600
DONE = "Codeweir has the answer. You can close this tab."


class Callback:
    """Holds the port that the browser returns to. Raises UserError if that is taken, or the login takes too long."""

    def __init__(self, auth: OAuth | None) -> None:
        # A client that was registered by hand belongs to one issuer, and its path must be one that a person can type.
        path = "/callback" if auth and auth.client_id else "/{issuer_hash}/callback"
        address = urlsplit((auth and auth.redirect_uri) or f"http://127.0.0.1:0{path}")
        self._socket: socket.socket | None = None
        if address.scheme == "http" and is_loopback(address.hostname or ""):
            family = socket.AF_INET6 if address.hostname == "::1" else socket.AF_INET
            try:
                port = 80 if address.port is None else address.port
                self._socket = socket.create_server((address.hostname, port), family=family)
            except (OSError, ValueError) as error:
                raise UserError(f"Cannot listen on {address.netloc} for the end of the login: {error}") from None
            if port == 0:
                address = address._replace(netloc=f"{address.netloc[:-1]}{self._socket.getsockname()[1]}")
        self.redirect_uri = address.geturl()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._socket:
            self._socket.close()

    async def wait(self, authorization_url: str, *, open_browser: bool) -> str:
        loop = asyncio.get_running_loop()
        returned: asyncio.Future[str] = loop.create_future()

        def offer(url: str) -> bool:
            is_ours = _state(url) == _state(authorization_url)
            if is_ours and not returned.done():
                returned.set_result(url)
            return is_ours

        def pasted(line: str) -> None:
            if line and not offer(line):
                print("That is not the address that this login ended on. Paste the whole of it.", file=sys.stderr)

        async def visited(request: web.BaseRequest) -> web.Response:
            return web.Response(text=DONE) if offer(str(request.url)) else web.Response(status=404)

        runner = web.ServerRunner(web.Server(visited, access_log=None), shutdown_timeout=1)
        await runner.setup()
        try:
            if self._socket:
                await web.SockSite(runner, self._socket).start()
            # Both block, and neither may keep the command from ending.
            in_background(lambda: _read_lines(lambda line: loop.call_soon_threadsafe(pasted, line)))
            if open_browser:
                in_background(lambda: webbrowser.open(authorization_url))
            async with asyncio.timeout(WAIT_S):
                return await returned
        except TimeoutError:
            raise UserError(f"The login was not finished within {WAIT_S // 60} minutes.") from None
        finally:
            await runner.cleanup()


def _state(url: str) -> list[str] | None:
    return parse_qs(url.partition("?")[2].partition("#")[0]).get("state")


def _read_lines(on_line: Callable[[str], object]) -> None:
    # Unbuffered, since Python aborts if it exits while a thread holds the lock of `sys.stdin`.
    with contextlib.suppress(OSError, RuntimeError), open(0, "rb", buffering=0, closefd=False) as stdin:
        for line in stdin:
            on_line(line.decode(errors="replace").strip().strip("\"'"))
