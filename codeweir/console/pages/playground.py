"""Playground: write a script, see its errors at their lines, and run it as an agent would."""

import re
from collections.abc import Sequence

from starlette.responses import JSONResponse, Response

from codeweir.console.examples import examples_for
from codeweir.console.page_request import PageRequest
from gateway.audit import store
from gateway.policy import pauses
from gateway.runs.answers import Answer
from hosting.caller import LOCAL, Caller
from hosting.credentials.marker import with_present_marker
from hosting.errors import UserError
from hosting.toolset import Json, Request
from stubs.checking import Problem, Refused

# The console resumes this caller's runs with full rights, so its name has a space that no token's agent can have.
PLAYER = Caller(LOCAL.name, "web\N{NO-BREAK SPACE}console")
_FAILED_AT = re.compile(r"^line (\d+): ", re.MULTILINE)


async def show(visit: PageRequest) -> Response:
    catalog = (await visit.gateway.catalogs.for_browsing(PLAYER)).catalog
    examples = examples_for(catalog, visit.gateway.loaded.config.servers)
    code = None
    if run_id := visit.text("run"):
        if (run := await visit.database.read(store.find_run, run_id)) is None:
            raise UserError("That run is no longer kept.")
        code = with_present_marker(run.script)
    elif function := catalog.functions.get(visit.text("function")):
        code = f"return await {function.qualified}({{}});\n"
    return await visit.page(
        "playground.html",
        examples=examples,
        code=code,
        names=" ".join(catalog.functions),
        limits=visit.gateway.limits,
    )


async def check(visit: PageRequest) -> Response:
    gateway, code = visit.gateway, visit.fields.get("code", "")
    if not code.strip() or len(code) > gateway.limits.script_chars:
        return JSONResponse([])
    try:
        script = await gateway.checker.check(code, await (await gateway.catalogs.current(PLAYER)).api())
    except Refused as refusal:
        return _diagnostics(visit, refusal.problems, "error")
    return _diagnostics(visit, script.hints, "hint")


async def run(visit: PageRequest) -> Response:
    if not (code := visit.fields.get("code", "")).strip():
        raise UserError("Write a script first, or pick an example.")
    return await execute(visit, {"code": code, "timeout_s": visit.number("timeout_s")})


async def execute(visit: PageRequest, arguments: Json) -> Response:
    answer = await visit.gateway.tools.execute(arguments, Request(PLAYER))
    await visit.gateway.audit.flush()
    return await visit.page(
        "answer.html",
        answer=answer,
        line=_failed_line(answer),
        run=answer.run_id and await visit.database.read(store.find_run, answer.run_id),
        pause=answer.pause_id and await visit.database.read(pauses.find, answer.pause_id),
    )


def _failed_line(answer: Answer) -> str:
    found = _FAILED_AT.search(answer.text) if answer.kind == "failed" else None
    return found[1] if found else ""


def _diagnostics(visit: PageRequest, problems: Sequence[Problem], severity: str) -> Response:
    mask = visit.console.masker.mask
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


ACTIONS = {"check": check, "run": run}
