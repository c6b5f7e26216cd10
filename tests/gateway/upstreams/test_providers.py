"""Authorization servers that depart from the specification as Entra ID and Cognito do."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from gateway.settings.servers import OAuth
from gateway.upstreams.credentials.oauth import _omits_resource
from hosting.errors import UserError
from tests.support.upstream_oauth import serving
from tests.support.upstreams import pool_of

BACK = "http://127.0.0.1:9/{issuer_hash}/back"


@pytest.fixture
async def provider():
    """What it publishes, which a test may change, and the form of each request for a token."""
    seen = {"forms": []}

    async def answer(request):
        match request.url.path:
            case "/.well-known/oauth-protected-resource/mcp":
                return JSONResponse({"resource": seen["resource"], "authorization_servers": [f"{base}/id"]})
            case "/id/.well-known/openid-configuration":
                names = ("authorization", "token", "registration")
                return JSONResponse({"issuer": seen["issuer"]} | {f"{n}_endpoint": f"{base}/id/{n}" for n in names})
            case "/id/registration":
                return JSONResponse(await request.json() | {"client_id": "made"}, 201)
            case "/id/token":
                seen["forms"].append(dict(parse_qsl((await request.body()).decode())))
                return JSONResponse({"access_token": "a-token-of-some-length", "token_type": "Bearer"})
        return JSONResponse({}, 401 if request.url.path == "/mcp" else 404, {"WWW-Authenticate": "Bearer"})

    async with serving(lambda _: Starlette(routes=[Route("/{path:path}", answer, methods=["GET", "POST"])])) as base:
        seen |= {"url": f"{base}/mcp", "resource": f"{base}/mcp", "issuer": f"{base}/id"}
        yield seen


async def log_in(provider, database, **auth):
    """Gives the query of the address that the person is sent to."""
    server = {"name": "s", "url": provider["url"], "disabled": True, "auth": {"type": "oauth"} | auth}
    async with pool_of(server, database=database) as pool:
        asked = dict(parse_qsl(urlsplit(await pool.login().start(BACK, "session")).query))
        await pool.login().finish(f"{asked['redirect_uri']}?code=1&state={asked['state']}", "session")
    return asked


@pytest.mark.parametrize("resource", [None, "api://app", False])
async def test_a_login_works_at_a_named_issuer_that_does_not_advertise_pkce(provider, sqlite, resource):
    if resource is not None:
        provider["resource"] = "api://app"
    asked = await log_in(provider, sqlite, issuer=provider["issuer"], client_id="ours", resource=resource)
    [form] = provider["forms"]
    assert asked["code_challenge_method"] == "S256" and form["code_verifier"]
    assert asked.get("resource") == form.get("resource") == (None if resource is False else provider["resource"])


@pytest.mark.parametrize(
    ("published", "setting"),
    [
        ({}, "`issuer`"),
        ({"resource": "api://app"}, "`auth.resource`"),
        ({"issuer": "https://id.example.com/{tenantid}"}, "`auth.allow_issuer_mismatch`"),
    ],
)
async def test_a_refusal_names_a_setting_of_ours(provider, sqlite, published, setting):
    provider |= published
    with pytest.raises(UserError, match=setting) as refusal:
        await log_in(provider, sqlite)
    assert "ServerSettings" not in str(refusal.value)


def test_entra_is_sent_no_resource_unless_one_is_set():
    entra = "https://login.microsoftonline.com/tenant/v2.0"
    assert _omits_resource(OAuth(type="oauth", issuer=entra))
    assert not _omits_resource(OAuth(type="oauth", issuer=entra, resource="api://app"))
    assert not _omits_resource(OAuth(type="oauth", issuer="https://id.example.com"))
