"""Playground: write a script, see its errors at their lines, and run it as an agent would."""

from collections.abc import Sequence

import msgspec
from starlette.responses import JSONResponse, Response

from codeweir.console.examples import examples_for
from codeweir.console.own_runs import PLAYGROUND_CALLER, OwnRun, is_own
from codeweir.console.page_request import LOCATION_HEADER, PageRequest
from gateway.audit import store, summaries
from gateway.audit.log import KEPT_CHARS
from gateway.audit.records import RunRecord
from gateway.calls import stored_results
from gateway.pauses import stored_pauses
from hosting.credentials.marker import with_present_marker
from hosting.errors import UserError
from hosting.toolset import Request
from stubs.checking import Problem, Refused


async def show(request: PageRequest) -> Response:
    """Its `answer` is a run's id. A poll gets the page only when that run, or those running, have changed."""
    gateway, database = request.gateway, request.database
    await gateway.audit.catch_up()
    running = await database.read(summaries.running_by, PLAYGROUND_CALLER.name, PLAYGROUND_CALLER.agent)
    record = await database.read(store.find_run, request.text("answer"))
    shown = await database.read(OwnRun.read, record) if record and is_own(record) else None
    version = request.version_of([run["id"] for run in running], shown and (shown.record, shown.pause))
    if request.has(version):
        return Response(status_code=304)
    catalog = (await gateway.catalogs.for_browsing(PLAYGROUND_CALLER)).catalog
    code = None
    if run_id := request.text("run"):
        _, code = await script_of_run(request, run_id)
    elif function := catalog.functions.get(request.text("function")):
        code = f"return await {function.qualified}({{}});\n"
    response = await request.render(
        "playground.html",
        examples=examples_for(catalog, gateway.loaded.config.servers),
        code=code,
        names=" ".join(catalog.functions),
        limits=gateway.limits,
        running=running,
        shown=shown,
    )
    response.headers["ETag"] = version
    return response


async def script_of_run(request: PageRequest, run_id: str) -> tuple[RunRecord, str]:
    if (run := await request.database.read(store.find_run, run_id)) is None:
        raise UserError("That run is no longer kept.")
    if len(run.script) >= KEPT_CHARS["script"]:
        raise UserError("That run's script was too long to keep whole, so it cannot be used again.")
    return run, with_present_marker(run.script)


async def check(request: PageRequest) -> Response:
    gateway, code = request.gateway, request.fields.get("code", "")
    if not code.strip() or len(code) > gateway.limits.script_chars:
        return JSONResponse([])
    try:
        script = await gateway.checker.check(code, await (await gateway.catalogs.current(PLAYGROUND_CALLER)).api())
    except Refused as refusal:
        return _diagnostics(request, refusal.problems, "error")
    return _diagnostics(request, script.hints, "hint")


async def run(request: PageRequest) -> Response:
    if not (code := request.fields.get("code", "")).strip():
        raise UserError("Write a script first, or pick an example.")
    gateway, arguments = request.gateway, {"code": code, "timeout_s": request.number("timeout_s")}
    answer = await gateway.tools.execute(arguments, Request(PLAYGROUND_CALLER))
    if not answer.run_id:
        raise UserError(answer.text)
    try:
        if answer.kind != "paused":
            json, owner = msgspec.json.encode(answer), PLAYGROUND_CALLER.name
            await request.database.write(stored_results.keep_answer, owner, answer.run_id, json, gateway.limits)
        await gateway.audit.flush()
    except UserError as error:
        raise UserError(f"The script ran, but its answer could not be kept. {error}\n{answer.text}") from None
    response = await request.render("run_news.html", answer=answer)  # for someone who has left the page meanwhile
    response.headers[LOCATION_HEADER] = f"playground?answer={answer.run_id}"
    return response


async def resume(request: PageRequest) -> Response:
    return await go_on(request, request.text("id"))


async def go_on(request: PageRequest, pause_id: str) -> Response:
    """Resumes a playground run that has been decided."""
    pause = await request.database.read(stored_pauses.find, pause_id)
    record = await request.database.read(store.find_run, pause.run_id) if pause else None
    if not (record and is_own(record)):
        raise UserError("Only a run that began in the playground is resumed here.")
    # By the run's id and not the pause's, so that its answer is kept.
    answer = await request.gateway.tools.execute({"resume": record.id}, Request(PLAYGROUND_CALLER))
    await request.gateway.audit.catch_up()
    if not answer.run_id:
        cause = answer.text.partition("\n")[0]
        raise UserError(f"{cause}\nThe decision stands. Resume the run in the playground, or on its page under Runs.")
    return await request.render("run_news.html", answer=answer)


def _diagnostics(request: PageRequest, problems: Sequence[Problem], severity: str) -> Response:
    mask = request.console.masker.mask
    return JSONResponse(
        [
            {
                "line": problem.line or 1,
                "severity": severity,
                "message": mask(f"{problem.message} {problem.fix}".strip()),
            }
            for problem in problems
        ]
    )


ACTIONS = {"check": check, "run": run, "resume": resume}
