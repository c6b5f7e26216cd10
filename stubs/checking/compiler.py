"""One TypeScript compiler process. Its API is not stable, and only this module knows it."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

HOME = Path(__file__).parents[1] / "_vendor" / "typescript"
PROGRAM = HOME / ("tsc.exe" if sys.platform == "win32" else "tsc")
# Checking one file uses one thread: more of them, or signals to interrupt it, only cost CPU. Nobody reads its profile.
# Its heap is small, so by default it would collect garbage every few scripts.
ENVIRONMENT = {"GOMAXPROCS": "1", "GOGC": "250", "GODEBUG": "memprofilerate=0,asyncpreemptoff=1"}

API, SCRIPT = "/api.d.ts", "/script.ts"
OPTIONS = {
    "target": 11,  # ES2024, so that decorators and `using` are rewritten. Enums must be given as numbers.
    "strict": False,
    "noLib": True,
    "noResolve": True,
    "types": [],
    "skipLibCheck": True,
    "allowUnreachableCode": True,
    "removeComments": True,
    "sourceMap": True,
}
MAX_PROJECTS = 16
MAX_PROJECT_CHARS = 4_000_000
REQUEST, RESPONSE = 1, 4

LIB_REFERENCE = re.compile(r'^/// <reference lib="(.+?)"', re.M)
LIB_COMMENT = re.compile(r"^[ \t]*(?:/\*[^*]*\*+(?:[^/*][^*]*\*+)*/|//.*)", re.M)

T = TypeVar("T")


class CompilerFailed(Exception):
    """The process ended, or could not answer."""


class CompilerLost(CompilerFailed):
    """The process was killed, which no script can bring about."""


class Diagnostic(msgspec.Struct, rename="camel"):
    code: int
    text: str
    pos: int
    """In UTF-16 units, as `end` is."""
    end: int
    message_chain: list["Diagnostic"] = []

    def chain(self) -> list["Diagnostic"]:
        """From the most general statement of the fault to the most particular."""
        return [self, *(self.message_chain[-1].chain() if self.message_chain else ())]


@dataclass(frozen=True)
class Report:
    syntactic: list[Diagnostic]
    semantic: list[Diagnostic]
    javascript: str = ""
    mappings: str = ""


class Choice(NamedTuple):
    """A property or literal that could stand at some position."""

    name: str
    declared_by_api: bool


class _Project(NamedTuple):
    snapshot: int
    id: str
    handle: int


class _Answer(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: str = ""

    def read(self, decode: Callable[[msgspec.Raw], T]) -> T:
        if self.error:
            raise CompilerFailed(self.error.partition("\n")[0])
        return decode(self.result)


class _Answers(msgspec.Struct):
    responses: list[_Answer]


_as_object = msgspec.json.Decoder(dict[str, Any]).decode
_as_diagnostics = msgspec.json.Decoder(list[Diagnostic]).decode


def library_files(libs: Sequence[str], runtime_declarations: str) -> dict[str, str]:
    """The standard library in as few files as can be: the compiler merges files anew for every script."""
    texts: dict[str, str] = {}

    def add(lib: str) -> None:
        if lib not in texts:
            text = (HOME / f"lib.{lib}.d.ts").read_text(encoding="utf-8")
            for reference in LIB_REFERENCE.findall(text):
                add(reference)
            texts[lib] = LIB_COMMENT.sub("", text)

    for lib in libs:
        add(lib.lower().removeprefix("lib.").removesuffix(".d.ts"))
    texts["runtime"] = runtime_declarations
    modules = {f"/{name}.d.ts": texts.pop(name) for name in list(texts) if "\nexport {}" in texts[name]}
    return {"/library.d.ts": "\n".join(texts.values()), **modules}


class Compiler(asyncio.SubprocessProtocol):
    """Answers one request at a time, so whatever stalls it is known."""

    def __init__(self, library: dict[str, str]) -> None:
        self._library = library
        self._projects: dict[str, _Project] = {}
        self._last_snapshot = 0
        self._script: dict[str, Any] = {}
        self._to_release: list[int] = []
        self._received = bytearray()
        self._answer: asyncio.Future[bytes] | None = None
        self._lifeline: int | None = None
        self._failure: type[CompilerFailed] = CompilerLost
        self.pid = 0
        self.alive = True
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def start(self) -> None:
        held, self._lifeline = os.pipe()
        try:
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *(str(PROGRAM), "--api", "--cwd", "/"),
                stderr=subprocess.DEVNULL,
                env=ENVIRONMENT | {name: os.environ[name] for name in ("SYSTEMROOT",) if name in os.environ},
                pass_fds=[held] if sys.platform == "linux" else [],
                start_new_session=True,
            )
            self.pid = self._process.get_pid()
            _kill_when_closed(held, self.pid)
        except BaseException:
            self._end()
            raise
        finally:
            os.close(held)
        await self._ask(("initialize", None))

    @property
    def owes_answer(self) -> bool:
        return bool(self._answer and not self._answer.done())

    def stop(self) -> None:
        if self.alive:
            self.alive = False
            with suppress(ProcessLookupError):
                self._process.kill()

    async def use(self, declarations: str) -> None:
        """Chooses what later scripts are compiled against. Callers differ, so the latest few are kept."""
        projects = self._projects
        project = projects.pop(declarations, None) or await self._create_project(declarations)
        while projects and (
            len(projects) >= MAX_PROJECTS or len(declarations) + sum(map(len, projects)) > MAX_PROJECT_CHARS
        ):
            self._to_release.append(projects.pop(next(iter(projects))).snapshot)
        projects[declarations] = self._project = project

    async def compile(self, text: str, *, emit: bool = False) -> Report:
        project = self._project
        # Snapshots are numbered in order, so one round trip can both make the next and ask about it.
        self._last_snapshot += 1
        self._script = {"snapshot": self._last_snapshot, "project": project.handle}
        script = self._script | {"files": [SCRIPT]}
        changes = {"fileSystem": {"kind": "layer", "files": {SCRIPT: text}}, "ensurePrograms": [project.id]}
        spent, self._to_release = self._to_release, [self._last_snapshot]
        update, syntactic, semantic, *rest = await self._ask(
            ("updateSnapshot", {"snapshot": project.snapshot, "changes": changes}),
            ("getSyntacticDiagnostics", script),
            ("getSemanticDiagnostics", script),
            *([("getJavaScriptEmit", script)] if emit else []),
            *(("release", {"snapshot": snapshot}) for snapshot in spent),
        )
        if update.read(_as_object)["snapshot"] != self._last_snapshot:
            raise CompilerFailed("its snapshots are not numbered in order")
        output = _emitted(rest[0].read(_as_object)) if emit else ("", "")
        return Report(syntactic.read(_as_diagnostics), semantic.read(_as_diagnostics), *output)

    async def choices(self, positions: Sequence[int]) -> list[list[Choice]]:
        """What an editor would offer at each of these positions in the text last compiled."""
        if not positions:
            return []
        place = self._script | {"file": SCRIPT, "includeSymbol": True}
        answers = await self._ask(*(("getCompletionsAtPosition", place | {"position": at}) for at in positions))
        offers: list[Any] = [None if answer.error else msgspec.json.decode(answer.result) for answer in answers]
        return [[_choice(entry) for entry in offer["entries"]] if offer else [] for offer in offers]

    async def _create_project(self, declarations: str) -> _Project:
        # With a full file system of its own, the compiler reads nothing from the host's.
        files = {**self._library, API: declarations, SCRIPT: ""}
        request = {
            "fileSystem": {"kind": "full", "files": files},
            "createPrograms": [{"rootFiles": list(files), "compilerOptions": OPTIONS}],
        }
        (answer,) = await self._ask(("createSnapshot", request))
        created = answer.read(_as_object)
        self._last_snapshot = created["snapshot"]
        return _Project(created["snapshot"], created["projects"][0]["id"], created["projects"][0]["handle"])

    async def _ask(self, *requests: tuple[str, object]) -> list[_Answer]:
        if not self.alive:
            raise self._failure("it has stopped")
        batch = msgspec.json.encode({"requests": [{"method": method, "params": params} for method, params in requests]})
        self._answer = asyncio.get_running_loop().create_future()
        stdin: Any = self._process.get_pipe_transport(0)
        if not stdin.is_closing():  # Or else it has died, and `process_exited` will say so.
            stdin.write(msgspec.msgpack.encode((REQUEST, b"batchRequests", batch)))
        return msgspec.json.decode(await self._answer, type=_Answers).responses

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._received += data
        try:
            kind, _, payload = msgspec.msgpack.decode(self._received)
        except msgspec.DecodeError:
            return  # The rest is still to come.
        self._received.clear()
        if self._answer and not self._answer.done():
            if kind == RESPONSE:
                self._answer.set_result(payload)
            else:
                self._answer.set_exception(CompilerFailed(payload.decode(errors="replace").partition("\n")[0]))

    def process_exited(self) -> None:
        # A crash is an exit with a status. A signal comes from outside, and so does an end that we asked for.
        if self.alive and (self._process.get_returncode() or 0) > 0:
            self._failure = CompilerFailed
        self._process.close()
        self._end()

    def connection_made(self, transport: Any) -> None:
        self._process = transport

    def _end(self) -> None:
        self.alive = False
        if self._lifeline is not None:
            os.close(self._lifeline)
            self._lifeline = None
            self.ended.set_result(None)
        if self._answer and not self._answer.done():
            self._answer.set_exception(self._failure("it has stopped"))


def _kill_when_closed(pipe: int, pid: int) -> None:
    """An idle compiler ends with its input, but a busy one would outlive a killed gateway. Linux can end that too."""
    if sys.platform == "linux":
        import fcntl

        with suppress(ProcessLookupError):
            fcntl.fcntl(pipe, fcntl.F_SETOWN, pid)
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def _emitted(result: dict[str, Any]) -> tuple[str, str]:
    files = {file["fileName"]: file["text"] for file in result["outputFiles"]}
    # The compiler always asks for strict mode. A script is strict only if it says so itself.
    javascript = files["/script.js"].removeprefix('"use strict";').rpartition("//# sourceMappingURL")[0]
    return javascript, msgspec.json.decode(files["/script.js.map"])["mappings"]


def _choice(entry: dict[str, Any]) -> Choice:
    declarations = entry.get("symbol", {}).get("declarations", ())
    name = entry.get("symbol", {}).get("name") or entry["name"]
    return Choice(name, any(declaration.endswith(API) for declaration in declarations))
