import asyncio
import base64
import json
import os
import subprocess
import sys
import time

import psutil
import pytest

from gateway.secrets.masking import MARKER, Masker
from gateway.secrets.references import parts
from gateway.secrets.resolving import MissingSecret, resolve_server
from gateway.secrets.sources import fetch
from gateway.settings.servers import ServerConfig
from tests.support.keychain import NO_KEYCHAIN, keychain_environment

SECRET = "Zq7-planted-81Xk"
URL = "https://example.com/mcp"


async def resolved(**settings):
    masker = Masker()
    kind = {} if "url" in settings else {"url": URL} if settings.keys() & {"auth", "headers"} else {"command": "x"}
    return await resolve_server(ServerConfig(name="s", **kind, **settings), masker), masker


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("a-${env:ONE}-${ONE}-b", "a-1-1-b"),
        ("${UNSET:-x y}${EMPTY:-z}${env:ONE:-2}${EMPTY}", "x yz1"),
        ("${command:echo a b | awk '{print $2}'}!", "b!"),
        ("${input:one}", "1"),
        ("$${env:ONE} $ONE ${1} ${a.b} ${ONE:0:2} ${open", "${env:ONE} $ONE ${1} ${a.b} ${ONE:0:2} ${open"),
        ("${env:SLY}", "${command:echo expanded twice}"),
    ],
)
async def test_references_are_filled_in_anywhere_in_a_string_and_only_once(monkeypatch, written, value):
    monkeypatch.setenv("ONE", "1")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("SLY", "${command:echo expanded twice}")
    server, _ = await resolved(args=[written], env={"A": written})
    assert server.args == (value,)
    assert server.env == {"A": value}


@pytest.mark.parametrize(
    "settings",
    [
        {"auth": {"type": "bearer", "token": SECRET}},
        {"auth": {"type": "custom", "headers": {"X-Tenant": SECRET}}},
        {"auth": {"type": "custom", "headers": {"X-Tenant": "prefix-${env:PLAIN}"}}},
        {"auth": {"type": "client_credentials", "issuer": URL, "client_id": "a", "client_secret": SECRET}},
        {"headers": {"Authorization": f"Bearer {SECRET}"}},
        {"headers": {"Authorization": f"Basic {base64.b64encode(f'me:{SECRET}'.encode()).decode()}"}},
        {"headers": {"X-Api-Key": "${env:PLAIN}"}},
        {"headers": {"Cookie": f"theme=dark; sid={SECRET}"}},
        {"url": f"{URL}?a=1&key={SECRET}#b"},
        {"url": f"{URL}?apiKey={SECRET.replace('-', '%2D')}"},
        {"url": f"https://me:{SECRET}@example.com"},
        {"url": "https://example.com/${env:HOOK_TOKEN}/mcp"},
        {"env": {"GITHUB_PERSONAL_ACCESS_TOKEN": SECRET}},
        {"env": {"PGPASSWORD": SECRET}},
        {"env": {"AWS_SECRET_ACCESS_KEY": f"${{command:echo {SECRET}}}"}},
        {"env": {"DATABASE_URL": f"postgres://app:{SECRET}@db/main"}},
        {"env": {"CONNECTION": f"Server=db;User Id=app;Password={SECRET};"}},
        {"env": {"OPENAPI_MCP_HEADERS": json.dumps({"Authorization": f"Bearer {SECRET}"})}},
        {"env": {"AUTH_HEADER": f"Bearer {SECRET}"}},
        {"env": {"UPSTREAM": f"Token {SECRET}"}},
        {"env": {"UPSTREAM": f"Basic {base64.b64encode(f'me:{SECRET}'.encode()).decode()}"}},
        {"env": {"HEADERS": f"Accept: text/plain, X-Api-Key: {SECRET}"}},
        {"env": {"HEADERS": f"a=b,Authorization=Bearer {SECRET}"}},
        {"env": {"CONFIG": str({"db": {"password": SECRET}})}},
        {"env": {"MAPS_KEY": SECRET}},
        {"env": {"BW_SESSION": SECRET}},
        {"args": ["exec", "db", "mysql", f"-p{SECRET}"]},
        {"args": ["-c", f"curl -u me:{SECRET} {URL}"]},
        {"args": ["--api-key", SECRET]},
        {"args": [f"--accessToken={SECRET}"]},
        {"args": ["run", "-e", f"SLACK_TOKEN={SECRET}"]},
        {"args": ["--header", f"Authorization: Bearer {SECRET}"]},
        {"args": [f"--header=X-Api-Key:{SECRET}"]},
        {"args": ["-c", f"serve --token '{SECRET}' --quiet"]},
    ],
    ids=str,
)
async def test_what_goes_by_a_credentials_name_is_masked(monkeypatch, settings):
    monkeypatch.setenv("PLAIN", SECRET)
    monkeypatch.setenv("HOOK_TOKEN", SECRET)
    _, masker = await resolved(**settings)
    assert masker.mask(f"echoed {SECRET}.") == f"echoed {MARKER}."


