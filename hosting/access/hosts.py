"""The Host and Origin checks, which keep web pages from reaching this server through a visitor's browser."""

from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from hosting.addresses import host_name, is_loopback, is_numeric
from hosting.settings import HostingSettings


class HostGuard:
    """Knows the names that this server answers to, and refuses a request for any other with an HTTPException."""

    def __init__(self, settings: HostingSettings, bound_to: str) -> None:
        names = [*settings.allowed_hosts, urlsplit(settings.public_url or "").netloc, bound_to]
        self._names = {host_name(name) for name in names} - {None, "0.0.0.0"}
        self._domains = tuple(f".{host_name(name[2:])}" for name in names if name.startswith("*."))
        self._on_network = not is_loopback(bound_to.strip("[]"))
        self._allows = lru_cache(256)(self._is_allowed)

    def check(self, headers: Mapping[str, str]) -> None:
        host = headers.get("host", "")
        # DNS rebinding needs a name, so a server on the network may be called by any of its addresses.
        if not self._allows(host) and not (self._on_network and is_numeric(host_name(host) or "")):
            raise HTTPException(421, f"This server does not answer to the host {host[:100]!r}. See allowed_hosts.")
        if (origin := headers.get("origin")) is not None:
            scheme, _, authority = origin.partition("://")
            if scheme not in ("http", "https") or not (authority == host or self._allows(authority)):
                raise HTTPException(403, f"Requests from the origin {origin[:100]!r} are refused. See allowed_hosts.")

    def _is_allowed(self, authority: str) -> bool:
        name = host_name(authority)
        return name is not None and (is_loopback(name) or name in self._names or name.endswith(self._domains))
