"""The models, behind an OpenAI-compatible `/chat/completions` endpoint."""

import asyncio
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from hosting.openai_endpoint import (
    BUSY,
    SHORTEST_REAL_KEY,
    EndpointUnreachable,
    OpenAiEndpoint,
    UnusableKey,
)
from hosting.retry_after import retry_after_s
from hosting.tasks import growing_pauses
from hosting.text import CHARS_PER_TOKEN
from hosting.toolset import Json
from memory.graph.model import json_text
from memory.settings import PlanningSettings, Role
from memory.tools import ToolError

if TYPE_CHECKING:
    import httpx2

UNSUPPORTED = (400, 422, 501)
LONGEST_WAIT_S = 120
REMEDY = "Check url, model and api_key under memory.planning."


class TaskError(ToolError):
    """Ends the piece of work at hand. Its text is safe to store and show."""


class ChatFunction(msgspec.Struct):
    name: str
    arguments: str | Json = "{}"


class ChatToolCall(msgspec.Struct):
    function: ChatFunction
    id: str = ""


class ChatReply(msgspec.Struct):
    text: str
    calls: list[ChatToolCall]
    tokens: int
    cut_short: bool
    message: Json
    """To send back with the results of `calls`. Thinking models refuse it without their own fields."""


class _Message(msgspec.Struct):
    content: str | list[Json] | None = None
    tool_calls: list[ChatToolCall] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    total_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class Chat:
    """Asks the model of each role. It tries again while the endpoint is busy or away, and then raises `TaskError`."""

    def __init__(self, url: str, settings: PlanningSettings) -> None:
        self.endpoint = OpenAiEndpoint(url, "/chat/completions", settings.api_key)
        self._settings = settings
        self._formats_refused: dict[str | None, int] = {}

    async def ask(
        self, role: Role, messages: Sequence[Json], *, schema: Json | None = None, tools: Sequence[Json] = ()
    ) -> ChatReply:
        """With `schema`, asks for JSON in the strictest way that the endpoint accepts. Raises TaskError."""
        model = self._settings.models.get(role, self._settings.model)
        body: Json = {**self._settings.parameters, "model": model, "messages": messages, "stream": False}
        if tools:
            body["tools"] = tools
        formats: list[Json] = [{}]
        if schema:
            strict = {"type": "json_schema", "json_schema": {"name": role, "strict": True, "schema": schema}}
            formats[:0] = {"response_format": strict}, {"response_format": {"type": "json_object"}}
        for position in range(self._formats_refused.get(model, 0) if schema else 0, len(formats)):
            sent = msgspec.json.encode(body | formats[position])
            response = await self._post(sent)
            if response.status_code not in UNSUPPORTED:
                break
        if not response.is_success:
            # A refusal of a key often quotes a part of it, which no masking would find.
            detail = "it refuses the key" if response.status_code in (401, 403) else response.text
            raise self._failure(f"answered {response.status_code}: {detail}")
        if schema:
            self._formats_refused[model] = position
        return self._reply(response.content, len(sent))

    async def close(self) -> None:
        await self.endpoint.close()

    async def _post(self, body: bytes) -> "httpx2.Response":
        await self.endpoint.open()  # outside the time limit
        for retry, wait_s in zip(
            range(self._settings.retries + 1), growing_pauses(longest_s=LONGEST_WAIT_S), strict=False
        ):
            is_last = retry == self._settings.retries
            try:
                async with asyncio.timeout(self._settings.timeout_s):
                    response = await self.endpoint.post(body)
            except TimeoutError:
                problem = f"gave no answer within {self._settings.timeout_s:g} s (memory.planning.timeout_s)"
            except UnusableKey:
                raise TaskError("memory.planning.api_key holds a character that a header cannot carry.") from None
            except EndpointUnreachable as error:
                problem = str(error)
            else:
                if response.status_code not in BUSY or is_last:
                    return response
                wait_s = max(wait_s, retry_after_s(response.headers) or 0)
                if wait_s > LONGEST_WAIT_S:
                    raise self._failure(f"answered {response.status_code}, and asks for a wait of {wait_s:.0f} s")
            if not is_last:
                await asyncio.sleep(wait_s)
        raise self._failure(problem)

    def _reply(self, body: bytes, sent_bytes: int) -> ChatReply:
        answer = self.endpoint.masked(body.decode(errors="replace"), shortest_secret=SHORTEST_REAL_KEY)
        try:
            completion = msgspec.json.decode(answer, type=_Completion)
            choice = completion.choices[0]
        except (ValueError, IndexError, RecursionError):
            raise self._failure(f"did not answer with a chat completion: {answer}") from None
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in content)
        if text.lstrip().startswith("<think>"):
            text = text.partition("</think>")[2]
        tokens = (completion.usage and completion.usage.total_tokens) or (sent_bytes + len(body)) // CHARS_PER_TOKEN
        calls = choice.message.tool_calls or []
        message = _completed(msgspec.json.decode(answer)["choices"][0]["message"], calls)
        return ChatReply(text.strip(), calls, tokens, choice.finish_reason == "length", message)

    def _failure(self, what: str) -> TaskError:
        return TaskError(f"The chat endpoint {self.endpoint.address} {self.endpoint.masked(what)[:400]}", REMEDY)


def _completed(message: Json, calls: list[ChatToolCall]) -> Json:
    """Fills in what lax servers leave out of their calls, and strict ones want back."""
    for call, written in zip(calls, message.get("tool_calls") or (), strict=True):
        call.id = call.id or f"call_{secrets.token_hex(4)}"
        if not isinstance(call.function.arguments, str):
            call.function.arguments = json_text(call.function.arguments)
        written |= {"id": call.id, "type": "function"}
        written["function"]["arguments"] = call.function.arguments
    return {"role": "assistant", "content": None} | message
