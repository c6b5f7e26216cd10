"""OAuth against the SDK's authorization server, and keys per caller."""

import asyncio
import contextlib

import psutil
import pytest
from sqlalchemy import select, update

from gateway.upstreams.credentials.vault import Vault
from gateway.upstreams.errors import NeedsLogin, NotSent
from gateway.upstreams.tables import upstream_secrets
from hosting.caller import Caller
from hosting.errors import UserError
from hosting.toolset import Request
from tests.support.upstream_http import quirky_http
from tests.support.upstreams import consent, opener, pool_of, quirky
from tests.support.waiting import until

ANN, BOB = Caller("ann"), Caller("bob")
BACK = "http://127.0.0.1:9/{issuer_hash}/back"


def stored(database):
    with database.reading() as connection:
        return b"".join(connection.scalars(select(upstream_secrets.c.sealed)))


async def test_a_running_gateway_notices_a_login_and_a_logout(provider, sqlite):
    server = {"name": "s", "url": provider.url}
    async with pool_of(server, database=sqlite) as pool, pool_of(server, database=sqlite) as elsewhere:
        state = await pool.state()
        assert (state.status, state.problem) == ("needs_login", "needs a login: run `codeweir login s`")
        await elsewhere.log_in()
        await until(lambda: pool.now().status == "ready")
        assert (await pool.call("whoami"))["person"] == "local"
        assert not any(token in pool.masker.mask(f"a {token} b") for token in provider.issued)
        sealed = stored(await sqlite())
        assert sealed and not any(token.encode() in sealed for token in provider.issued)

        assert await elsewhere.login().remove()
        await until(lambda: pool.now().status == "needs_login")
        assert (provider.access, await elsewhere.login().remove()) == ({}, False)


async def test_an_expired_token_is_refreshed_once_and_silently_after_a_restart(provider, database):
    server = {"name": "s", "url": provider.url, "auth": {"type": "oauth"}}
    async with pool_of(server | {"disabled": True}, database=opener(database)) as pool:
        provider.lifetime_s = 1
        await pool.log_in()
    provider.lifetime_s = 3600
    await asyncio.sleep(1.1)

    async with contextlib.AsyncExitStack() as stack:
        replicas = [await stack.enter_async_context(pool_of(server, database=opener(database))) for _ in range(3)]

        async def tokens():
            answers = await asyncio.gather(*(pool.call("whoami") for pool in replicas * 3))
            return {answer["token"] for answer in answers}

        assert (await tokens(), provider.refreshes) == ({provider.issued[2]}, 1)
        provider.access.clear()
        assert (await tokens(), provider.refreshes, provider.logins) == ({provider.issued[4]}, 2, 1)

        provider.access.clear()
        provider.refresh.clear()
        with pytest.raises(NeedsLogin, match="Server s needs a login"):
            await replicas[0].call("whoami")


async def test_each_caller_has_a_grant_and_a_catalog_of_their_own(provider, sqlite):
    server = {"name": "s", "url": provider.url, "auth": {"type": "oauth", "per_caller": True}}
    async with pool_of(server, database=sqlite) as pool:
        await pool.log_in(caller=ANN)
        assert (await pool.call("whoami", request=Request(ANN)))["person"] == "ann"
        assert (await pool.tools(caller=ANN), await pool.tools(caller=BOB)) == (["whoami"], [])
        with pytest.raises(NeedsLogin, match="codeweir login s --caller bob"):
            await pool.call("whoami", request=Request(BOB))
        await pool.log_in(caller=BOB)
        answers = await asyncio.gather(*(pool.call("whoami", request=Request(caller)) for caller in [ANN, BOB] * 3))
        assert [answer["person"] for answer in answers] == ["ann", "bob"] * 3


async def test_only_whoever_began_a_login_can_finish_it(provider, sqlite):
    server = {"name": "s", "url": provider.url, "auth": {"type": "oauth", "per_caller": True}, "disabled": True}
    async with pool_of(server, database=sqlite) as pool:
        callback = await consent(await pool.login(caller=ANN).start(BACK, "ann's browser"), "ann")
        for caller, session in ((BOB, "ann's browser"), (ANN, "another browser")):
            with pytest.raises(UserError, match="A different"):
                await pool.login(caller=caller).finish(callback, session)
        await pool.login(caller=ANN).finish(callback, "ann's browser")
        assert len(provider.access) == 1


