"""The one rule for every HTTP client: which proxy a request takes, and which certificates are trusted."""

import functools
import os
import ssl
import sys
import urllib.request
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

import truststore

from hosting.addresses import is_this_machine
from hosting.errors import UserError


class UnusableProxy(UserError):
    """The message never quotes the proxy's address, which may hold a password."""


def proxy_for(url: str) -> str | None:
    """The address of the HTTP proxy to reach `url` through, or None to go directly. Raises UnusableProxy."""
    target = urlsplit(url)
    host = (target.hostname or "").rstrip(".")
    if is_this_machine(host):
        return None
    proxies = urllib.request.getproxies()
    kind = target.scheme if target.scheme in proxies else "all"
    if kind not in proxies or _is_exempt(host, target.port or (443 if target.scheme == "https" else 80)):
        return None
    proxy = proxies[kind].strip()
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if problem := _problem_with(proxy):
        raise UnusableProxy(
            f"{kind.upper()}_PROXY {problem}. "
            f"Set {target.scheme.upper()}_PROXY to an HTTP proxy, or add {host} to NO_PROXY"
        )
    return proxy


def system_trust() -> ssl.SSLContext:
    """Shared, so not to be changed. Slow the first time."""
    return _shared_trust(ssl.get_default_verify_paths())


def new_trust() -> ssl.SSLContext:
    """The system's certificates, or those that SSL_CERT_FILE and SSL_CERT_DIR name."""
    is_named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    # On Linux, truststore would parse the same bundle again for every connection.
    if is_named or (sys.platform == "linux" and ssl.get_default_verify_paths().cafile):
        return ssl.create_default_context()
    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@functools.cache
def _shared_trust(paths: ssl.DefaultVerifyPaths) -> ssl.SSLContext:
    return new_trust()


def _is_exempt(host: str, port: int) -> bool:
    if not urllib.request.getproxies_environment():  # the proxy is from the settings of macOS or Windows
        return bool(urllib.request.proxy_bypass(host))
    entries = f"{os.environ.get('no_proxy', '')},{os.environ.get('NO_PROXY', '')}"
    return any(_covers(entry, host, port) for entry in entries.lower().replace(",", " ").replace(";", " ").split())


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry is a name with its subdomains, a pattern with `*`, an address or a range; any may have a port."""
    entry = entry.rpartition("://")[2].rstrip("/")
    name, _, own_port = entry.rpartition(":")
    if own_port.isdecimal() and (":" not in name or name.endswith("]")):
        if int(own_port) != port:
            return False
        entry = name
    entry = entry.replace("[", "").replace("]", "")
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        name = entry.removeprefix("*.").strip(".")
        return fnmatchcase(host, name) or host.endswith(f".{name}")


def _problem_with(proxy: str) -> str | None:
    if proxy.lower().startswith("socks"):
        return "names a SOCKS proxy, which Codeweir cannot use"
    try:
        parts = urlsplit(proxy)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    return None if is_valid else "is not an http:// or https:// address"
