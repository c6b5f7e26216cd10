"""Who has the console open. Only hashes are stored. Every function here runs inside a transaction."""

import secrets
import time
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, delete, insert, select

from codeweir.console.tables import console_links as links
from codeweir.console.tables import console_sessions as sessions
from hosting.access import tokens
from hosting.errors import UserError

SESSION_LIFETIME_S = 12 * 3600
# In place of a hash, marks the row that says up to which expiry links are cancelled.
CANCELLED = "cancelled"


@dataclass(frozen=True)
class ConsoleSession:
    """The default is a visitor who has not logged in."""

    id: str = ""
    operator: bool = False
    account: str | None = None
    """Whose password was given."""
    expires_at: float = 0
    account_ended: bool = False
    """A password was given, but that login has since been ended."""

    @property
    def viewer(self) -> str:
        """Stands for whom pages are drawn, in a header."""
        return tokens.hash_of(repr((self.operator, self.account, self.account_ended)))[:16]


def add_link(connection: Connection, secret: str, expires_at: float) -> None:
    connection.execute(delete(links).where(links.c.expires_at < time.time()))
    connection.execute(insert(links).values(secret_hash=tokens.hash_of(secret), expires_at=expires_at))


def add_printed_link(connection: Connection, secret: str, expires_at: float) -> None:
    """For a link that was printed before it was stored, and so may have been cancelled in between."""
    cancelled = select(links).where(links.c.secret_hash == CANCELLED, links.c.expires_at >= expires_at)
    if not connection.execute(cancelled).first():
        add_link(connection, secret, expires_at)


def spend_link(connection: Connection, link_secret: str, old: ConsoleSession) -> str:
    """Gives the secret of an operator's session, to exactly one of those who ask."""
    valid = (links.c.secret_hash == tokens.hash_of(link_secret), links.c.expires_at > time.time())
    if not connection.execute(delete(links).where(*valid)).rowcount:
        raise UserError("That link has been used or has expired.")
    return _open(connection, old, operator=True, token_id=None, expires_at=time.time() + SESSION_LIFETIME_S)


def change_account(connection: Connection, old: ConsoleSession, token_id: str | None) -> str:
    """Gives the secret of a session that replaces `old`. An operator stays one, and for no longer than before."""
    expires_at = old.expires_at if old.operator else time.time() + SESSION_LIFETIME_S
    return _open(connection, old, operator=old.operator, token_id=token_id, expires_at=expires_at)


def find(connection: Connection, secret: str) -> ConsoleSession:
    row = connection.execute(
        select(sessions).where(sessions.c.secret_hash == tokens.hash_of(secret), sessions.c.expires_at > time.time())
    ).first()
    if row is None:
        return ConsoleSession()
    account = row.token_id and tokens.account_of(connection, row.token_id)
    return ConsoleSession(row.secret_hash, row.operator, account, row.expires_at, bool(row.token_id) and not account)


def close(connection: Connection, session: ConsoleSession) -> None:
    _close(connection, sessions.c.secret_hash == session.id)


def close_all(connection: Connection, link_lifetime_s: float) -> int:
    """Unspent links too, even those not stored yet. Gives the number of sessions that were open."""
    connection.execute(delete(links))
    connection.execute(insert(links).values(secret_hash=CANCELLED, expires_at=time.time() + link_lifetime_s))
    _close(connection, sessions.c.expires_at <= time.time())
    return _close(connection)


def _open(connection: Connection, old: ConsoleSession, **values: object) -> str:
    _close(connection, (sessions.c.secret_hash == old.id) | (sessions.c.expires_at <= time.time()))
    secret = secrets.token_urlsafe(32)
    connection.execute(insert(sessions).values(secret_hash=tokens.hash_of(secret), **values))
    return secret


def _close(connection: Connection, *conditions: ColumnElement[bool]) -> int:
    token_ids = connection.scalars(delete(sessions).where(*conditions).returning(sessions.c.token_id)).all()
    for token_id in filter(None, token_ids):
        tokens.revoke(connection, token_id)
    return len(token_ids)
