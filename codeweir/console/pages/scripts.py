"""Scripts: the saved scripts of the operator's folder and of each account, and saving one from a run."""

import asyncio
from typing import NamedTuple

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response

from codeweir.console.own_runs import PLAYGROUND_CALLER
from codeweir.console.page_request import PageRequest
from codeweir.console.pages.playground import script_of_run
from codeweir.console.paging import Paging
from codeweir.console.saved_form import as_saved_script
from gateway.pauses import stored_pauses
from gateway.pauses.asking import Decision
from gateway.saved import saved_rows
from hosting.caller import Caller
from hosting.errors import UserError
from hosting.toolset import Request
from stubs.checking.saved.reading import SavedScript, key_of, read_saved

PAGE = 50
DESCRIPTION = "Say here what it does. Agents find it by these words."
# The script gives the refusal as its result, so that the message is not wrapped in a failed run's.
SAVING = "try {{ await Gateway.save({}); }} catch (error) {{ return error.message; }}\nreturn null;"


class ListedScript(NamedTuple):
    script: SavedScript
    caller: str
    """Empty for a script in the operator's folder."""
    saved_at: float


async def show(request: PageRequest) -> Response:
    if run_id := request.text("run"):
        run, code = await script_of_run(request, run_id)
        draft = await asyncio.to_thread(as_saved_script, code, DESCRIPTION)
        return await request.render("save.html", run=run, owner=run.caller.removeprefix("worker for "), code=draft)
    shared = request.gateway.shelves.shared
    every = [saved_rows.SavedRow("", script.name, script.code, 0) for script in shared.values()]
    every += await request.database.read(saved_rows.load, None)

    def read(row: saved_rows.SavedRow) -> ListedScript:
        script = read_saved(row.name, row.code) if row.caller else shared[key_of(row.name)]
        return ListedScript(script, row.caller, row.saved_at)

    paging = Paging.of(request, PAGE, len(every))
    chosen = None
    if name := request.text("name"):
        wanted = (request.text("caller"), key_of(name))
        if (found := next((each for each in every if (each.caller, key_of(each.name)) == wanted), None)) is None:
            raise HTTPException(404, "That script is no longer saved.")
        chosen = await asyncio.to_thread(read, found)
    listed = await asyncio.to_thread(lambda: [read(each) for each in paging.cut(every)])
    return await request.render("scripts.html", listed=listed, chosen=chosen, paging=paging)


async def save(request: PageRequest) -> Response:
    """As the account itself would, so that the script is checked against that account's functions."""
    owner, name, code = request.text("caller"), request.text("name"), request.fields.get("code", "")
    if DESCRIPTION in code:
        raise UserError("Write what the script does in its doc comment, since agents find it by those words.")
    if key_of(name) in (key_of(taken) for taken, _ in await request.database.read(saved_rows.stamps, owner)):
        raise UserError(f"{owner} already has a script `{name}`. Choose another name, or remove that one first.")
    script = SAVING.format(msgspec.json.encode({"name": name, "code": code}).decode())
    tools, as_owner = request.gateway.tools, Request(Caller(owner, PLAYGROUND_CALLER.agent))
    answer = await tools.execute({"code": script}, as_owner)
    if answer.pause_id:  # policy asks about the one call, which is what the operator has just written and sent
        await request.database.write(stored_pauses.decide, answer.pause_id, Decision(approve=True), by="console")
        answer = await tools.execute({"resume": answer.pause_id}, as_owner)
    if refusal := msgspec.json.decode(answer.text)["result"] if answer.kind == "ok" else answer.text:
        raise UserError(refusal)
    return await request.notice(f"Saved. Scripts of {owner} can now call `{SavedScript(name, code).qualified}`.")


async def remove(request: PageRequest) -> Response:
    if not await request.database.write(saved_rows.remove, request.text("caller"), request.text("name")):
        raise UserError("That script is no longer saved.")
    return await request.notice(f"Removed `{request.text('name')}`.")


ACTIONS = {"save": save, "remove": remove}
