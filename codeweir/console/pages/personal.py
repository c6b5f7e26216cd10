"""Personal memory: candidates to review, memories and their histories, tokens and the export, of one account."""

import asyncio
import functools

import msgspec
from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.responses import Response

from codeweir.console.account_tokens import tokens_of
from codeweir.console.matches import MOST_HITS, Matches, Weighed, matches_among
from codeweir.console.page_request import NEEDS_OPERATOR, PageRequest
from codeweir.console.paging import Paging
from hosting.access import tokens
from hosting.access.callers import SCOPE_KEY
from hosting.caller import LOCAL, Caller, Profile
from hosting.errors import UserError
from hosting.toolset import Json
from memory.personal.account_rows import space_of
from memory.personal.items import KINDS, MEMORY, REPLACED, STATUSES
from memory.personal.rights import Conflict, NotFound
from memory.personal.store import PersonalMemory
from memory.search import contents

PAGE = 25
PROFILES: dict[Profile, str] = {"propose": "Read and propose", "read": "Read only", "agent": "Read and write"}


async def show(request: PageRequest) -> Response:
    if not request.has_builtin("mimesis"):
        return await request.render("absent.html", builtin="mimesis")
    if not _owner_name(request) or (request.text("tab") == "login" and not request.session.account):
        return await request.render("login.html", signup=request.console.loaded.config.signup == "open")
    personal, owner = await _personal_memory(request)
    totals = {
        "candidates": (await personal.candidates(owner, limit=1))["total"],
        "memories": (await personal.memories(owner, limit=1))["total"],
    }
    render = functools.partial(request.render, owner=owner.name, totals=totals, kinds=KINDS, profiles=PROFILES)
    tab = request.text("tab")
    if memory_id := request.text("memory"):
        return await render("history.html", **await _history(personal, owner, memory_id))
    if tab == "tokens":
        found = await request.database.read(tokens_of, owner.name, request.session.id)
        return await render("tokens.html", tokens=found, is_open=await _lets_anyone_in(request))
    if tab != "memories":
        paging = Paging.of(request, PAGE, totals["candidates"])
        return await render("candidates.html", items=await _candidates(personal, owner, paging), paging=paging)
    if not request.text("q"):
        paging = Paging.of(request, PAGE, totals[tab])
        items = (await personal.memories(owner, PAGE, paging.start))[tab]
        return await render("memories.html", items=items, paging=paging, matches=None)
    # A poll does not search again until something has changed, since each search may cost a call to a model.
    version = request.version_of(totals, await request.database.read(contents.version_of, space_of(owner.name)))
    if request.has(version):
        return Response(status_code=304)
    matches = await _matches(request, personal, owner)
    paging = Paging.of(request, PAGE, len(matches.found))
    response = await render("memories.html", items=paging.cut(matches.found), paging=paging, matches=matches)
    if not matches.incomplete:
        response.headers["ETag"] = version
    return response


async def keep(request: PageRequest) -> Response:
    """A text box changes line ends and shows secrets masked, so only the browser can tell whether it was edited."""
    personal, owner = await _personal_memory(request)
    await personal.approve(owner, request.text("id"), request.fields.get("text"))
    return await request.notice("Kept. Your agents can now recall it.")


