"""Export and import as JSON Lines: one record a line, with its `kind`."""

import codecs
import functools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, BinaryIO, Generic, TypeVar

import msgspec
from sqlalchemy import Connection

from hosting.errors import UserError
from hosting.storage.database import Database
from memory.graph.model import ItemError
from memory.graph.rows import batches

R = TypeVar("R", bound="Record")


class Record(msgspec.Struct, tag_field="kind", forbid_unknown_fields=True):
    """One line. A subclass names its kind: `class NodeRecord(Record, tag="node")`."""


@dataclass(frozen=True)
class RecordKind(Generic[R]):
    record: type[R]
    dump: Callable[[Connection], Iterable[R]]
    load: Callable[[Connection, Sequence[R]], int]
    """Stores a run of records and gives how many were new. An `ItemError` blames one of them."""

    @property
    def name(self) -> str:
        return str(self.record.__struct_config__.tag)


def write_export(database: Database, kinds: Sequence[RecordKind[Any]], output: BinaryIO) -> Counter[str]:
    """Everything as it was at one moment."""
    counts: Counter[str] = Counter()
    encoder = msgspec.json.Encoder()
    with database.reading(one_moment=True) as connection:
        for kind in kinds:
            for batch in batches(kind.dump(connection)):
                output.write(encoder.encode_lines(batch))
                counts[kind.name] += len(batch)
    return counts


def read_export(
    database: Database, kinds: Sequence[RecordKind[Any]], lines: Iterable[bytes]
) -> tuple[Counter[str], int]:
    """One transaction. Gives how many records of each kind were new, and how many were there already."""
    added: Counter[str] = Counter()
    total = 0
    with database.writing() as connection:
        for kind, run in groupby(_records(lines, kinds), key=lambda line: line[0]):
            for batch in batches(run):
                try:
                    added[kind.name] += kind.load(connection, [record for _, _, record in batch])
                except ItemError as error:
                    raise _bad_line(batch[error.position][1], str(error)) from None
                total += len(batch)
    return added, total - added.total()


def _records(lines: Iterable[bytes], kinds: Sequence[RecordKind[Any]]) -> Iterator[tuple[RecordKind[Any], int, Record]]:
    by_type = {kind.record: kind for kind in kinds}
    decoder = msgspec.json.Decoder(functools.reduce(operator.or_, by_type))
    for number, line in enumerate(lines, 1):
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                record = decoder.decode(line)
            except msgspec.ValidationError as error:
                raise _bad_line(number, str(error)) from None
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise _bad_line(number, f"each line must be one JSON object in UTF-8 ({error})") from None
            yield by_type[type(record)], number, record


def _bad_line(number: int, problem: str) -> UserError:
    return UserError(f"Nothing was imported. Line {number}: {problem}")
