"""Approvals: the calls that wait for a person."""

import hashlib
from functools import partial

from sqlalchemy import Connection
from starlette.responses import JSONResponse, Response

from codeweir.console.page_request import PageRequest
from codeweir.console.pages import playground
from gateway.audit import store
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Pause

SHOWN = 20


async def show(request: PageRequest) -> Response:
    """Arguments may be large and never change, so a poll reads them only when the list of pauses has changed."""
    ids, start = await request.database.read(stored_pauses.waiting_ids), int(request.number("from"))
    start = start if start < len(ids) else 0
    version = hashlib.sha256(f"{start}{ids}".encode()).hexdigest()
    if version in request.http.headers.get("If-None-Match", ""):
        return Response(status_code=304)
    waiting = await request.database.read(_find_each, ids[start : start + SHOWN])
    response = await request.render("approvals.html", waiting=waiting, total=len(ids), start=start, page=SHOWN)
    response.headers["ETag"] = f'"{version}"'
    return response


async def count(request: PageRequest) -> Response:
    return JSONResponse(len(await request.database.read(stored_pauses.waiting_ids)))


async def decide(request: PageRequest, *, approve: bool) -> Response:
    pause_id = request.text("id")
    await request.database.write(stored_pauses.decide, pause_id, approve=approve, by="console")
    if await request.database.read(_began_in_playground, pause_id):  # so no agent will resume it
        return await playground.execute(request, {"resume": pause_id})
    return await request.notice(f"{'Approved' if approve else 'Denied'} `{pause_id}`. The agent can now resume it.")


def _began_in_playground(connection: Connection, pause_id: str) -> bool:
    pause = stored_pauses.find(connection, pause_id)
    run = store.find_run(connection, pause.run_id) if pause else None
    return run is not None and (run.caller, run.agent) == (
        playground.PLAYGROUND_CALLER.name,
        playground.PLAYGROUND_CALLER.agent,
    )


def _find_each(connection: Connection, ids: list[str]) -> list[Pause]:
    return [pause for pause_id in ids if (pause := stored_pauses.find(connection, pause_id))]


ACTIONS = {"count": count, "approve": partial(decide, approve=True), "deny": partial(decide, approve=False)}
