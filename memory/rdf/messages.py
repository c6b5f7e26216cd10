"""What passes between a server and its SPARQL process, and how both name graphs."""

import re
from typing import IO, Literal

import msgspec

from memory.tools import ToolError

ID_PATTERN = "^[A-Za-z0-9_-]{1,128}$"
URI_PREFIX = "urn:graph:"
DEFAULT_ID = "default"
DEFAULT_ROWS = 10
MOST_ROWS = 1_000_000


def uri_of(graph_id: str) -> str:
    return URI_PREFIX + graph_id


def id_of(uri: str) -> str:
    if not uri.startswith(URI_PREFIX):
        raise ToolError(
            f"<{uri[:200]}> is not a graph here: a graph's IRI is <{URI_PREFIX}GRAPH_ID>.",
            "Call list_graphs to see the graphs.",
        )
    return checked_id(uri.removeprefix(URI_PREFIX))


def checked_id(graph_id: str) -> str:
    if not re.fullmatch(ID_PATTERN, graph_id):
        raise ToolError(f"{graph_id[:200]!r} is not a graph's id, which is 1 to 128 letters, digits, - and _.")
    return graph_id


def unknown_graph(graph_id: str) -> ToolError:
    return ToolError(f"There is no graph {graph_id}.", "Call list_graphs to see the graphs, or create_graph.")


# The digest of a triple's value, and its line of N-Triples as it was written.
Row = tuple[bytes, str]


class SparqlMessage(msgspec.Struct, tag=True, array_like=True):
    pass


class Forget(SparqlMessage):
    """Drop the copy of a graph. It has no answer."""

    graph_id: str


class Copy(SparqlMessage):
    """Change the copy of a graph. It has no answer."""

    graph_id: str
    lines: list[str]
    present: bool


class Settle(SparqlMessage):
    """Answered when the copies are ready. With `union`, so is their union."""

    largest_first: list[str]
    union: bool = False


class SparqlQuery(SparqlMessage):
    sparql: str
    graph_id: str | None = None
    max_results: int | None = None
    result_format: Literal["json", "csv", "xml"] = "json"


class SparqlAnswer(msgspec.Struct):
    results: bytes
    """As JSON."""
    count: int
    truncated: bool
    incomplete: str | None = None
    """What the results lack that the caller did not ask to have left out."""


class Prepare(SparqlMessage):
    """Parse an update. The answer is the ids of the graphs that it may read, or None for any."""

    sparql: str
    graph_id: str | None


class Evaluate(SparqlMessage):
    """The answer is the steps of the prepared update. The copies stay as they were."""


class Add(SparqlMessage):
    graph_id: str
    rows: list[Row]


class Remove(SparqlMessage):
    graph_id: str
    digests: list[bytes]


class Recall(SparqlMessage):
    """Triples that are about to be added take their object's spelling from triples of this graph."""

    graph_id: str
    uses: list[tuple[bytes, str, bytes]]
    """The digest of the stored triple, then the graph and digest of the new one."""


class Create(SparqlMessage):
    graph_id: str
    silent: bool


class Clear(SparqlMessage):
    graph_id: str | None
    """None for every graph but `spared`."""
    drop: bool
    silent: bool
    spared: str | None = None


class Transfer(SparqlMessage):
    verb: str
    """ADD, COPY or MOVE."""
    source: str
    target: str
    silent: bool


Step = Add | Remove | Recall | Create | Clear | Transfer


class Parse(SparqlMessage):
    """Read a file. Each `Parsed` but the last asks for its next `Text`."""

    media_type: str
    base_iri: str


class Text(SparqlMessage):
    """Empty at the end of the file."""

    utf8: bytes


class Parsed(msgspec.Struct):
    rows: list[Row]
    last: bool = False
    had_named_graphs: bool = False


Request = Forget | Copy | Settle | SparqlQuery | Prepare | Evaluate | Parse | Text


class SparqlReply(msgspec.Struct, array_like=True):
    value: msgspec.Raw
    error: str | None
    hint: str | None


def write_frame(stream: IO[bytes], message: object) -> None:
    data = msgspec.msgpack.encode(message)
    stream.write(len(data).to_bytes(8) + data)
    stream.flush()


def read_frame(stream: IO[bytes]) -> bytes:
    size = int.from_bytes(stream.read(8))
    data = stream.read(size)
    if not size or len(data) < size:
        raise EOFError
    return data
