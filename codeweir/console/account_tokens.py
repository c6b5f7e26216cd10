"""An account's tokens, sorted into those of agents and those that a password gave."""

import time
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Connection, select

from codeweir.console.tables import console_sessions as sessions
from hosting.access import tokens


class AccountTokens(NamedTuple):
    agents: list[tokens.Token]
    logins: list[tokens.Token]
    this_browser: str | None
    """The id of the login that is asking."""


def tokens_of(connection: Connection, account: str, session_id: str) -> AccountTokens:
    login_ids = tokens.login_ids(connection, account)
    browsers = connection.execute(select(sessions).where(sessions.c.token_id.in_(login_ids))).all()
    # A browser never learns its login's token, so that login ends with its session.
    ends = {browser.token_id: browser.expires_at for browser in browsers}
    active = [
        replace(each, expires_at=ends.get(each.id, each.expires_at)) for each in tokens.active(connection, account)
    ]
    return AccountTokens(
        [each for each in active if each.id not in login_ids],
        [each for each in active if each.id in login_ids and (each.expires_at or 0) > time.time()],
        next((browser.token_id for browser in browsers if browser.secret_hash == session_id), None),
    )
