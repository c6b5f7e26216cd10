"""The folders that a server is told to work in, which MCP calls roots."""

import asyncio
import os
import re
import time
from pathlib import Path

from gateway.secrets.references import with_variables
from gateway.settings.servers import ServerConfig
from hosting.tasks import wait_for_event
from hosting.toolset import Json

# A server does not say when it has taken up its roots, so calls hold back this long after it was given them.
TAKING_UP_S = 0.15
ASKS_AGAIN_WITHIN_S = 1.0

_FOLDER_VARIABLE = re.compile(r"(?i)DIR|ROOT|FOLDER|WORKSPACE|_PATH|HOME")


class Roots:
    """What one server gets when it asks for its roots."""

    def __init__(self) -> None:
        self.folders: tuple[str, ...] | None = None
        """None if it is offered none."""
        self._asked = asyncio.Event()
        self._taken_up_at = 0.0

    def listing(self) -> Json:
        self._asked.set()
        if self.folders:
            self._taken_up_at = time.monotonic() + TAKING_UP_S
        return {"roots": [{"uri": path.as_uri(), "name": path.name} for path in map(Path, self.folders or ())]}

    def expect_question(self) -> bool:
        """For when the folders have changed. False if the server has shown no interest in them."""
        has_asked = self._asked.is_set()
        self._asked.clear()
        return has_asked

    async def await_question(self) -> None:
        await wait_for_event(self._asked, ASKS_AGAIN_WITHIN_S)

    @property
    def taking_up_s(self) -> float:
        """How much longer calls must hold back."""
        return self._taken_up_at and max(self._taken_up_at - time.monotonic(), 0)


def configured_roots(resolved: ServerConfig) -> tuple[str, ...]:
    return tuple(os.path.abspath(os.path.join(resolved.cwd or "", os.path.expanduser(x))) for x in resolved.roots or ())


def takes_client_roots(server: ServerConfig) -> bool:
    """Blocks. Roots replace the folders in a server's arguments, which a client must not be able to widen."""
    return bool(server.command) and server.roots is None and not given_folders(server)


def given_folders(server: ServerConfig) -> list[str]:
    """Blocks. The folders that a server's entry names, in its order."""
    cwd = os.path.realpath(with_variables(server.cwd or "."))
    given = [*server.args, *(value for name, value in server.env.items() if _FOLDER_VARIABLE.search(name))]
    words = [
        word
        for text in map(with_variables, given)
        for word in (text, text.partition("=")[2], *re.split(r"""[\s=,;:"']+""", text))
    ]
    paths = [*map(with_variables, server.roots or ()), *filter(None, words)]
    folders = (os.path.join(cwd, os.path.expanduser(os.path.expandvars(path))) for path in paths)
    return list(dict.fromkeys(os.path.realpath(folder) for folder in folders if os.path.isdir(folder)))
