"""Checks that XML is well-formed."""

from xml.parsers import expat

from sandbox.library.metering import Meter, pieces

MOST_XML_DEPTH = 10_000


def check_xml(data: bytes, meter: Meter) -> bytes:
    """The parser in the guest forgives everything, and would give half of a broken document without a word."""
    parser = expat.ParserCreate("utf-8")
    depth = 0

    def nest(by: int) -> None:
        nonlocal depth
        depth += by
        if depth > MOST_XML_DEPTH:
            raise ValueError(f"elements nest more than {MOST_XML_DEPTH:,} deep")

    def refuse_entity(name: str, *_: object) -> None:
        raise ValueError(f"it declares the entity {name}, which is not supported")

    parser.StartElementHandler = lambda *_: nest(1)
    parser.EndElementHandler = lambda _: nest(-1)
    parser.EntityDeclHandler = refuse_entity
    for piece in pieces(data, meter):
        parser.Parse(piece)
    parser.Parse(b"", True)
    return b""