async def test_other_settings_are_not_secrets(monkeypatch):
    monkeypatch.setenv("NOTES", "/home/me/Notes-2026")
    env = {
        "NODE_ENV": "Production-EU",
        "MAX_TOKENS": "10000000",
        "TOKEN_FILE": "Some-File.txt",
        "TOKEN_URL": "https://example.com/token",
        "JIRA_PROJECT_KEY": "PLATFORM-CORE",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/keys/service.json",
        "USE_AUTH": "Required-1",
        "AUTH": "oauth",
        "REGISTRY": "http://localhost:4873/@scope/package",
        "AUTHOR": "Somebody Else",
        "KEYBOARD": "Dvorak-Simplified",
        "JOIN_KEY": "customer_id",
        "LOOKUP_KEY": "orderNumber",
        "MERGE_KEY": "customerID",
        "LABEL_KEY": "i18n_key",
        "REDIS_KEY": "jobs:{id}",
        "EXPORT_KEY": "exports/2026-01-01T10.csv",
        "SSH_PRIVATE_KEY": "/home/me/keys/id_ed25519",
        "TOKEN_ADDRESS": "0x6B175474E89094C44Da98b954EedeAC495271d0F",
        "TOKEN_OWNER": "platform-team",
        "SECRET_MANAGER": "aws-secrets-manager",
        "S3_KEY": "reports/2026/q1.csv",
        "TMUX_SESSION": "deploy-main",
        "BROWSER_SESSION": "k8s-staging-2",
        "EMAIL_SIGNATURE": "Best regards, Zoë",
        "AZURE_AUTH": "managed_identity",
        "SESSION_COOKIE": "connect.sid",
        "PASSWORD_FIELD": "user_password",
        "TOKEN_ENCODING": "cl100k_base",
        "PLAN": "Basic monthly",
        "LIMITER": "Token bucket",
        "CACHE": "hf_model_cache_directory_v2",
        "COMMIT": "9fceb02d0ae598e95dc970b74767f19372d61af8",
    }
    _, masker = await resolved(env=env, args=["--no-auth", "Positional-1", "--token", "--verbose-1", "${env:NOTES}"])
    assert not masker
    _, masker = await resolved(auth={"type": "custom", "headers": {"Content-Type": "application/json"}})
    assert not masker


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GITHUB", "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"),
        ("IDENTITY", "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0.aB3dE6gH9jK2"),
        ("MAPS_KEY", "9fceb02d0ae598e95dc970b74767f193"),
        ("MAPS_KEY", "3f2b8c1e-5a4d-4e7b-9c10-7d6e5f4a3b2c"),
        ("MAPS_KEY", "my-secret-value"),
        ("MAPS_KEY", "AB1-9XK-22Q-7ZP"),
        ("MAPS_KEY", "1234-5678-9012-3456"),
        ("MAPS_KEY", "48213907"),
        ("MAPS_KEY", "uqxevja73"),
        ("API_KEY", "correct-horse-battery"),
        ("NEO4J_AUTH", "admin/letmein"),
    ],
)
async def test_a_value_is_a_secret_by_its_form_or_by_a_name_that_leaves_no_doubt(name, value):
    _, masker = await resolved(env={name: value})
    assert masker.mask(f"echoed {value}") == f"echoed {MARKER}"


