"""Personal memory: candidates to review, memories, agents' tokens and the export, of one account."""

import asyncio

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from codeweir.console.page_request import PageRequest
from hosting.caller import LOCAL, Caller, Profile
from hosting.errors import UserError
from memory.personal.items import KINDS
from memory.personal.store import PersonalMemory

PAGE = 25
PROFILES: dict[Profile, str] = {"propose": "Read and propose", "read": "Read only", "agent": "Read and write"}


async def show(request: PageRequest) -> Response:
    if not request.has_builtin("mimesis"):
        return await request.render("absent.html", builtin="mimesis")
    if not request.session.account and (not request.session.operator or request.text("tab") == "login"):
        return await request.render("login.html", signup=request.console.loaded.config.signup == "open")
    personal, owner = await _personal_memory(request)
    tab, start, query = request.text("tab"), int(request.number("from")), request.text("q")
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
    return await request.render(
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
    memory = await personal.remember(owner, request.text("text"), request.text("kind"))
    return await request.notice("That was already remembered." if memory.get("duplicate") else "Remembered.")


async def forget(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    await personal.delete(owner, request.text("id"))
    return await request.notice("Deleted.")


async def create_token(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    if (profile := next((each for each in PROFILES if each == request.text("profile")), None)) is None:
        raise UserError(f"The profile must be one of {', '.join(PROFILES)}.")
    return await request.render("token.html", token=await personal.create_token(owner, request.text("agent"), profile))


async def revoke_token(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    await personal.revoke_token(owner, request.text("id"))
    return await request.notice("Revoked.")


async def export(request: PageRequest) -> Response:
    personal, owner = await _personal_memory(request)
    everything = await personal.export(owner)
    body = await asyncio.to_thread(lambda: msgspec.json.format(msgspec.json.encode(everything)))
    return Response(
        body, 200, {"Content-Disposition": 'attachment; filename="personal-memory.json"'}, "application/json"
    )


async def _personal_memory(request: PageRequest) -> tuple[PersonalMemory, Caller]:
    """The operator has the store of `local`, and needs a password for anyone else's."""
    name = request.session.account or (LOCAL.name if request.session.operator else None)
    if name is None or not request.has_builtin("mimesis"):
        raise HTTPException(401, "Log in first.")
    return (await request.console.backend()).personal, Caller(name)


ACTIONS = {
    "keep": keep,
    "discard": discard,
    "remember": remember,
    "forget": forget,
    "create-token": create_token,
    "revoke-token": revoke_token,
    "export": export,
}
