"""The checker as the gateway uses it."""

import asyncio
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import msgspec

from hosting.tasks import by_size
from stubs.checking.api import Api
from stubs.checking.compiler import library_files
from stubs.checking.pool import CheckLimits, CompilerPool
from stubs.checking.problems import Problem, Refused
from stubs.checking.review import INLINE_CHARS, Review
from stubs.checking.script.source import Source
from stubs.checking.script.tree import notable_query


@dataclass(frozen=True)
class Script:
    javascript: str
    """A classic script whose completion value is a promise of the result."""
    hints: Sequence[Problem]
    """What else the compiler disliked, to be shown if the run fails."""
    line_map: str
    """For `script_line`."""


class Checker:
    """Checks scripts and turns them into JavaScript. A compiler that fails is replaced, and the script tried again."""

    def __init__(self, runtime_declarations: str, libs: Sequence[str], limits: CheckLimits | None = None) -> None:
        self._runtime_declarations, self._libs = runtime_declarations, libs
        self._library: dict[str, str] = {}
        self._pool = CompilerPool(self._load_library, limits or CheckLimits())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    async def check(self, source: str, api: Api, caller: Hashable = None) -> Script:
        """Raises `Refused` if the script must not run. Callers take turns, however many scripts each has waiting."""
        review = await by_size(len(source), lambda: Review(source, api), inline_up_to=INLINE_CHARS)
        verdict = await self._pool.run(api.declarations, review.consult, caller)
        if verdict.faults:
            raise review.refusal(verdict.faults)
        lines = msgspec.structs.replace(review.source.lines, mappings=verdict.mappings)
        javascript = await by_size(len(source), lambda: review.prepared(verdict.javascript), inline_up_to=INLINE_CHARS)
        return Script(javascript, review.hints(verdict.hints), msgspec.json.encode(lines).decode())

    async def warm(self, api: Api) -> None:
        """Does ahead of time what the first check against `api` would have to."""
        with suppress(Refused):  # That check will say what is wrong.
            await asyncio.gather(
                self._pool.run(api.declarations, lambda compiler: compiler.compile("")),
                asyncio.to_thread(lambda: (notable_query(), api.keys)),
            )

    async def namespaces_used(self, source: str) -> set[str]:
        """The capitalised names that a script uses and does not declare."""
        try:
            return await by_size(len(source), lambda: _free_capitalised_names(source), inline_up_to=INLINE_CHARS)
        except Refused:
            return set()

    async def _load_library(self) -> dict[str, str]:
        self._library = self._library or await asyncio.to_thread(library_files, self._libs, self._runtime_declarations)
        return self._library


def _free_capitalised_names(source: str) -> set[str]:
    tree = Source(source).tree
    names = (word.decode() for word in tree.words if not word[:1].islower())
    return {name for name in names if None in tree.uses(name)}