async def discard(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    await personal.reject(owner, request.text("id"))
    return await request.notice("Discarded. It will not be proposed again.")


async def remember(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    saved = await personal.remember(owner, request.text("text"), request.text("kind") or None)
    return await _saved(request, saved, "That was already remembered." if saved.get("duplicate") else "Remembered.")


async def correct(request: PageRequest) -> Response:
    """As with `keep`, the text comes only if it was edited."""
    personal, owner = await _personal_memory(request)
    old = await _present_memory(personal, owner, request.text("id"))
    text = request.fields.get("text", str(old["text"]))
    saved = await personal.remember(owner, text, request.text("kind") or None, replaces=old["id"])
    return await _saved(request, saved, "Nothing was changed." if saved.get("duplicate") else "Corrected.")


async def supersede(request: PageRequest) -> Response:
    """Has a memory that was just saved take the place of a close one."""
    personal, owner = await _personal_memory(request)
    new, old = [await _present_memory(personal, owner, request.text(name)) for name in ("id", "replaces")]
    saved = await personal.remember(owner, new["text"], new["kind"], replaces=old["id"])
    return await _saved(request, saved, "Replaced. The old memory is now in the new one's history.")


async def forget(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    # Of a memory that was corrected unseen, only the old wording would go, while the person took it all to be gone.
    if not request.text("wording"):
        await _present_memory(personal, owner, request.text("id"))
    await personal.delete(owner, request.text("wording") or request.text("id"))
    return await request.notice("Forgotten.")


async def create_token(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    if (profile := next((each for each in PROFILES if each == request.text("profile")), None)) is None:
        raise UserError(f"The profile must be one of {', '.join(PROFILES)}.")
    return await request.render("token.html", token=await personal.create_token(owner, request.text("agent"), profile))


async def revoke_token(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    await personal.revoke_token(owner, request.text("id"))
    if owner.name == LOCAL.name and await _lets_anyone_in(request):
        warning = "Revoked. But authentication is off, so the agent can still use this memory, with no token."
        return await request.notice(warning, "warn")
    return await request.notice("Revoked.")


async def require_tokens(request: PageRequest) -> Response:
    """The console has sessions of its own, so this does not shut it."""
    if not request.session.operator:
        raise HTTPException(401, NEEDS_OPERATOR)
    await request.database.write(lambda connection: tokens.tell_servers(connection, require_token=True))
    return await request.notice("Authentication is on. Every HTTP client now needs a token.")


async def export(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    everything = await personal.export(owner)
    body = await asyncio.to_thread(lambda: msgspec.json.format(msgspec.json.encode(everything)))
    return Response(
        body, 200, {"Content-Disposition": 'attachment; filename="personal-memory.json"'}, "application/json"
    )


def _owner_name(request: PageRequest) -> str | None:
    """The operator has the store of `local`, but never in place of an account whose login has ended."""
    session = request.session
    return session.account or (LOCAL.name if session.operator and not session.account_ended else None)


async def _personal_memory(request: PageRequest) -> tuple[PersonalMemory, Caller]:
    name = _owner_name(request)
    if name is None or not request.has_builtin("mimesis"):
        raise HTTPException(401, "Log in first.")
    return (await request.console.backend()).personal, Caller(name)


async def _lets_anyone_in(request: PageRequest) -> bool:
    """Only the operator is told, who alone can change it."""
    return request.session.operator and not await request.http.scope[SCOPE_KEY].authentication_is_on()


async def _candidates(personal: PersonalMemory, owner: Caller, paging: Paging) -> list[Json]:
    """A correction is `outdated` once its memory has been corrected otherwise."""
    items = (await personal.candidates(owner, limit=PAGE, offset=paging.start))["candidates"]
    target_ids = [item["replaces"] for item in items if "replaces" in item]
    targets = await personal.read(owner, "read", lambda rows: rows.by_id(target_ids))
    replaced = {id for id, target in targets.items() if target.status == REPLACED}
    return [item | {"outdated": item.get("replaces") in replaced} for item in items]


async def _matches(request: PageRequest, personal: PersonalMemory, owner: Caller) -> Matches:
    query, however_far = request.text("q"), bool(request.text("all"))
    # Only the operator is told why a search failed, since the cause may name the model's address.
    results = await personal.find(replace(owner, personal_only=not request.session.operator), query, MOST_HITS)
    by_id = await personal.read(owner, "read", lambda rows: rows.by_id([hit.id for hit in results.hits]))
    hits = (
        Weighed(item.shown(), f"{item.text} {item.source_date or ''}", hit.similarity)
        for hit in results.hits
        if (item := by_id.get(hit.id)) and item.status == MEMORY
    )
    return await asyncio.to_thread(matches_among, hits, query, results.incomplete, however_far=however_far)


async def _history(personal: PersonalMemory, owner: Caller, id: str) -> Json:
    """Of the memory that stands in that one's place today."""
    try:
        latest = await personal.read(owner, "read", lambda rows: rows.latest(rows.get(id)))
    except NotFound:
        latest = None
    if latest is None or latest.status in STATUSES:
        raise NotFound("That memory was not found. It may have been forgotten.")
    return await personal.explain(owner, latest.id)


async def _present_memory(personal: PersonalMemory, owner: Caller, id: str) -> Json:
    item = await personal.read(owner, "read", lambda rows: rows.by_id([id]).get(id))
    if item is None or item.status != MEMORY:
        raise Conflict("Nothing was changed: that memory has been corrected or forgotten in the meantime.")
    return item.shown()


async def _saved(request: PageRequest, saved: Json, message: str) -> Response:
    if "similar" in saved:
        return await request.render("similar.html", saved=saved, message=message)
    return await request.notice(message)


ACTIONS = {
    "keep": keep,
    "discard": discard,
    "remember": remember,
    "correct": correct,
    "supersede": supersede,
    "forget": forget,
    "create-token": create_token,
    "revoke-token": revoke_token,
    "require-tokens": require_tokens,
    "export": export,
}
