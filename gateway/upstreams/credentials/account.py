"""The place of one login: a server and, if credentials are per caller, whose it is."""

import hashlib
import shlex

from gateway.settings.servers import CallerKey, ServerConfig
from gateway.upstreams.credentials.vault import Vault
from gateway.upstreams.errors import NeedsLogin

# A grant itself is stored by the SDK, and changes with every refresh. This marks the moment of a login.
OAUTH_MARK = "oauth"


class LoginAccount:
    def __init__(self, vault: Vault, resolved: ServerConfig, owner: str | None) -> None:
        self.vault = vault
        self._server = resolved.name
        self._owner = owner
        # The destination is part of it, so that a login is never sent to a server that only took the name.
        identity = (resolved.name, resolved.url or resolved.command, isinstance(resolved.auth, CallerKey), owner)
        self.id = hashlib.sha256(repr(identity).encode()).hexdigest()
        self.record = f"login/{self.id}"
        """Holds the caller's key, or `OAUTH_MARK`."""
        self.stamp: bytes | None = None
        """Of the record, when it was last seen."""

    async def read(self) -> str | None:
        value, self.stamp = await self.vault.read(self.record)
        return value

    async def write(self, value: str | None) -> None:
        await self.vault.write(self.record, value)

    def needs_login(self, need: str = "a login", otherwise: str = "") -> NeedsLogin:
        command = ["codeweir", "login", self._server, *(["--caller", self._owner] if self._owner else [])]
        return NeedsLogin(f"needs {need}: run `{shlex.join(command)}`{otherwise}")
