import asyncio

import pytest
from sqlalchemy import select
from starlette.exceptions import HTTPException

from hosting.access import accounts, logins, tables, tokens
from hosting.errors import UserError

PASSWORD = "crème brûlée twice"
HERE = "203.0.113.7"


async def sign_up(database, user="Ann", email="Ann@example.com", password=PASSWORD, address=HERE):
    return await logins.sign_up(database, address, user=user, email=email, password=password)


async def status_of(attempt):
    try:
        await attempt
    except HTTPException as error:
        return error.status_code
    except UserError:
        return 400
    return 200


async def test_someone_who_signed_up_logs_in_by_name_or_email_with_personal_memory_only(database):
    first = await sign_up(database)
    by_name = await logins.log_in(database, HERE, user="ANN", password=PASSWORD)
    by_email = await logins.log_in(database, HERE, email="ann@example.com", password=PASSWORD)
    caller, _ = await database.read(tokens.find, by_email.issued.secret)
    assert (caller.name, caller.profile, caller.personal_only) == ("Ann", "owner", True)

    await database.write(tokens.revoke_secret, by_email.issued.secret)
    assert await database.read(tokens.active, "Ann") == [first.issued.token, by_name.issued.token]
    with database.reading() as connection:
        stored = repr([connection.execute(select(table)).all() for table in (tables.accounts, tables.tokens)])
        assert not connection.scalar(select(tables.access_state.c.token_required))
    assert PASSWORD not in stored
    assert first.issued.secret not in stored


async def test_the_mark_of_a_signed_up_account_follows_its_agents_and_workers(database):
    caller, _ = await database.read(tokens.find, (await sign_up(database)).issued.secret)
    agent = await database.write(tokens.issue, caller.name, agent="editor")
    worker = await database.write(tokens.issue_for_worker, caller, agent="worker", lifetime_s=600)
    assert [(await database.read(tokens.find, each.secret))[0].personal_only for each in (agent, worker)] == [True] * 2


def test_signing_up_never_gives_another_callers_name(database):
    with database.writing() as connection:
        accounts.ensure(connection, "bob")
        accounts.register(connection, "ann", "ann@example.com", "hash")
        for name in ("local", "LOCAL", "ｌｏｃａｌ", " local", "bob", "Bob", "ann"):
            with pytest.raises(accounts.Taken):
                accounts.register(connection, name, "new@example.com", "hash")
        with pytest.raises(accounts.Taken):
            accounts.register(connection, "new", "ANN@example.com", "hash")
        for name in ("https://id.example.com#ann", "a\x00b", "a\nb", "", "x" * 65, "../bob"):
            with pytest.raises(UserError, match="A user name is"):
                accounts.register(connection, name, "new@example.com", "hash")


async def test_racing_sign_ups_have_one_winner(database):
    assert sorted(await asyncio.gather(*(status_of(sign_up(database)) for _ in range(2)))) == [200, 409]


async def test_sign_ups_are_limited_by_address(database):
    statuses = [await status_of(sign_up(database, password="short")) for _ in range(logins.SIGN_UPS + 1)]
    assert statuses == [400] * logins.SIGN_UPS + [429]
    assert await status_of(sign_up(database, password="short", address="203.0.113.8")) == 400


async def test_failed_logins_read_alike_and_are_limited_by_address(database):
    await sign_up(database)
    await database.write(accounts.ensure, "bob")
    wordings = set()
    for user in ("ann", "bob", "nobody\x00"):
        with pytest.raises(HTTPException) as refusal:
            await logins.log_in(database, HERE, user=user, password="")
        wordings.add(str(refusal.value))
    assert len(wordings) == 1
    assert await status_of(logins.log_in(database, HERE, user="ann", password=PASSWORD)) == 200

    guesses = [status_of(logins.log_in(database, HERE, user="ann", password="x" * 2000)) for _ in range(20)]
    assert (await asyncio.gather(*guesses)).count(401) == logins.FAILED_LOGINS - 3
    assert await status_of(logins.log_in(database, HERE, user="ann", password=PASSWORD)) == 429
    assert await status_of(logins.log_in(database, "203.0.113.8", user="ann", password=PASSWORD)) == 200


def test_logging_in_again_and_again_ends_only_the_oldest_logins(database):
    with database.writing() as connection:
        made_by_hand = tokens.issue(connection, "often", profile="owner")
        first, *later = (
            tokens.issue_for_login(connection, "often", agent=None, lifetime_s=60) for _ in range(tokens.MAX_LOGINS + 1)
        )
        assert tokens.find(connection, first.secret) is None
        assert tokens.active(connection, "often") == [issued.token for issued in (made_by_hand, *later)]


@pytest.mark.parametrize("password", [" " * 12, "\t\u00a0" * 9, "\u200b" * 12, "abc" + " " * 9, "a" + " " * 10 + "b"])
async def test_padding_does_not_make_a_password_long_enough(password):
    with pytest.raises(UserError, match="at least 12"):
        await accounts.hash_password(password)


async def test_one_accounts_name_is_never_anothers_email(database):
    await sign_up(database)
    await sign_up(database, "bo@example.com", "bo@example.com")
    await database.write(accounts.ensure, "cy@example.com")
    assert await status_of(sign_up(database, "ANN@example.com", "new@example.com")) == 409
    assert await status_of(sign_up(database, "new", "Cy@example.com")) == 409
    with pytest.raises(accounts.Taken, match="account Ann"):
        await database.write(accounts.ensure, "ann@example.com")
    with pytest.raises(accounts.Taken, match="belongs to cy"):
        await database.write(accounts.set_login, "Ann", "cy@example.com", None)


async def test_stored_accounts_that_share_a_name_and_an_email_both_log_in(database):
    await sign_up(database)
    await sign_up(database, "bo", "bo@example.com", "another long password")
    renamed = {"name": "ann@example.com", "folded_name": "ann@example.com"}
    await database.write(lambda c: c.execute(tables.accounts.update().where(tables.accounts.c.name == "bo"), renamed))
    for password, name in {PASSWORD: "Ann", "another long password": "ann@example.com"}.items():
        assert (await logins.log_in(database, HERE, email="ann@example.com", password=password)).account.name == name


async def test_a_new_password_ends_that_accounts_logins_and_no_other_token(database):
    ann, bo = await sign_up(database), await sign_up(database, "bo", "bo@example.com")
    agent = await database.write(tokens.issue, "Ann")
    await database.write(accounts.set_login, "Ann", None, await accounts.hash_password("another long password"))
    assert await database.read(tokens.account_of, ann.issued.token.id) is None
    assert await database.read(tokens.active) == [bo.issued.token, agent.token]
