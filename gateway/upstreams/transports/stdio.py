"""A child process that reads and writes one message a line."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from gateway.upstreams.protocol.dispatcher import Dispatcher, Exchange
from gateway.upstreams.transports import process
from gateway.upstreams.transports.lines import Lines, too_large
from hosting.revisions import on_one_line
from hosting.tasks import in_background
from hosting.turns import Turns

T = TypeVar("T")

# More is kept than shown, so that a secret which the cut has halved is never in view.
KEPT_BYTES = 64 * 1024
SHOWN_CHARS = 8000
SEARCHED_CHARS = 15_000
CAUSE_LINES = 5
CAUSE_CHARS = 600
LOGGED_STRAY_LINES = 20
# How long an exit and the ends of the two pipes wait for one another.
LAST_OUTPUT_S = 0.5
# A pipe takes this much whole, or not at all.
ATOMIC_BYTES = 4096
NOTE_DESCENDANTS_EVERY_S = 1.0

# The frames of a stack in Node, Java and .NET, and what Node prints around an uncaught error.
_STACK_NOISE = re.compile(r"\s+at \S|\s+\.\.\. \d+ (?:more|lines matching)|\s*(?:\^+|[\]}]+,?|Node\.js v[\d.]+)\s*$")
_ERROR_LINE = re.compile(r"(?:Uncaught |Caused by: )?[\w.$]*(?:Error|Exception)(?: \[\w+\])?: |panic: ")

log = logging.getLogger(__name__)


class Stderr:
    """The end of what a server's processes wrote to their standard error."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._kept = bytearray()
        self.written = 0

    def add(self, data: bytes) -> None:
        self.written += len(data)
        self._kept += data
        del self._kept[:-KEPT_BYTES]

    def text(self, since: int = 0, chars: int = SHOWN_CHARS) -> str:
        recent = self._kept[max(0, len(self._kept) - (self.written - since)) :]
        return self._masker.mask(recent.decode(errors="replace"))[-chars:]

    def ending(self, since: int) -> str:
        """A sentence to put after the cause of a failure, or nothing."""
        lines = [
            line.strip()
            for line in self.text(since, SEARCHED_CHARS).splitlines()
            if line.strip() and not _STACK_NOISE.match(line)
        ]
        ending = " | ".join(lines[-CAUSE_LINES:])[-CAUSE_CHARS:]
        # An error's own message may be far above the end, as Node prints its fields after it.
        error = next((line for line in reversed(lines) if _ERROR_LINE.match(line)), "")[:CAUSE_CHARS]
        said = "" if error in ending else f". It said: {error}"
        return f"{said}. Its stderr ends: {ending}" if lines else ""


