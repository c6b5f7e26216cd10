"""A quick OpenAI-compatible embeddings server on loopback. Texts are alike when they share words.

with EmbeddingServer() as server:
    index = SearchIndex(database, server.settings())
"""

import functools
import json
import re
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from memory.settings import EmbeddingSettings


@functools.cache
def _word_vector(model, word, dimensions):
    return np.random.default_rng(zlib.crc32(f"{model} {word}".encode())).standard_normal(dimensions)


class EmbeddingServer:
    def __init__(self, dimensions=128, *, synonyms=None, api_key=None, max_texts=None, max_chars=None):
        self.dimensions = dimensions
        self.synonyms = synonyms or {}
        self.api_key = api_key
        self.max_texts = max_texts
        self.max_chars = max_chars
        self.texts = []
        """Every text that it has embedded, queries included."""
        self.fails = False
        self.refusals = []
        """Each is a status and a body, with which one request is answered first."""
        self.refuse = lambda text: None
        """Gives the status and body for a request that has this text, if it is to fail."""
        self.held_word = None
        """A request with this word in a text is not answered until `release`."""
        self.holding = threading.Event()
        self._released = threading.Event()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.embeddings = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._http.shutdown()
        self._http.server_close()

    def config(self, model="words"):
        """The value of `memory.embeddings` in a configuration file."""
        return {"url": self.url, "model": model} | ({"api_key": self.api_key} if self.api_key else {})

    def settings(self, model="words"):
        return EmbeddingSettings(**self.config(model))

    def release(self):
        self._released.set()

    def vector(self, text, model="words"):
        words = [self.synonyms.get(word, word) for word in re.findall(r"\w+", text.lower())] or [text]
        total = sum(_word_vector(model, word, self.dimensions) for word in words)
        return total / np.linalg.norm(total)

    def answer(self, authorization, model, texts):
        if self.api_key and authorization != f"Bearer {self.api_key}":
            return 401, {"error": {"message": f"Incorrect API key: {authorization}"}}
        if self.refusals:
            return self.refusals.pop(0)
        if self.fails:
            return 503, {"error": {"message": "The model is not loaded"}}
        if len(texts) > (self.max_texts or np.inf) or max(map(len, texts)) > (self.max_chars or np.inf):
            return 400, {"error": {"message": "The input is too large"}}
        if refusal := next(filter(None, map(self.refuse, texts)), None):
            return refusal
        if self.held_word and any(self.held_word in text for text in texts):
            self.holding.set()
            self._released.wait()
        self.texts += texts
        data = [{"index": index, "embedding": self.vector(text, model).tolist()} for index, text in enumerate(texts)]
        return 200, {"object": "list", "model": model, "data": data}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = 404, {"error": {"message": "Not found"}}
        if self.path == "/v1/embeddings":
            status, answer = self.server.embeddings.answer(
                self.headers["Authorization"], request["model"], request["input"]
            )
        body = json.dumps(answer).encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            self.close_connection = True

    def log_message(self, *_):
        pass
