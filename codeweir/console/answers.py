"""Takes an answer of `execute` apart, for a person to read."""

import re
from dataclasses import dataclass, field

import msgspec

from codeweir.console.rendering import indented
from gateway.runs.answers import Answer

_FAILED_AT = re.compile(r"^line (\d+): ", re.MULTILINE)
_STRING = r'"(?:[^"\\]|\\.)*+"'
_LINE_WITH_A_STRING = re.compile(rf"^( *+)({_STRING}: )?({_STRING})(,?)$", re.MULTILINE)


class _Success(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw()
    preview: msgspec.Raw = msgspec.Raw()
    next: str = ""
    notes: list[str] = []
    stdout: str = ""
    stderr: str = ""


@dataclass(frozen=True)
class ReadableAnswer:
    """The parts of an answer. A failure is all in `body`, as it is prose already."""

    answer: Answer
    body: str
    cut: str = ""
    """Why `body` is only a preview."""
    notes: list[str] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)
    failed_line: str = ""

    @classmethod
    def of(cls, answer: Answer) -> "ReadableAnswer":
        if answer.kind != "ok":
            found = _FAILED_AT.search(answer.text)
            return cls(answer, answer.text, failed_line=found[1] if found else "")
        try:
            parts = msgspec.json.decode(answer.text, type=_Success)
            body = in_lines(bytes(parts.result or parts.preview))
        except (msgspec.DecodeError, RecursionError):  # a script can nest deeper than Python will read
            return cls(answer, answer.text)
        logs = {title: text for title, text in (("Logs", parts.stdout), ("Error logs", parts.stderr)) if text}
        return cls(answer, body, parts.next, parts.notes, logs)


def in_lines(json: bytes) -> str:
    """A text as itself, and any other value indented, with each text of several lines between triple quotes."""

    def unfolded(line: re.Match[str]) -> str:
        indent, key, string, comma = line.groups("")
        if "\\n" not in string or "\n" not in (text := msgspec.json.decode(string, type=str)):
            return line[0]
        lines = "".join(f"{indent}  {each}\n" for each in text.removesuffix("\n").split("\n"))
        return f'{indent}{key}"""\n{lines}{indent}"""{comma}'

    if json.startswith(b'"') and (text := msgspec.json.decode(json, type=str)).strip():
        return text
    return _LINE_WITH_A_STRING.sub(unfolded, indented(json))