async def test_a_login_is_not_sent_to_another_server_of_the_same_name(sqlite):
    auth = {"type": "caller_key", "header": "X-Key"}
    async with quirky_http() as old, quirky_http() as new, pool_of(old.config(auth=auth), database=sqlite) as pool:
        await pool.login(caller=ANN).store_key("anns-own-key-123")
        await pool.call("echo", request=Request(ANN))
        assert old.requests[-1].headers["X-Key"] == "anns-own-key-123"
        await pool.configure(new.config(auth=auth))
        with pytest.raises(NeedsLogin):
            await pool.call("echo", request=Request(ANN))
        assert new.requests == []


async def test_each_callers_key_starts_a_process_of_their_own_which_ends_when_idle(sqlite):
    server = quirky(auth={"type": "caller_key", "env": "KEY"}, idle_s=4)
    keys = {ANN: "anns-own-key-123", BOB: "${env:HOME}"}
    async with pool_of(server, database=sqlite) as pool:
        assert "needs this caller's key" in (await pool.state(caller=ANN)).problem
        for caller, key in keys.items():
            await pool.login(caller=caller).store_key(f"{key}\r\n")
            assert (await pool.call("about", request=Request(caller)))["env"]["KEY"] == key
        assert keys[ANN] not in pool.masker.mask(keys[ANN])

        await pool.call("noise", request=Request(ANN))
        await pool.call("change", {"add": "anns"}, request=Request(ANN))
        await until(lambda: len(pool.now(caller=ANN).tools) == 4)
        assert "anns" not in await pool.tools(caller=BOB)
        assert [bool(pool.upstreams.stderr("s", caller)) for caller in (ANN, BOB, None)] == [True, False, False]

        process = psutil.Process((await pool.call("about", request=Request(ANN)))["pid"])
        await until(lambda: not process.is_running())
        assert (pool.now(caller=ANN).status, len(pool.now(caller=ANN).tools)) == ("idle", 4)
        await pool.login(caller=ANN).remove()
        with pytest.raises(NeedsLogin):
            await pool.call("echo", request=Request(ANN))


async def test_a_caller_who_stays_away_is_forgotten_and_loses_nothing(sqlite, monkeypatch):
    monkeypatch.setattr("gateway.upstreams.pool.CALLER_KEPT_S", 0.05)
    async with pool_of(quirky(auth={"type": "caller_key", "env": "KEY"}, idle_s=0.2), database=sqlite) as pool:
        await pool.login(caller=ANN).store_key("anns-own-key-123")
        first = await pool.call("about", request=Request(ANN))
        pool.now(caller=BOB)
        upstreams = pool.upstreams
        await until(lambda: not (upstreams._links or upstreams._states or upstreams._last_seen or upstreams._retiring))

        again = await pool.call("about", request=Request(ANN))
        assert (again["env"]["KEY"], again["pid"] == first["pid"]) == ("anns-own-key-123", False)


async def test_a_grant_that_the_authorization_server_does_not_offer_is_reported(provider):
    client = {"issuer": provider.url.replace("/mcp", "/tenant"), "client_id": "c", "client_secret": "a-wrong-secret"}
    async with pool_of({"name": "s", "url": provider.url, "auth": {"type": "client_credentials"} | client}) as pool:
        with pytest.raises(NotSent, match="Server s could not be authorized"):
            await pool.call("whoami")
        assert pool.now().status == "down"


async def test_of_many_who_replace_one_value_exactly_one_does(database):
    vaults = [Vault(opener(database)) for _ in range(8)]
    expected = None
    for step in range(3):
        won = await asyncio.gather(*(vault.swap("a", expected, f"{step} {i}") for i, vault in enumerate(vaults)))
        expected = (await vaults[0].read("a"))[0]
        assert (won.count(True), expected) == (1, f"{step} {won.index(True)}")
    await vaults[0].write("a", "expired", lifetime_s=-1)
    assert await vaults[0].read("a") == (None, None)
    assert await vaults[0].swap("a", None, "new")


async def test_a_value_opens_only_with_its_key_and_under_its_name(sqlite, data_dir, monkeypatch):
    await Vault(sqlite).write("a", "value")
    key = data_dir / "encryption.key"
    assert key.stat().st_mode & 0o077 == 0
    monkeypatch.setenv("CODEWEIR_ENCRYPTION_KEY", "short")
    with pytest.raises(UserError, match="CODEWEIR_ENCRYPTION_KEY must hold at least 32"):
        await Vault(sqlite).read("a")
    for given, value in (("x" * 32, None), (key.read_text(), "value")):
        monkeypatch.setenv("CODEWEIR_ENCRYPTION_KEY", given)
        assert (await Vault(sqlite).read("a"))[0] == value
    await (await sqlite()).write(lambda connection: connection.execute(update(upstream_secrets).values(name="b")))
    assert (await Vault(sqlite).read("b"))[0] is None