class StdioTransport:
    """Owns the process. If that exits, the requests in flight fail with the end of its stderr."""

    has_headers = False

    def __init__(self, config: ServerConfig, masker: Masker, stderr: Stderr) -> None:
        self._config = config
        self._masker = masker
        self._stderr = stderr
        self._written = 0
        self._writing = Turns(1)
        self._drained = asyncio.Event()
        """Set while all that was written is in the pipe."""
        self._stray_lines = 0
        self._starting: asyncio.Task[None] | None = None

    async def open(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._starting = asyncio.create_task(self._start())
        await asyncio.shield(self._starting)  # so that `close` never meets half a start

    async def request(self, exchange: Exchange) -> None:
        """Nothing piles up in our own buffer, where it would be out of a withdrawal's reach."""
        line = on_one_line(exchange.body) + b"\n"
        is_short = len(line) <= ATOMIC_BYTES or exchange.call is None
        if is_short and self._writing.is_idle and self._drained.is_set():
            self._write_last(line, exchange)
            return
        async with self._writing.taken():
            await self._drained.wait()
            if is_short:
                self._write_last(line, exchange)
            else:
                await self._write_long(line, exchange)

    async def send(self, body: bytes, headers: Mapping[str, str]) -> None:
        async with self._writing.taken():
            self._write(on_one_line(body) + b"\n")

    async def listen(self, headers: Mapping[str, str]) -> None:
        """Everything comes by the one pipe."""

    async def close(self) -> None:
        if self._starting is None:
            return
        await asyncio.wait([self._starting])
        if self._starting.exception():
            return
        self._watching.cancel()
        self._close_input()
        try:
            await _in_own_thread(self._process.stop)
        finally:
            for pipe in self._outputs:
                pipe.close()

    async def _start(self) -> None:
        loop = asyncio.get_running_loop()
        limit = int(self._config.max_result_mb * 2**20)
        lines = Lines(limit, self._line, lambda head, tail: self._dispatcher.unreadable(head, tail, too_large(limit)))
        stdout, stderr, stderr_start = _PipeReader(lines.feed), _PipeReader(self._stderr.add), self._stderr.written
        self._process = await _in_own_thread(lambda: process.start(self._config))
        self._input, _ = await loop.connect_write_pipe(lambda: _PipeWriter(self._drained), self._process.stdin)
        self._input.set_write_buffer_limits(0)
        self._outputs = [
            (await loop.connect_read_pipe(lambda: stdout, self._process.stdout))[0],
            (await loop.connect_read_pipe(lambda: stderr, self._process.stderr))[0],
        ]
        self._watching = asyncio.create_task(self._watch(stdout.ended, stderr.ended, stderr_start))

    async def _watch(self, stdout: asyncio.Future[None], stderr: asyncio.Future[None], stderr_start: int) -> None:
        exited = _in_own_thread(self._process.wait)
        ends: list[asyncio.Future[Any]] = [exited, stdout]
        while not (await asyncio.wait(ends, timeout=NOTE_DESCENDANTS_EVERY_S, return_when=asyncio.FIRST_COMPLETED))[0]:
            await asyncio.to_thread(self._process.note_descendants)
        await asyncio.wait([*ends, stderr], timeout=LAST_OUTPUT_S)
        cause = process.describe_exit(exited.result()) if exited.done() else "closed its output"
        cause += self._stderr.ending(stderr_start)
        unwritten = self._close_input()
        unread = self._process.take_back_input()
        read = self._written if unread is None else self._written - unwritten - unread
        self._dispatcher.end(cause, lambda exchange: read >= exchange.stream_end - len(b"\n"))

    def _write_last(self, line: bytes, exchange: Exchange) -> None:
        exchange.sending()
        self._write(line)
        exchange.stream_end = self._written

    async def _write_long(self, line: bytes, exchange: Exchange) -> None:
        """A line that has been begun must be ended. If its call is withdrawn meanwhile, it ends as a ping."""
        method_at = line.rindex(b'"method"')
        self._write(line[:method_at])
        try:
            await self._drained.wait()
            self._write_last(line[method_at:], exchange)
        except BaseException:
            self._write(b'"method":"ping"}\n')
            raise

    def _write(self, data: bytes) -> None:
        if not self._input.is_closing():
            self._written += len(data)
            self._input.write(data)

    def _close_input(self) -> int:
        """Gives the number of bytes that had not yet entered the pipe."""
        if self._input.is_closing():
            return 0
        unwritten = self._input.get_write_buffer_size()
        self._input.abort()
        return unwritten

    def _line(self, line: bytes) -> None:
        if self._dispatcher.receive(line) or not line.strip():
            return
        self._stray_lines += 1
        if self._stray_lines <= LOGGED_STRAY_LINES:
            text = self._masker.mask(line[:KEPT_BYTES].decode(errors="replace")).strip()[:200]
            log.info("Server %s printed a line that is not a message: %s", self._config.name, text)


class _PipeWriter(asyncio.BaseProtocol):
    def __init__(self, drained: asyncio.Event) -> None:
        self._drained = drained
        drained.set()

    def pause_writing(self) -> None:
        self._drained.clear()

    def resume_writing(self) -> None:
        self._drained.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()


class _PipeReader(asyncio.Protocol):
    def __init__(self, on_data: Callable[[bytes], None]) -> None:
        self._on_data = on_data
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        self._on_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set_result(None)


def _in_own_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Waits that last as long as a process does would use up the loop's small pool."""
    return asyncio.wrap_future(in_background(work))
