"""The real model. It is downloaded once, into the Hugging Face cache."""

import hashlib
import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from hosting.errors import UserError
from hosting.storage.database import Database
from memory.settings import DEFAULT_MODEL, EmbeddingSettings
from tests.support.search import open_store

LIMIT_S = 5
FIRST_USE = f"""
import asyncio, sys
from hosting.clock import RunClock
from hosting.storage.database import Database
from memory.settings import EmbeddingSettings
from tests.support.search import open_store

async def main():
    async with open_store(Database(), EmbeddingSettings()) as store:
        await store.put()
        assert not {{"numpy", "onnxruntime", "tokenizers", "huggingface_hub", "httpx2"}} & set(sys.modules)
        async with RunClock({LIMIT_S}):
            await store.put(cat="A cat sleeps on the sofa", tax="File the tax return")
            print(*await store.ids("napping kitten"))

asyncio.run(main())
"""
FETCH_AHEAD = f"""
import asyncio, sys
from huggingface_hub import try_to_load_from_cache
from hosting.storage.database import Database
from memory.search.index import SearchIndex
from memory.settings import EmbeddingSettings

async def main():
    async with SearchIndex(Database(), EmbeddingSettings()) as index, asyncio.timeout(90):
        index.fetch_model()
        while not try_to_load_from_cache("{DEFAULT_MODEL}", "onnx/model.onnx"):
            await asyncio.sleep(0.05)
    print("onnxruntime" in sys.modules)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def model_folder():
    hf_hub_download(DEFAULT_MODEL, "onnx/model.onnx")
    return Path(hf_hub_download(DEFAULT_MODEL, "tokenizer.json")).parent


@pytest.fixture
def database():
    with closing(Database()) as database:
        yield database


@pytest.fixture
def slow_hub(model_folder):
    """Serves the model as the Hub does, later than a script may run."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(self.path)
            name = self.path.partition("/resolve/main/")[2]
            if not name:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", hashlib.sha1(name.encode()).hexdigest())
            self.send_header("Content-Length", str((model_folder / name).stat().st_size))
            self.end_headers()
            return model_folder / name

        def do_GET(self):
            if file := self.do_HEAD():
                time.sleep(server.delay_s if file.suffix == ".onnx" else 0)
                self.wfile.write(file.read_bytes())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.delay_s = [], LIMIT_S + 0.5
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(slow_hub, tmp_path, request):
    """Runs a program with an empty model cache, checks what it prints, and gives its stderr."""
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{slow_hub.server_port}", "HF_HOME": str(tmp_path)}
    environment = {name: value for name, value in os.environ.items() if name != "HF_HUB_CACHE"} | hub

    def run(program, expected):
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, cwd=request.config.rootpath, env=environment, capture_output=True, text=True)
        assert done.stdout == expected, done.stderr
        return done.stderr

    return run


def test_the_model_is_fetched_once_in_plain_sight_and_outside_the_time_limit(slow_hub, run):
    progress = run(FIRST_USE, "cat tax\n")
    assert f"Downloading the embedding model {DEFAULT_MODEL}" in progress
    assert "100%" in progress
    slow_hub.requests.clear()
    assert (run(FIRST_USE, "cat tax\n"), slow_hub.requests) == ("", [])


def test_the_model_can_be_fetched_ahead_of_use_without_being_loaded(slow_hub, run):
    slow_hub.delay_s = 0
    assert "Downloading" in run(FETCH_AHEAD, "False\n")


async def test_a_model_in_a_folder_gives_the_same_cosine_whatever_shares_the_batch(database, model_folder):
    async with open_store(database, EmbeddingSettings(folder=str(model_folder))) as store:
        await store.put(bug="Fix the login bug", long="Water the ferns. " * 50, tax="File the tax return by Friday")
        assert await store.ids("Fix the login bug", min_similarity=0.9999) == ["bug"]
        assert await store.ids("repair the sign-in error", min_similarity=0.4) == ["bug"]


async def test_a_missing_or_broken_model_is_named_and_tried_again(database, model_folder, tmp_path):
    async with open_store(database, EmbeddingSettings(folder=str(tmp_path))) as store:
        await store.put(cat="cat")
        with pytest.raises(UserError, match=r"no embedding model in .*memory\.embeddings\.folder"):
            await store.search("kitten")
        (tmp_path / "tokenizer.json").write_bytes((model_folder / "tokenizer.json").read_bytes())
        (tmp_path / "model.onnx").write_text("not a model")
        with pytest.raises(UserError, match="cannot be loaded"):
            await store.search("kitten")
        (tmp_path / "model.onnx").write_bytes((model_folder / "onnx/model.onnx").read_bytes())
        assert await store.ids("kitten", min_similarity=0.5) == ["cat"]
