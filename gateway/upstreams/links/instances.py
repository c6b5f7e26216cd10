"""A connection for each client, to the servers whose `instances` is `per_client`."""

import asyncio
from collections.abc import Callable, Iterator

from gateway.upstreams.errors import NotSent
from gateway.upstreams.links.connector import Services
from gateway.upstreams.links.link import Link
from hosting.tasks import Tasks, wait_for_event
from hosting.toolset import ClientSession, Request

# Sessions cost a client nothing to open, and each instance may be a process.
MAX_INSTANCES = 128

_ClientKey = tuple[str, ClientSession | None]


class Instances:
    """Opens one at a client's first call, and hands it to `close` when it is idle or the client's session ends.

    A client is a session, or a caller who has none. They are kept by their lister: the link that shows the tools.
    """

    def __init__(self, services: Services, close: Callable[[Link], None]) -> None:
        self._services = services
        self._close = close
        self._open: dict[Link, dict[_ClientKey, Link]] = {}
        self._tasks = Tasks()

    def __iter__(self) -> Iterator[Link]:
        return (link for links in self._open.values() for link in links.values())

    def of(self, lister: Link) -> list[Link]:
        return list(self._open.get(lister, {}).values())

    def for_client(self, lister: Link, request: Request) -> Link:
        """Raises NotSent."""
        config, links = lister.config, self._open.setdefault(lister, {})
        key = (request.caller.name, request.session)
        if key not in links:
            if len(links) >= MAX_INSTANCES:
                raise NotSent(
                    f"Server {config.name} has {MAX_INSTANCES} clients, which is the most. "
                    f"One is let go when its session ends, or after {config.idle_s:g} s without a call, its `idle_s`"
                )
            links[key] = Link(config, request.caller.name if config.per_caller else None, self._services, lister)
            self._tasks.start(self._close_when_over(links, key, links[key]))
        return links[key]

    def end_all_of(self, lister: Link) -> None:
        links = self._open.pop(lister, {})
        while links:
            self._close(links.popitem()[1])

    async def stop(self) -> None:
        """Closes none."""
        await self._tasks.stop()

    async def _close_when_over(self, links: dict[_ClientKey, Link], key: _ClientKey, link: Link) -> None:
        ended = key[1].ended if key[1] else asyncio.Event()
        while (left_s := link.config.idle_s - link.usage.idle_s) > 0 and not await wait_for_event(ended, left_s):
            pass
        if links.pop(key, None):
            self._close(link)
