"""Logging in to a server and out of it, for the command line and the console. Running gateways notice by themselves."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.secrets.masking import Masker
from gateway.secrets.resolving import MissingSecret, resolve_server
from gateway.settings.servers import CallerKey, ServerConfig
from gateway.upstreams.credentials.authorizer import load_grant
from gateway.upstreams.credentials.vault import LoginAccount, Vault
from gateway.upstreams.errors import NotSent
from hosting.errors import UserError
from hosting.lazy import LazyDatabase

KEY_CHARS = 16_384


class ServerLogin:
    """One account at one server. `caller` counts only if the server's credentials are per caller."""

    def __init__(self, server: ServerConfig, caller: str, database: LazyDatabase, masker: Masker) -> None:
        if not server.takes_login:
            raise UserError(
                f"Server {server.name} takes no login: its configuration holds whatever credentials it has."
            )
        self.takes_key = isinstance(server.auth, CallerKey)
        """Whether it is done with `store_key`, and not with `start` and `finish`."""
        self._server = server
        self._owner = caller if server.per_caller else None
        self._vault = Vault(database)
        self._masker = masker

    async def start(self, redirect_uri: str, session: str) -> str:
        """Gives the address to send the person to.

        Unless the server's `auth` names a client or a redirect URI, the path of `redirect_uri` must hold the text
        `{issuer_hash}`, which keeps authorization servers apart. `session` identifies the person's browser or terminal.
        """
        async with self._account(with_key=False) as (resolved, account):
            return await (await load_grant(resolved, account, self._masker)).start_login(redirect_uri, session)

    async def finish(self, callback_url: str, session: str) -> None:
        """Takes the address that the browser was sent back to. Any process with the same database may do this."""
        async with self._account(with_key=False) as (resolved, account):
            await (await load_grant(resolved, account, self._masker)).finish_login(callback_url, session)

    async def store_key(self, key: str) -> None:
        key = key.strip()
        if not key or len(key) > KEY_CHARS or not key.isprintable():
            raise UserError(f"A key is one line of 1 to {KEY_CHARS:,} characters.")
        async with self._account(with_key=True) as (_, account):
            await account.write(key)

    async def remove(self) -> bool:
        """Logs out, and revokes a grant where that is possible. False if there was no login."""
        async with self._account(with_key=self.takes_key) as (resolved, account):
            await account.read()
            if not self.takes_key:
                await (await load_grant(resolved, account, self._masker)).revoke()
            await account.write(None)
            return account.stamp is not None

    @asynccontextmanager
    async def _account(self, *, with_key: bool) -> AsyncIterator[tuple[ServerConfig, LoginAccount]]:
        name = self._server.name
        if with_key != self.takes_key:
            raise UserError(f"Server {name} takes {'a key, not OAuth' if self.takes_key else 'OAuth, not a key'}.")
        try:
            resolved = await resolve_server(self._server, self._masker)
            yield resolved, LoginAccount(self._vault, resolved, self._owner)
        except MissingSecret as error:
            raise UserError(self._masker.mask(f"Server {name} cannot be used: {error}")) from None
        except NotSent as error:
            raise UserError(self._masker.mask(f"Server {name} {error}")) from None
