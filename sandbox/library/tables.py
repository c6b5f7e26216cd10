"""Reads CSV as people save it. What could be read in two ways is an error that names the line and the way out."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import msgspec

from sandbox.library.metering import PIECE_BYTES, Meter

DELIMITERS = "\t,;|"
SAMPLE_ROWS = 30
MOST_CELLS = 100_000
EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.I)
SKIP = "If there is a title above the header, pass {skipLines: n}."

# The default of 128 KB is less than a cell may hold. A run's memory bounds the text.
csv.field_size_limit(2**31 - 1)


class CsvOptions(msgspec.Struct, rename="camel"):
    header: bool = True
    delimiter: str | None = None
    skip_lines: int = 0
    ragged: bool = False
    trim: bool = False


class CsvText:
    """The lines of a table, which can be read more than once to try each delimiter."""

    def __init__(self, data: bytes, meter: Meter, options: CsvOptions) -> None:
        self._data = data.removesuffix(b"\x1a")
        self._meter = meter
        self._skipped = options.skip_lines
        self._encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        self.line = 0
        """Where the latest row began."""
        first = next(self._lines(), "")
        if "\0" in first:
            raise ValueError("this is UTF-16 or binary data that was read as UTF-8. Pass the file's bytes.")
        if hint := EXCEL_HINT.fullmatch(first):
            self._skipped += 1
        self._delimiter = options.delimiter or (hint[1] if hint else self._guess_delimiter())
        if len(self._delimiter) != 1:
            raise ValueError("the delimiter must be one character.")
        # As in `a, b, "c, d"`.
        others = next(self._read(self._delimiter, strict=False), [])[1:]
        self._spaced = options.trim or (bool(others) and all(cell.startswith(" ") for cell in others))

    def rows(self) -> Iterator[list[str]]:
        try:
            yield from self._read(self._delimiter, strict=True, spaced=self._spaced)
        except csv.Error as error:
            cause = (
                "is never closed" if "end of data" in str(error) else 'has text after its closing quote, or a lone "'
            )
            raise ValueError(f"a quoted cell in the row at line {self.line} {cause}.") from None

    def _lines(self) -> Iterator[str]:
        return islice(io.TextIOWrapper(io.BytesIO(self._data), self._encoding, newline=""), self._skipped, None)

    def _read(self, delimiter: str, *, strict: bool, spaced: bool = False) -> Iterator[list[str]]:
        """Without the empty rows."""
        cells = 0

        def counted_lines() -> Iterator[str]:
            nonlocal cells
            for number, line in enumerate(self._lines(), 1):
                cells += line.count(delimiter)
                if cells > MOST_CELLS:
                    raise ValueError(
                        f"the row at line {self.line} has over {MOST_CELLS:,} delimiters, or an open quote."
                    )
                if not number % 4096:
                    self._meter(0)
                yield line

        reader = csv.reader(counted_lines(), delimiter=delimiter, strict=strict, skipinitialspace=spaced)
        self.line = self._skipped + 1
        for row in reader:
            if row and (row[0].strip() or "".join(row).strip()):
                yield row
            cells, self.line = 0, self._skipped + reader.line_num + 1

    def _guess_delimiter(self) -> str:
        """The one that splits the first row, and gives the most rows the same width."""
        scores = {}
        for delimiter in DELIMITERS:
            widths: list[int] = []
            with suppress(csv.Error):
                widths += map(len, islice(self._read(delimiter, strict=True, spaced=True), SAMPLE_ROWS))
            if widths and widths[0] > 1:
                scores[delimiter] = (widths.count(widths[0]), True)
            elif len(widths) > 2 and len(set(widths[len(widths) // 2 :])) == 1 and widths[-1] > 1:
                scores[delimiter] = (0, False)  # a table under a title
        best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
        if best[:2] == [",", ";"] and scores[","][1]:
            raise ValueError('both "," and ";" fit this text. Pass one, as in {delimiter: ";"}.')
        return best[0] if best else ","


def parse(data: bytes, meter: Meter, given: object) -> bytearray:
    """Gives the rows as JSON."""
    options = msgspec.convert(given, CsvOptions)
    output = bytearray(b"[")
    encoder = msgspec.json.Encoder()
    metered = 0
    try:
        text = CsvText(data, meter, options)
        rows = ([cell.strip() for cell in row] for row in text.rows()) if options.trim else text.rows()
        for row in _records(rows, text, options.ragged) if options.header else rows:
            encoder.encode_into(row, output, -1)
            output += b","
            if len(output) > metered + PIECE_BYTES:
                meter(metered := len(output))
    except UnicodeError:
        raise ValueError('the bytes are not UTF-8. Decode them, as by new TextDecoder("windows-1252").') from None
    output[max(len(output) - 1, 1) :] = b"]"
    return output


def _records(rows: Iterator[list[str]], text: CsvText, ragged: bool) -> Iterator[dict[str, str]]:
    names = [name.strip() for name in next(rows, [])]
    header = f"the header at line {text.line}"
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f'{header} has "{repeated[0][:50]}" more than once. Pass {{header: false}} to get arrays.')
    while names and not names[-1]:
        names.pop()
    width = len(names)
    # The first column may go without a name, as an index does. Others may only if they are empty.
    unnamed = [index for index, name in enumerate(names) if index and not name]
    has_unnamed = "" in names
    for row in rows:
        if len(row) != width and (any(map(str.strip, row[width:])) if len(row) > width else not ragged):
            advice = SKIP if len(row) > width else 'Pass {ragged: true} to fill short rows with "".'
            raise ValueError(
                f"line {text.line} has {len(row)} cell{'s' * (len(row) != 1)}, but {header} names {width}. "
                f"{advice} {{header: false}} gives the rows as they are."
            )
        if len(row) < width:
            row += [""] * (width - len(row))
        record = dict(zip(names, row, strict=False))
        if has_unnamed:
            if any(row[index].strip() for index in unnamed):
                raise ValueError(f"line {text.line} has a value in a column that {header} does not name. {SKIP}")
            record[""] = row[0]
            if names[0] or not row[0]:
                del record[""]
        yield record
