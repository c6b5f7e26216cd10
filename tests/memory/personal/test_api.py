import subprocess
import sys
from datetime import UTC, datetime

import pytest

from hosting.access import accounts
from memory.personal.account_rows import AccountRows
from memory.personal.items import Item
from memory.personal.routes import ROUTES
from memory.personal.store import QUOTA_CHARS, QUOTA_ITEMS
from tests.support.mimir import sqlite_only
from tests.support.serving import bearer, call, connected

ANN = {"user": "ann", "email": "ann@example.com", "password": "a long passphrase"}


async def test_someone_signs_up_connects_an_agent_and_reviews_what_it_proposes(http):
    signed_up = (await http.post("/api/auth/signup", json=ANN)).json()
    assert (list(signed_up), signed_up["token"][:3]) == (["user", "email", "agent", "token"], "mt_")
    assert signed_up["agent"] == "ann"
    assert (await http.post("/auth/signup", json=ANN)).status_code == 409
    login = await http.post("/auth/login", json={"email": ANN["email"], "password": ANN["password"]})
    assert login.headers["cache-control"] == "no-store"
    owner = bearer(login.json()["token"])

    made = (await http.post("/auth/token", json={"agent": "hermes"}, headers=owner)).json()
    assert list(made) == ["id", "agent", "profile", "expires_at", "token"]
    assert (datetime.fromisoformat(made["expires_at"]) - datetime.now(UTC)).days == 89
    agent = bearer(made["token"])
    proposal = {"text": "Keeps bees", "rationale": "Said so"}
    id = (await http.post("/propose-memory", json=proposal, headers=agent)).json()["id"]
    assert (await http.post(f"/candidates/{id}/approve", headers=owner)).json()["status"] == "approved"
    assert (await http.post(f"/candidates/{id}/reject", headers=owner)).status_code == 409
    assert (await http.get("/candidates?status=approved&limit=1", headers=owner)).json()["total"] == 1
    assert (await http.get("/account/export", headers=owner)).json()["email"] == ANN["email"]

    assert (await http.post("/auth/logout", headers=owner)).json() == {"ok": True}
    assert (await http.get("/profile", headers=owner)).status_code == 401
    [found] = (await http.post("/memories/search", json={"query": "bees"}, headers=agent)).json()["results"]
    assert (found["source"], found["score"] > 0) == ({"type": "agent", "agent": "hermes"}, True)

    await http.post(f"/auth/tokens/{made['id']}/revoke", headers=bearer(signed_up["token"]))
    assert (await http.get("/profile", headers=agent)).status_code == 401
    # An account does not lock out a local client, which has a store of its own.
    local = await http.post("/mcp", json=call("mimesis_context", prompt="bees"))
    assert '"memory_ids":[]' in local.json()["result"]["content"][0]["text"]


@pytest.mark.parametrize(
    ("count", "text"), [(QUOTA_ITEMS - 1, "x"), (1, "x" * (QUOTA_CHARS - 5))], ids=["items", "characters"]
)
async def test_a_signed_up_account_is_held_to_its_quota_until_it_is_admitted(http, database, count, text):
    owner = bearer((await http.post("/auth/signup", json=ANN)).json()["token"])
    filler = {
        "account": "ann",
        "status": "pending",
        "digest": b"",
        "text": text,
        "kind": "fact",
        "source_type": "agent",
    }
    await database.write(lambda c: AccountRows(c, "ann").add([Item(id=f"cand_{n}", **filler) for n in range(count)]))

    def remember(text):
        return http.post("/remember", json={"text": text}, headers=owner)

    last = (await remember("First")).json()
    refused = await remember("Other")
    assert (refused.status_code, "20,000 memories" in refused.json()["error"]) == (409, True)
    assert (await http.post("/memories/search", json={"query": "Other"}, headers=owner)).json() == {"results": []}
    await http.delete(f"/memories/{last['id']}", headers=owner)
    assert (await remember("Other")).status_code == 200
    await database.write(accounts.admit, "ann")
    assert (await remember("Third")).status_code == 200


@sqlite_only
async def test_signup_is_closed_by_default(backend, database_url):
    async with connected(backend.toolset("mimesis"), routes=backend.routes(), database=database_url) as http:
        response = await http.post("/auth/signup", json=ANN)
        assert (response.status_code, "codeweir account create" in response.json()["error"]) == (403, True)
        assert (await http.post("/auth/login", json=ANN)).status_code == 401


@sqlite_only
async def test_a_body_is_json_whatever_its_type_and_a_bad_one_is_named(http, token_for):
    headers = token_for("ann")[0] | {"content-type": "application/x-www-form-urlencoded"}
    assert (await http.post("/remember", content='\ufeff{"text": "é"}', headers=headers)).json()["text"] == "é"
    for path, body, cause in [
        ("/remember", b"text=hello", "JSON"),
        ("/remember", b'{"text": "\xff"}', "UTF-8"),
        ("/remember", b'{"other": ' + b"[" * 100_000, "JSON"),
        ("/remember", b"", "`text`"),
        ("/context", b'{"prompt": "p", "max_context_tokens": 0}', "max_context_tokens"),
        ("/context", b'{"prompt": "p", "budget_mode": "all"}', "adaptive, fixed"),
        ("/memories/search", b'{"query": "q", "limit": 100000}', "limit"),
        ("/auth/login", b'{"password": "p"}', "`user` or `email`"),
        ("/auth/signup", b'{"user": "bo", "email": "bo@example.com", "password": "short"}', "12"),
    ]:
        response = await http.post(path, content=body, headers=headers)
        assert (response.status_code, cause in response.json()["error"]) == (400, True), response.text
    for query in "limit=many", "offset=-1", "status=memory":
        assert (await http.get(f"/candidates?{query}", headers=headers)).status_code == 400
    assert (await http.delete("/memories/%00", headers=headers)).status_code == 404


@sqlite_only
async def test_llms_txt_describes_every_route_to_anyone(http):
    response = await http.get("/api/llms.txt")
    assert response.headers["content-type"].startswith("text/plain")
    assert [path for method, path, _ in ROUTES if f"{method} {path}" not in response.text] == ["/llms.txt"]


def test_mounting_the_routes_and_blanking_credentials_import_nothing_heavy():
    code = "import sys, memory.personal.routes, hosting.credentials.text; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"sqlalchemy", "numpy", "jsonschema_rs"}.isdisjoint(loaded)
