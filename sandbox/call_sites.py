"""Where calls begin. QuickJS places a call at the last expression among its arguments, which may be lines below."""

import msgspec

from sandbox.steps import Position

_MOST_LINES = 500


class CallSites(msgspec.Struct, array_like=True):
    lines: list[bytes] = []
    found: dict[Position, Position] = {}

    def find(self, function: str, reported: Position | None) -> Position | None:
        if reported is None or reported.line > len(self.lines):
            return None
        if reported not in self.found:
            self.found[reported] = (
                self._opening(f"{function}(".encode(), reported)
                or self._opening(f"{function}.raw(".encode(), reported)
                or reported
            )
        return self.found[reported]

    def _opening(self, opening: bytes, reported: Position) -> Position | None:
        """The nearest place where the function is named and its parenthesis is still open at the reported line."""
        depth = 0
        for number in range(reported.line, max(reported.line - _MOST_LINES, 0), -1):
            line = self.lines[number - 1]
            if (start := line.rfind(opening)) >= 0:
                is_open = depth + line.count(b"(", start) > line.count(b")", start)
                return Position(number, start + 1) if is_open and number != reported.line else None
            if number != reported.line:
                depth += line.count(b"(") - line.count(b")")
        return None
