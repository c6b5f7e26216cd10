"""Access tokens from an OAuth or OIDC issuer, checked against the keys that it publishes."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx2
import jwt
from starlette.exceptions import HTTPException

from hosting.caller import Caller
from hosting.http_clients import blocking_client
from hosting.settings import JwtSettings, is_secure_url
from hosting.toolset import Json

log = logging.getLogger(__name__)

REFRESH_KEYS_S = 300
KEEP_KEYS_S = 3600
"""How long keys stay in use while the issuer cannot be reached."""
FETCH_GAP_S = 1
"""Anyone can send a token that names an unknown key, and must not be able to flood the issuer through us."""
FETCH_TIMEOUT_S = 5
CLOCK_SKEW_S = 5
REMEMBERED_TOKENS = 2000


@dataclass(frozen=True)
class TokenRefusal:
    reason: str
    lacks_scope: bool = False


class Issuer:
    """Verifies tokens with the issuer's cached keys. With no usable keys it answers 503, and lets nobody in."""

    def __init__(self, settings: JwtSettings, audience: str) -> None:
        self._settings = settings
        self._audience = audience
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None
        self._verified: dict[str, tuple[Caller, float]] = {}

    async def verify(self, token: str) -> Caller | TokenRefusal:
        if time.monotonic() - self._fetched_at > REFRESH_KEYS_S:
            self._refresh()
        caller, expires_at = self._verified.get(token, (None, 0))
        if caller and time.time() < expires_at and self._has_keys():
            return caller
        try:
            claims = await self._claims(token)
        except jwt.PyJWTError as error:
            return TokenRefusal(f"The token is refused: {error!s:.200}")
        verdict = self._caller(claims)
        if isinstance(verdict, Caller):
            if len(self._verified) >= REMEMBERED_TOKENS:
                self._verified.clear()
            self._verified[token] = verdict, float(claims["exp"])
        return verdict

    async def _claims(self, token: str) -> Json:
        header = jwt.get_unverified_header(token)
        algorithm = header.get("alg")
        if algorithm not in self._settings.algorithms:
            raise jwt.InvalidAlgorithmError(f"its algorithm is not one of {', '.join(self._settings.algorithms)}")
        if not (self._has_keys() and self._keys_for(header)):
            await asyncio.shield(self._refresh())
        if not self._has_keys():
            raise HTTPException(503, "The token cannot be checked, as its issuer is unreachable.", {"Retry-After": "5"})
        audience = None if self._is_for_our_cognito_client(token) else self._audience
        for key in self._keys_for(header):
            try:
                return jwt.decode(
                    token,
                    jwt.Key.load(key.key, algorithm),
                    audience=audience,
                    issuer=[self._settings.issuer],
                    leeway=CLOCK_SKEW_S,
                    options={"require": ["exp", "sub"]},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
        raise jwt.InvalidSignatureError("no key of the issuer signed it")

    def _is_for_our_cognito_client(self, token: str) -> bool:
        """Unless a resource was asked for, Cognito's access tokens have no `aud`, and name the app client instead."""
        claims = jwt.decode(token, options={"verify_signature": False})
        return "aud" not in claims and (claims.get("token_use"), claims.get("client_id")) == ("access", self._audience)

    def _caller(self, claims: Json) -> Caller | TokenRefusal:
        if missing := [scope for scope in self._settings.scopes if not _has_scope(claims, scope)]:
            return TokenRefusal(f"The token lacks the scope {' '.join(missing)}.", lacks_scope=True)
        if not _is_name(subject := claims["sub"]):
            return TokenRefusal("The token is refused: its subject is not a name.")
        client = claims.get("azp") or claims.get("client_id") or claims.get("appid")
        # No account's name can hold a #, and no issuer's either, so this is nobody else's name.
        return Caller(f"{self._settings.issuer}#{subject}", client if _is_name(client) else None)

    def _has_keys(self) -> bool:
        return time.monotonic() - self._fetched_at < KEEP_KEYS_S

    def _keys_for(self, header: Json) -> list[jwt.PyJWK]:
        return [key for key in self._keys if header.get("kid") in (None, key.key_id)]

    def _refresh(self) -> asyncio.Task[None]:
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    async def _fetch(self) -> None:
        await asyncio.sleep(max(self._tried_at + FETCH_GAP_S - time.monotonic(), 0))
        try:
            self._keys = await asyncio.to_thread(_published_keys, self._settings)
            self._fetched_at = time.monotonic()
            self._verified.clear()
        except Exception as error:
            log.warning("Cannot get the signing keys of %s: %s", self._settings.issuer, error)
        self._tried_at = time.monotonic()


def _has_scope(claims: Json, scope: str) -> bool:
    """Entra ID is asked for `api://ID/NAME`, and writes NAME in `scp`, or in `roles` if an app acts for itself."""
    if granted := _words(claims.get("scope")):
        return scope in granted
    # A person's ID token has roles too. Only an app's own token has the same `sub` and `oid`.
    is_app = claims.get("oid") == claims["sub"]
    granted = _words(claims.get("scp") or (is_app and claims.get("roles")))
    if "://" not in scope and not scope.endswith("/.default"):
        return scope in granted
    name = scope.rpartition("/")[2]
    return scope in granted or name in granted or (name == ".default" and bool(granted))


def _words(claim: object) -> list[object]:
    return claim if isinstance(claim, list) else list(str(claim or "").split())


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= 255 and value.isprintable()


def _published_keys(settings: JwtSettings) -> list[jwt.PyJWK]:
    with blocking_client(timeout=FETCH_TIMEOUT_S) as client:
        published = client.get(settings.jwks_url or _discover(client, settings.issuer)).raise_for_status().json()
    return [key for key in jwt.PyJWKSet.from_dict(published).keys if key.public_key_use in (None, "sig")]


def _discover(client: httpx2.Client, issuer: str) -> str:
    """The address of the keys, by OpenID Connect Discovery or else by RFC 8414."""
    parts = urlsplit(issuer.rstrip("/"))
    for url in (
        f"{parts.geturl()}/.well-known/openid-configuration",
        f"{parts.scheme}://{parts.netloc}/.well-known/oauth-authorization-server{parts.path}",
    ):
        if (response := client.get(url)).is_success:
            metadata = response.json()
            if metadata.get("issuer") != issuer:
                raise ValueError(f"it calls itself {metadata.get('issuer')!r}, and auth.jwt.issuer must say the same")
            if not is_secure_url(keys_url := str(metadata.get("jwks_uri"))):
                raise ValueError(f"its jwks_uri, {keys_url!r}, is not an https address")
            return keys_url
    raise ValueError("it publishes no metadata: check auth.jwt.issuer, or set auth.jwt.jwks_url")
