"""Finds the protocol revision that a server speaks."""

import asyncio
from dataclasses import dataclass
from typing import Any

import msgspec

from gateway.upstreams.errors import HttpRefusal, NeedsLogin, RateLimited, Rejected, Unreachable, UpstreamError
from gateway.upstreams.protocol.dispatcher import Answer, Dispatcher
from hosting.revisions import (
    NEW_REVISION,
    OLD_REVISIONS,
    REVISION_HEADER,
    UNSUPPORTED_REVISION,
    client_info,
    request_meta,
    routing_headers,
)
from hosting.toolset import Json

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"


@dataclass(frozen=True, slots=True)
class Greeting:
    """What a server said of itself in the handshake."""

    is_modern: bool
    capabilities: Json
    instructions: str


def own_capabilities(dispatcher: Dispatcher, *, is_modern: bool) -> Json:
    capabilities: Json = {"elicitation": {"form": {}, "url": {}}}
    if dispatcher.roots.folders is not None:
        capabilities["roots"] = {} if is_modern else {"listChanged": True}
    return capabilities | {"extensions": {TASKS_EXTENSION: {}}} if is_modern else capabilities


def whole_result(answer: Answer) -> Json:
    result: Json | None = msgspec.json.decode(answer[1]).get("result")
    return result or {}


async def greet_modern(dispatcher: Dispatcher) -> Greeting:
    async def discover() -> Json:
        headers = routing_headers("server/discover", {})
        params = {"_meta": request_meta(own_capabilities(dispatcher, is_modern=True))}
        return whole_result(await dispatcher.request("server/discover", params, headers=headers))

    try:
        result = await discover()
    except Rejected as error:
        match error.code, error.data:
            # In the midst of an upgrade, a server may refuse the very revision that it then offers.
            case code, {"supported": list(offered)} if code == UNSUPPORTED_REVISION and NEW_REVISION in offered:
                result = await discover()
            case _:
                raise
    versions = result.get("supportedVersions")
    if not isinstance(versions, list) or NEW_REVISION not in versions:
        raise Rejected(f"does not speak protocol revision {NEW_REVISION}")
    return _greeting(result, is_modern=True)


async def greet_legacy(dispatcher: Dispatcher) -> Greeting:
    capabilities = own_capabilities(dispatcher, is_modern=False)
    params = {"protocolVersion": OLD_REVISIONS[-1], "capabilities": capabilities, "clientInfo": client_info()}
    result = whole_result(await dispatcher.request("initialize", params))
    version = result.get("protocolVersion")
    if version not in OLD_REVISIONS:
        raise Rejected(f"speaks protocol revision {version}, which Codeweir does not know")
    dispatcher.headers = {REVISION_HEADER: version}
    await dispatcher.notify("notifications/initialized")
    return _greeting(result, is_modern=False)


async def greet_either(dispatcher: Dispatcher, patience_s: float) -> Greeting:
    """Prefers the modern protocol. An old server may ignore the probe, so its answer is awaited only briefly."""
    probe = asyncio.ensure_future(_probe(dispatcher))
    try:
        await asyncio.wait([probe], timeout=patience_s)
        if probe.done():
            outcome = probe.result()
            if isinstance(outcome, Greeting):
                return outcome
            if isinstance(outcome, Unreachable | NeedsLogin | RateLimited):
                raise outcome
        try:
            return await greet_legacy(dispatcher)
        except (Rejected, HttpRefusal) as refusal:
            # A modern server that was slow to start has both requests by now, and refuses the second.
            await asyncio.wait([probe], timeout=None if _wants_another_revision(refusal) else patience_s)
            if probe.done() and isinstance(late := probe.result(), Greeting):
                return late
            raise
    finally:
        probe.cancel()


async def _probe(dispatcher: Dispatcher) -> Greeting | UpstreamError:
    try:
        return await greet_modern(dispatcher)
    except UpstreamError as error:
        return error


def _wants_another_revision(error: UpstreamError) -> bool:
    return isinstance(error, Rejected) and error.code == UNSUPPORTED_REVISION


def _greeting(result: dict[str, Any], *, is_modern: bool) -> Greeting:
    capabilities, instructions = result.get("capabilities"), result.get("instructions")
    return Greeting(
        is_modern,
        capabilities if isinstance(capabilities, dict) else {},
        instructions if isinstance(instructions, str) else "",
    )
