"""A model behind an OpenAI-compatible `/embeddings` endpoint."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from hosting.embedding.model import ModelUnavailable, TextRefused
from hosting.openai_endpoint import BUSY, ConnectionDropped, EndpointUnreachable, OpenAiEndpoint
from hosting.retry_after import retry_after_s

if TYPE_CHECKING:
    import httpx2

    from hosting.embedding.arrays import Floats

TIMEOUT_S = 60
# Few and short, since a search may be waiting.
RETRY_PAUSES_S = (0.1, 0.4, 1.0)
LONGEST_WAIT_S = 10
# How servers, and filters before them, refuse a text or too many. Their limits differ, and cannot be asked for.
REFUSALS = (400, 403, 413, 422, 424, 451, 500, 502)
SHORTEST_SPLIT_CHARS = 60
HARMLESS_TEXT = "hello"
REMEDY = "Check url, model and api_key under memory.embeddings"


class Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class EmbeddingsAnswer(msgspec.Struct):
    data: list[Embedding]


class EndpointModel:
    """Splits a batch or a text that the server refuses, and waits while it is busy.

    A split text's vector is the mean of its pieces'. A failure raises ModelUnavailable: TextRefused, if a text is why.
    """

    def __init__(self, url: str, model: str, api_key: str | None) -> None:
        self._endpoint = OpenAiEndpoint(url, "/embeddings", api_key, TIMEOUT_S)
        self._model = model

    async def name(self) -> str:
        return f"{self._model} at {self._endpoint.address}"

    async def is_at_hand(self) -> bool:
        return True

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
            return await self._request(texts)
        except TextRefused:
            if half := len(texts) // 2:
                return await self._vectors(texts[:half]) + await self._vectors(texts[half:])
        await self._check_that_it_works()
        try:
            return await self._request(texts)  # It may only have had a bad moment.
        except TextRefused:
            text = texts[0].strip()
            if len(text) <= SHORTEST_SPLIT_CHARS:
                raise
        middle = max(text.rfind(" ", len(text) // 3, len(text) // 2), 0) or len(text) // 2
        return [_mean(await self._vectors([text[:middle]]) + await self._vectors([text[middle:]]))]

    async def _check_that_it_works(self) -> None:
        """Servers answer 500 both when they are broken and when a text is too long. A harmless text tells which."""
        for pause_s in (*RETRY_PAUSES_S, None):
            try:
                await self._request([HARMLESS_TEXT])
                return
            except TextRefused as refusal:
                if pause_s is None:
                    raise ModelUnavailable(refusal.cause, REMEDY) from None
                await asyncio.sleep(pause_s)

    async def _request(self, texts: list[str]) -> list[list[float]]:
        """Raises TextRefused for any failure that a text could have caused."""
        try:
            response = await self._post(msgspec.json.encode({"model": self._model, "input": texts}))
        except EndpointUnreachable as error:
            raise self._failure(str(error), may_be_the_text=isinstance(error, ConnectionDropped)) from None
        if not response.is_success:
            what = f"answered {response.status_code}: {response.text}"
            raise self._failure(what, may_be_the_text=response.status_code in REFUSALS)
        try:
            data = msgspec.json.decode(response.content, type=EmbeddingsAnswer).data
        except msgspec.DecodeError as error:  # also for a vector that holds NaN
            raise self._failure(f"did not answer with embeddings: {error}", may_be_the_text=True) from error
        if len(data) != len(texts):
            raise self._failure(f"gave {len(data)} vectors for {len(texts)} texts", may_be_the_text=True)
        return [item.embedding for item in sorted(data, key=lambda item: item.index)]

    async def _post(self, body: bytes) -> "httpx2.Response":
        left_s: float = LONGEST_WAIT_S
        for pause_s in RETRY_PAUSES_S:
            response = await self._endpoint.post(body)
            wait_s = max(pause_s, retry_after_s(response.headers) or 0)
            if response.status_code not in BUSY or response.status_code in REFUSALS or wait_s > left_s:
                return response
            left_s -= wait_s
            await asyncio.sleep(wait_s)
        return await self._endpoint.post(body)

    def _failure(self, what: str, *, may_be_the_text: bool = False) -> ModelUnavailable:
        cause = f"The embeddings endpoint {self._endpoint.address} {self._endpoint.masked(what)[:300]}"
        return (TextRefused if may_be_the_text else ModelUnavailable)(cause, REMEDY)


def _mean(vectors: list[list[float]]) -> list[float]:
    return [sum(column) / len(vectors) for column in zip(*vectors, strict=False)]


def _as_array(vectors: list[list[float]]) -> "Floats":
    import numpy as np

    return np.array(vectors, np.float32)
