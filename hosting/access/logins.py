"""Signing up and logging in by password. Attempts are counted by address, across all processes."""

import time
from dataclasses import dataclass

from sqlalchemy import Connection, delete, update
from starlette.exceptions import HTTPException

from hosting.access import accounts, tokens
from hosting.access.callers import too_many
from hosting.access.tables import access_attempts
from hosting.storage.database import Database, upsert

FAILED_LOGINS = 10
LOGIN_WINDOW_S = 15 * 60
SIGN_UPS = 20
SIGN_UP_WINDOW_S = 3600
LOGIN_LIFETIME_S = 30 * 86400
WRONG = "The user name, email address or password is wrong."


@dataclass(frozen=True)
class Login:
    account: accounts.Account
    issued: tokens.Issued
    """A token with the `owner` profile."""


async def sign_up(
    database: Database, address: str, *, user: str, email: str, password: str, agent: str | None = None
) -> Login:
    """Only for `"signup": "open"`. Raises a 409 or 429 HTTPException, or UserError for bad input."""
    await database.write(_count_attempt, f"signup {address}", SIGN_UPS, SIGN_UP_WINDOW_S, "Too many sign-ups.")
    password_hash = await accounts.hash_password(password)
    try:
        return await database.write(lambda c: _new_login(c, accounts.register(c, user, email, password_hash), agent))
    except accounts.Taken as error:
        raise HTTPException(409, str(error)) from None


async def log_in(
    database: Database,
    address: str,
    *,
    password: str,
    user: str | None = None,
    email: str | None = None,
    agent: str | None = None,
) -> Login:
    """Raises a 401 HTTPException, worded alike for every cause, or a 429."""
    key = f"login {address}"

    def look_up(connection: Connection) -> list[tuple[accounts.Account, str | None]]:
        # Counted before the check and taken back after it, so that guesses sent together cannot pass the limit.
        _count_attempt(connection, key, FAILED_LOGINS, LOGIN_WINDOW_S, "Too many failed logins.")
        found = [accounts.find(connection, user) if user else accounts.find_by_email(connection, email or "")]
        if found[0] and email and not user:  # an older store may also have it as another account's name
            found.append(accounts.find(connection, email))
        return [(each, accounts.password_hash_of(connection, each.name)) for each in dict.fromkeys(found) if each]

    def succeed(connection: Connection, account: accounts.Account, checked: str | None) -> Login:
        if accounts.password_hash_of(connection, account.name, hold=True) != checked:
            raise HTTPException(401, WRONG)
        fewer = access_attempts.c.attempts - 1
        connection.execute(update(access_attempts).where(access_attempts.c.key == key).values(attempts=fewer))
        return _new_login(connection, account, agent)

    found = await database.write(look_up)
    for account, stored in found:
        if await accounts.matches(password, stored):
            return await database.write(succeed, account, stored)
    if not found:
        await accounts.matches(password, None)
    raise HTTPException(401, WRONG)


def _new_login(connection: Connection, account: accounts.Account, agent: str | None) -> Login:
    issued = tokens.issue_for_login(connection, account.name, agent=agent, lifetime_s=LOGIN_LIFETIME_S)
    return Login(account, issued)


def _count_attempt(connection: Connection, key: str, limit: int, window_s: float, problem: str) -> None:
    now = time.time()
    connection.execute(delete(access_attempts).where(access_attempts.c.resets_at < now))
    first = upsert(connection, access_attempts).values(key=key, attempts=1, resets_at=now + window_s)
    counted = first.on_conflict_do_update(index_elements=["key"], set_={"attempts": access_attempts.c.attempts + 1})
    attempts, resets_at = connection.execute(
        counted.returning(access_attempts.c.attempts, access_attempts.c.resets_at)
    ).one()
    if attempts > limit:
        raise too_many(problem, resets_at - now)
