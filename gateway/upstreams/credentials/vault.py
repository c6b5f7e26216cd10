"""Secrets in the database, encrypted with a key that is not."""

import functools
import logging
import os
import secrets
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from hosting.errors import UserError
from hosting.paths import data_dir

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from sqlalchemy import Connection

    from hosting.storage.database import Database

KEY_VARIABLE = "CODEWEIR_ENCRYPTION_KEY"
KEY_FILE = "encryption.key"
KEY_CHARS = 32
NONCE_BYTES = 12

log = logging.getLogger(__name__)


class Vault:
    """A value is sealed to its name, so a row that is copied to another caller's place does not open."""

    def __init__(self, database: Callable[[], Awaitable["Database"]]) -> None:
        self._database = database
        self._has_warned = False

    async def read(self, name: str) -> tuple[str | None, bytes | None]:
        """The value, and a stamp that differs after every write."""
        return await (await self._database()).read(self._read, name)

    async def stamps(self, names: Collection[str]) -> dict[str, bytes]:
        database = await self._database()
        from gateway.upstreams import rows

        return await database.read(rows.read_secrets, names)

    async def swap(self, name: str, expected: str | None, value: str | None, lifetime_s: float | None = None) -> bool:
        """Stores `value`, or deletes if it is None, provided that `expected` is still there."""
        # A refreshed token must be kept even if the run that needed it has ended: the old one is spent.
        return await (await self._database()).write_anyway(self._swap, name, expected, value, lifetime_s)

    async def write(self, name: str, value: str | None, lifetime_s: float | None = None) -> None:
        while not await self.swap(name, (await self.read(name))[0], value, lifetime_s):
            pass

    def _read(self, connection: "Connection", name: str) -> tuple[str | None, bytes | None]:
        from gateway.upstreams import rows

        sealed = rows.read_secrets(connection, [name]).get(name)
        return None if sealed is None else self._open(name, sealed), sealed

    def _swap(
        self, connection: "Connection", name: str, expected: str | None, value: str | None, lifetime_s: float | None
    ) -> bool:
        from gateway.upstreams import rows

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
