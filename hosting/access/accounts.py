"""Accounts, which are the names that callers have, and their passwords' hashes."""

import asyncio
import hashlib
import hmac
import re
import secrets
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select, update

from hosting.access import tokens
from hosting.access.tables import accounts
from hosting.caller import LOCAL
from hosting.errors import UserError
from hosting.storage.database import upsert

MIN_CHARS = 12
MAX_CHARS = 1024
# N, r and p: one of the settings that OWASP recommends, at 16 MiB.
_COST = (2**14, 8, 5)
# One at a time, so that a crowd of logins takes one core and no more.
_hashing = ThreadPoolExecutor(1, "scrypt")


async def hash_password(password: str) -> str:
    if len(password) > MAX_CHARS or len(_without_padding(password)) < MIN_CHARS:
        raise UserError(
            f"A password has at least {MIN_CHARS} characters, and at most {MAX_CHARS}. "
            "Spaces count only singly and between words."
        )
    return await _hash(password, secrets.token_hex(16), *_COST)


def _without_padding(password: str) -> str:
    visible = (char for char in password if char.isspace() or unicodedata.category(char) not in ("Cc", "Cf"))
    return " ".join("".join(visible).split())


async def matches(password: str, stored: str | None) -> bool:
    """Takes as long without a stored hash, so that the time does not tell which accounts exist."""
    if len(password) > MAX_CHARS:
        return False
    if stored is None:
        await _hash(password, "", *_COST)
        return False
    _, n, r, p, salt, _ = stored.split("$")
    return hmac.compare_digest(await _hash(password, salt, int(n), int(r), int(p)), stored)


async def _hash(password: str, salt: str, n: int, r: int, p: int) -> str:
    # Keyboards differ in how they compose accents.
    data = unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
    digest = await asyncio.get_running_loop().run_in_executor(
        _hashing, lambda: hashlib.scrypt(data, salt=salt.encode(), n=n, r=r, p=p, dklen=32)
    )
    return f"scrypt${n}${r}${p}${salt}${digest.hex()}"


_NAME = re.compile(r"\w[\w.@+-]{0,63}")
_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,255}")


class Taken(UserError):
    """The name or the email address belongs to another account."""


@dataclass(frozen=True)
class Account:
    name: str
    email: str | None
    personal_only: bool
    created_at: float


def find(connection: Connection, name: str) -> Account | None:
    """Letter case makes no difference to a name or an email address."""
    return next(iter(_where(connection, accounts.c.folded_name == _folded(name))), None)


def find_by_email(connection: Connection, email: str) -> Account | None:
    return next(iter(_where(connection, accounts.c.folded_email == _folded(email))), None)


def every(connection: Connection) -> list[Account]:
    return _where(connection)


def ensure(connection: Connection, name: str) -> Account:
    """The account of this name, made without a password if there is none.

    A local command calls this before it keeps anything under a name, so that no stranger can sign up as that name.
    """
    name = LOCAL.name if _folded(name) == LOCAL.name else name
    if account := find(connection, name):
        return account
    if (holder := _holder(connection, name)) and _folded(holder.name) != _folded(name):
        raise Taken(f"{name} is the email address of the account {holder.name}. Use that name, or choose another.")
    return _insert(connection, name) or ensure(connection, name)


def register(connection: Connection, name: str, email: str, password_hash: str) -> Account:
    """A stranger's own account, which gets personal memory only."""
    reserved = _folded(name) == LOCAL.name
    email = _checked_email(email)
    is_taken = reserved or _holder(connection, name) or _holder(connection, email)
    account = None if is_taken else _insert(connection, name, email, password_hash, personal_only=True)
    if account is None:
        raise Taken("That user name or email address is taken.")
    return account


def set_login(connection: Connection, name: str, email: str | None, password_hash: str | None) -> None:
    """Ends its logins. Without `email`, it keeps the one it has. Without `password_hash`, nobody can log in to it."""
    values = {"password_hash": password_hash}
    if email is not None:
        email = _checked_email(email)
        if holder := _holder(connection, email, accounts.c.name != name):
            raise Taken(f"That email address belongs to {holder.name}.")
        values |= {"email": email, "folded_email": _folded(email)}
    connection.execute(update(accounts).where(accounts.c.name == name).values(values))
    tokens.revoke_logins(connection, name)


def password_hash_of(connection: Connection, name: str, *, hold: bool = False) -> str | None:
    """With `hold`, it cannot change before this transaction ends."""
    query = select(accounts.c.password_hash).where(accounts.c.name == name)
    stored: str | None = connection.scalar(query.with_for_update() if hold else query)
    return stored


def admit(connection: Connection, name: str) -> None:
    """Gives a signed-up account the rights of one that the operator made."""
    connection.execute(update(accounts).where(accounts.c.name == name).values(personal_only=False))
    tokens.tell_servers(connection)


def _holder(connection: Connection, text: str, *conditions: ColumnElement[bool]) -> Account | None:
    """Whose name or email address this is. One logs in by either, so no two accounts may share it."""
    if connection.dialect.name == "postgresql":  # no unique index spans the two columns
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext("accounts"))))
    is_theirs = (accounts.c.folded_name == _folded(text)) | (accounts.c.folded_email == _folded(text))
    return next(iter(_where(connection, is_theirs, *conditions)), None)


def _insert(
    connection: Connection,
    name: str,
    email: str | None = None,
    password_hash: str | None = None,
    *,
    personal_only: bool = False,
) -> Account | None:
    name = unicodedata.normalize("NFC", name.strip())
    if not _NAME.fullmatch(name):
        raise UserError("A user name is 1 to 64 letters, digits and . _ @ + -, and starts with a letter or digit.")
    account = Account(name, email, personal_only, time.time())
    row = upsert(connection, accounts).values(
        **vars(account), folded_name=_folded(name), folded_email=email and _folded(email), password_hash=password_hash
    )
    return account if connection.scalar(row.on_conflict_do_nothing().returning(accounts.c.name)) else None


def _where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Account]:
    columns = [accounts.c[name] for name in Account.__annotations__]
    return [Account(*row) for row in connection.execute(select(*columns).where(*conditions).order_by(accounts.c.name))]


def _checked_email(email: str) -> str:
    email = email.strip()
    if not (_EMAIL.fullmatch(email) and email.isprintable()):
        raise UserError("That is not an email address.")
    return email


def _folded(text: str) -> str:
    """Text that a database could not hold becomes the empty string, which no account has."""
    text = text.strip()
    return unicodedata.normalize("NFKC", text).casefold() if text.isprintable() else ""
