"""One account's OAuth grant, through the SDK's client. Slow to import."""

import asyncio
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx2
import jwt
from mcp.client import oauth

from gateway.secrets.masking import Masker, Secret
from gateway.settings.servers import ClientCredentials, OAuth, ServerConfig
from gateway.upstreams.credentials.vault import OAUTH_MARK, LoginAccount, Vault
from gateway.upstreams.errors import NotSent
from hosting.errors import UserError
from hosting.http_clients import async_client

CLIENT_NAME = "Codeweir"
ASSERTION_LIFETIME_S = 300
CHALLENGE_LIFETIME_S = 30 * 24 * 3600

# The SDK words these for programmers.
_ADVICE = {
    "insecure_server_url": "OAuth needs HTTPS. Give it a token in `auth` or, on a trusted network, set `allow_http`",
}
# What to say in place of a sentence that names one of the SDK's settings.
_REMEDIES = {
    "pkce_not_advertised": "If it supports S256 all the same, name it as `issuer` in an `auth` of type `oauth`",
    "resource_mismatch": "Set `auth.resource` to what a token must be for",
    "issuer_mismatch": "Set `auth.issuer` to that one or, if you trust it, set `auth.allow_issuer_mismatch`",
    "issuer_not_listed": "Set `auth.issuer` to its authorization server",
    "iss_not_advertised": "Remove `auth.client_metadata_url` or, if you trust the server, set `auth.redirect_uri`",
}
_SDK_SENTENCE = re.compile(r"\. [A-Z][^.]*ServerSettings.*")
_ENTRA = re.compile(r"login\.(?:partner\.)?microsoftonline\.(?:com|us|cn)|.+\.(?:ciamlogin|b2clogin)\.com")


class Grant:
    """Gets, refreshes and revokes tokens. A failure raises `NotSent`, or `NeedsLogin` if a person can help."""

    def __init__(self, config: ServerConfig, account: LoginAccount, masker: Masker) -> None:
        self._url = config.url or ""
        self._account = account
        self._masker = masker
        self._has_headers = bool(config.headers) and config.auth is None
        self._settings = config.auth if isinstance(config.auth, OAuth | ClientCredentials) else OAuth(type="oauth")
        self._tokens: oauth.Tokens | None = None
        self._challenge_record = f"challenge/{account.id}"
        with self._errors():
            self._app = _app(self._url, self._settings, account.vault)
            self._auth = self._app.auth(self._url, user_id=account.id)

    async def token(self) -> str:
        """Reads the database only when the token at hand is about to expire."""
        if self._tokens and not self._tokens.expires_soon:
            return self._tokens.access_token
        with self._errors():
            return await self._renew(None, None)

    async def replace(self, token: str | None, status: int, header: str, *, may_retry: bool) -> str:
        """Follows a refusal, with its WWW-Authenticate header."""
        response = httpx2.Response(status, headers={b"WWW-Authenticate": header.encode(errors="replace")})
        challenge = oauth.Challenge.from_response(response, self._url)
        if not may_retry:
            raise NotSent(f"refused a new access token (HTTP {status})")
        with self._errors():
            try:
                return await self._renew(token, challenge)
            except oauth.AuthorizationRequiredError:
                if challenge:  # it names the scopes that the next login must ask for
                    text = challenge.model_dump_json()
                    await self._account.vault.write(self._challenge_record, text, CHALLENGE_LIFETIME_S)
                raise

    async def start_login(self, redirect_uri: str, session: str) -> str:
        with self._errors():
            stored, _ = await self._account.vault.read(self._challenge_record)
            challenge = oauth.Challenge.model_validate_json(stored) if stored else None
            return (await self._auth.start_authorization(challenge, session_id=session, redirect_uri=redirect_uri)).url

    async def finish_login(self, callback_url: str, session: str) -> None:
        with self._errors():
            result = await self._app.finish_authorization(callback_url, user_id=self._account.id, session_id=session)
        if not result.repeated:
            await self._account.vault.write(self._challenge_record, None)
            await self._account.write(OAUTH_MARK)

    async def revoke(self) -> None:
        with self._errors():
            await self._auth.delete_tokens()

    async def _renew(self, refused: str | None, challenge: oauth.Challenge | None) -> str:
        if self._tokens is None and isinstance(self._settings, OAuth):
            await self._account.read()  # so that the login now taken up is not taken for a later one
        token = await self._auth.get_access_token(rejected_token=refused, challenge=challenge)
        self._tokens = await self._auth.get_tokens()
        held = [Secret(token, "Bearer")]
        if tokens := self._tokens:
            held += [Secret(tokens.access_token, "Bearer"), Secret(tokens.refresh_token or "", "refresh_token")]
        self._masker.rotate(self._account.id, held)
        return token

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except oauth.AuthorizationRequiredError as error:
            if isinstance(self._settings, ClientCredentials):
                raise NotSent(f"could not be authorized: {error}") from None
            need = "a login with more scopes" if error.reason == "insufficient_scope" else "a login"
            raise self._account.needs_login(need, ", or correct its `headers`" if self._has_headers else "") from None
        except oauth.PreRegistrationRequiredError as error:
            raise NotSent(
                f"needs a client that you register with {error.issuer}. "
                "Give its `issuer`, `client_id` and `redirect_uri` in an `auth` of type `oauth`"
            ) from None
        except oauth.OAuthError as error:
            cause = error.__cause__ if isinstance(error.__cause__, UserError) else _in_our_words(error)
            details = f" ({error.description})" if error.description and error.description not in str(cause) else ""
            raise NotSent(f"could not be authorized: {cause}{details}") from None
        except (ValueError, UserError) as error:
            raise NotSent(f"could not be authorized: {error}") from None


