"""Every tool and every route, held against other users, profiles and credentials."""

import json

import pytest

from hosting.caller import Caller
from hosting.toolset import Request
from memory.personal.routes import PREFIXES, ROUTES
from tests.support.mimir import Client, Failed, sqlite_only
from tests.support.serving import request

ANN = Caller("ann")
PROFILES = ["read", "propose", "agent", "owner"]
SECRET = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
PUBLIC = {"/auth/signup", "/auth/login", "/llms.txt"}
# The least profile that may, and the arguments. `id` says which of Ann's things to name.
TOOLS = {
    "mimesis_context": ("read", {"prompt": "quokka", "budget_mode": "fixed", "debug": True}),
    "mimesis_list_candidates": ("read", {}),
    "mimesis_explain": ("read", {"id": "memory", "prompt": "quokka"}),
    "mimesis_propose_memory": ("propose", {"text": "QUOKKA GUESS", "rationale": "r"}),
    "mimesis_remember": ("agent", {"text": "QUOKKA FACT"}),
    "mimesis_approve_candidate": ("agent", {"id": "candidate"}),
    "mimesis_reject_candidate": ("agent", {"id": "other candidate"}),
    "mimesis_forget": ("owner", {"id": "other memory"}),
}
PATHS = {
    "/context": TOOLS["mimesis_context"],
    "/candidates": TOOLS["mimesis_list_candidates"],
    "/memories/{id}/explain": TOOLS["mimesis_explain"],
    "/memories/search": ("read", {"query": "quokka"}),
    "/profile": ("read", {}),
    "/propose-memory": TOOLS["mimesis_propose_memory"],
    "/remember": TOOLS["mimesis_remember"],
    "/candidates/{id}/approve": TOOLS["mimesis_approve_candidate"],
    "/candidates/{id}/reject": TOOLS["mimesis_reject_candidate"],
    "/account/export": ("owner", {}),
    "/memories/{id}": ("owner", {"id": "memory"}),
    "/auth/token": ("owner", {"agent": "new"}),
    "/auth/tokens": ("owner", {}),
    "/auth/tokens/{id}/revoke": ("owner", {"id": "token"}),
    "/auth/logout": ("read", {}),
}
METHODS = {path: method for method, path, _ in ROUTES}


@pytest.fixture
async def things(personal, token_for):
    return {
        "memory": (await personal.remember(ANN, "quokka fact", "identity"))["id"],
        "other memory": (await personal.remember(ANN, "quokka tale"))["id"],
        "candidate": (await personal.propose(ANN, "quokka guess", "quokka"))["id"],
        "other candidate": (await personal.propose(ANN, "quokka hunch", "quokka"))["id"],
        "token": token_for("ann", agent="quokka")[1],
    }


def naming(things, arguments):
    return arguments | {"id": things[arguments["id"]]} if "id" in arguments else arguments


async def ask(http, path, things, headers, prefix=""):
    arguments = naming(things, PATHS[path][1]) | {"user": "ann"}
    url = prefix + path.format(**arguments)
    return await http.request(METHODS[path], url, json=arguments, params={"user": "ann"}, headers=headers)


async def call(http, tool, things, headers):
    body = request("tools/call", name=tool, arguments=naming(things, TOOLS[tool][1]))
    return await http.post("/mcp", json=body, headers=headers)


async def state(personal):
    return await personal.export(ANN) | {"exported_at": None}


@sqlite_only
async def test_the_tables_cover_every_tool_and_route(ann):
    assert set(ann.toolset.tools) == set(TOOLS)
    assert set(METHODS) == set(PATHS) | PUBLIC


