"""Decides who an HTTP request is from, and keeps web pages out by its Host and Origin."""

import asyncio
import math
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import Scope

from hosting.access.state import TOKEN_PREFIX, AccessState
from hosting.addresses import host_name, is_loopback, is_numeric, origin_of_request
from hosting.caller import LOCAL, Caller
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.settings import HostingSettings
from hosting.toolset import Json

if TYPE_CHECKING:
    from hosting.access import tokens
    from hosting.access.issuer import Issuer
else:
    tokens = Queries("hosting.access.tokens")

Headers = Mapping[str, str]

SCOPE_KEY = "codeweir.callers"
METADATA_PATH = "/.well-known/oauth-protected-resource"
REMEMBERED_TOKENS = 10_000
REMEMBERED_S = 1.0
EVICT_EVERY_CALLERS = 10_000
FORWARDING_HEADERS = frozenset(
    {"forwarded", "via", "x-real-ip", "x-client-ip", "true-client-ip", "cf-connecting-ip", "x-original-forwarded-for"}
    | {f"x-forwarded-{part}" for part in ("for", "host", "proto", "port", "prefix", "scheme", "server")}
)


async def caller_of(request: HTTPConnection, *, token_required: bool = False) -> Caller:
    """For a route's handler: the caller by the rules of `/mcp`, except that a revocation counts at once.

    Raises what becomes a 401, 403, 429 or 503. With `token_required`, a local request needs a token too.
    """
    callers: Callers = request.scope[SCOPE_KEY]
    return await callers.identify(request.scope, header_map(request.scope), token_required=token_required, afresh=True)


def address_of(request: HTTPConnection) -> str:
    """Where a request came from, looking through trusted proxies."""
    callers: Callers = request.scope[SCOPE_KEY]
    forwarded_for = header_map(request.scope).get("x-forwarded-for", "")
    return origin_of_request(_peer(request.scope), forwarded_for, callers.settings.auth.trusted_proxies)


