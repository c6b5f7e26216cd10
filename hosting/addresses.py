"""Host names and network addresses."""

import re
from collections.abc import Sequence
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::(?:\d{1,5}|\*))?", re.ASCII)


def host_name(authority: str) -> str | None:
    """The host in `host` or `host:port`, in lower case and without brackets. None if it is neither."""
    found = _AUTHORITY.fullmatch(authority.lower())
    return (found[1] or found[2]) if found else None


@lru_cache(256)
def is_loopback(host: str) -> bool:
    address = _parse(host)
    return address.is_loopback if address else host == "localhost"


def is_this_machine(host: str) -> bool:
    """Whether a request that we send there stays here. It is wider than `is_loopback`, so it must admit nobody."""
    address = _parse(host)
    return is_loopback(host) or (address.is_unspecified if address else host.endswith(".localhost"))


def is_numeric(host: str) -> bool:
    return _parse(host) is not None


def origin_of_request(peer: str, forwarded_for: str, trusted_proxies: Sequence[str]) -> str:
    """Where a request came from. An IPv6 address stands for its /64, which is what one subscriber is given."""
    proxies = [ip_network(network) for network in trusted_proxies]
    # Each proxy appends the address that it saw. Anything to the left of an untrusted one may be made up.
    hops = [hop.strip() for hop in forwarded_for.split(",") if hop.strip()]
    address = _parse(peer)
    while address and hops and any(address in network for network in proxies):
        hop = hops.pop()
        if (earlier := _parse(hop) or _parse(host_name(hop) or "")) is None:
            break
        address = earlier
    return str(IPv6Network((address, 64), strict=False) if isinstance(address, IPv6Address) else address)


def _parse(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
