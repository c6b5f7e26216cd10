"""Personal memory: candidates to review, memories, agents' tokens and the export, of one account."""

import asyncio
from typing import TYPE_CHECKING

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from codeweir.console.page_request import PageRequest
from hosting.caller import LOCAL, Caller, Profile
from hosting.errors import UserError
from memory.personal.items import KINDS

if TYPE_CHECKING:
    from memory.personal.store import PersonalMemory

PAGE = 25
PROFILES: dict[Profile, str] = {"propose": "Read and propose", "read": "Read only", "agent": "Read and write"}


async def show(visit: PageRequest) -> Response:
    if not visit.has_builtin("mimesis"):
        return await visit.page("absent.html", builtin="mimesis")
    if not visit.session.account and (not visit.session.operator or visit.text("tab") == "login"):
        return await visit.page("login.html", signup=visit.console.loaded.config.signup == "open")
    personal, owner = await _own(visit)
    tab, start, query = visit.text("tab"), int(visit.number("from")), visit.text("q")
    tab = tab if tab in ("memories", "tokens") else "candidates"
    totals = {
        "candidates": (await personal.candidates(owner, limit=1))["total"],
        "memories": (await personal.memories(owner, limit=1))["total"],
    }
    start = start if start < totals.get(tab, 0) else 0
    if tab == "tokens":
        items = (await personal.list_tokens(owner))["tokens"]
    elif tab == "candidates":
        items = (await personal.candidates(owner, limit=PAGE, offset=start))[tab]
    elif query:
        items = (await personal.search(owner, query, PAGE))["results"]
    else:
        items = (await personal.memories(owner, PAGE, start))[tab]
    return await visit.page(
        "personal.html",
        owner=owner.name,
        tab=tab,
        items=items,
        totals=totals,
        start=start,
        page=PAGE,
        kinds=KINDS,
        profiles=PROFILES,
    )


async def keep(visit: PageRequest) -> Response:
    """A text box changes line ends and shows secrets masked, so only the browser can tell whether it was edited."""
    personal, owner = await _own(visit)
    await personal.approve(owner, visit.text("id"), visit.fields.get("text"))
    return await visit.notice("Kept. Your agents can now recall it.")


async def discard(visit: PageRequest) -> Response:
    personal, owner = await _own(visit)
    await personal.reject(owner, visit.text("id"))
    return await visit.notice("Discarded. It will not be proposed again.")


async def remember(visit: PageRequest) -> Response:
    personal, owner = await _own(visit)
    memory = await personal.remember(owner, visit.text("text"), visit.text("kind"))
    return await visit.notice("That was already remembered." if memory.get("duplicate") else "Remembered.")


async def forget(visit: PageRequest) -> Response:
    personal, owner = await _own(visit)
    await personal.delete(owner, visit.text("id"))
    return await visit.notice("Deleted.")


async def create_token(visit: PageRequest) -> Response:
    personal, owner = await _own(visit)
    if (profile := next((each for each in PROFILES if each == visit.text("profile")), None)) is None:
        raise UserError(f"The profile must be one of {', '.join(PROFILES)}.")
    return await visit.page("token.html", token=await personal.create_token(owner, visit.text("agent"), profile))


async def revoke_token(visit: PageRequest) -> Response:
    personal, owner = await _own(visit)
    await personal.revoke_token(owner, visit.text("id"))
    return await visit.notice("Revoked.")


async def export(visit: PageRequest) -> Response:
    personal, owner = await _own(visit)
    everything = await personal.export(owner)
    body = await asyncio.to_thread(lambda: msgspec.json.format(msgspec.json.encode(everything)))
    return Response(
        body, 200, {"Content-Disposition": 'attachment; filename="personal-memory.json"'}, "application/json"
    )


async def _own(visit: PageRequest) -> tuple["PersonalMemory", Caller]:
    """The operator has the store of `local`, and needs a password for anyone else's."""
    name = visit.session.account or (LOCAL.name if visit.session.operator else None)
    if name is None or not visit.has_builtin("mimesis"):
        raise HTTPException(401, "Log in first.")
    return (await visit.console.backend()).personal, Caller(name)


ACTIONS = {
    "keep": keep,
    "discard": discard,
    "remember": remember,
    "forget": forget,
    "create-token": create_token,
    "revoke-token": revoke_token,
    "export": export,
}
