"""Answers requests on standard input and output until its parent has gone."""

import os
import queue
import sys
import threading

import msgspec

from memory.rdf import messages
from memory.rdf.engine import queries, updates
from memory.rdf.engine.files import parse_file
from memory.rdf.engine.guard import seal
from memory.rdf.engine.replica import Replica
from memory.rdf.engine.syntax import UpdateOperation
from memory.rdf.messages import Request, read_frame, write_frame
from memory.tools import ToolError


def main() -> None:
    requests: queue.Queue[bytes] = queue.Queue(maxsize=4)
    threading.Thread(target=_listen, args=[requests], daemon=True).start()
    decoder = msgspec.msgpack.Decoder(Request)
    seal()

    def next_text(parsed: messages.Parsed) -> bytes:
        _reply(parsed)
        return msgspec.msgpack.decode(requests.get(), type=messages.Text).utf8

    replica = Replica()
    prepared: tuple[list[UpdateOperation], str | None] = [], None
    while True:
        try:
            match request := decoder.decode(requests.get()):
                case messages.Forget():
                    replica.forget(request.graph_id)
                case messages.Copy():
                    replica.copy(request.graph_id, request.lines, present=request.present)
                case messages.Settle():
                    replica.settle(request.largest_first, union=request.union)
                    _reply(None)
                case messages.SparqlQuery():
                    _reply(queries.answer(replica, request))
                case messages.Prepare():
                    prepared = updates.prepare(request.sparql), request.graph_id
                    _reply(updates.graphs_read(*prepared))
                case messages.Evaluate():
                    _reply(updates.evaluate(replica, *prepared))
                case messages.Parse():
                    _reply(parse_file(request, next_text))
        except ToolError as error:
            _reply(None, str(error), error.hint)


def _listen(requests: "queue.Queue[bytes]") -> None:
    """The engine releases the GIL while it works, so this ends the process even in the midst of a runaway."""
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            while True:
                requests.put(read_frame(stream))
    finally:
        os._exit(0)


def _reply(value: object, error: str | None = None, hint: str | None = None) -> None:
    try:
        write_frame(sys.stdout.buffer, (value, error, hint))
    except BrokenPipeError:
        os._exit(0)


main()
