"""The folders that a client on this machine works in, which MCP calls roots."""

import asyncio
import os
from urllib.parse import urlsplit

from hosting.serving.client import Send
from hosting.serving.messages import Message, encode
from hosting.tasks import wait_for_event

ANSWER_WAIT_S = 2.0


class ClientRoots:
    """Asks for them when they are first needed, and again after the client says that they have changed."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._folders: tuple[str, ...] = ()
        self._questions = 0
        self._is_outdated = True
        self._answered = asyncio.Event()

    async def folders(self) -> tuple[str, ...]:
        """A client that does not answer is waited for only once."""
        if self._is_outdated:
            self._is_outdated = False
            self._questions += 1
            self._answered.clear()
            await self._send(encode({"jsonrpc": "2.0", "id": f"roots-{self._questions}", "method": "roots/list"}))
        if not self._answered.is_set():
            await wait_for_event(self._answered, ANSWER_WAIT_S)
            self._answered.set()
        return self._folders

    def receive(self, message: Message) -> None:
        if message.method == "notifications/roots/list_changed":
            self._is_outdated = True
        elif message.method is None and message.id == f"roots-{self._questions}":
            roots = (message.result or {}).get("roots")
            self._folders = tuple(filter(None, map(_folder, roots))) if isinstance(roots, list) else ()
            self._answered.set()


def _folder(root: object) -> str | None:
    from urllib.request import url2pathname  # slow to import

    match root:
        case {"uri": str(uri)} if uri.startswith(("file:///", "file://localhost/")):
            path = url2pathname(urlsplit(uri).path)
            return path if os.path.isabs(path) and "\0" not in path else None
    return None
