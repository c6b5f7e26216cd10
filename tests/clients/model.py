"""A model on loopback that makes the tool calls it is told to, one at a time."""

import contextlib
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import eventually

LAST_WORDS = "That is all."


class ScriptedModel:
    """Holds the client's request until the check says what to do next. `api` reads and writes one vendor's format."""

    def __init__(self, api):
        self.api = api
        self._requests = queue.Queue()
        self._held = None
        self._calls = 0

    def send(self, tool, **arguments):
        """Has the client call one of the gateway's tools."""
        if search := self.api.search(self._request()[0], tool):
            self._reply(search)
        self._calls += 1
        self._reply(self.api.call(self._request()[0], f"call_{self._calls}", tool, arguments))

    def has_answer(self):
        return self._held is not None or not self._requests.empty()

    def answer(self):
        """The text that the client gave the model for its last call."""
        body, _ = self._request()
        return self.api.result(body, f"call_{self._calls}")

    def finish(self):
        self._reply(self.api.say(LAST_WORDS))

    def respond(self, body):
        if not body.get("tools"):  # the client's own errands, such as a title for the conversation
            return self.api.say("{}")
        reply = queue.Queue()
        self._requests.put((body, reply))
        return reply.get()

    def _reply(self, events):
        _, reply = self._request()
        self._held = None
        reply.put(events)

    def _request(self):
        eventually(self.has_answer, 90)
        self._held = self._held or self._requests.get()
        return self._held


@contextlib.contextmanager
def scripted_model(api):
    model = ScriptedModel(api)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            if not self.path.partition("?")[0].endswith(api.PATH):
                self.send_error(404)
                return
            events = model.respond(json.loads(body))
            with contextlib.suppress(ConnectionError):
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                for event in events:
                    name = f"event: {event['type']}\n" if "type" in event else ""
                    self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        model.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield model
        finally:
            server.shutdown()
