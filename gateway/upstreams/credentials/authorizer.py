"""Supplies each HTTP request's OAuth token, and decides what follows a refusal."""

from typing import TYPE_CHECKING

from gateway.secrets.masking import Masker
from gateway.settings.servers import CallerKey, ClientCredentials, OAuth, ServerConfig
from gateway.upstreams.credentials.vault import LoginAccount
from gateway.upstreams.errors import Unreachable
from hosting.lazy import import_off_loop

if TYPE_CHECKING:
    from gateway.upstreams.credentials.oauth import Grant


class Authorizer:
    """The SDK is slow to import, so a server with no `auth` meets it only after a 401 or a login."""

    def __init__(self, config: ServerConfig, account: LoginAccount, masker: Masker) -> None:
        self._config = config
        self._account = account
        self._masker = masker
        self._grant: Grant | None = None
        self._sends_token = isinstance(config.auth, OAuth | ClientCredentials) or (
            config.auth is None and config.takes_login and account.stamp is not None
        )

    async def token(self) -> str | None:
        return await (await self._oauth()).token() if self._sends_token else None

    async def after_refusal(self, token: str | None, status: int, challenge: str, *, may_retry: bool) -> str:
        """A better token to try. Raises if there is none."""
        auth = self._config.auth
        if isinstance(auth, CallerKey):
            raise self._account.needs_login(f"another key, as it refused this caller's (HTTP {status})")
        if not (self._config.takes_login or isinstance(auth, ClientCredentials)):
            # A new connection reads its secrets anew, and a command or the keychain may give a fresher one.
            raise Unreachable(f"refused its credentials (HTTP {status})")
        token = await (await self._oauth()).replace(token, status, challenge, may_retry=may_retry)
        self._sends_token = True
        return token

    async def _oauth(self) -> "Grant":
        if self._grant is None:
            loaded = await load_grant(self._config, self._account, self._masker)
            self._grant = self._grant or loaded
        return self._grant


async def load_grant(config: ServerConfig, account: LoginAccount, masker: Masker) -> "Grant":
    await import_off_loop("gateway.upstreams.credentials.oauth")
    from gateway.upstreams.credentials.oauth import Grant

    return Grant(config, account, masker)
