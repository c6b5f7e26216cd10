"""One route of an OpenAI-compatible API: its address, its key, and texts with that key masked."""

import asyncio
import re
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from hosting.credentials.marker import MARKER

if TYPE_CHECKING:
    import httpx2

CONNECT_TIMEOUT_S = 10
BUSY = (408, 409, 429, 500, 502, 503, 504, 529)
# A shorter key is a placeholder such as "ollama", and masking it would damage what a model writes.
SHORTEST_REAL_KEY = 12


class EndpointUnreachable(Exception):
    """No answer came. The text continues the sentence "The endpoint ...", and has yet to be masked."""


class UnusableKey(EndpointUnreachable):
    """Nothing was sent, and trying again will not help."""


class ConnectionDropped(EndpointUnreachable):
    """It took the request and hung up, as a server does that crashes on it."""


class OpenAiEndpoint:
    """Posts JSON to one route. It raises `Unreachable` if no answer comes, and leaves the status to its user."""

    def __init__(self, url: str, route: str, api_key: str | None, timeout_s: float | None = None) -> None:
        parts = urlsplit(url)
        path = parts.path.rstrip("/").removesuffix(route) + route
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        """Without credentials."""
        self._url = parts._replace(path=path).geturl()
        self._key = (api_key or "").strip()
        in_query = (value for _, value in parse_qsl(parts.query) if len(value) >= SHORTEST_REAL_KEY)
        self._secrets = list(filter(None, (self._key, unquote(parts.password or ""), *in_query)))
        self._timeout_s = timeout_s
        self._client: httpx2.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def open(self) -> "httpx2.AsyncClient":
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(json_client, self._timeout_s)
        return self._client

    async def post(self, body: bytes) -> "httpx2.Response":
        if not (self._key.isascii() and self._key.isprintable()):
            raise UnusableKey("cannot be reached: api_key holds a character that a header cannot carry")
        client = await self.open()
        import httpx2

        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        try:
            response = await client.post(self._url, content=body, headers=headers)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            was_dropped = isinstance(error, httpx2.RemoteProtocolError | httpx2.ReadError)
            kind = ConnectionDropped if was_dropped else EndpointUnreachable
            raise kind(f"cannot be reached: {str(error) or type(error).__name__}") from None
        if response.is_success:
            response.status_code = _status_within(response.content) or response.status_code
        return response

    def masked(self, text: str, *, shortest_secret: int = 0) -> str:
        """Without the credentials, whether they stand in it plainly or as JSON spells them."""
        for secret in self._secrets:
            if len(secret) >= shortest_secret:
                in_json = msgspec.json.encode(secret).decode()[1:-1]
                for spelling in {secret, in_json, in_json.replace("/", "\\/")}:
                    text = text.replace(spelling, MARKER)
        return text

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()


def _status_within(body: bytes) -> int | None:
    """A router such as OpenRouter sends its 200 before the model has answered, and reports a failure in the body."""
    if b'"error"' not in body:
        return None
    try:
        answer = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        return None
    match answer:
        case {"error": {"code": code}} | {"choices": [{"error": {"code": code}}, *_]}:
            return int(code) if re.fullmatch("[45][0-9][0-9]", str(code)) else 502
        case {"error": {"message": _}} | {"choices": [{"finish_reason": "error"}, *_]}:
            return 502
    return None


def json_client(timeout_s: float | None = None) -> "httpx2.AsyncClient":
    """Blocks, as it imports httpx2 and loads certificates. With no limit, only connecting has one."""
    import httpx2

    from hosting.http_clients import async_client

    timeout = httpx2.Timeout(timeout_s, connect=timeout_s or CONNECT_TIMEOUT_S)
    return async_client(headers={"Content-Type": "application/json"}, timeout=timeout)