def bearer_token(headers: Headers) -> str | None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def header_map(scope: Scope) -> dict[str, str]:
    """A repeated header is joined, so that no check can read one copy while a proxy read another."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1").strip(" \t")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


class Callers:
    """Tells the caller of each request. A refusal is an HTTPException, or DatabaseUnavailable if it cannot check."""

    def __init__(self, settings: HostingSettings, database: LazyDatabase) -> None:
        self.settings = settings
        self.state = AccessState(database)
        self._database = database
        self._issuer = _issuer(settings)
        self._always_required = settings.auth.required or self._issuer is not None
        self._rate = RateLimit(settings.auth.requests_per_minute)
        public_host = urlsplit(settings.public_url or "").hostname
        self._proxied_host = None if is_loopback(public_host or "localhost") else public_host
        self._known: dict[str, tuple[Caller, float | None]] = {}
        self._known_version = 0
        self._known_since = 0.0

    async def __aenter__(self) -> Self:
        self._following = asyncio.create_task(self.state.follow())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._following.cancel()
        await asyncio.wait([self._following])

    async def authentication_is_on(self) -> bool:
        return self._always_required or (await self.state.current()).token_required

    async def identify(
        self, scope: Scope, headers: Headers, *, token_required: bool = False, afresh: bool = False
    ) -> Caller:
        if "authorization" in headers:
            caller = await self._token_holder(headers, afresh)
        elif token_required or not self._is_local(scope, headers) or await self.authentication_is_on():
            advice = "Send `Authorization: Bearer TOKEN`. The operator makes one with `codeweir token create NAME`."
            raise self._challenge(401, f"This request needs a token. {advice}", headers)
        else:
            caller = LOCAL
        self._rate.spend(caller.name)
        return caller

    def resource_metadata(self, headers: Headers) -> Json:
        """RFC 9728: tells a client where to get a token."""
        if (jwt := self.settings.auth.jwt) is None:
            raise HTTPException(404, "This server has no OAuth issuer. Its tokens come from `codeweir token create`.")
        return {
            "resource": f"{self._base_url(headers)}/mcp",
            "authorization_servers": [jwt.issuer],
            "bearer_methods_supported": ["header"],
            **({"scopes_supported": jwt.scopes} if jwt.scopes else {}),
        }

    def _is_local(self, scope: Scope, headers: Headers) -> bool:
        """A tunnel or proxy on this machine connects from loopback too, so each sign of one counts."""
        return (
            is_loopback(_peer(scope))
            and FORWARDING_HEADERS.isdisjoint(headers)
            and (self._proxied_host is None or host_name(headers.get("host", "")) != self._proxied_host)
            # A bare `proxy_pass` of nginx adds no header and rewrites `Host`. No MCP client speaks this version.
            and scope.get("http_version") != "1.0"
        )

    async def _token_holder(self, headers: Headers, afresh: bool) -> Caller:
        token = bearer_token(headers) or ""
        problem = "The token is wrong, expired or revoked."
        if token.startswith(TOKEN_PREFIX):
            if caller := await self._holder_of_our_token(token, afresh):
                return caller
        elif self._issuer:
            verdict = await self._issuer.verify(token)
            if isinstance(verdict, Caller):
                return verdict
            if verdict.lacks_scope:
                raise self._challenge(403, verdict.reason, headers, "insufficient_scope")
            problem = verdict.reason
        raise self._challenge(401, problem, headers, "invalid_token")

    async def _holder_of_our_token(self, token: str, afresh: bool) -> Caller | None:
        version = (await self.state.current()).version
        # After a failover or a restore a version may be used again, so age counts too.
        is_old = time.monotonic() - self._known_since > REMEMBERED_S
        if is_old or version != self._known_version or len(self._known) >= REMEMBERED_TOKENS:
            # A new dict, so that a look-up which began before a revocation leaves its result in the old one.
            self._known, self._known_version, self._known_since = {}, version, time.monotonic()
        known = self._known
        found = None if afresh else known.get(token)
        if found is None:
            found = await self._database.read(tokens.find, token)
            if found is None:
                return None
            known[token] = found
        caller, expires_at = found
        return caller if expires_at is None or expires_at > time.time() else None

    def _challenge(self, status: int, problem: str, headers: Headers, error: str | None = None) -> HTTPException:
        fields = {"realm": "codeweir", "error": error}
        if jwt := self.settings.auth.jwt:
            fields |= {
                "resource_metadata": f"{self._base_url(headers)}{METADATA_PATH}/mcp",
                "scope": " ".join(jwt.scopes),
            }
        challenge = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
        return HTTPException(status, problem, {"WWW-Authenticate": f"Bearer {challenge}"})

    def _base_url(self, headers: Headers) -> str:
        return self.settings.public_url or f"http://{headers['host']}"


def _peer(scope: Scope) -> str:
    return scope["client"][0] if scope.get("client") else ""


def _issuer(settings: HostingSettings) -> "Issuer | None":
    if (jwt := settings.auth.jwt) is None:
        return None
    audience = jwt.audience or (settings.public_url and f"{settings.public_url}/mcp")
    if not audience:
        raise UserError("auth.jwt needs `audience` or `public_url`, or a token meant for another service would pass.")
    from hosting.access.issuer import Issuer

    return Issuer(jwt, audience)


class RateLimit:
    """A caller may spend a minute's allowance at once, and earns it back evenly."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._repaid_at: dict[str, float] = {}

    def spend(self, caller: str) -> None:
        now = time.monotonic()
        debt_s = max(self._repaid_at.get(caller, now) - now, 0) + 60 / self._per_minute
        if debt_s > 60:
            raise too_many(f"Too many requests: the limit is {self._per_minute} a minute.", debt_s - 60)
        if caller not in self._repaid_at and len(self._repaid_at) % EVICT_EVERY_CALLERS == 0:
            self._repaid_at = {name: moment for name, moment in self._repaid_at.items() if moment > now}
        self._repaid_at[caller] = now + debt_s


def too_many(problem: str, wait_s: float) -> HTTPException:
    seconds = max(math.ceil(wait_s), 1)
    return HTTPException(429, f"{problem} Try again in {seconds} s.", {"Retry-After": str(seconds)})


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
