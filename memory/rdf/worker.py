"""One SPARQL process, as its parent sees it. Calls block, so they belong on a thread."""

import os
import subprocess
import sys
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import msgspec

from memory.rdf.messages import Request, Settle, SparqlReply, read_frame, write_frame
from memory.settings import RdfSettings
from memory.tools import ToolError

STOPPING = "The memory server is stopping."
ABANDONED = "The SPARQL was stopped, as its call has ended."
# An evaluation that ends sooner is not worth another process, nor the loss of this one's copies.
PATIENCE_S = 0.25
NARROW_IT = "Nothing was changed. Join the patterns on shared variables, or narrow them."


class SparqlProcess:
    """A child process that holds copies of the graphs. Its methods block; one that passes a limit is killed."""

    def __init__(self) -> None:
        self.versions: dict[str, int] = {}
        """The version of each graph that it holds."""
        self.lineage: Hashable = None
        """The database's lineage when it copied them. Under another, those versions mean nothing."""
        self.abandoned = False
        """Nobody waits for its present job any more."""
        self.lines_copied = 0
        self.loading = False
        self.busy_since = time.monotonic()
        self._asked: tuple[float, int] | None = None
        self._stopped: ToolError | None = None

    @cached_property
    def _process(self) -> Any:
        import psutil

        environment = {name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ}
        return psutil.Popen(
            [sys.executable, "-P", "-m", "memory.rdf.engine"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
            start_new_session=True,
        )

    @property
    def _started(self) -> bool:
        return "_process" in vars(self)

    @property
    def alive(self) -> bool:
        return not self._stopped and (not self._started or self._process.poll() is None)

    def tell(self, request: Request) -> None:
        if self._stopped:
            raise self._stopped
        try:
            write_frame(self._process.stdin, request)
        except OSError:
            raise self._loss() from None

    def ask(self, request: Request, answer: Any) -> Any:
        """Gives a value of the type `answer`."""
        self.tell(request)
        try:
            reply = msgspec.msgpack.decode(read_frame(self._process.stdout), type=SparqlReply)
        except EOFError:
            raise self._loss() from None
        if reply.error:
            raise ToolError(reply.error, reply.hint)
        return msgspec.msgpack.decode(reply.value, type=answer)

    def ask_within_limits(self, request: Request, answer: Any) -> Any:
        if self.abandoned:
            raise ToolError(ABANDONED)
        if not self._started:
            with self.getting_ready():
                self.ask(Settle([]), None)
        self._asked = time.monotonic(), self._resident_bytes()
        try:
            return self.ask(request, answer)
        finally:
            self._asked = None

    @contextmanager
    def getting_ready(self) -> Iterator[None]:
        """Time that another process would need as well, so that there is no use in starting one."""
        self.loading = True
        yield
        self.loading, self.busy_since = False, time.monotonic()

    def enforce(self, limits: RdfSettings) -> None:
        """Called often, from another thread."""
        if asked := self._asked:
            if self.abandoned and time.monotonic() - asked[0] > PATIENCE_S:
                self.stop(ABANDONED)
            elif time.monotonic() - asked[0] > limits.timeout_s:
                self.stop(f"The SPARQL was stopped at its time limit of {limits.timeout_s:g} s.", NARROW_IT)
            elif self._resident_bytes() - asked[1] > limits.memory_mb * 2**20:
                self.stop(f"The SPARQL was stopped at its memory limit of {limits.memory_mb} MB.", NARROW_IT)

    def stop(self, why: str = STOPPING, hint: str | None = None) -> None:
        import psutil

        self._stopped = self._stopped or ToolError(why, hint)
        if self._started:
            with suppress(psutil.NoSuchProcess):
                self._process.kill()

    def close(self) -> None:
        self.stop()
        if self._started:
            self._process.wait()
            self._process.stdout.close()
            with suppress(OSError):
                self._process.stdin.close()

    def _resident_bytes(self) -> int:
        import psutil

        try:
            # On Windows, a virtual environment's python.exe only starts the real one.
            family = [self._process, *(self._process.children() if sys.platform == "win32" else ())]
            return sum(member.memory_info().rss for member in family)
        except psutil.NoSuchProcess:
            return 0

    def _loss(self) -> ToolError:
        self.stop("The SPARQL process ended before it answered.", "Nothing was changed. The input may be too complex.")
        assert self._stopped
        return self._stopped
