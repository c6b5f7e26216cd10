"""Playground: write a script, see its errors at their lines, and run it as an agent would."""

import re
from collections.abc import Sequence

from starlette.responses import JSONResponse, Response

from codeweir.console.page_request import PageRequest
from gateway.audit import store
from gateway.pauses import stored_pauses
from gateway.runs.answers import Answer
from gateway.settings.servers import ServerConfig
from hosting.caller import LOCAL, Caller
from hosting.credentials.marker import with_present_marker
from hosting.errors import UserError
from hosting.toolset import Json, Request
from stubs.catalog import Catalog
from stubs.checking import Problem, Refused

# No example needs the embedding model, or changes what was there before.
PLAIN = """\
// A script is TypeScript. Only what it returns or logs reaches the model.
const orders = Array.from({ length: 1000 }, (_, n) => ({ id: n, total: (n * 37) % 250 }));
const large = orders.filter((order) => order.total > 200);
console.log("Looked at", orders.length, "orders");
return { large: large.length, first: large[0] };
"""

TODOS = """\
// Make a todo list in the bundled memory. Six calls are made, and one line comes back.
const { list } = await Mimir.todoList({ operation: "create", title: "Try Codeweir" });
const titles = ["Run a script", "Find it under Runs", "Connect a client"];
const made = await Promise.all(
  titles.map((title) => Mimir.todo({ operation: "create", title, list_id: list.id })),
);
await Mimir.todo({ operation: "complete", todo_id: made[0].todo.id });

const { stats } = await Mimir.todoList({ operation: "get_stats", list_id: list.id });
return `${stats.completed} of ${stats.total} done`;
"""

PROPOSAL = """\
// Propose a memory, as an agent would. It waits under Personal memory until you keep it.
const candidate = await Mimesis.mimesisProposeMemory({
  text: "Prefers short answers, with the result first.",
  rationale: "An example from the playground.",
  kind: "preference",
});
return candidate.status;
"""

PAUSE = """\
// An agent may not approve its own proposal, so the second call pauses the run for you.
const candidate = await Mimesis.mimesisProposeMemory({
  text: "Is trying out Codeweir.",
  rationale: "An example from the playground.",
});
const kept = await Mimesis.mimesisApproveCandidate({ id: candidate.id });
return kept.status;
"""

MISTAKE = """\
// The whole script is checked first, so a mistake in its last line means that nothing runs.
const names = ["ada", "grace"].map((name) => name.toUpperCase());
return nmes.join(", ");
"""

# Each with the bundled server that it calls.
EXAMPLES = (
    ("Make a todo list", "mimir", TODOS),
    ("Pause for approval", "mimesis", PAUSE),
    ("Propose a memory", "mimesis", PROPOSAL),
    ("Filter data", None, PLAIN),
    ("Catch a mistake", None, MISTAKE),
)


def examples_for(catalog: Catalog, servers: Sequence[ServerConfig]) -> dict[str, str]:
    """Those that can run here, by title, under the namespaces that the bundled servers have here."""
    builtins: dict[str, str] = {server.name: server.builtin for server in servers if server.builtin}
    namespaces = {
        builtins[listing.name]: namespace
        for namespace, listing in catalog.namespaces.items()
        if listing.name in builtins and catalog.members[namespace]
    }
    return {
        title: code.replace(f"{needs.title()}.", f"{namespaces[needs]}.") if needs else code
        for title, needs, code in EXAMPLES
        if needs is None or needs in namespaces
    }


# The console resumes this caller's runs with full rights, so its name has a space that no token's agent can have.
PLAYGROUND_CALLER = Caller(LOCAL.name, "web\N{NO-BREAK SPACE}console")
_FAILED_AT = re.compile(r"^line (\d+): ", re.MULTILINE)


async def show(request: PageRequest) -> Response:
    catalog = (await request.gateway.catalogs.for_browsing(PLAYGROUND_CALLER)).catalog
    examples = examples_for(catalog, request.gateway.loaded.config.servers)
    code = None
    if run_id := request.text("run"):
        if (run := await request.database.read(store.find_run, run_id)) is None:
            raise UserError("That run is no longer kept.")
        code = with_present_marker(run.script)
    elif function := catalog.functions.get(request.text("function")):
        code = f"return await {function.qualified}({{}});\n"
    return await request.render(
        "playground.html",
        examples=examples,
        code=code,
        names=" ".join(catalog.functions),
        limits=request.gateway.limits,
    )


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
    return await execute(request, {"code": code, "timeout_s": request.number("timeout_s")})


async def execute(request: PageRequest, arguments: Json) -> Response:
    answer = await request.gateway.tools.execute(arguments, Request(PLAYGROUND_CALLER))
    await request.gateway.audit.flush()
    return await request.render(
        "answer.html",
        answer=answer,
        line=_failed_line(answer),
        run=answer.run_id and await request.database.read(store.find_run, answer.run_id),
        pause=answer.pause_id and await request.database.read(stored_pauses.find, answer.pause_id),
    )


def _failed_line(answer: Answer) -> str:
    found = _FAILED_AT.search(answer.text) if answer.kind == "failed" else None
    return found[1] if found else ""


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


ACTIONS = {"check": check, "run": run}
