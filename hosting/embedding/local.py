"""An ONNX model in this process, from the Hugging Face Hub or from a folder."""

import asyncio
import functools
import hashlib
import importlib.util
import logging
import sys
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hosting.clock import waiting
from hosting.embedding.model import ModelUnavailable
from hosting.tasks import in_background

if TYPE_CHECKING:
    from hosting.embedding.arrays import Floats
    from hosting.embedding.encoder import Encoder

TOKENIZER = "tokenizer.json"
HUB_WEIGHTS = "onnx/model.onnx"
FOLDER_WEIGHTS = ("model.onnx", "onnx/model.onnx", "model_quantized.onnx", "onnx/model_quantized.onnx")
NO_RUNTIME = "ONNX Runtime is not installed (set memory.embeddings.url to use an endpoint in its place)"
FOLDER_REMEDY = f"Set memory.embeddings.folder to a folder that holds the model's {TOKENIZER} and model.onnx"

# An encoder is large, so all users of the same files share one, for as long as any of them holds it.
_encoders: "weakref.WeakValueDictionary[tuple[Path, Path], Encoder]" = weakref.WeakValueDictionary()
_opening = threading.Lock()


class LocalModel:
    """Downloads and loads on first use. A failure raises ModelUnavailable, and the next use tries again."""

    def __init__(self, hub_name: str, folder: str | None) -> None:
        self._hub_name = hub_name
        self._folder = Path(folder).expanduser() if folder else None
        self._name: str | None = None
        self._is_at_hand = self._folder is not None
        self._fetching = asyncio.Lock()
        self._loading: asyncio.Task[Encoder] | None = None

    async def name(self) -> str:
        if self._name is None:
            self._name = await asyncio.to_thread(_digest, self._folder) if self._folder else self._hub_name
        return self._name

    async def is_at_hand(self) -> bool:
        with suppress(ValueError):  # a name that is not valid, which `load` reports
            self._is_at_hand = self._is_at_hand or await asyncio.to_thread(_cached, self._hub_name) is not None
        return self._is_at_hand

    async def fetch(self) -> None:
        await self._files()

    async def load(self) -> None:
        await self._encoder()

    async def embed(self, texts: Sequence[str]) -> "Floats":
        return await asyncio.to_thread((await self._encoder()).encode, texts)

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()
            await asyncio.gather(self._loading, return_exceptions=True)

    async def _encoder(self) -> "Encoder":
        if self._loading is None or (self._loading.done() and self._loading.exception()):
            self._loading = asyncio.create_task(self._load())
        if not self._loading.done():
            with waiting():
                await asyncio.wait([self._loading])
        return self._loading.result()

    async def _load(self) -> "Encoder":
        files = await self._files()
        try:
            return await asyncio.to_thread(_open, *files)
        except Exception as error:
            cause = f"The embedding model in {files[0].parent} cannot be loaded: {error}"
            raise ModelUnavailable(cause, "Replace or delete its files") from error

    async def _files(self) -> tuple[Path, Path]:
        async with self._fetching:
            return _files_in(self._folder) if self._folder else await self._from_hub()

    async def _from_hub(self) -> tuple[Path, Path]:
        try:
            # Not on a pool's thread, which would hold up the exit of a process that only came to write.
            return await asyncio.wrap_future(in_background(lambda: _fetch(self._hub_name)))
        except Exception as error:
            cause = f"The embedding model {self._hub_name} cannot be downloaded: {' '.join(str(error).split())}"
            raise ModelUnavailable(cause, f"Check its name and the network, or use a copy. {FOLDER_REMEDY}") from error


def has_runtime() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


def _open(tokenizer: Path, weights: Path) -> "Encoder":
    from hosting.embedding.encoder import Encoder

    with _opening:
        encoder = _encoders[tokenizer, weights] = _encoders.get((tokenizer, weights)) or Encoder(tokenizer, weights)
    return encoder


def _cached(name: str) -> tuple[Path, Path] | None:
    from huggingface_hub import try_to_load_from_cache

    tokenizer, weights = (try_to_load_from_cache(name, file) for file in (TOKENIZER, HUB_WEIGHTS))
    return (Path(tokenizer), Path(weights)) if isinstance(tokenizer, str) and isinstance(weights, str) else None


def _fetch(name: str) -> tuple[Path, Path]:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import tqdm

    if files := _cached(name):
        return files
    _announce(name)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it warns twice at each retry; we tell a failure
    _use_our_client()
    # Left to itself, the client draws its bar on a terminal only.
    bar: Any = functools.partial(tqdm, disable=False, mininterval=1)
    tokenizer, weights = (hf_hub_download(name, file, tqdm_class=bar) for file in (TOKENIZER, HUB_WEIGHTS))
    return Path(tokenizer), Path(weights)


@functools.cache
def _announce(name: str) -> None:
    """Once a process, however often a download is tried."""
    print(f"Downloading the embedding model {name}. This happens once.", file=sys.stderr, flush=True)


def _use_our_client() -> None:
    from huggingface_hub import constants, set_client_factory
    from huggingface_hub.utils._http import hf_request_event_hook

    from hosting.http_clients import blocking_client

    constants.HF_HUB_DISABLE_XET = True  # that downloader has its own rules for proxies and certificates
    hooks = {"request": [hf_request_event_hook]}  # it enforces HF_HUB_OFFLINE
    set_client_factory(lambda: blocking_client(event_hooks=hooks, follow_redirects=True, timeout=None))


def _files_in(folder: Path) -> tuple[Path, Path]:
    weights = next((folder / name for name in FOLDER_WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / TOKENIZER).is_file():
        raise ModelUnavailable(f"There is no embedding model in {folder}", FOLDER_REMEDY)
    return folder / TOKENIZER, weights


def _digest(folder: Path) -> str:
    with _files_in(folder)[1].open("rb") as weights:
        return f"sha256:{hashlib.file_digest(weights, 'sha256').hexdigest()}"