class _Store:
    """The SDK's `OAuthStore`. With it the SDK lets one process at a time spend a refresh token."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return (await self._vault.read(f"oauth/{key}"))[0]

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._vault.swap(f"oauth/{key}", expected, value, ttl)


def _in_our_words(error: oauth.OAuthError) -> str:
    if remedy := _REMEDIES.get(error.reason):
        return f"{_SDK_SENTENCE.sub('', str(error))}. {remedy}"
    return _ADVICE.get(error.reason, str(error))


def _omits_resource(auth: OAuth | ClientCredentials) -> bool:
    """Entra ID takes the resource from the scopes, and refuses a request that names another."""
    if auth.resource is None:
        return _ENTRA.fullmatch(urlsplit(auth.issuer or "").hostname or "") is not None
    return auth.resource is False


def _app(url: str, auth: OAuth | ClientCredentials, vault: Vault) -> oauth.OAuthApp:
    is_machine = isinstance(auth, ClientCredentials)
    client = None
    if auth.issuer and auth.client_id:
        client = oauth.RegisteredClient(
            issuer=auth.issuer,
            client_id=auth.client_id,
            client_secret=auth.client_secret,
            assertion_provider=_signer(auth),
        )
    omitted: dict[str, str | None] = {"resource": None} if _omits_resource(auth) else {}
    settings = oauth.ServerSettings(
        client=client,
        issuer=auth.issuer,
        scopes=auth.scopes,
        resource=url if auth.resource is False else auth.resource,
        authorization_params=omitted,
        token_params=omitted,
        # Entra ID and Cognito support it without saying so. That is taken on trust only of an issuer named by hand.
        assume_pkce_support=bool(auth.issuer),
        grant=oauth.client_credentials if is_machine else None,
        allow_fixed_redirect_uri=isinstance(auth, OAuth) and bool(auth.client_id or auth.redirect_uri),
        allow_insecure_http=auth.allow_http,
        skip_issuer_metadata_validation=auth.allow_issuer_mismatch,
    )
    return oauth.OAuthApp(
        CLIENT_NAME,
        store=oauth.InMemoryOAuthStore() if is_machine else _Store(vault),
        client_metadata_url=auth.client_metadata_url if isinstance(auth, OAuth) else None,
        server_settings={url: settings},
        http_client_factory=async_client,
    )


def _signer(auth: OAuth | ClientCredentials) -> oauth.AssertionProvider | None:
    if not isinstance(auth, ClientCredentials) or not (key := auth.private_key):
        return None

    async def sign(audience: str) -> str:
        now = int(time.time())
        claims = {"iss": auth.client_id, "sub": auth.client_id, "aud": audience, "jti": secrets.token_hex(16)}
        times = {"iat": now, "exp": now + ASSERTION_LIFETIME_S}
        try:
            return await asyncio.to_thread(lambda: jwt.encode(claims | times, jwt.Key.load(key, auth.algorithm)))
        except (jwt.PyJWTError, ValueError, TypeError):
            raise UserError(f"its `private_key` is not a PEM key for {auth.algorithm}") from None

    return sign
