"""Logins in the database, encrypted with a key that is kept outside it."""

import functools
import hashlib
import logging
import os
import secrets
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.settings.servers import CallerKey, ServerConfig
from gateway.upstreams.errors import NeedsLogin
from hosting.errors import UserError
from hosting.lazy import LazyDatabase, Queries
from hosting.paths import data_dir

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from sqlalchemy import Connection

    from gateway.upstreams import rows
else:
    rows = Queries("gateway.upstreams.rows")

KEY_VARIABLE = "CODEWEIR_ENCRYPTION_KEY"
KEY_FILE = "encryption.key"
KEY_CHARS = 32
NONCE_BYTES = 12
# A grant itself is stored by the SDK, and changes with every refresh. This marks the moment of a login.
OAUTH_MARK = "oauth"

log = logging.getLogger(__name__)


class Vault:
    """A value is sealed to its name, so a row that is copied to another caller's place does not open."""

    def __init__(self, database: LazyDatabase) -> None:
        self._database = database
        self._has_warned = False

    async def read(self, name: str) -> tuple[str | None, bytes | None]:
        """The value, and a stamp that differs after every write."""
        return await (await self._database()).read(self._read, name)

    async def stamps(self, names: Collection[str]) -> dict[str, bytes]:
        return await (await self._database()).read(rows.read_secrets, names)

    async def swap(self, name: str, expected: str | None, value: str | None, lifetime_s: float | None = None) -> bool:
        """Stores `value`, or deletes if it is None, provided that `expected` is still there."""
        # A refreshed token must be kept even if the run that needed it has ended: the old one is spent.
        return await (await self._database()).write_anyway(self._swap, name, expected, value, lifetime_s)

    async def write(self, name: str, value: str | None, lifetime_s: float | None = None) -> None:
        while not await self.swap(name, (await self.read(name))[0], value, lifetime_s):
            pass

    def _read(self, connection: "Connection", name: str) -> tuple[str | None, bytes | None]:
        sealed = rows.read_secrets(connection, [name]).get(name)
        return None if sealed is None else self._open(name, sealed), sealed

    def _swap(
        self, connection: "Connection", name: str, expected: str | None, value: str | None, lifetime_s: float | None
    ) -> bool:
        current, sealed = self._read(connection, name)
        new = None if value is None else self._seal(name, value)
        return current == expected and rows.swap_secret(connection, name, sealed, new, lifetime_s)

    def _seal(self, name: str, value: str) -> bytes:
        nonce = secrets.token_bytes(NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value.encode(), name.encode())

    def _open(self, name: str, sealed: bytes) -> str | None:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], name.encode()).decode()
        except InvalidTag:
            if not self._has_warned:
                log.warning("A stored login was encrypted with another key. Replicas must share %s.", KEY_VARIABLE)
            self._has_warned = True
            return None

    @functools.cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.hashes import SHA256
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        path = data_dir() / KEY_FILE
        given = os.environ.get(KEY_VARIABLE)
        key = (given or _key_in(path)).strip()
        if len(key) < KEY_CHARS:
            source = KEY_VARIABLE if given else path
            raise UserError(f"{source} must hold at least {KEY_CHARS} random characters: try `openssl rand -hex 32`.")
        return AESGCM(HKDF(SHA256(), length=32, salt=None, info=b"codeweir upstream secrets").derive(key.encode()))


class LoginAccount:
    """Where one login is stored: that of a server and, if credentials are per caller, of one caller."""

    def __init__(self, vault: Vault, resolved: ServerConfig, owner: str | None) -> None:
        self.vault = vault
        self._server = resolved.name
        self._owner = owner
        # The destination is part of it, so that a login is never sent to a server that only took the name.
        destination = resolved.url or resolved.openapi or resolved.command
        identity = (resolved.name, destination, isinstance(resolved.auth, CallerKey), owner)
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


def _key_in(path: Path) -> str:
    import filelock

    with filelock.FileLock(f"{path}.lock"):
        if not path.exists():
            draft = path.with_suffix(".new")
            with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(secrets.token_hex(32))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        return path.read_text()