async def test_a_short_url_password_is_masked_in_the_basic_header_made_from_it():
    _, masker = await resolved(url="https://me:abc@example.com")
    assert masker.mask("Basic " + base64.b64encode(b"me:abc").decode()) == f"Basic {MARKER}"
    assert masker.mask("abc") == "abc"


async def test_a_database_password_may_hold_characters_that_a_url_should_not():
    _, masker = await resolved(args=["postgresql://app:Ab/c+d#e?f=@db:5432/main"])
    assert masker.mask("Ab/c+d#e?f=") == MARKER


async def test_a_launcher_keeps_the_variables_that_it_fills_in_itself():
    server, masker = await resolved(args=["--header", "Authorization:${HEADER}"], env={"HEADER": f"Bearer {SECRET}"})
    assert server.args[1] == "Authorization:${HEADER}"
    assert masker.mask(SECRET) == MARKER


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("${env:UNSET}", "env.A: the environment variable UNSET is not set"),
        ("${input:api-key}", "API_KEY is not set"),
        (f"${{command:sh -c 'echo {SECRET}; echo {SECRET} >&2; exit 3'}}", "`sh` exited with status 3"),
        ("${command:true}", "printed nothing"),
        ("${command:head -c 70000 /dev/zero}", "printed more than"),
        ("${keychian:a}", "Did you mean ${keychain:...}?"),
    ],
)
async def test_a_reference_with_no_value_names_the_cause_and_no_secret(written, cause):
    with pytest.raises(MissingSecret) as raised:
        await resolved(env={"A": written})
    assert cause in str(raised.value)
    assert SECRET not in str(raised.value)


async def test_a_value_that_makes_the_server_invalid_is_not_repeated(monkeypatch):
    monkeypatch.setenv("ADDRESS", SECRET)
    with pytest.raises(MissingSecret, match="must start with http") as raised:
        await resolved(url="${env:ADDRESS}")
    assert SECRET not in str(raised.value)


async def test_a_command_runs_once_in_the_servers_folder_while_the_loop_goes_on(tmp_path):
    command = "${command:echo x >> runs; while [ ! -e go ]; do sleep 0.02; done; cat go}"
    resolving = asyncio.create_task(resolved(cwd=str(tmp_path), env={"A": command, "B": command}))
    while not (tmp_path / "runs").exists():
        await asyncio.sleep(0.01)
    (tmp_path / "ready").write_text("value\n")
    (tmp_path / "ready").rename(tmp_path / "go")
    assert (await resolving)[0].env == {"A": "value", "B": "value"}
    assert (tmp_path / "runs").read_text() == "x\n"


def test_a_command_that_hangs_is_ended_with_its_children(tmp_path):
    _, reference, _ = parts("${command:sleep 600 & echo $! > child; wait}")
    with pytest.raises(MissingSecret, match="did not finish within 2 s"):
        fetch(reference, str(tmp_path), timeout_s=2)
    child = int((tmp_path / "child").read_text())
    deadline = time.monotonic() + 30
    while any(p.pid == child and p.info["status"] != "zombie" for p in psutil.process_iter(["status"])):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_keychain_results_are_secrets_and_pctx_entries_are_found(tmp_path):
    program = """
from gateway.secrets.resolving import MissingSecret, resolve_settings
for name in ("ours", "theirs", "absent"):
    try:
        print(resolve_settings({"plain": "${keychain:%s}" % name}, None)[1][0].value)
    except MissingSecret as error:
        print(error)
"""

    def printed(environment):
        return subprocess.check_output([sys.executable, "-c", program], env=os.environ | environment, text=True)

    entries = {"codeweir/ours": "First-1", "pctx/theirs": "Second-2"}
    first, second, absent = printed(keychain_environment(tmp_path / "keychain", **entries)).splitlines()
    assert (first, second) == ("First-1", "Second-2")
    assert "keyring set codeweir absent" in absent
    assert "the keychain cannot be read for ours" in printed(NO_KEYCHAIN)
