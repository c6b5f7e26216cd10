"""A call that its server runs as a task, whose result has to be fetched."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from gateway.upstreams.errors import NotSent, OutcomeUnknown, RateLimited, Rejected
from gateway.upstreams.protocol.dispatcher import Answer
from gateway.upstreams.protocol.handshake import whole_result
from gateway.upstreams.protocol.messages import Result, rejection
from hosting.toolset import Json

POLL_S = 0.5
SHORTEST_POLL_S = 0.05


def needs_task(tool: Json) -> bool:
    execution = tool.get("execution")
    return isinstance(execution, dict) and execution.get("taskSupport") == "required"


class ServerTask:
    """The tool has begun, so no failure here is `NotSent`, which would let the call start over."""

    def __init__(self, task_id: str, send: Callable[[str, Json], Awaitable[Answer]]) -> None:
        self._id = task_id
        self._send = send

    async def awaited(self) -> Result:
        """In revision 2025-11-25, `tasks/result` waits for the end, and the task's questions come meanwhile."""
        try:
            return (await self._ask("tasks/result"))[0]
        except Rejected as error:
            # A task that failed with no result has its cause in its status.
            match whole_result(await self._ask("tasks/get")):
                case {"status": "failed" | "cancelled" as status, "statusMessage": str(cause)}:
                    raise Rejected(f"ended the task as {status}: {cause}", error.code, error.data) from None
            raise

    async def polled(self, answer: Callable[[Json], Awaitable[Json]]) -> Result:
        """From revision 2026-07-28 on, a task's state holds its questions, and at last its result."""
        answered: set[str] = set()
        while True:
            state = whole_result(await self._ask("tasks/get"))
            match state:
                case {"status": "completed", "result": dict(result)}:
                    return msgspec.json.decode(msgspec.json.encode(result), type=Result)
                case {"status": "failed"}:
                    raise rejection(state.get("error") or state.get("statusMessage"))
                case {"status": "input_required", "inputRequests": dict(asked)} if asked.keys() - answered:
                    answers = await answer({key: asked[key] for key in asked if key not in answered})
                    answered.update(asked)
                    await self._ask("tasks/update", inputResponses=answers)
                case {"status": "working" | "input_required"}:
                    wanted_ms = state.get("pollIntervalMs")
                    await asyncio.sleep(max(SHORTEST_POLL_S, wanted_ms / 1000) if type(wanted_ms) is int else POLL_S)
                case _:
                    raise OutcomeUnknown(f"ended the task as {state.get('status')}, with no result")

    async def _ask(self, method: str, **params: object) -> Answer:
        while True:
            try:
                return await self._send(method, {"taskId": self._id, **params})
            except RateLimited as refusal:
                await asyncio.sleep(max(refusal.wait_s, POLL_S))
            except NotSent as error:
                raise OutcomeUnknown(str(error)) from error
