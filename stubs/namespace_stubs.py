"""One namespace's declarations for the checker. Those of a large one take seconds, and so are kept on disk."""

import contextlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from hosting.disk_cache import cached_on_disk
from stubs.declarations import FOR_THE_CHECKER, declare_function
from stubs.functions import Function
from stubs.schemas.typescript import Types

KEPT_FROM_FUNCTIONS = 200


class NamespaceStubs(msgspec.Struct):
    functions: dict[str, str]
    """By the function's name."""
    types: list[str]


def namespace_stubs(functions: Sequence[Function]) -> NamespaceStubs:
    if len(functions) >= KEPT_FROM_FUNCTIONS:
        with contextlib.suppress(ValueError, RecursionError):  # a definition that JSON cannot carry
            source = msgspec.json.encode([(f.qualified, f.open_arguments, f.definition) for f in functions])
            name = f"stubs of {functions[0].namespace}"
            kept = cached_on_disk(name, _own_code() + source, lambda: msgspec.json.encode(_written(functions)))
            return msgspec.json.decode(kept, type=NamespaceStubs)
    return _written(functions)


def _written(functions: Sequence[Function]) -> NamespaceStubs:
    types = Types()
    texts = {function.name: declare_function(function, types, FOR_THE_CHECKER) for function in functions}
    return NamespaceStubs(texts, types.declarations)


@cache
def _own_code() -> bytes:
    """Another version may write other declarations."""
    here = Path(__file__).parent
    return b"".join(file.read_bytes() for file in sorted([*here.glob("*.py"), *here.glob("schemas/*.py")]))
