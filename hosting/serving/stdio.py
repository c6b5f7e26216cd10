"""Serves a toolset to the one client that started this process."""

import asyncio
import codecs
import contextlib
import os
import select
import stat
import sys
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from hosting import revisions
from hosting.caller import Caller
from hosting.revisions import on_one_line
from hosting.serving import messages
from hosting.serving.calls import DRAIN_S, Calls
from hosting.serving.client import Client, ToolChanges, elicitation_modes
from hosting.serving.loop import stop_signal
from hosting.serving.messages import EDGE_BYTES, MAX_MESSAGE_BYTES, TOO_LARGE, Message, ProtocolError
from hosting.serving.protocol import TOOLS_CHANGED, Protocol
from hosting.serving.roots import ClientRoots
from hosting.tasks import in_background
from hosting.toolset import Toolset

SESSION = "stdio"


async def serve_stdio(toolset: Toolset, caller: Caller, *, changes: ToolChanges | None = None) -> None:
    """Runs until the input ends and its calls have finished. After SIGTERM or SIGINT, they get only a short while.

    When the output is closed, nobody could learn what they do, so they are stopped at once.
    """
    with stop_signal() as stop:
        await _Connection(Protocol(toolset, changes), caller, stop).run()


class _Connection:
    def __init__(self, protocol: Protocol, caller: Caller, stop: asyncio.Event) -> None:
        self._changes = protocol.changes
        self._caller = caller
        self._stop = stop
        self._calls = Calls(protocol)
        self._session = protocol.session(SESSION)
        self._roots = ClientRoots(self._send)
        self._pipes = Pipes()
        self._modes: tuple[str, ...] = ()
        self._input_ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._notices: asyncio.Task[None] | None = None

    async def run(self) -> None:
        reading = asyncio.create_task(self._read())
        reading.add_done_callback(lambda _: self._stop.set())
        self._pipes.when_output_closes(self._hang_up)
        try:
            await self._stop.wait()
            if reading.done():
                reading.result()
            reading.cancel()
            await self._calls.settle(DRAIN_S)
        finally:
            reading.cancel()
            if self._notices:
                self._notices.cancel()
            await self._calls.close()

    async def _read(self) -> None:
        try:
            async for line, whole in self._pipes.lines():
                try:
                    if not whole:
                        raise ProtocolError(revisions.INVALID_REQUEST, TOO_LARGE, messages.id_at_edge(line))
                    if line := line.removeprefix(codecs.BOM_UTF8).strip():
                        self._take(await messages.parse(line))
                except ProtocolError as error:
                    await self._finish(error)
        except ConnectionError:
            pass
        finally:
            self._input_ended.set_result(None)
        await self._calls.settle(None)

    def _take(self, message: Message) -> None:
        if message.method == "notifications/initialized" and self._notices is None:
            tell = partial(self._send, messages.notification(TOOLS_CHANGED, {}))
            self._notices = asyncio.create_task(self._changes.follow(partial(asyncio.sleep, 0), tell))
        if message.method is None or message.id is None:
            self._roots.receive(message)
            return self._calls.receive(message, SESSION)
        if message.method == "initialize":
            self._modes = elicitation_modes(message.params.capabilities)
            self._session.roots = self._roots.folders if "roots" in (message.params.capabilities or {}) else None
        client = Client(self._caller, self._send, self._input_ended, message.claims_new_revision, SESSION, self._modes)
        self._calls.start(message, client, self._finish)
        return None

    async def _finish(self, outcome: bytes | ProtocolError | None) -> None:
        if outcome is not None:
            await self._send(outcome.response if isinstance(outcome, ProtocolError) else outcome)

    async def _send(self, message: bytes) -> None:
        try:
            await self._pipes.write_line(message)
        except OSError:
            self._hang_up()

    def _hang_up(self) -> None:
        self._calls.end_session(SESSION)
        self._stop.set()


T = TypeVar("T")

CHUNK_BYTES = 2**16


class Pipes:
    """From here on, whatever this process or a child prints goes to stderr, and what it reads is empty."""

    def __init__(self) -> None:
        self._input, self._output = _Descriptor(os.dup(0)), _Descriptor(os.dup(1))
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._unsent = bytearray()
        self._writing = asyncio.Lock()

    async def lines(self) -> AsyncIterator[tuple[bytes, bool]]:
        """Each line, and whether it is whole. Of one past the size limit, only the two ends are kept."""
        line, whole = bytearray(), True
        while chunk := await self._input.read():
            for index, part in enumerate(chunk.split(b"\n")):
                if index:
                    yield bytes(line), whole
                    line, whole = bytearray(), True
                line += part
                if len(line) > MAX_MESSAGE_BYTES or not whole:
                    del line[EDGE_BYTES:-EDGE_BYTES]
                    whole = False
            await asyncio.sleep(0)
        yield bytes(line), whole

    def when_output_closes(self, callback: Callable[[], None]) -> None:
        self._output.on_hang_up(callback)

    async def write_line(self, message: bytes) -> None:
        """If this is cancelled midway, the rest goes out ahead of the next line."""
        self._unsent += on_one_line(message) + b"\n"
        async with self._writing:
            while self._unsent:
                await self._output.write_some(self._unsent)


class _Descriptor:
    """A pipe or socket is used on the event loop. A file, a terminal or anything on Windows needs a thread."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._loop = asyncio.get_running_loop()
        self._writer = ThreadPoolExecutor(1, "stdout")
        mode = os.fstat(number).st_mode
        self._polled = sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
        if self._polled:
            os.set_blocking(number, False)

    def on_hang_up(self, callback: Callable[[], None]) -> None:
        """An event loop can only wait for room or for data, so this takes a thread. Windows cannot tell at all."""

        def watch() -> None:
            poll = select.poll()
            poll.register(self._number, select.POLLERR | select.POLLHUP)
            poll.poll()
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(callback)

        if self._polled:
            threading.Thread(target=watch, name="hang-up", daemon=True).start()

    async def read(self) -> bytes:
        if not self._polled:
            return await asyncio.wrap_future(in_background(lambda: os.read(self._number, CHUNK_BYTES)))
        return await self._when_ready(
            lambda: os.read(self._number, CHUNK_BYTES), self._loop.add_reader, self._loop.remove_reader
        )

    async def write_some(self, data: bytearray) -> None:
        """Removes from `data` what it has written."""
        chunk = data[:CHUNK_BYTES]
        if self._polled:
            written = await self._when_ready(
                lambda: os.write(self._number, chunk), self._loop.add_writer, self._loop.remove_writer
            )
            del data[:written]
        else:
            del data[:CHUNK_BYTES]
            await asyncio.shield(self._loop.run_in_executor(self._writer, self._write_all, chunk))

    async def _when_ready(
        self, attempt: Callable[[], T], watch: Callable[[int, Callable[[], None]], None], unwatch: Callable[[int], bool]
    ) -> T:
        while True:
            try:
                return attempt()
            except BlockingIOError:
                ready = asyncio.Event()
                watch(self._number, ready.set)
                try:
                    await ready.wait()
                finally:
                    unwatch(self._number)

    def _write_all(self, data: bytearray) -> None:
        while data:
            del data[: os.write(self._number, data)]