async def test_no_route_or_tool_crosses_users(http, personal, things, token_for):
    before = await state(personal)
    answers = []
    for number, prefix in enumerate(PREFIXES):
        headers, _ = token_for(f"bob{number}")
        for path in PATHS:
            response = await ask(http, path, things, headers, prefix)
            assert response.status_code == (404 if "{id}" in path else 200), path
            answers.append(response.text)
    headers, _ = token_for("carol")
    for name, (_, arguments) in TOOLS.items():
        response = await call(http, name, things, headers)
        assert response.json()["result"].get("isError", False) == ("id" in arguments), name
        answers.append(response.text)
    assert [word for word in ("quokka", "duplicate", '"ann"', *things.values()) if word in "".join(answers)] == []
    assert await state(personal) == before


@sqlite_only
async def test_every_private_route_needs_a_token_even_from_this_machine(http, things):
    for headers in {}, {"authorization": "Bearer mt_wrong"}:
        for path in PATHS:
            response = await ask(http, path, things, headers)
            assert (response.status_code, list(response.json())) == (401, ["error"]), path


@sqlite_only
@pytest.mark.parametrize("profile", PROFILES)
async def test_a_profile_allows_the_same_on_tools_and_routes(http, things, token_for, profile):
    headers, _ = token_for("ann", profile)
    allowed = PROFILES[: PROFILES.index(profile) + 1]
    for name, (least, _) in TOOLS.items():
        response = await call(http, name, things, headers)
        assert response.json()["result"].get("isError", False) == (least not in allowed), name
    for path, (least, _) in PATHS.items():
        assert (await ask(http, path, things, headers)).status_code == (200 if least in allowed else 403), path


@sqlite_only
async def test_a_worker_uses_its_starters_store_with_no_more_than_their_profile(ann, personal, things):
    worker = Client(ann.toolset, Caller("planner", "worker", on_behalf_of=Caller("ann", profile="propose")))
    shown = (await worker.mimesis_context(prompt="quokka"))["memory_ids"]
    assert set(shown) == {things["memory"], things["other memory"]}
    proposed = await worker.mimesis_propose_memory(text="From a plan", rationale="r")
    assert (await ann.mimesis_explain(id=proposed["id"]))["history"][0]["actor"] == "worker"
    with pytest.raises(Failed, match="`propose` may not remember"):
        await worker.mimesis_remember(text="Too much")
    bobs_worker = Client(ann.toolset, Caller("planner", "worker", on_behalf_of=Caller("bob")))
    assert (await bobs_worker.mimesis_list_candidates())["total"] == 0


@sqlite_only
async def test_a_credential_is_refused_in_every_field_and_never_echoed(http, ann, personal, things, token_for):
    headers, _ = token_for("ann")
    before = await state(personal)
    writes = [
        ("mimesis_remember", "/remember", {"text": "t", "kind": "fact"}),
        ("mimesis_propose_memory", "/propose-memory", {"text": "t", "rationale": "r", "kind": "fact"}),
        ("mimesis_approve_candidate", "/candidates/{id}/approve", {"text": "t"}),
        ("mimesis_reject_candidate", "/candidates/{id}/reject", {"reason": "r"}),
        (None, "/auth/token", {"agent": "a", "profile": "read"}),
        (None, "/auth/signup", {"user": "u", "email": "u@example.com", "agent": "a"}),
    ]
    for tool, path, fine in writes:
        target = {"id": things["candidate"]} if "{id}" in path else {}
        for field in fine:
            for value in SECRET, [SECRET], {"key": SECRET}, f"{SECRET} " * 1000:
                given = fine | {field: value}
                body = given | {"password": "long enough to pass"}
                response = await http.post(path.format(**target), json=body, headers=headers)
                assert (response.status_code, SECRET[-12:] in response.text) == (400, False), (path, field)
                if tool:
                    result = await ann.toolset.call_tool(tool, given | target, Request(ANN))
                    assert (result.is_error, SECRET[-12:] in json.dumps(result.content)) == (True, False), (tool, field)
    assert SECRET not in (await http.post(f"/candidates/{SECRET}/approve", headers=headers)).text
    assert await state(personal) == before
