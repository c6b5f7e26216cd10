"""Clears a script of what is not code, keeping every line where it was."""

import re
from bisect import bisect_right
from functools import cached_property

from tree_sitter import Node

from hosting.text import cut
from stubs.checking.problems import LINE_BREAK, MESSAGE_CHARS, Problem, Refused, quote_line
from stubs.checking.script.lines import LineMap
from stubs.checking.script.tree import Tree, ancestors, parts

FENCE = rb"(?:`{3,}+|~{3,}+)"
OPENING_FENCE = re.compile(rb"^[ \t]*+%b(?:[ \t]*+[\w+-]*+(?: \w++=.*+)?[ \t]*+$|(?:[jt]s|\w+script)\b)?" % FENCE, re.M)
CLOSING_FENCE = re.compile(rb"(?<![`~\\])%b[ \t]*+$" % FENCE, re.M)
SHEBANG = re.compile(rb"\A\s*#!.*")
SEPARATORS = {"\u2028".encode(): rb"\u2028", "\u2029".encode(): rb"\u2029"}
DIRECTIVE_OR_SEPARATOR = re.compile(b"|".join([b"@ts-", *SEPARATORS]))
BLANKS = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


class Source:
    """A script as it was sent, and its tree once cleared of fences. Several fences raise `Refused`."""

    def __init__(self, sent: str) -> None:
        self.sent = sent
        # Half a surrogate pair cannot be UTF-8. As an escape, it means the same.
        text = LINE_BREAK.sub("\n", sent.removeprefix("\ufeff")).encode(errors="backslashreplace")
        if b"```" in text or b"~~~" in text:
            text = _unfenced(text)
        self.tree = Tree(SHEBANG.sub(lambda line: blank(line[0]), text))
        added = self._neutralise() if DIRECTIVE_OR_SEPARATOR.search(text) else []
        self._read_last_block_as_object()
        self.lines = LineMap(self.tree.text.count(b"\n") + 1, added)

    def problem(self, offset: int, message: str, fix: str = "") -> Problem:
        """A problem at a byte of the tree's text."""
        text = self.tree.text
        offset = min(offset, max(len(text.rstrip()) - 1, 0))
        row = bisect_right(self._line_starts, offset)
        column = len(text[self._line_starts[row - 1] : offset].decode(errors="ignore"))
        line = self.lines.sent_line(row)
        return Problem(line, cut(message, MESSAGE_CHARS), cut(fix, MESSAGE_CHARS), quote_line(self.sent, line, column))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(b"\n", self.tree.text))]

    def _neutralise(self) -> list[int]:
        """Disarms `@ts-` comments and replaces the line separators that parsers count differently."""
        tree = self.tree
        added: list[int] = []
        line, counted = 1, 0

        def replace(match: re.Match[bytes]) -> bytes:
            nonlocal line, counted
            node = tree.at(match.start())
            if match[0] not in SEPARATORS:
                # Should a tree with errors mistake a string for code, the escape means the same there.
                in_doubt = tree.root.has_error and node.type != "string_fragment"
                return rb"@ts\x2d" if node.type == "comment" or in_doubt else match[0]
            if node.type == "string_fragment":
                return SEPARATORS[match[0]]
            line += tree.text.count(b"\n", counted, match.start()) + 1
            counted = match.start()
            added.append(line)
            return b"\n"

        self.tree = Tree(DIRECTIVE_OR_SEPARATOR.sub(replace, tree.text))
        return added

    def _read_last_block_as_object(self) -> None:
        """`{ a, b }` is a block to JavaScript, and an object to whoever ends a script with it."""
        text = self.tree.text
        last = next((node for node in parts(self.tree.root)[::-1] if node.type != "empty_statement"), None)
        if last and last.type == "statement_block" and (last.has_error or _lists_names(last)):
            tree = Tree(text[: last.start_byte] + b"return " + text[last.start_byte :])
            if not tree.root.has_error:
                self.tree = tree


def _lists_names(block: Node) -> bool:
    inside = [
        part for statement in parts(block) for part in parts(statement) if statement.type == "expression_statement"
    ]
    names = parts(inside[0]) if inside and inside[0].type == "sequence_expression" else inside
    return len(parts(block)) == len(inside) == 1 and all(name.type == "identifier" for name in names)


def blank(text: bytes) -> bytes:
    return text.translate(BLANKS)


def _unfenced(text: bytes) -> bytes:
    """The inside of a Markdown fence, without the prose around it."""
    opening = OPENING_FENCE.search(text)
    if not opening:
        return text
    if text[: opening.start()].strip():
        tree = Tree(text)
        if not tree.root.has_error or tree.at(opening.end() - 1).type == "comment":
            return text
    text = blank(text[: opening.end()]) + text[opening.end() :]
    tree = Tree(text)
    fences = (fence for fence in CLOSING_FENCE.finditer(text) if not _is_quoted(tree, fence))
    closing = next(fences, None)
    if not closing:
        return text
    if OPENING_FENCE.search(text, closing.end()):
        raise Refused([Problem(None, "The script is in several code fences.", "Send it as one.")])
    return text[: closing.start()]


def _is_quoted(tree: Tree, fence: re.Match[bytes]) -> bool:
    node = tree.at(fence.start())
    if node.type == "comment":
        return fence.end() < node.end_byte or bool(tree.text[fence.end() :].strip())
    return node.type == "string_fragment" and not any(above.is_error for above in ancestors(node))
