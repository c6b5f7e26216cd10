"""Serves a toolset to the one client that started this process."""

import asyncio
import codecs
from functools import partial

from hosting import revisions
from hosting.caller import Caller
from hosting.serving import messages
from hosting.serving.calls import DRAIN_S, Calls
from hosting.serving.client import Client, ToolChanges, elicitation_modes
from hosting.serving.loop import stop_signal
from hosting.serving.messages import TOO_LARGE, Message, ProtocolError
from hosting.serving.protocol import TOOLS_CHANGED, Protocol
from hosting.serving.stdio.pipes import Pipes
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
            return self._calls.receive(message, SESSION)
        if message.method == "initialize":
            self._modes = elicitation_modes(message.params.capabilities)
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
