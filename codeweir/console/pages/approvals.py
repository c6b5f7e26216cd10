"""Approvals: the calls that wait for a person, and the latest decisions."""

import re
from functools import partial

from sqlalchemy import Connection
from starlette.responses import JSONResponse, Response

from codeweir.console.own_runs import is_own
from codeweir.console.page_request import PageRequest
from codeweir.console.pages import playground
from codeweir.console.paging import Paging
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision, Pause
from hosting.errors import UserError

SHOWN = 20
DECISIONS_SHOWN = 10


async def show(request: PageRequest) -> Response:
    """Arguments may be large and never change, so a poll reads them only when the list of pauses has changed."""
    ids = await request.database.read(stored_pauses.waiting_ids)
    paging = Paging.of(request, SHOWN, len(ids))
    decided = await request.database.read(stored_pauses.decided, DECISIONS_SHOWN)
    version = request.version_of(paging, ids, [(each.id, each.decided_at, _sequel(each)) for each in decided])
    if request.has(version):
        return Response(status_code=304)
    waiting = await request.database.read(_find_each, paging.cut(ids))
    response = await request.render("approvals.html", waiting=waiting, paging=paging, decided=decided, sequel=_sequel)
    response.headers["ETag"] = version
    return response


async def count(request: PageRequest) -> Response:
    return JSONResponse(len(await request.database.read(stored_pauses.waiting_ids)))


async def decide(request: PageRequest, *, approve: bool) -> Response:
    """A card of several calls sends `picking`, and `call-N` for each that is ticked."""
    only = [int(name[5:]) for name in request.fields if re.fullmatch(r"call-[0-9]{1,9}", name)] if approve else []
    if approve and request.text("picking") and not only:
        raise UserError("No call is ticked, so nothing was decided. Tick one, or deny them all.")
    decision = Decision(approve, only, rest=bool(request.text("rest")))
    pause = await request.database.write(stored_pauses.decide, request.text("id"), decision, by="console")
    if is_own(pause):
        return await playground.go_on(request, pause.id)  # as no agent will resume it
    return await request.notice(f"{pause.outcome_in_words} The agent can now resume it.")


def _sequel(pause: Pause) -> str:
    """What became of a decided run."""
    if pause.has_expired:
        return "Never resumed"
    return pause.status.capitalize() if pause.is_spent else "Not yet resumed"


def _find_each(connection: Connection, ids: list[str]) -> list[Pause]:
    return [pause for pause_id in ids if (pause := stored_pauses.find(connection, pause_id))]


ACTIONS = {"count": count, "approve": partial(decide, approve=True), "deny": partial(decide, approve=False)}
