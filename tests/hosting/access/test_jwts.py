import asyncio
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from pydantic import ValidationError

from hosting.access import tokens
from hosting.errors import UserError
from hosting.settings import JwtSettings
from tests.support.fixture_tools import FixtureTools
from tests.support.issuer import AUDIENCE, Issuer
from tests.support.serving import bearer, call, connected, whoami


def trusting(issuer):
    auth = {"jwt": {"issuer": issuer.url, "scopes": ["mcp"]}}
    return connected(FixtureTools(), public_url="https://gateway.example.com/", auth=auth)


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
async def client(issuer):
    async with trusting(issuer) as client:
        yield client


async def test_a_client_without_a_token_is_led_to_the_issuer(client, issuer):
    refused = await client.post("/mcp", json=call("whoami"))
    path = "/.well-known/oauth-protected-resource/mcp"
    assert refused.status_code == 401
    assert f'resource_metadata="https://gateway.example.com{path}", scope="mcp"' in refused.headers["www-authenticate"]
    metadata = (await client.get(path)).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (AUDIENCE, [issuer.url])


async def test_a_subject_is_a_caller_that_no_account_can_be(client, issuer):
    caller = await whoami(client, bearer(issuer.token(sub="local", azp="editor", scope=None, scp=["mcp"])))
    assert (caller["name"], caller["agent"]) == (f"{issuer.url}#local", "editor")


def test_a_subject_cannot_trade_its_token_for_one_that_outlives_it(database):
    with database.writing() as connection, pytest.raises(UserError, match="OAuth issuer"):
        tokens.issue(connection, "https://id.example.com#ann")


async def test_a_token_that_is_wrong_in_any_way_is_refused(client, issuer):
    wrong = {
        "expired": issuer.token(exp=time.time() - 60),
        "endless": issuer.token(exp=None),
        "early": issuer.token(nbf=time.time() + 600),
        "for another service": issuer.token(aud="https://other.example.com"),
        "for nobody": issuer.token(aud=None),
        "from another issuer": issuer.token(iss=issuer.url[:-1]),
        "without a subject": issuer.token(sub=None),
        "with a subject of two lines": issuer.token(sub="a\nb"),
        "signed by another key": issuer.token(key=ec.generate_private_key(ec.SECP256R1())),
        "signed by another kind of key": issuer.token(key=rsa.generate_private_key(65537, 2048), algorithm="RS256"),
        "signed by a shared secret": issuer.token(key="s" * 32, algorithm="HS256"),
        "unsigned": issuer.token(algorithm="none"),
        "not a JWT": "a.b.c",
    }
    assert {how: await whoami(client, bearer(token)) for how, token in wrong.items()} == dict.fromkeys(wrong, 401)


async def test_a_missing_scope_is_named(client, issuer):
    refused = await client.post("/mcp", json=call("whoami"), headers=bearer(issuer.token(scope="openid mcp-other")))
    assert refused.status_code == 403
    assert 'error="insufficient_scope"' in refused.headers["www-authenticate"]


async def test_keys_are_fetched_once_and_again_when_they_rotate(client, issuer):
    old = issuer.token()
    for token in (old, old, issuer.token(sub="bob")):
        assert "name" in await whoami(client, bearer(token))
    assert issuer.key_fetches == 1
    issuer.keys = {"second": ec.generate_private_key(ec.SECP256R1())}
    callers = await asyncio.gather(*(whoami(client, bearer(issuer.token("second"))) for _ in range(5)))
    assert all("name" in caller for caller in callers)
    assert issuer.key_fetches == 2
    assert await whoami(client, bearer(old)) == 401


async def test_an_oauth_issuer_that_is_down_lets_nobody_in_until_it_is_back():
    with Issuer("/.well-known/oauth-authorization-server/realm") as issuer:
        issuer.is_up = False
        async with trusting(issuer) as client:
            assert await whoami(client, bearer(issuer.token())) == 503
            issuer.is_up = True
            assert "name" in await whoami(client, bearer(issuer.token()))


async def test_settings_that_would_accept_forged_or_foreign_tokens_are_refused(issuer):
    for unsafe in ({"issuer": "http://id.example.com"}, {"issuer": issuer.url, "algorithms": ["HS256"]}):
        with pytest.raises(ValidationError):
            JwtSettings(**unsafe)
    with pytest.raises(UserError, match="needs `audience` or `public_url`"):
        async with connected(FixtureTools(), auth={"jwt": {"issuer": issuer.url}}):
            pass


@pytest.mark.parametrize(
    ("scope", "claims", "refusal"),
    [
        ("api://app/mcp.use", {"scp": "profile mcp.use"}, None),
        ("api://app/mcp.use", {"roles": ["mcp.use"], "oid": "ann"}, None),
        ("api://app/.default", {"roles": ["Writer"], "oid": "ann"}, None),
        ("api://app/.default", {"oid": "ann"}, 403),
        ("api://app/mcp.use", {"scp": "mcp", "roles": ["mcp.use"]}, 403),
        ("api://app/mcp.use", {"roles": ["mcp.use"], "oid": "a person's ID token"}, 403),
        ("https://api.example.com/use", {"scope": "use"}, 403),
        ("api/use", {"scope": "api/use", "aud": None, "token_use": "access", "client_id": AUDIENCE}, None),
        ("api/use", {"scope": "api/use", "aud": None, "token_use": "access", "client_id": "other"}, 401),
        ("api/use", {"scope": "api/use", "aud": "other", "token_use": "access", "client_id": AUDIENCE}, 401),
    ],
)
async def test_tokens_as_entra_and_cognito_write_them(issuer, scope, claims, refusal):
    auth = {"jwt": {"issuer": issuer.url, "scopes": [scope], "audience": AUDIENCE}}
    async with connected(FixtureTools(), public_url="https://gateway.example.com/", auth=auth) as client:
        answer = await whoami(client, bearer(issuer.token(**{"scope": None} | claims)))
    assert answer == refusal if refusal else answer["name"] == f"{issuer.url}#ann"
