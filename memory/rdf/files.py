"""Turtle, N-Triples and JSON-LD, in and out."""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import IO, BinaryIO

import msgspec
from pyoxigraph import RdfFormat, parse, serialize

from hosting.errors import UserError
from hosting.storage.database import Database
from memory.rdf.messages import Parse, Parsed, Row, Text, checked_id, read_frame, write_frame
from memory.rdf.storage import RdfWriter, active, all_graphs, lines_of
from memory.rdf.worker import SparqlProcess

FORMATS = {"turtle": RdfFormat.TURTLE, "ntriples": RdfFormat.N_TRIPLES, "jsonld": RdfFormat.JSON_LD}
CHARS_AT_ONCE = 500_000

# Takes how many triples are done, and of how many.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Imported:
    read: int
    added: int
    had_named_graphs: bool


def import_file(
    database: Database, file: BinaryIO, format_name: str, graph_id: str, base_iri: str, progress: Progress
) -> Imported:
    """Makes the graph if it is new. The whole file is parsed before the database is locked, or anything stored."""
    checked_id(graph_id)
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    read = 0
    with tempfile.TemporaryFile() as spool:
        with closing(SparqlProcess()) as worker:
            parsed: Parsed = worker.ask(Parse(FORMATS[format_name].media_type, base_iri), Parsed)
            while not parsed.last:
                try:
                    parsed = worker.ask(Text(text.read(CHARS_AT_ONCE).encode()), Parsed)
                except UnicodeDecodeError:
                    raise UserError("It is not in UTF-8, as RDF files must be. Save it as UTF-8.") from None
                write_frame(spool, parsed.rows)
                read += len(parsed.rows)
        if not read:
            why = " Keys must be IRIs, or be in its @context." if format_name == "jsonld" else ""
            raise UserError(f"It holds no triples.{why}")
        with database.writing() as connection:
            writer = RdfWriter(connection, [graph_id])
            graph = writer.find(graph_id) or writer.create(graph_id, graph_id)
            added = writer.add(graph, _spooled(spool, read, progress))
    return Imported(read, added, parsed.had_named_graphs)


def export_file(database: Database, output: BinaryIO, format_name: str, graph_id: str, progress: Progress) -> int:
    with database.reading(one_moment=True) as connection:
        graphs = active(all_graphs(connection))
        if graph_id not in graphs:
            raise UserError(f"There is no graph {graph_id}. The graphs are: {', '.join(graphs) or 'none'}.")
        total = graphs[graph_id].triple_count

        def pieces() -> Iterator[str]:
            done = 0
            for lines in lines_of(connection, graphs[graph_id]):
                yield " .\n".join([*lines, ""])
                progress(done := done + len(lines), total)

        triples = (quad.triple for piece in pieces() for quad in parse(piece, RdfFormat.N_TRIPLES, lenient=True))
        serialize(triples, output, FORMATS[format_name])
    return total


def _spooled(spool: IO[bytes], total: int, progress: Progress) -> Iterator[Row]:
    spool.seek(0)
    done = 0
    with suppress(EOFError):
        while True:
            rows = msgspec.msgpack.decode(read_frame(spool), type=list[Row])
            yield from rows
            progress(done := done + len(rows), total)
