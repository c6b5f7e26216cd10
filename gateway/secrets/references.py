"""The `${...}` syntax within a configuration's strings."""

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_OPENING = re.compile(r"\$?\$\{")
_BRACE = re.compile(r"[{}]")
_VARIABLE = re.compile(r"(?P<name>[A-Za-z_]\w*)(?::-(?P<default>.*))?", re.DOTALL)


class Reference(NamedTuple):
    kind: str
    """The word before the colon. It is empty in `${NAME}`."""
    name: str
    default: str | None
    written: str


def parts(text: str) -> Iterator[str | Reference]:
    """Splits a string into literal text and references. `$${` stands for a literal `${`."""
    position = 0
    while opening := _OPENING.search(text, position):
        yield text[position : opening.start()]
        position = opening.end()
        if opening[0] == "$${":
            yield Reference("literal", "${", None, "$${")
        elif (end := _closing(text, position)) is None:
            position = opening.start()
            break
        else:
            yield _reference(text[opening.start() : end])
            position = end
    yield text[position:]


def substitute(text: str, value_of: Callable[[Reference], str]) -> str:
    """What `value_of` gives is never searched for further references."""
    if "${" not in text:
        return text
    return "".join(part if isinstance(part, str) else value_of(part) for part in parts(text))


def escape(text: str) -> str:
    return text.replace("${", "$${")


def variable_name(label: str) -> str:
    """The environment variable for a label such as `github-token` or `apiKey`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", label)
    return re.sub(r"\W+", "_", words).strip("_").upper()


def _closing(text: str, position: int) -> int | None:
    """Braces nest, since a command may hold some."""
    depth = 1
    for brace in _BRACE.finditer(text, position):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return None


def _reference(written: str) -> Reference | str:
    inside = written[2:-1]
    if inside == "/":
        return Reference("", "pathSeparator", None, written)
    if variable := _VARIABLE.fullmatch(inside):
        return Reference("", variable["name"], variable["default"], written)
    kind, colon, name = inside.partition(":")
    if not colon or not re.fullmatch(r"[a-z]{3,}", kind, re.IGNORECASE) or (kind.isupper() and kind != "ENV"):
        return written  # a shell's or a template's own syntax
    if kind.lower() == "env" and ":-" in name:
        name, _, default = name.partition(":-")
        return Reference("env", name.strip(), default, written)
    return Reference(kind.lower(), name.strip(), None, written)


def with_variables(text: str) -> str:
    """Fills in only the references that cost nothing to fetch."""

    def value_of(reference: Reference) -> str:
        if reference.kind in ("", "env"):
            return os.environ.get(reference.name) or reference.default or reference.written
        return reference.name if reference.kind == "literal" else reference.written

    return substitute(text, value_of)
