"""The compiler's diagnostics: placing them in the script's tree, and wording those about syntax."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tree_sitter import Node

from stubs.checking.compiler import Diagnostic
from stubs.checking.script.forms import Wrapped
from stubs.checking.script.tree import Tree

NO_OVERLOAD = 2769


class Fault(NamedTuple):
    offset: int
    message: str
    fix: str = ""


@dataclass(frozen=True, eq=False)
class Finding:
    diagnostic: Diagnostic
    offset: int
    node: Node

    @property
    def code(self) -> int:
        return self.diagnostic.code

    def as_reported(self) -> Fault:
        # "No overload matches this call" alone says nothing.
        about = self.diagnostic.chain()[-1] if self.code == NO_OVERLOAD else self.diagnostic
        return Fault(self.offset, about.text)


def place(diagnostics: Sequence[Diagnostic], wrapped: Wrapped, tree: Tree) -> list[Finding]:
    offsets = byte_offsets(wrapped.text, (at for diagnostic in diagnostics for at in (diagnostic.pos, diagnostic.end)))
    findings = []
    for diagnostic in diagnostics:
        start, end = (wrapped.tree_offset(offsets[at]) for at in (diagnostic.pos, diagnostic.end))
        findings.append(Finding(diagnostic, start, tree.at(start, max(end, start + 1))))
    return findings


def byte_offsets(text: bytes, positions: Iterable[int]) -> dict[int, int]:
    """The compiler counts in UTF-16, and the tree in UTF-8."""
    units = text.decode().encode("utf-16-le")
    offsets = {}
    previous = offset = 0
    for position in sorted(set(positions)):
        offset += len(units[2 * previous : 2 * position].decode("utf-16-le", "ignore").encode())
        offsets[position], previous = offset, position
    return offsets


# The compiler is always strict. Scripts are not, so these are no faults.
STRICT_MODE_ONLY = {1100, 1101, 1102, 1117, 1121, 1212, 1250, 1251, 1344, 1487, 1488, 1489, 2393, 2410, 2703}
REDECLARED = 2451
# Bad syntax that the compiler notices only after parsing.
EARLY_ERRORS = {
    *(1103, 1163, 1308),  # `await` or `yield` in the wrong kind of function
    *(1104, 1105, 1107, 1114, 1115, 1116),  # a jump with nowhere to go
    *(1013, 1014, 1155, 1182, 1312, REDECLARED, 2462),  # declarations
    *(1184, 1231, 1232, 1233, 1258),  # `declare`, `import` or `export` inside a block
    *(2357, 2364, 2777, 2779),  # assignment to what cannot be assigned
    *(1005, 1499, 1500, 1507, 1517),  # regular expressions
    *(1142, 1200, 5076, 17006, 18016),
}
PYTHON = re.compile(
    rb"^[ \t]*(?:(?:async )?def \w+\(.*:|(?:for \w[\w, ]* in|if|elif|while|with|try|except)\b.*:|from [\w.]+ import .*"
    rb"|import [\w.]+(?: as \w+)?|# .*)[ \t]*$"
    rb"|[ (=]f[\"'].*\{|\blambda \w+:| for \w+ in \w",
    re.M,
)
NOT_PYTHON = "This looks like Python. Write TypeScript: `const r = await Server.tool({ key: 1 }); return r;`"
MISTYPED: dict[tuple[bytes, ...], str] = {
    tuple(quote.encode() for quote in "\u201c\u201d\u2018\u2019"): "Use straight quotes.",
    (b"\\n", b'\\"', b"\\`"): "The script is escaped twice. Send real line breaks, and quotes with no backslash.",
}


def is_bad_syntax(diagnostic: Diagnostic) -> bool:
    return diagnostic.code not in STRICT_MODE_ONLY


def without_first_declarations(findings: Iterable[Finding]) -> Iterator[Finding]:
    """The compiler faults each declaration of a name that is declared twice. The second is the one to change."""
    declared: set[str] = set()
    for finding in findings:
        if finding.code != REDECLARED or finding.diagnostic.text in declared:
            yield finding
        declared.add(finding.diagnostic.text)


def syntax_fault(tree: Tree, offset: int, diagnostic: Diagnostic) -> Fault:
    """Patterns only choose the advice here. The compiler has already refused the script."""
    advice = next((advice for start, advice in MISTYPED.items() if tree.text.startswith(start, offset)), "")
    if not advice and PYTHON.search(tree.text[:2000]):
        advice = NOT_PYTHON
    return Fault(offset, f"Syntax error: {diagnostic.text}", advice)
