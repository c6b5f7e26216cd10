"""The models, behind an OpenAI-compatible `/chat/completions` endpoint."""

import asyncio
import contextlib
import random
import time
from collections.abc import Sequence
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from hosting.credentials.marker import MARKER
from hosting.toolset import Json
from memory.settings import PlanningSettings, Role
from memory.tools import ToolError

if TYPE_CHECKING:
    import httpx2

BUSY = (408, 409, 429, 500, 502, 503, 504, 529)
UNSUPPORTED = (400, 422, 501)
FIRST_WAIT_S = 0.5
LONGEST_WAIT_S = 120
# A shorter key is a placeholder such as "ollama", and masking it would damage what a model writes.
SHORTEST_REAL_KEY = 12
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
    def __init__(self, url: str, settings: PlanningSettings) -> None:
        parts = urlsplit(url)
        path = f"{parts.path.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        """Without credentials."""
        self._url = parts._replace(path=path).geturl()
        self._settings = settings
        self._key = (settings.api_key or "").strip()
        in_query = (value for _, value in parse_qsl(parts.query) if len(value) >= SHORTEST_REAL_KEY)
        self._secrets = list(filter(None, (self._key, unquote(parts.password or ""), *in_query)))
        self._formats_refused: dict[str | None, int] = {}
        self._client: httpx2.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def ask(
        self, role: Role, messages: Sequence[Json], *, schema: Json | None = None, tools: Sequence[Json] = ()
    ) -> ChatReply:
        """With `schema`, asks for JSON in the strictest way that the endpoint accepts. Raises Setback."""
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
        if self._client:
            await self._client.aclose()

    async def _post(self, body: bytes) -> "httpx2.Response":
        if not (self._key.isascii() and self._key.isprintable()):
            raise TaskError("memory.planning.api_key holds a character that a header cannot carry.")
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(open_client)
        import httpx2

        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        for retry in range(self._settings.retries + 1):
            is_last = retry == self._settings.retries
            wait_s = min(FIRST_WAIT_S * 2**retry, LONGEST_WAIT_S) * random.uniform(0.75, 1)
            try:
                async with asyncio.timeout(self._settings.timeout_s):
                    response = await self._client.post(self._url, content=body, headers=headers)
            except TimeoutError:
                problem = f"gave no answer within {self._settings.timeout_s:g} s (memory.planning.timeout_s)"
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                problem = f"cannot be reached: {str(error) or type(error).__name__}"
            else:
                if response.status_code not in BUSY or is_last:
                    return response
                wait_s = max(wait_s, _seconds_until(response.headers.get("retry-after", "")))
                if wait_s > LONGEST_WAIT_S:
                    raise self._failure(f"answered {response.status_code}, and asks for a wait of {wait_s:.0f} s")
            if not is_last:
                await asyncio.sleep(wait_s)
        raise self._failure(problem)

    def _reply(self, body: bytes, sent_bytes: int) -> ChatReply:
        for secret in self._secrets:
            if len(secret) >= SHORTEST_REAL_KEY:
                for form in _spellings(secret):
                    body = body.replace(form.encode(), MARKER.encode())
        try:
            completion = msgspec.json.decode(body, type=_Completion)
            choice = completion.choices[0]
        except (ValueError, IndexError, RecursionError):
            raise self._failure(f"did not answer with a chat completion: {body.decode(errors='replace')}") from None
        content = choice.message.content or ""
        text = content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in content)
        if text.lstrip().startswith("<think>"):
            text = text.partition("</think>")[2]
        tokens = (completion.usage and completion.usage.total_tokens) or (sent_bytes + len(body)) // 4
        return ChatReply(text.strip(), choice.message.tool_calls or [], tokens, choice.finish_reason == "length")

    def _failure(self, what: str) -> TaskError:
        for secret in self._secrets:
            for form in _spellings(secret):
                what = what.replace(form, MARKER)
        return TaskError(f"The chat endpoint {self.address} {what[:400]}", REMEDY)


def open_client() -> "httpx2.AsyncClient":
    """Blocks, as it imports httpx2 and loads certificates. Its users set their own time limits."""
    import httpx2

    from hosting.http_clients import async_client

    return async_client(headers={"Content-Type": "application/json"}, timeout=httpx2.Timeout(None, connect=10))


def _spellings(secret: str) -> set[str]:
    in_json = msgspec.json.encode(secret).decode()[1:-1]
    return {secret, in_json, in_json.replace("/", "\\/")}


def _seconds_until(retry_after: str) -> float:
    """The header is a number of seconds or a date."""
    with contextlib.suppress(ValueError):
        return float(retry_after)
    with contextlib.suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
