"""Parses a file that the parent sends piece by piece."""

import io
from collections.abc import Callable
from typing import Any

from pyoxigraph import DefaultGraph, RdfFormat, Triple, parse

from memory.rdf.engine.replica import rows_of
from memory.rdf.messages import Parse, Parsed
from memory.tools import ToolError


def parse_file(request: Parse, next_text: Callable[[Parsed], bytes]) -> Parsed:
    source = _Source(next_text)
    had_named_graphs = False
    try:
        for quad in parse(
            io.BufferedReader(source),
            RdfFormat.from_media_type(request.media_type),
            base_iri=request.base_iri,
            rename_blank_nodes=True,
        ):
            source.triples.append(quad.triple)
            had_named_graphs = had_named_graphs or not isinstance(quad.graph_name, DefaultGraph)
    except (SyntaxError, ValueError) as error:
        if "LoadDocumentCallback" in str(error):
            raise ToolError(
                "Its @context is elsewhere, and is never fetched. Paste it in place of its address."
            ) from None
        raise ToolError(str(error)[:500]) from None
    return Parsed(rows_of(source.triples), last=True, had_named_graphs=had_named_graphs)


class _Source(io.RawIOBase):
    """Hands over the triples so far whenever it needs more text."""

    def __init__(self, next_text: Callable[[Parsed], bytes]) -> None:
        self.triples: list[Triple] = []
        self._next_text = next_text
        self._text = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._text.readinto(buffer):
            return count
        self._text = io.BytesIO(self._next_text(Parsed(rows_of(self.triples))))
        self.triples.clear()
        return self._text.readinto(buffer)
