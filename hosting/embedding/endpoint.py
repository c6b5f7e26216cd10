"""A model behind an OpenAI-compatible `/embeddings` endpoint."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from hosting.embedding.model import ModelUnavailable
from hosting.openai_endpoint import BUSY, EndpointUnreachable, OpenAiEndpoint, asked_wait_s

if TYPE_CHECKING:
    import httpx2

    from hosting.embedding.arrays import Floats

TIMEOUT_S = 60
# Few and short, since a search may be waiting.
RETRY_PAUSES_S = (0.1, 0.4, 1.0)
LONGEST_WAIT_S = 10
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
    """Sends less when the server refuses a batch, and waits while it is busy. A failure raises ModelUnavailable."""

    def __init__(self, url: str, model: str, api_key: str | None) -> None:
        self._endpoint = OpenAiEndpoint(url, "/embeddings", api_key, TIMEOUT_S)
        self._model = model

    async def name(self) -> str:
        return f"{self._model} at {self._endpoint.address}"

    async def fetch(self) -> None:
        pass

    async def load(self) -> None:
        await self._endpoint.open()

    async def embed(self, texts: Sequence[str]) -> "Floats":
        vectors = await self._vectors(list(texts))
        if len({len(vector) for vector in vectors}) != 1 or not vectors[0]:
            raise self._failure("gave vectors that are empty or of unequal length")
        return await asyncio.to_thread(_as_array, vectors)

    async def close(self) -> None:
        await self._endpoint.close()

    async def _vectors(self, texts: list[str]) -> list[list[float]]:
        try:
            response = await self._post(msgspec.json.encode({"model": self._model, "input": texts}))
        except EndpointUnreachable as error:
            raise self._failure(str(error)) from None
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

    async def _post(self, body: bytes) -> "httpx2.Response":
        left_s: float = LONGEST_WAIT_S
        for pause_s in RETRY_PAUSES_S:
            response = await self._endpoint.post(body)
            wait_s = max(pause_s, asked_wait_s(response))
            if response.status_code not in BUSY or wait_s > left_s:
                return response
            left_s -= wait_s
            await asyncio.sleep(wait_s)
        return await self._endpoint.post(body)

    def _failure(self, what: str) -> ModelUnavailable:
        what = self._endpoint.masked(what)
        return ModelUnavailable(f"The embeddings endpoint {self._endpoint.address} {what[:300]}", REMEDY)


def _as_array(vectors: list[list[float]]) -> "Floats":
    import numpy as np

    return np.array(vectors, np.float32)
