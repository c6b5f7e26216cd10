"""Our own bearer tokens. Only a hash of each is stored. Every function here runs inside a transaction."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from typing import get_args

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, insert, or_, select, update

from hosting.access.state import TOKEN_PREFIX
from hosting.access.tables import access_state, accounts, tokens
from hosting.caller import Caller, Profile
from hosting.errors import UserError
from hosting.storage.database import upsert

AGENT_LIFETIME_S = 90 * 86400
MAX_AGENT_CHARS = 100
MAX_TOKENS = 1000
MAX_LOGINS = 100
PROFILES: tuple[Profile, ...] = get_args(Profile)


@dataclass(frozen=True)
class Token:
    """What may be shown of a token. Times are Unix seconds."""

    id: str
    account: str
    agent: str | None
    profile: Profile
    created_at: float
    expires_at: float | None


@dataclass(frozen=True, repr=False)
class Issued:
    token: Token
    secret: str
    """Never available again."""


def issue(
    connection: Connection,
    account: str,
    *,
    agent: str | None = None,
    profile: Profile = "agent",
    lifetime_s: float | None = AGENT_LIFETIME_S,
) -> Issued:
    """Does not turn authentication on."""
    if "#" in account:
        # It would go on working after the issuer had shut that person out.
        raise UserError("This caller signs in through an OAuth issuer, and gets tokens only from there.")
    if len(active(connection, account)) >= MAX_TOKENS:
        raise UserError(f"An account may have {MAX_TOKENS} tokens. Revoke some first.")
    return _insert(connection, account, agent, profile, lifetime_s, None)


def issue_for_login(connection: Connection, account: str, *, agent: str | None, lifetime_s: float) -> Issued:
    """Ends the oldest logins, so that a client which never logs out cannot use up the account's tokens."""
    newest_first = select(tokens.c.id).where(_is_login_of(account)).order_by(tokens.c.created_at.desc())
    _revoke(connection, tokens.c.id.in_(newest_first.offset(MAX_LOGINS - 1)))
    issued = issue(connection, account, agent=agent, profile="owner", lifetime_s=lifetime_s)
    connection.execute(update(tokens).where(tokens.c.id == issued.token.id).values(from_login=True))
    return issued


def issue_for_worker(connection: Connection, starter: Caller, *, agent: str, lifetime_s: float) -> Issued:
    """A token whose caller has the starter's account, no more than their profile, and `on_behalf_of` set."""
    profile = "agent" if starter.profile == "owner" else starter.profile
    return _insert(connection, starter.name, agent, profile, lifetime_s, starter)


def active(connection: Connection, account: str | None = None) -> list[Token]:
    """Oldest first, without the workers' tokens."""
    columns = [tokens.c[name] for name in Token.__annotations__]
    query = select(*columns).where(_unexpired(), tokens.c.on_behalf_of.is_(None)).order_by(tokens.c.created_at)
    if account is not None:
        query = query.where(tokens.c.account == account)
    return [Token(*row) for row in connection.execute(query)]


def login_ids(connection: Connection, account: str) -> set[str]:
    """Of the account's tokens that a password gave."""
    return set(connection.scalars(select(tokens.c.id).where(_is_login_of(account))))


def find(connection: Connection, secret: str) -> tuple[Caller, float | None] | None:
    """Whose token this is, and when it expires."""
    row = connection.execute(
        select(tokens, accounts.c.personal_only)
        .outerjoin(accounts, accounts.c.name == tokens.c.account)
        .where(tokens.c.secret_hash == hash_of(secret), _unexpired())
    ).first()
    if row is None:
        return None
    starter = msgspec.json.decode(row.on_behalf_of, type=Caller) if row.on_behalf_of else None
    return Caller(row.account, row.agent, row.profile, starter, bool(row.personal_only)), row.expires_at


def account_of(connection: Connection, id: str) -> str | None:
    """Also of a token that has expired."""
    return connection.execute(select(tokens.c.account).where(tokens.c.id == id)).scalar_one_or_none()


def revoke(connection: Connection, id: str, account: str | None = None) -> bool:
    """Whether there was such a token. With `account`, another account's token counts as none."""
    owned = [] if account is None else [tokens.c.account == account]
    return id.isalnum() and _revoke(connection, tokens.c.id == id, *owned) > 0


def revoke_secret(connection: Connection, secret: str) -> bool:
    return _revoke(connection, tokens.c.secret_hash == hash_of(secret)) > 0


def revoke_all(connection: Connection, account: str) -> int:
    return _revoke(connection, tokens.c.account == account)


def revoke_logins(connection: Connection, account: str) -> None:
    _revoke(connection, _is_login_of(account))


def tell_servers(connection: Connection, *, require_token: bool = False) -> None:
    """Has every server forget the tokens it has seen. Nothing takes `require_token` back."""
    changes = {"version": access_state.c.version + 1, **({"token_required": True} if require_token else {})}
    first = upsert(connection, access_state).values(id=1, token_required=require_token, version=1)
    connection.execute(first.on_conflict_do_update(index_elements=["id"], set_=changes))


def hash_of(secret: str) -> str:
    """What is stored of a random secret. Such a one cannot be guessed, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _insert(
    connection: Connection,
    account: str,
    agent: str | None,
    profile: Profile,
    lifetime_s: float | None,
    starter: Caller | None,
) -> Issued:
    if profile not in PROFILES:
        raise UserError(f"The profile must be one of {', '.join(PROFILES)}.")
    if agent is not None and not (agent.strip() and agent.isprintable() and len(agent) <= MAX_AGENT_CHARS):
        raise UserError(f"An agent's name is 1 to {MAX_AGENT_CHARS} printable characters.")
    now = time.time()
    token = Token(secrets.token_hex(6), account, agent, profile, now, None if lifetime_s is None else now + lifetime_s)
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    on_behalf_of = msgspec.json.encode(starter).decode() if starter else None
    connection.execute(delete(tokens).where(tokens.c.account == account, tokens.c.expires_at < now))
    connection.execute(insert(tokens).values(**vars(token), secret_hash=hash_of(secret), on_behalf_of=on_behalf_of))
    return Issued(token, secret)


def _revoke(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    count = connection.execute(delete(tokens).where(*conditions)).rowcount
    if count:
        tell_servers(connection)
    return count


def _is_login_of(account: str) -> ColumnElement[bool]:
    return (tokens.c.account == account) & tokens.c.from_login


def _unexpired() -> ColumnElement[bool]:
    return or_(tokens.c.expires_at.is_(None), tokens.c.expires_at > time.time())
