"""A model behind an OpenAI-compatible `/embeddings` endpoint."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from hosting.credentials.marker import MARKER
from memory.search.embedding.model import ModelUnavailable

if TYPE_CHECKING:
    import httpx2

    from memory.search.arrays import Floats

TIMEOUT_S = 60
# How servers refuse too many texts or too long a text. Their limits differ, and cannot be asked for.
TOO_MUCH = (400, 413, 422)
SHORTEST_CUT_CHARS = 100
REMEDY = "Check url, model and api_key under memory.embeddings"


class Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class EmbeddingsAnswer(msgspec.Struct):
    data: list[Embedding]


class EndpointModel:
    def __init__(self, url: str, model: str, api_key: str | None) -> None:
        parts = urlsplit(url)
        path = f"{parts.path.rstrip('/').removesuffix('/embeddings')}/embeddings"
        self._url = parts._replace(path=path).geturl()
        self._address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"  # without credentials
        self._model = model
        self._api_key = (api_key or "").strip()
        self._client: httpx2.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def name(self) -> str:
        return f"{self._model} at {self._address}"

    async def fetch(self) -> None:
        pass

    async def load(self) -> None:
        await self._opened()

    async def embed(self, texts: Sequence[str]) -> "Floats":
        vectors = await self._vectors(list(texts))
        if len({len(vector) for vector in vectors}) != 1 or not vectors[0]:
            raise self._failure("gave vectors that are empty or of unequal length")
        import numpy as np

        return np.array(vectors, np.float32)

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _opened(self) -> "httpx2.AsyncClient":
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(_client, self._api_key)
        return self._client

    async def _vectors(self, texts: list[str]) -> list[list[float]]:
        client = await self._opened()
        import httpx2

        try:
            response = await client.post(self._url, json={"model": self._model, "input": texts})
        except httpx2.HTTPError as error:
            raise self._failure(f"cannot be reached: {str(error) or type(error).__name__}") from error
        if response.status_code in TOO_MUCH:
            if half := len(texts) // 2:
                return await self._vectors(texts[:half]) + await self._vectors(texts[half:])
            if len(texts[0]) > SHORTEST_CUT_CHARS:
                return await self._vectors([texts[0][: len(texts[0]) // 2]])
        if not response.is_success:
            raise self._failure(f"answered {response.status_code}: {response.text}")
        try:
            data = msgspec.json.decode(response.content, type=EmbeddingsAnswer).data
        except msgspec.DecodeError as error:
            raise self._failure(f"did not answer with embeddings: {error}") from error
        if len(data) != len(texts):
            raise self._failure(f"gave {len(data)} vectors for {len(texts)} texts")
        return [item.embedding for item in sorted(data, key=lambda item: item.index)]

    def _failure(self, what: str) -> ModelUnavailable:
        if self._api_key:
            what = what.replace(self._api_key, MARKER)
        return ModelUnavailable(f"The embeddings endpoint {self._address} {what[:300]}", REMEDY)


def _client(api_key: str) -> "httpx2.AsyncClient":
    import numpy  # noqa: F401 (so that it is imported off the loop)

    from hosting.http_clients import async_client

    return async_client(headers={"Authorization": f"Bearer {api_key}"} if api_key else {}, timeout=TIMEOUT_S)
