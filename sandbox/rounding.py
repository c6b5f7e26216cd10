"""Notices an id that was rounded on its way from a result, or from the script's text, into a call."""

import re
from collections.abc import Sequence

import msgspec

_MOST_REMEMBERED = 1_000_000
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_RUN = re.compile(rb"0000000000000000(?<![0.]0{16})0*+")
_MOST_DIGITS = 40
_BIGINT_LITERAL = re.compile(rb"\b\d{1,15}n\b")


class LongIntegers(msgspec.Struct, array_like=True):
    """The integers of 16 digits or more that a script has been shown, as numbers or inside text.

    `Number(id)`, `parseInt(id)`, `+id` and `id * 1` all give the same float, so it is the value that is recognised.
    """

    unread: list[bytes] = []
    """Batches of them, with spaces between. Most runs never need them sorted into the next two."""
    originals: dict[float, bytes] = {}
    """For a float, an integer that rounds to it and would not be written the same again."""
    round_ones: set[bytes] = set()
    """Those that look like a float's digits by chance."""
    count: int = 0
    computes_exactly: bool = False
    """Whether the script does BigInt arithmetic, which can rightly give the neighbour of an id."""

    def note_script(self, source: bytes) -> None:
        self.computes_exactly = bool(_BIGINT_LITERAL.search(source))
        self.note(source)

    def note(self, data: bytes) -> None:
        if self.count < _MOST_REMEMBERED and (found := _long_integers(data)[: _MOST_REMEMBERED - self.count]):
            self.unread.append(b" ".join(found))
            self.count += len(found)

    def find_rounded(self, arguments: bytes, floats: Sequence[float]) -> str | None:
        """The integer that these arguments hold a rounded copy of. `floats` are their numbers past 2^53."""
        if not self.count:
            return None
        # It may since have been put into text, or made a BigInt again.
        written = [] if self.computes_exactly else list(filter(_looks_rounded, _long_integers(arguments)))
        if floats or written:
            self._sort_unread()
        suspects = [*map(abs, floats), *(float(digits) for digits in written if digits not in self.round_ones)]
        return next((self.originals[number].decode() for number in suspects if number in self.originals), None)

    def _sort_unread(self) -> None:
        while self.unread:
            for digits in self.unread.pop().split():
                if digits != _printed(number := float(digits)):
                    self.originals[number] = digits
                if _looks_rounded(digits):
                    self.round_ones.add(digits)


def _looks_rounded(digits: bytes) -> bool:
    number = float(digits)
    return number >= 2**53 and digits in (_printed(number), b"%d" % number)


def _long_integers(data: bytes) -> list[bytes]:
    """Without the digits of fractions. A search for one repeated byte is many times quicker than one for digits."""
    masked = data.translate(_DIGITS_AS_ZEROS)
    if b"0" * 16 not in masked:
        return []
    runs = (data[run.start() : run.end()].lstrip(b"0") for run in _LONG_RUN.finditer(masked))
    return [digits for digits in runs if 16 <= len(digits) <= _MOST_DIGITS]


def _printed(number: float) -> bytes:
    """As JavaScript writes it: the fewest digits that identify it, then zeros."""
    significant = repr(number).partition("e")[0].removesuffix(".0").replace(".", "")
    return significant.encode().ljust(len(b"%d" % number), b"0")
