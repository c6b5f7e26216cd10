"""The gateway as an MCP client sees it: three tools, and any that are exposed beside them."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec

from gateway.audit.records import owner_of
from gateway.caller_catalogs import CallerCatalogs
from gateway.calls.observing import ShapeObserver
from gateway.definitions import TOOL_NAMES
from gateway.function_vectors import FunctionVectors
from gateway.introduction import Introductions
from gateway.policy import policy_meta
from gateway.runs.answers import NOTHING_RAN, Answer
from gateway.runs.runner import Runner
from gateway.secrets.masking import Masker
from hosting.caller import Caller
from hosting.errors import UserError
from hosting.toolset import Json, Request, ToolResult
from stubs.details import details
from stubs.listing import look_up
from stubs.names import bare
from stubs.shapes import Shape

if TYPE_CHECKING:
    from stubs.search.ranking import Closeness

T = TypeVar("T", bound=msgspec.Struct)

MOST_DETAILS = 100
OBSERVED_WAIT_S = 3
# How long the database may take over observed shapes.
DETAILS_WAIT_S = 2.0
SEARCH_WAIT_S = 0.25
# Gemini CLI adds this to the schema of every tool, for its own scheduling, and then sends it along.
CLIENTS_OWN_ARGUMENT = "wait_for_previous"


class Listing(msgspec.Struct, forbid_unknown_fields=True):
    query: str | None = None
    namespace: str | None = None
    cursor: str | None = None


class Details(msgspec.Struct, forbid_unknown_fields=True):
    functions: list[str] | str


class Execution(msgspec.Struct, forbid_unknown_fields=True):
    code: str | None = None
    timeout_s: Annotated[float, msgspec.Meta(ge=0)] | None = None
    resume: str | None = None
    cancel: bool | None = None


class GatewayTools:
    """The `Toolset` that clients talk to. A `UserError` becomes an error result, with any secret masked."""

    name = "codeweir"
    instructions = ""

    def __init__(
        self,
        catalogs: CallerCatalogs,
        runner: Runner,
        observer: ShapeObserver,
        vectors: FunctionVectors,
        introductions: Introductions,
        masker: Masker,
    ) -> None:
        self._vectors = vectors
        self._introductions = introductions
        self._catalogs = catalogs
        self._runner = runner
        self._observer = observer
        self._masker = masker

    async def list_tools(self, caller: Caller) -> Sequence[Json]:
        seen = await self._catalogs.for_browsing(caller, exposed_only=True)
        # With no output schema, since a call that needs approval is answered as a run is.
        shown = ("title", "description", "inputSchema", "annotations")
        exposed = [
            {"name": name}
            | {key: _without_header_marks(function.definition[key]) for key in shown if key in function.definition}
            | policy_meta(function)
            for name, function in seen.exposed.items()
        ]
        return (await self._introductions.of(caller)).definitions + exposed

    async def instructions_for(self, caller: Caller) -> str:
        return (await self._introductions.of(caller)).instructions

    async def call_tool(self, name: str, arguments: Json, request: Request) -> ToolResult:
        try:
            if name == "execute":
                with self._vectors.scripts:
                    return (await self.execute(arguments, request)).as_result()
            if name == "list_functions":
                return ToolResult.text(await self.list_functions(_parse(name, arguments, Listing), request.caller))
            if name == "get_function_details":
                names = _parse(name, arguments, Details).functions
                return ToolResult.text(await self.details([names] if isinstance(names, str) else names, request.caller))
            return await self._call_other(name, arguments, request)
        except UserError as error:
            return ToolResult.text(self._masker.mask(str(error)), is_error=True)

    async def execute(self, arguments: Json, request: Request) -> Answer:
        try:
            wanted = _parse("execute", arguments, Execution)
            if wanted.code and not wanted.resume and not wanted.cancel:
                answer = await self._runner.execute(wanted.code, wanted.timeout_s, request)
            elif wanted.resume and not wanted.code and wanted.cancel:
                answer = await self._runner.cancel(wanted.resume, request)
            elif wanted.resume and not wanted.code:
                answer = await self._runner.resume(wanted.resume, wanted.timeout_s, request)
            else:
                raise UserError(
                    "Give either code, a TypeScript script, or resume, the id of a run to wait for or to cancel."
                )
        except UserError as error:
            answer = Answer("failed", f"{error}\n{NOTHING_RAN}")
        except asyncio.CancelledError as stop:
            stop.__notes__ = [self._masker.mask(note) for note in getattr(stop, "__notes__", ())]
            raise
        return dataclasses.replace(answer, text=self._masker.mask(answer.text)) if self._masker else answer

    async def list_functions(self, wanted: Listing, caller: Caller) -> str:
        query = wanted.query if bare(wanted.query or "") else None
        if query and (seen := await self._catalogs.current(caller)).unusable:
            self._vectors.prepare(seen.whole)  # the model can load while servers are waited for
        if wanted.namespace:
            seen = await self._catalogs.with_namespaces(caller, [wanted.namespace])
        else:
            seen = await self._catalogs.for_browsing(caller)
        closeness = await self._vectors.closeness(seen.whole, query) if query else None
        found = await asyncio.to_thread(look_up, seen.catalog, query, wanted.namespace, wanted.cursor, closeness)
        if not isinstance(found, str):
            found = await asyncio.to_thread(found.text, await self._observed(caller, found.undeclared, SEARCH_WAIT_S))
        if query:
            self._vectors.prepare(seen.whole)  # only now, as loading would slow this answer
        else:
            self._vectors.expect_search(seen.whole)
        return found

    async def closeness(self, query: str, caller: Caller) -> "Closeness":
        """What a search by this caller would now know of the query's meaning."""
        return await self._vectors.closeness((await self._catalogs.current(caller)).whole, query)

    async def details(self, names: Sequence[str], caller: Caller) -> str:
        if all("." in name for name in names):
            seen = await self._catalogs.with_namespaces(caller, {name.partition(".")[0] for name in names})
        else:
            seen = await self._catalogs.for_browsing(caller)
        found = await asyncio.to_thread(lambda: [seen.catalog.find(name) for name in names[:MOST_DETAILS]])
        undeclared = [function.qualified for function in found if function and not function.declares_result]
        observed = await self._observed(caller, undeclared, DETAILS_WAIT_S)
        answer = await asyncio.to_thread(details, seen.catalog, names, observed)
        self._vectors.expect_search(seen.whole)
        return answer

    async def _observed(self, caller: Caller, functions: Sequence[str], wait_s: float) -> dict[str, Shape]:
        with contextlib.suppress(UserError, TimeoutError):
            async with asyncio.timeout(OBSERVED_WAIT_S):
                return await self._observer.shapes(owner_of(caller), functions, wait_s) if functions else {}
        return {}

    async def _call_other(self, name: str, arguments: Json, request: Request) -> ToolResult:
        seen = await self._catalogs.for_browsing(request.caller, exposed_only=True)
        if function := seen.exposed.get(name):
            if CLIENTS_OWN_ARGUMENT not in function.arguments.schema.keys:
                arguments = _without_clients_own(arguments)
            return await self._runner.call_exposed(function.qualified, arguments, request)
        seen = await self._catalogs.for_browsing(request.caller)
        if function := await asyncio.to_thread(seen.catalog.find, name):
            json = msgspec.json.encode(_without_clients_own(arguments)).decode()
            script = f"return await {function.qualified}({json if len(json) < 500 else '{...}'})"
            raise UserError(f"{name} is not a tool here, but a function for scripts. Call execute with code: {script}")
        raise UserError(f"There is no tool {name[:100]}. The tools are {', '.join(TOOL_NAMES)}.")


def _parse(tool: str, arguments: Json, form: type[T]) -> T:
    try:
        return msgspec.convert(_without_clients_own(arguments), form, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{str(error)[:300]}. {tool} takes: {', '.join(form.__struct_fields__)}.") from error


def _without_clients_own(arguments: Json) -> Json:
    return {key: value for key, value in arguments.items() if key != CLIENTS_OWN_ARGUMENT}


def _without_header_marks(value: object) -> object:
    """`x-mcp-header` asks a client to repeat an argument as a header, which only the upstream itself reads."""
    if isinstance(value, dict):
        return {key: _without_header_marks(item) for key, item in value.items() if key != "x-mcp-header"}
    return value
